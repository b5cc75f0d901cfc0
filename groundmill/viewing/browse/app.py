"""FiftyOne and its MongoDB, as child processes whose every file is in one private folder."""

import http.client
import json
import os
import secrets
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote

import platformdirs

from groundmill.errors import BadInput, GroundmillError
from groundmill.util.child_process import ChildProcess
from groundmill.viewing.browse.tags import Tagged

ENVIRONMENT_VARIABLE = "GROUNDMILL_FIFTYONE"
HOST, USUAL_PORT = "127.0.0.1", 5151
START_TIMEOUT_S = 3600  # it loads every tile first
REPLY_TIMEOUT_S = 300
MAX_SOCKET_FOLDER_BYTES = 60  # a socket's whole path may have about 100
_SERVER = Path(__file__).with_name("_fiftyone_server.py")


@dataclass(frozen=True)
class Programs:
    python: Path
    mongod: Path

    @classmethod
    def find(cls) -> Self:
        environment = Path(os.environ.get(ENVIRONMENT_VARIABLE) or Path(sys.prefix) / "fiftyone").absolute()
        package = next(environment.glob("lib/python*/site-packages/fiftyone/__init__.py"), None)
        if not (package and (python := environment / "bin/python").exists()):
            raise BadInput(
                f"FiftyOne is not in {environment}. In the checkout, run `make fiftyone`; "
                f"or set {ENVIRONMENT_VARIABLE} to an environment that has it."
            )
        folders = (environment / "mongodb/bin", environment / "bin", package.parent / "db/bin")
        if not (mongod := shutil.which("mongod", path=os.pathsep.join([*map(str, folders), *os.get_exec_path()]))):
            raise BadInput(
                "FiftyOne needs MongoDB, and there is no `mongod` in its environment or on PATH. "
                f"Run: micromamba create -p {environment / 'mongodb'} -c conda-forge mongodb"
            )
        return cls(python, Path(mongod))


def listen(port: int | None) -> socket.socket:
    """Before the slow work, so that a port in use is found at once. With no `port`, any will do."""
    try:
        return socket.create_server((HOST, port or USUAL_PORT))
    except OSError as error:
        if port:
            raise BadInput(f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). Choose another.") from error
        return socket.create_server((HOST, 0))


@dataclass(frozen=True)
class App:
    server: ChildProcess
    port: int
    token: str

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}/?token={self.token}"

    def tagged(self) -> list[Tagged]:
        try:
            with closing(http.client.HTTPConnection(HOST, self.port, timeout=REPLY_TIMEOUT_S)) as connection:
                connection.request(
                    "GET", "/groundmill/tags", headers={"Cookie": f"groundmill-{self.port}={self.token}"}
                )
                return json.load(connection.getresponse())
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise GroundmillError(f"FiftyOne stopped answering. Its log ends:\n{self.server.log_tail()}") from error


@contextmanager
def running(programs: Programs, folder: Path, title: str, listener: socket.socket) -> Iterator[App]:
    """`folder` has the tiles. The database has no port, and the app answers only a browser that has the token."""
    with ExitStack() as stack:
        is_short = len(os.fsencode(tempfile.gettempdir())) <= MAX_SOCKET_FOLDER_BYTES
        socket_folder = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="groundmill-", dir=None if is_short else "/tmp")
        )
        address = Path(socket_folder) / "mongo.sock"
        (data := folder / "database").mkdir()
        options = ["--dbpath", data, "--bind_ip", address, "--nounixsocket", "--wiredTigerCacheSizeGB", "1"]
        database = ChildProcess([str(each) for each in (programs.mongod, *options)])
        stack.callback(database.stop)
        database.wait_until_healthy("MongoDB", address.exists, START_TIMEOUT_S)
        token = secrets.token_urlsafe(24)
        server = ChildProcess(
            [str(programs.python), "-I", str(_SERVER), str(folder), title, str(listener.fileno())],
            env=_environment(folder, address) | {"GROUNDMILL_TOKEN": token},
            pass_fds=[listener.fileno()],
            cwd=folder,
        )
        stack.callback(server.stop)
        port = listener.getsockname()[1]
        listener.close()  # or a request would wait for ever, should the server end
        server.wait_until_healthy("FiftyOne", (folder / "loaded").exists, START_TIMEOUT_S)
        yield App(server, port, token)


def _environment(folder: Path, database: Path) -> dict[str, str]:
    """With a home of its own, it reads none of the user's FiftyOne settings, plugins or datasets, and leaves none."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("FIFTYONE_")}
    return inherited | {
        "HOME": str(folder),
        "MPLCONFIGDIR": str(platformdirs.user_cache_path("groundmill") / "fiftyone-fonts"),
        "FIFTYONE_DATABASE_URI": f"mongodb://{quote(str(database), safe='')}",
        "FIFTYONE_DO_NOT_TRACK": "true",
        "FIFTYONE_SHOW_PROGRESS_BARS": "false",
        "FIFTYONE_EXECUTION_STORE_NOTIFICATION_SERVICE_DISABLED": "true",
        # That mode is for millions of rows. It hides the counts in the sidebar, and the values of fields with no index.
        "FIFTYONE_APP_ENABLE_QUERY_PERFORMANCE": "false",
        "FIFTYONE_APP_DEFAULT_QUERY_PERFORMANCE": "false",
    }

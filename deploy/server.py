"""A Prefect server on loopback, serving a workspace's deployments."""

import atexit
import os
import secrets
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import SecretStr

from groundmill.deploy.login import CLIENT_LOGIN, ENV_FILE, SERVER_LOGIN, URL, login_for, published
from groundmill.errors import BadInput
from groundmill.settings.workspace import Workspace
from groundmill.util.child_process import ChildProcess, end_with_this_process
from groundmill.util.progress import log

HOST = "127.0.0.1"
STARTUP_TIMEOUT_S = 180
SHUTDOWN_TIMEOUT_S = 20


def serve_workspace(workspace: Workspace, port: int) -> None:
    """Runs until interrupted."""
    _require_free(port)
    # Prefect reads its settings when it is imported, and the flow runs' processes inherit them.
    url, login = f"http://{HOST}:{port}", login_for(workspace.folder)
    os.environ |= {URL: f"{url}/api", CLIENT_LOGIN: login, SERVER_LOGIN: login, "PREFECT_SERVER_UI_API_URL": "/api"}
    from prefect import serve

    from groundmill.deploy.deployments import deployments_of
    from groundmill.tasks.run_records import mark_dead_runs

    deployments = deployments_of(workspace)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with _prefect_server(port), published(workspace.folder, f"{url}/api", login):
        mark_dead_runs(workspace.folder)
        for deployment in deployments:
            deployment.apply()
        commands = "".join(f"\n  prefect deployment run {each.flow_name}/{each.name}" for each in deployments)
        log(f"Serving {workspace.folder}. The Prefect UI is at {url}.")
        log(f"Its password is the whole of {CLIENT_LOGIN} in {workspace.folder / ENV_FILE}.")
        log(f"In another terminal, in that folder:{commands}")
        serve(*deployments, print_starting_message=False, query_seconds=3)


def _require_free(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        raise BadInput(
            f"Port {port} cannot be used ({os.strerror(error.errno or 0)}): choose another with --port."
        ) from error


@contextmanager
def _prefect_server(port: int) -> Iterator[None]:
    from prefect.client.orchestration import get_client

    command = [sys.executable, "-m", "prefect", "server", "start", "--host", HOST, "--port", str(port)]
    # Ctrl-C reaches only the runner, which needs the server to pause its schedules.
    server = ChildProcess(
        [*command, "--analytics-off"], grace_s=SHUTDOWN_TIMEOUT_S, stdout=subprocess.DEVNULL, stderr=None
    )
    signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        with get_client(sync_client=True) as client:
            server.wait_until_healthy("The Prefect server", lambda: not client.api_healthcheck(), STARTUP_TIMEOUT_S)
        yield
    finally:
        server.stop()


_LOGIN = f"groundmill:{secrets.token_hex(16)}"


def prepare_temporary_server() -> None:
    """It shares its database with `serve`, which runs whatever is put there, so it needs a login too."""
    # Not at the top: `serve_workspace` must set Prefect's variables before Prefect is imported.
    from prefect.server.api.server import SubprocessASGIServer
    from prefect.settings import get_current_settings

    class _ChildServer(SubprocessASGIServer):
        def _run_uvicorn_command(self) -> subprocess.Popen[bytes]:
            server = super()._run_uvicorn_command()
            dismiss_watcher = end_with_this_process(server.pid, SHUTDOWN_TIMEOUT_S)
            atexit.register(lambda: server.poll() is None or dismiss_watcher())
            return server

    os.environ |= {CLIENT_LOGIN: _LOGIN, SERVER_LOGIN: _LOGIN}
    settings = get_current_settings()  # which were read when Prefect was imported
    settings.api.auth_string = settings.server.api.auth_string = SecretStr(_LOGIN)
    _ChildServer()  # Prefect keeps one for the process, and starts it when it is first needed

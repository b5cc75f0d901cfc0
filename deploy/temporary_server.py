"""The Prefect server that a command starts for itself when none is configured."""

import atexit
import os
import secrets
import subprocess

from prefect.server.api.server import SubprocessASGIServer
from prefect.settings import get_current_settings
from pydantic import SecretStr

from groundmill.deploy.login import CLIENT_LOGIN, SERVER_LOGIN
from groundmill.deploy.server import SHUTDOWN_TIMEOUT_S
from groundmill.util.child_process import end_with_this_process

_LOGIN = f"groundmill:{secrets.token_hex(16)}"


class _ChildServer(SubprocessASGIServer):
    def _run_uvicorn_command(self) -> subprocess.Popen[bytes]:
        server = super()._run_uvicorn_command()
        dismiss_watcher = end_with_this_process(server.pid, SHUTDOWN_TIMEOUT_S)
        atexit.register(lambda: server.poll() is None or dismiss_watcher())
        return server


def prepare_temporary_server() -> None:
    """It shares its database with `serve`, which runs whatever is put there, so it needs a login too."""
    os.environ |= {CLIENT_LOGIN: _LOGIN, SERVER_LOGIN: _LOGIN}
    settings = get_current_settings()  # which were read when Prefect was imported
    settings.api.auth_string = settings.server.api.auth_string = SecretStr(_LOGIN)
    _ChildServer()  # Prefect keeps one for the process, and starts it when it is first needed

"""The Prefect server that a command starts for itself when none is configured."""

import os
import secrets
import subprocess

from prefect.server.api.server import SubprocessASGIServer
from prefect.settings import get_current_settings
from pydantic import SecretStr

from groundmill.deploy.leash import end_with_this_process
from groundmill.deploy.login import CLIENT_LOGIN, SERVER_LOGIN

_LOGIN = f"groundmill:{secrets.token_hex(16)}"


class _Leashed(SubprocessASGIServer):
    def _run_uvicorn_command(self) -> subprocess.Popen[bytes]:
        end_with_this_process(server := super()._run_uvicorn_command())
        return server


def prepare_temporary_server() -> None:
    """It shares its database with `serve`, which runs whatever is put there, so it needs a login too."""
    os.environ |= {CLIENT_LOGIN: _LOGIN, SERVER_LOGIN: _LOGIN}
    settings = get_current_settings()  # which were read when Prefect was imported
    settings.api.auth_string = settings.server.api.auth_string = SecretStr(_LOGIN)
    _Leashed()  # Prefect keeps one for the process, and starts it when it is first needed

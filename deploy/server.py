"""A Prefect server on loopback, serving a workspace's deployments."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from groundmill.deploy.leash import end_with_this_process
from groundmill.deploy.login import CLIENT_LOGIN, ENV_FILE, SERVER_LOGIN, URL, login_for, published
from groundmill.errors import BadInput, GroundmillError
from groundmill.settings.workspace import Workspace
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

    command = [
        sys.executable,
        "-m",
        "prefect",
        "server",
        "start",
        "--host",
        HOST,
        "--port",
        str(port),
        "--analytics-off",
    ]
    # In its own session, so that Ctrl-C reaches the runner first, which needs the server to pause its schedules.
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, start_new_session=True)
    end_with_this_process(server)
    signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        deadline = time.monotonic() + STARTUP_TIMEOUT_S
        with get_client(sync_client=True) as client:
            while client.api_healthcheck() is not None:
                if server.poll() is not None or time.monotonic() > deadline:
                    raise GroundmillError("The Prefect server did not start.")
                time.sleep(0.5)
        yield
    finally:
        server.terminate()
        try:
            server.wait(SHUTDOWN_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            server.kill()

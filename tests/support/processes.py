"""Starting the project's programs, and waiting for them."""

import os
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import groundmill.tasks  # noqa: F401  (telemetry off, before anything imports Ray or Prefect)
from tests.support.scripted_server import unused_port

REPOSITORY = Path(__file__).parents[2]


def wait_until(condition, what, timeout_s=240):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.3)
    return value


def answers(url):
    try:
        return urllib.request.urlopen(url, timeout=5).status == 200
    except OSError:
        return False


@contextmanager
def prefect_server(home):
    port = unused_port()
    command = [sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    environment = os.environ | {"PREFECT_HOME": str(home)}
    with subprocess.Popen([*command, "--no-services"], env=environment, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: answers(f"http://127.0.0.1:{port}/api/health"), "the Prefect server")
            yield f"http://127.0.0.1:{port}/api"
        finally:
            server.terminate()

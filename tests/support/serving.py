"""`groundmill serve` in a process of its own, and its Prefect API."""

import base64
import json
import os
import subprocess
import sys
import urllib.request
from contextlib import contextmanager

from tenacity import retry, retry_if_exception, stop_after_attempt, wait_fixed

from groundmill.deploy.login import CLIENT_LOGIN, served_from
from tests.support.processes import wait_until
from tests.support.scripted_server import unused_port


@contextmanager
def serving(mill):
    port, log = unused_port(), mill.folder.parent / "serve.log"
    mill.environment["PREFECT_HOME"] = str(mill.folder.parent / "prefect")
    with log.open("w") as output, mill.start("serve", "--port", port, stdout=output, stderr=output) as process:
        try:
            wait_until(lambda: "prefect deployment run" in log.read_text() or process.poll() is not None, "serve")
            assert process.poll() is None, log.read_text()
            mill.url, mill.port, mill.pid = f"http://127.0.0.1:{port}", port, process.pid
            mill.basic_login = base64.b64encode(served_from(mill.folder)[CLIENT_LOGIN].encode()).decode()
            yield mill
        finally:
            process.terminate()


def run_deployment(mill, name, **parameters):
    """By Prefect's own command, with nothing exported, until the run has completed."""
    environment = os.environ | mill.environment
    environment["PREFECT_SERVER_EPHEMERAL_ENABLED"] = "false"  # or it could get by with a server of its own
    given = [f"--param={key}={json.dumps(value)}" for key, value in parameters.items()]
    command = [sys.executable, "-m", "prefect", "deployment", "run", name, *given, "--watch", "--watch-interval=1"]
    finished = subprocess.run(command, cwd=mill.folder, env=environment, timeout=600, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + (mill.folder.parent / "serve.log").read_text()[-4000:]


# Prefect answers 503 while its SQLite is busy, and its own client asks again.
@retry(
    retry=retry_if_exception(lambda error: getattr(error, "code", None) == 503),
    stop=stop_after_attempt(10),
    wait=wait_fixed(0.5),
    reraise=True,
)
def api(mill, path, body=None, method="POST"):
    content, headers = json.dumps(body or {}).encode(), {"Content-Type": "application/json"}
    if login := getattr(mill, "basic_login", None):
        headers["Authorization"] = f"Basic {login}"
    request = urllib.request.Request(f"{mill.url}/api/{path}", content, headers, method=method)
    return json.loads(urllib.request.urlopen(request).read() or "null")


def latest_artifacts(mill):
    return {each["key"]: each["data"] for each in api(mill, "artifacts/latest/filter")}

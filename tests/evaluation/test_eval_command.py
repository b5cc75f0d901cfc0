"""`groundmill eval`, as users run it."""

import os
import signal
import subprocess
import threading

import psutil
import pytest

from tests.support.evaluations import looking, number_asked, write_pointing_benchmark
from tests.support.processes import wait_until
from tests.support.scripted_server import scripted_server
from tests.support.workspaces import WorkspaceDriver

KEY = "sk-made-up-0123456789abcdef"


@pytest.mark.slow
def test_a_killed_run_finishes_without_asking_again_and_no_key_is_kept(tmp_path, prefect_url):
    mill, may_go_on = (
        WorkspaceDriver(tmp_path / "workspace", prefect_url=prefect_url, executor="ray"),
        threading.Event(),
    )
    mill.environment["MY_KEY"] = KEY
    data = write_pointing_benchmark(tmp_path / "data", 20)

    def respond(request):
        if number_asked(request) >= 10:
            may_go_on.wait(300)
        return looking(request)

    with scripted_server(respond, key=KEY) as server:
        command = ["eval", "--model", "openai:m", "--url", server.url, "--api-key-env", "MY_KEY", "--concurrency", 4]
        command += ["--benchmark", "RoboAfford", "--data", data]
        with mill.start(*command, stderr=subprocess.DEVNULL, start_new_session=True) as process:
            try:
                wait_until(lambda: mill.sql("SELECT count(*) FROM replies") == [(10,)], "half of the replies")
                assert len(server.requests) == 14  # four are in flight
            finally:
                children = psutil.Process(process.pid).children(recursive=True)
                os.killpg(process.pid, signal.SIGKILL)
                may_go_on.set()
        psutil.wait_procs(children, 60)
        server.requests.clear()
        finished = mill.run_apart(*command, "--json")
    assert sorted(map(number_asked, server.requests)) == list(range(10, 20))
    assert '"score": 100.0' in finished.stdout and KEY not in finished.stdout + finished.stderr
    assert KEY not in str(mill.sql("SELECT * FROM replies, evaluations"))
    assert not any(KEY.encode() in path.read_bytes() for path in mill.folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--benchmark", "nope", "--model", "baseline:centre"], "no benchmark named 'nope'"),
        (["--benchmark", "roboafford", "--model", "http://127.0.0.1:1"], "openai:NAME --url URL"),
        (["--benchmark", "roboafford", "--data", "./nowhere", "--model", "baseline:centre"], "nowhere"),
    ],
)
def test_bad_usage(tmp_path, arguments, message):
    assert message in WorkspaceDriver(tmp_path).run("eval", *arguments, status=2).stderr

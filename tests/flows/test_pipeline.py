"""The real command on a real Prefect server, and on real Ray where that is the subject. The models are stand-ins."""

import functools
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import ray

from groundmill.tasks.annotate import stage_task
from tests import stand_ins
from tests.support.lerobot_writer import CAMERAS, write_lerobot
from tests.support.processes import wait_until
from tests.support.scripted_server import completion, scripted_server
from tests.support.workspaces import WorkspaceDriver, without_ray

OBJECTS = "FROM objects ORDER BY object_id"


@pytest.fixture
def mill(tmp_path, prefect_url):
    return WorkspaceDriver(tmp_path / "workspace", write_lerobot(tmp_path / "discs", 3), prefect_url=prefect_url)


def served_verifier(server):
    return stand_ins.STAGES | {"verify": {"model": "Qwen/Qwen3.5-9B", "urls": [server.url]}}


def test_only_what_changed_runs_again(mill):
    report = Path(mill.run("release", "1.5m", "--no-train").stdout.strip())
    assert report.is_file() and mill.json("audit", "1.5m")["passed"]
    assert sorted(line for line in mill.take_log() if line.startswith("detect")) == ["detect 0", "detect 1", "detect 2"]
    commits = mill.commits()

    with without_ray(mill):
        again = mill.run("release", "1.5m")
    assert (Path(again.stdout.strip()), mill.take_log(), mill.commits()) == (report, [], commits)

    mill.configure(decide={"min_confidence": 0.99})
    strict = mill.run("release", "1.5m", "--no-annotate")
    assert (mill.take_log(), mill.sql("SELECT count_if(kept), count(*) FROM objects")) == ([], [(0, 40)])
    assert "It is empty. All 40 boxes were dropped" in strict.stderr

    def refuse_cups(request):
        return 200, completion("No" if "cup" in request["messages"][0]["content"][1]["text"] else "Yes")

    with scripted_server(refuse_cups) as server:
        mill.configure(decide={}, stages=served_verifier(server))
        mill.run("annotate")
    assert mill.take_log() == []
    # Eight still discs in five frames each. The codec's noise makes a few of them look changed.
    assert 8 <= len(server.requests) <= 16
    assert mill.sql("SELECT DISTINCT label, models FROM objects WHERE NOT kept") == [
        ("cup", ["Qwen/Qwen3.5-9B@served"])
    ]
    mill.run("annotate")  # nothing is pending, so the server is not needed


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_rows_and_leaves_no_ray(mill, tmp_path):
    undisturbed = WorkspaceDriver(tmp_path / "undisturbed", tmp_path / "discs")
    undisturbed.annotate_in_process()
    mill.environment["STAND_IN_FAULT"] = "hang 2"
    mill.configure(executor="ray")
    sooner = "from groundmill.lake import labels; labels.COMMIT_EVERY_S = 3"
    with mill.start("annotate", prelude=sooner, stderr=subprocess.DEVNULL) as process:
        try:
            query = "SELECT count(*) FROM stages WHERE stage = 'detect' AND status = 'done'"
            wait_until(lambda: mill.sql(query) == [(2,)], "two episodes to be committed")
            children = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.send_signal(signal.SIGKILL)

    def alive(child):
        return child.is_running() and child.status() != psutil.STATUS_ZOMBIE

    wait_until(lambda: not any(map(alive, children)), "Ray to die with its driver", timeout_s=90)
    del mill.environment["STAND_IN_FAULT"]
    mill.take_log()
    mill.configure(executor="inline")
    mill.run("annotate")
    assert [line for line in mill.take_log() if line.startswith("detect")] == ["detect 2"]
    assert mill.sql(OBJECTS) == undisturbed.sql(OBJECTS)


def test_bad_episodes_are_recorded_and_the_run_goes_on(tmp_path, prefect_url):
    root = write_lerobot(tmp_path / "discs", 7, cameras=CAMERAS)
    (root / "data/chunk-000/episode_000000.parquet").unlink()
    (root / "data/chunk-000/episode_000001.parquet").write_bytes(b"PAR1 and no footer")
    for camera, episode in ((0, 2), (1, 2), (0, 3)):
        (root / f"videos/chunk-000/{CAMERAS[camera]}/episode_00000{episode}.mp4").write_bytes(b"\0" * 100)
    mill = WorkspaceDriver(tmp_path / "workspace", root, prefect_url=prefect_url, max_failed_share=0.7, executor="ray")
    mill.environment["STAND_IN_FAULT"] = "raise 4,crash 5"
    report = mill.run_apart("release", "1.5m").stdout  # Ray's word on the crash is not on stdout
    assert Path(report.strip()).is_file()
    expected = [
        ("unreadable", "listed but absent"),
        ("unreadable", "not whole Parquet"),
        ("unreadable", "no usable image"),
        ("done", "front/episode_000003.mp4 is truncated or damaged"),
        ("failed", "detect: RuntimeError: out of memory"),
        ("failed", "detect: its worker crashed"),
        ("done", ""),
    ]
    episodes = mill.sql("SELECT status, coalesce(reason, '') FROM episodes ORDER BY episode")
    for (status, reason), (expected_status, cause) in zip(episodes, expected, strict=True):
        assert (status, cause in reason) == (expected_status, True), reason
    assert len(mill.json("status")["problems"]) == 6

    del mill.environment["STAND_IN_FAULT"]
    mill.configure(executor="inline")
    mill.run("annotate")
    assert mill.sql("SELECT list(episode ORDER BY episode) FROM episodes WHERE status = 'done'") == [(list("3456"),)]


def test_a_run_in_which_nothing_could_be_read_fails(mill, tmp_path):
    shutil.rmtree(tmp_path / "discs/videos")
    assert re.search("No episode could be read .*mp4 is missing", mill.run_apart("release", "1.5m", status=1).stderr)
    assert not (mill.folder / "lake/releases").exists()


def test_a_server_that_goes_down_fails_the_run_and_rejects_no_box(mill, monkeypatch):
    monkeypatch.setattr(stage_task, "retry_delay_seconds", 0)
    mill.annotate_in_process()
    with scripted_server(lambda request: (503, {"error": {"message": "overloaded"}})) as server:
        mill.configure(stages=served_verifier(server))
        assert "No server is answering" in mill.run("annotate", status=1).stderr
    assert mill.sql("SELECT DISTINCT status FROM stages WHERE stage = 'verify'") == [("pending",)]


def test_a_pilot_on_the_embedded_default_contacts_only_loopback(tmp_path):
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    mill = WorkspaceDriver(tmp_path / "workspace", write_lerobot(tmp_path / "discs", 3), executor="ray")
    trace = tmp_path / "trace"
    strace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,bind,sendto", "-s", "0", "-o", str(trace)]
    report = Path(mill.run_apart("annotate", "--sample", 1, prefix=strace).stdout.strip())
    assert report.read_text().count("data:image/jpeg") == 5
    assert mill.sql("SELECT status, count(*) FROM episodes GROUP BY 1 ORDER BY 1") == [("done", 1), ("pending", 2)]
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', trace.read_text()))
    assert "127.0.0.1" in addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_a_stray_call_into_ray_cannot_start_a_default_one():
    script = "import groundmill.tasks, ray._private.auto_init_hook as hook; print(hook.enable_auto_connect)"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "False\n"


def test_actors_get_their_share_of_declared_gpus(mill, monkeypatch):
    (mill.folder / "weights").mkdir()
    for name in ("config.json", "model.safetensors"):
        (mill.folder / "weights" / name).write_text("{}")
    mill.annotate_in_process(until="recognise")
    verify = {"backend": "tests.stand_ins:GpuReporter", "model": "weights", "gpu_share": 0.5}
    mill.configure(stages=stand_ins.STAGES | {"verify": verify}, executor="ray")
    # The product starts Ray, with its recipe for staying on loopback. Only the count of GPUs is made up.
    monkeypatch.setattr(ray, "init", functools.partial(ray.init, num_gpus=2))
    mill.environment["CUDA_VISIBLE_DEVICES"] = "0,1"
    mill.run("annotate")
    loads = mill.take_log()
    assert (len(loads), set(loads)) == (3, {"gpu 0 0.5", "gpu 1 0.5"})
    assert mill.sql("SELECT DISTINCT status FROM stages WHERE stage = 'witness'") == [("done",)]

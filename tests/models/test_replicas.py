"""VLM stages that start their own servers. `transformers serve` stands in for vLLM, which needs a GPU."""

import subprocess
import sys

import psutil
import pytest

from groundmill.annotators.stage import StageContext
from groundmill.annotators.verify import Verify
from groundmill.annotators.vocabulary import Vocabulary
from groundmill.errors import BadInput, GroundmillError
from groundmill.models.refs import ModelRef
from groundmill.models.vlm.vllm_server import Replica, vllm_command
from groundmill.settings.schema import Settings, VllmSettings
from groundmill.settings.workspace import Workspace
from tests import stand_ins
from tests.support.lerobot_writer import write_lerobot
from tests.support.processes import REPOSITORY, wait_until
from tests.support.ray_cluster import is_alive
from tests.support.tiny_vlms import save_tiny_vlm
from tests.support.workspaces import WorkspaceDriver


def program(path, script):
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return str(path)


def gone(pids):
    return not any(psutil.pid_exists(pid) and is_alive(psutil.Process(pid)) for pid in pids)


def test_the_users_arguments_come_last_and_a_stage_with_urls_starts_nothing(tmp_path):
    settings = VllmSettings(command="vllm", arguments=["--max-model-len", 4096])
    command = vllm_command(settings, ModelRef(str(tmp_path), "r"), 1234, 0.5)
    options = dict(zip(command[3::2], command[4::2], strict=True))
    assert command[:3] == ["vllm", "serve", str(tmp_path)]
    assert [options[f"--{each}"] for each in ("host", "gpu-memory-utilization", "max-model-len")] == [
        "127.0.0.1",
        "0.45",
        "4096",
    ]
    WorkspaceDriver(
        tmp_path, profile="gpu", vllm={"command": "bin/vllm"}, stages={"verify": {"urls": "http://127.0.0.1:1/v1"}}
    )
    own, served = (
        each.create(StageContext(Workspace.open(tmp_path), {}, download=False)) for each in (Vocabulary, Verify)
    )
    assert (own.vllm.command, own.settings.urls, own.settings.gpu_share) == (str(tmp_path / "bin/vllm"), (), 1)
    assert (served.vllm, served.resources.weights) == (None, ())


def test_the_gpu_profile_starts_vllm_unasked_and_says_what_to_do_without_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    verify = Verify(Verify.settings_in(settings := Settings(profile="gpu")), vllm=Verify.vllm_in(settings))
    assert (verify.settings.urls, verify.settings.gpu_share, Verify.vllm_in(Settings(profile="cpu"))) == ((), 1, None)
    with pytest.raises(BadInput, match=r"vllm was not found.*`vllm\.command`.*`urls`"):
        verify.check_installed()
    (tmp_path / "own").mkdir()
    (tmp_path / "vllm").symlink_to(program(tmp_path / "own/vllm", 'echo "$PATH"'))
    with pytest.raises(GroundmillError, match=f"{tmp_path}/own:"):
        Replica(verify.vllm, ModelRef(str(tmp_path), "r"), 1)


@pytest.mark.parametrize(
    ("script", "message"),
    [("echo no GPU; exit 3", "status 3(?s:.*)no GPU"), ("exec sleep 600", "not healthy after 1 s")],
)
def test_a_server_that_does_not_start_is_explained_and_stopped(tmp_path, script, message):
    command = program(tmp_path / "vllm", f"sleep 600 & echo $$ $! > '{tmp_path}/pids'; {script}")
    with pytest.raises(GroundmillError, match=message):
        Replica(VllmSettings(command=command, start_timeout_s=1), ModelRef(str(tmp_path), "r"), 1)
    wait_until(lambda: gone(map(int, (tmp_path / "pids").read_text().split())), "the server to end", timeout_s=30)


def test_a_server_that_ignores_sigterm_still_dies_with_a_killed_parent(tmp_path):
    command = program(
        tmp_path / "vllm",
        f"trap '' TERM; sleep 600 & echo $$ $! > '{tmp_path}/p'; mv '{tmp_path}/p' '{tmp_path}/pids'; wait",
    )
    script = (
        "import sys; from groundmill.models.vlm.vllm_server import *;"
        "Replica(VllmSettings(command=sys.argv[1]), ModelRef('/', 'r'), 1)"
    )
    with subprocess.Popen([sys.executable, "-c", script, command]) as parent:
        wait_until((tmp_path / "pids").exists, "the server to start")
        pids = list(map(int, (tmp_path / "pids").read_text().split()))
        assert not gone(pids)
        parent.kill()
    wait_until(lambda: gone(pids), "the server to end", timeout_s=30)


@pytest.mark.slow
def test_a_stage_starts_its_replica_asks_it_and_stops_it(tmp_path, prefect_url):
    command = program(
        tmp_path / "vllm", f"""exec '{sys.executable}' '{REPOSITORY}/tests/support/vllm_stand_in.py' "$@" """
    )
    mill = WorkspaceDriver(
        tmp_path / "workspace", write_lerobot(tmp_path / "discs"), prefect_url=prefect_url, keyframes={"budget": 1}
    )
    mill.annotate_in_process(until="segment")
    recognise = {"backend": "vlm", "model": save_tiny_vlm("idefics3", tmp_path / "model").name, "max_boxes": 2}
    mill.configure(stages=stand_ins.STAGES | {"recognise": recognise}, vllm={"command": command}, executor="ray")
    mill.run("annotate")
    (started,) = [line.split()[1:] for line in mill.take_log() if line.startswith("vllm")]
    assert gone(map(int, started))
    assert mill.sql("SELECT status, at_once FROM raw.results WHERE stage = 'recognise'") == [("done", 2)] * 2
    assert mill.sql("SELECT DISTINCT status FROM episodes") == [("done",)]


def test_a_servers_whole_log_is_named_and_its_kernels_outlast_the_run(tmp_path, index_cache, monkeypatch):
    monkeypatch.delenv("TRITON_CACHE_DIR", raising=False)
    command = program(tmp_path / "vllm", 'echo "the cause, $TRITON_CACHE_DIR, $*"; seq 5000; exit 1')
    with pytest.raises(GroundmillError) as raised:
        Replica(VllmSettings(command=command), ModelRef(str(tmp_path), "r"), 1)
    (log,) = (index_cache / "logs").iterdir()
    assert str(log) in str(raised.value) and "the cause" not in str(raised.value)
    assert f"the cause, {index_cache}/triton" in log.read_text() and "--max-num-seqs 256" in log.read_text()

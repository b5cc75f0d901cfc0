"""Real Ray clusters on loopback, with declared GPUs."""

import shutil
import sys
from pathlib import Path

import pytest
from huggingface_hub import constants

from tests import stand_ins
from tests.support.kill_harness import VICTIMS, arena
from tests.support.lerobot_writer import write_lerobot
from tests.support.processes import REPOSITORY
from tests.support.ray_cluster import can_hide_folders, ray_head
from tests.support.workspaces import WorkspaceDriver


@pytest.mark.slow
def test_two_nodes_and_a_lake_on_s3_give_the_inline_release(tmp_path, prefect_url, s3_lake):
    if not can_hide_folders():
        pytest.skip("`unshare --mount` is not allowed here, so no node can be kept from the workspace")
    folder = tmp_path / "workspace"
    verify = {"backend": "tests.stand_ins:WeightReader", "model": "weights", "gpu_share": 0.5}
    stages = stand_ins.STAGES | {"verify": verify}
    mill = WorkspaceDriver(folder, write_lerobot(folder / "discs", 3), prefect_url=prefect_url, stages=stages)
    stand_ins.write_weights(folder / "weights", padding_bytes=40 * 2**20)  # more than one chunk
    inline = Path(mill.run("release", "1.5m").stdout.strip()).parent.name

    log = tmp_path / "cluster.log"
    mill.configure(executor="ray", lake=s3_lake, cluster={"modules": [str(REPOSITORY / "tests")]})
    # An editable install leads to the checkout that holds the environment.
    checkouts = {each for each in (REPOSITORY, Path(sys.prefix).parent) if (each / "groundmill").is_dir()}
    hidden = [each for each in (*checkouts, folder, Path(constants.HF_HOME)) if each.is_dir()]
    with ray_head(cpus=1, STAND_IN_LOG=str(log)) as cluster:
        cluster.start_node("--num-cpus=1", "--num-gpus=2", hidden=hidden)
        mill.environment |= cluster.variables
        findings = mill.json("doctor", status=1)["findings"]
        annotated = mill.run("annotate", "--gpus", 1)
        release = mill.run("release", "1.5m")
    assert Path(release.stdout.strip()).parent.name == inline
    assert "Sending" in annotated.stderr and "verify: 3 episodes on 2 actors" in annotated.stderr
    first, second = [line for line in log.read_text().splitlines() if line.startswith("gpu")]
    assert first == second and first.endswith("weights sent True")  # both on one GPU, as the cap says
    assert {(each["check"], each["status"]) for each in findings if each["status"] != "ok"} >= {
        ("GPUs", "failed"),  # they are only declared
        ("dataset discs", "warning"),
    }
    assert sum("will be sent" in each["detail"] for each in findings) == 1

    shutil.rmtree(folder / "lake"), shutil.rmtree(folder / "lake-copies")
    assert mill.sql("SELECT DISTINCT version FROM qa") == [(inline,)]
    assert mill.json("audit", "1.5m")["passed"]


@pytest.mark.slow
def test_after_a_kill_of_the_driver_an_actor_or_a_node_the_rows_are_the_same(tmp_path, prefect_url):
    with arena(tmp_path, prefect_url, "in turn") as ring:
        trials = [ring.trial(seed) for seed in range(3, 6)]
    assert [(each.victim, each.faults) for each in trials] == [(victim, []) for victim in VICTIMS]

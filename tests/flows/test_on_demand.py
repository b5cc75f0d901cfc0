"""Training and evaluating through a served workspace's deployments, and from a lake on S3."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from groundmill.deploy.login import served_from
from tests.support.lerobot_writer import write_lerobot
from tests.support.processes import wait_until
from tests.support.releases import build
from tests.support.serving import latest_artifacts, run_deployment, serving
from tests.support.tiny_vlms import save_tiny_vlm
from tests.support.workspaces import WorkspaceDriver

pytestmark = pytest.mark.slow

HELD_OUT = {"validation_share": 0, "validation_datasets": ["held"]}
OWN_FLOW = """
import json, pathlib
from prefect import flow

@flow(name="our-trainer")
def train(release: str, workspace: str):
    with pathlib.Path(workspace, "handed-over.jsonl").open("a") as file:
        print(json.dumps([release, workspace]), file=file)

if __name__ == "__main__":
    train.serve("nightly")
"""


def annotated(folder, **settings):
    mill = WorkspaceDriver(
        folder / "workspace",
        write_lerobot(folder / "discs", 2),
        write_lerobot(folder / "held", 4),
        training={"model": save_tiny_vlm("idefics3", folder / "base").name, "packs_per_step": 2},
        evaluation={"max_held_out_questions": 4},
        backfill={"cron": "30 3 1 1 *"},
        **settings,
    )
    mill.settings["datasets"][1]["episodes"] = ["2-3"]  # the first two are the other dataset's
    mill.configure()
    mill.annotate_in_process()
    return mill


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    mill = annotated(tmp_path_factory.mktemp("on_demand"))
    build(mill, "small", target_samples=6, **HELD_OUT)
    build(mill, "large", target_samples=12, **HELD_OUT)
    build(mill, "control", target_samples=12, families=["category"], **HELD_OUT)
    with serving(mill):
        yield mill


def test_the_scaling_study_trains_on_each_release_and_its_control(served):
    run_deployment(served, "scaling-study/on-demand", releases=["small", "large"], control="control")
    assert served.sql("SELECT DISTINCT release FROM trainings ORDER BY 1") == [("control",), ("large",), ("small",)]
    assert latest_artifacts(served)["study-summary"].count("held-out") >= 3
    assert len(list(served.folder.glob("reports/scaling-*.html"))) == 1


def test_the_sweep_trains_at_each_learning_rate(served):
    run_deployment(served, "learning-rate-sweep/on-demand", release="small", learning_rates=[0.01, 0.02], max_steps=1)
    recipes = [json.loads(each) for (each,) in served.sql("SELECT recipe FROM trainings WHERE release = 'small'")]
    assert {each["learning_rate"] for each in recipes if each["max_steps"] == 1} == {0.01, 0.02}


def test_an_evaluation_is_stored_and_shown(served):
    request = {"model": {"name": "baseline:centre"}, "benchmarks": {"held-out": "large"}}
    run_deployment(served, "evaluate/on-demand", request=request)
    ((questions,),) = served.sql("SELECT questions FROM evaluations WHERE model = 'baseline:centre'")
    assert questions > 0 and "centre" in latest_artifacts(served)["evaluation-summary"]


def test_experts_are_reconciled(served):
    run_deployment(
        served,
        "scaffold-specialise-reconcile/on-demand",
        experts=["small", "control"],
        methods=["average"],
        grpo=False,
        baselines=False,
    )
    assert "merged by average" in latest_artifacts(served)["reconciliation-summary"]


def test_a_users_own_deployment_gets_the_release_in_place_of_ours(served):
    (served.folder / "ours.py").write_text(OWN_FLOW)
    environment, log = os.environ | served.environment | served_from(served.folder), served.folder / "ours.log"
    with (
        log.open("w") as output,
        subprocess.Popen([sys.executable, "ours.py"], cwd=served.folder, env=environment, stdout=output) as theirs,
    ):
        try:
            wait_until(lambda: "our-trainer/nightly" in log.read_text(), "their deployment")
            run_deployment(served, "build-release/1.5m", annotate=False, train_deployment="our-trainer/nightly")
            wait_until((handed_over := served.folder / "handed-over.jsonl").exists, "their flow")
        finally:
            theirs.terminate()
    ((version,),) = served.sql("SELECT DISTINCT version FROM qa WHERE release = '1.5m'")
    assert json.loads(handed_over.read_text()) == [f"1.5m@{version}", str(served.folder)]
    assert not served.sql("FROM trainings WHERE release = '1.5m'")


def test_a_lake_on_s3_is_trained_and_scored_from_with_no_local_copy(tmp_path, s3_lake, prefect_url):
    mill = annotated(tmp_path, lake=s3_lake, prefect_url=prefect_url)

    def trained_afresh(seed):
        version = build(mill, "r", target_samples=8, seed=seed, **HELD_OUT).name
        shutil.rmtree(mill.folder / "lake-copies")
        return version, mill.json("train", "r", "--max-steps", 1, "--evaluate")

    first, _ = trained_afresh(seed=0)
    second, trained = trained_afresh(seed=1)
    assert trained["verdict"]["against"] == f"r@{first}" and trained["verdict"]["differences"]

    shutil.rmtree(mill.folder / "lake-copies")
    again = mill.run("train", "r", "--max-steps", 1, "--evaluate", "--json")
    assert json.loads(again.stdout)["scores"] == trained["scores"] and "CPU worker" not in again.stderr
    result = mill.json("eval", "--model", trained["model"], "--benchmark", "held-out", "--data", "r")
    assert result["score"] == trained["scores"]["held-out"]["trained"]["score"]
    assert f"r@{first}" in next(mill.folder.glob(f"lake-copies/**/r/{second}/report.html")).read_text()

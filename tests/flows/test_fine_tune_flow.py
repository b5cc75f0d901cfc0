"""Training as users start it, on a real Prefect server and real Ray. The base is a real architecture, but tiny."""

import json
import os
import signal
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import httpx
import psutil
import pytest
import ray
import torch

from groundmill.lake.files import Storage
from groundmill.lake.releases import find_release
from groundmill.models.vlm import local
from groundmill.release.audit import audit_release
from groundmill.release.manifest import read_manifest
from groundmill.settings.profiles import training_settings
from groundmill.settings.training import TrainingSettings
from groundmill.settings.workspace import Workspace
from groundmill.tasks.cluster import Cluster
from groundmill.tasks.executors.ray_train import Ranks, _run_alone, ranks_for
from groundmill.tasks.executors.sizing import Node
from groundmill.tasks.train import training_job
from groundmill.training.loop import train
from tests.support.lerobot_writer import write_lerobot
from tests.support.processes import wait_until
from tests.support.releases import build
from tests.support.tiny_vlms import save_tiny_vlm
from tests.support.trainings import weights_of
from tests.support.workspaces import WorkspaceDriver


@pytest.fixture(scope="module")
def mill(tmp_path_factory, prefect_url):
    folder = tmp_path_factory.mktemp("training")
    training = {"model": save_tiny_vlm("idefics3", folder / "base").name, "packs_per_step": 2, "epsilon": 1e-4}
    mill = WorkspaceDriver(
        folder / "workspace",
        write_lerobot(folder / "discs", 2),
        write_lerobot(folder / "held", 4),
        prefect_url=prefect_url,
        training=training,
        evaluation={"max_held_out_questions": 6},
    )
    mill.settings["datasets"][1]["episodes"] = ["2-3"]  # the first two are the other dataset's
    mill.configure()
    mill.annotate_in_process()
    (mill.folder / "recipes").mkdir()
    for name, samples in (("small", 8), ("large", 16)):
        recipe = {"validation_share": 0, "validation_datasets": ["held"], "target_samples": samples}
        (mill.folder / f"recipes/{name}.yaml").write_text(json.dumps(recipe))
    build(mill, "small", **recipe | {"target_samples": 8})
    return mill


def test_a_release_trains_in_line_once_and_a_study_reuses_that_run(mill, page):
    first = mill.run("release", "large")
    assert "the base model scores" in first.stderr
    ((release, version, model, ours, base),) = mill.sql(
        "SELECT release, version, model, evaluation_ids, base_evaluation_ids FROM trainings WHERE release = 'large'"
    )
    assert (release, version) == ("large", Path(first.stdout.strip()).parent.name)
    assert f"version `{version}`" in (mill.folder / "lake" / model / "README.md").read_text()
    scored = dict(mill.sql("SELECT evaluation_id, model FROM evaluations WHERE questions = 6 AND unanswered = 0"))
    assert (scored[ours[0]], scored[base[0]]) == (str(mill.folder / "lake" / model), mill.settings["training"]["model"])

    before = mill.weights_written()
    study = mill.json("study", "scaling", "small", "large")
    written = {str(path.parent) for path, _ in mill.weights_written().items() - before.items()}
    assert written == {study["runs"][0]["model"]} and study["runs"][1]["model"] == str(mill.folder / "lake" / model)
    assert study["runs"][0]["samples"] < study["runs"][1]["samples"]
    scores = study["runs"][1]["scores"]["held-out"]
    assert scores["wrong_images"]["wrong_images"] and scores["over_first"]["difference"]["questions"] == 6
    assert scores["centre"]["model"] == scores["over_centre"]["against"] == "baseline:centre"
    page.goto(Path(study["report"]).as_uri())
    assert "Pointing at the image centre scores" in page.locator("body").inner_text()
    assert page.locator("h2").all_inner_texts() == ["held-out", "Runs"]
    assert [each.evaluate("image => image.naturalWidth > 0") for each in page.locator("img").all()] == [True, True]


def test_a_new_version_gets_a_verdict_against_the_previous_versions_model(mill, page, prefect_url):
    def trained(**recipe):
        folder = build(mill, "versioned", validation_share=0, target_samples=12, **recipe)
        return folder, mill.json("train", "versioned", "--max-steps", 1, "--evaluate")["verdict"]

    first, verdict = trained(validation_datasets=["held"])
    assert verdict["against"] is None and "No earlier version" in (first / "report.html").read_text()
    second, verdict = trained(validation_datasets=["held"], seed=1)
    whole, *families = verdict["differences"]
    assert (verdict["against"], verdict["notes"], whole["family"]) == (f"versioned@{first.name}", [], "")
    assert {each["family"] for each in families} <= set(read_manifest(second).counts.by_family)
    assert sum(each["difference"]["questions"] for each in families) == whole["difference"]["questions"] > 0
    page.goto((second / "report.html").as_uri())
    assert f"versioned@{first.name}: no clear difference on held-out" in page.locator("#verdict").inner_text()
    assert audit_release(second).passed
    artifact = httpx.get(f"{prefect_url}/artifacts/release-verdict/latest").json()
    assert first.name in artifact["data"]

    # The earlier model has seen what is now held out.
    _, verdict = trained(validation_datasets=["discs"])
    assert verdict["against"] == f"versioned@{second.name}" and not verdict["differences"]
    assert "that model trained on their episodes" in verdict["notes"][0]

    for weights in mill.folder.glob("lake/trainings/versioned/*/model/*.safetensors"):
        weights.unlink()
    _, verdict = trained(validation_datasets=["held"], seed=2)
    assert "could not be scored" in verdict["notes"][-1]


def test_a_sweep_trains_once_at_each_learning_rate_and_names_the_best(mill, monkeypatch):
    monkeypatch.setattr(Cluster, "start", lambda cluster: pytest.fail("the inline executor started Ray"))
    study = mill.json("study", "learning-rate", "small", "--rate", 0.01, "--rate", 0.001, "--max-steps", 1)
    assert [(run["recipe"]["learning_rate"], run["steps"]) for run in study["runs"]] == [(0.001, 1), (0.01, 1)]
    # Adam's first step moves a weight by the learning rate, whatever its gradient.
    base = weights_of(mill.settings["training"]["model"])
    low, high = (
        max((weights - base[name]).abs().max().item() for name, weights in weights_of(run["model"]).items())
        for run in study["runs"]
    )
    assert high == pytest.approx(10 * low, rel=0.02) and low > 0
    scores = {run["recipe"]["learning_rate"]: run["scores"]["held-out"]["trained"]["score"] for run in study["runs"]}
    assert scores[study["best"]["held-out"]] == max(scores.values())
    assert Path(study["report"]).is_file()


def test_qwen_and_its_base_are_scored_at_the_recipes_image_sizes(mill, tmp_path):
    before, base = mill.settings["training"], save_tiny_vlm("qwen3_vl", tmp_path / "base").name
    mill.configure(training=before | {"model": base, "min_pixels": 9 * 1024, "max_pixels": 16 * 1024})
    try:
        with mock.patch.object(local, "encode_prompts", wraps=local.encode_prompts) as encode:
            mill.run("train", "small", "--max-steps", 1, "--evaluate")
    finally:
        mill.configure(training=before)
    processors = {id(call.args[0]): call.args[0] for call in encode.call_args_list}.values()
    assert base in {each.tokenizer.name_or_path for each in processors} and len(processors) > 1
    sizes = {
        (each.image_processor.size["shortest_edge"], each.image_processor.size["longest_edge"]) for each in processors
    }
    assert sizes == {(9 * 1024, 16 * 1024)}
    # Those replies of the base can be scored again, but do not stand in for any at its own sizes.
    command = ["eval", "--model", base, "--benchmark", "held-out", "--data", "small"]
    mill.run(*command, "--rescore")
    assert "in the lake already" not in mill.run(*command).stderr


def test_a_qwen_run_from_before_the_recipe_had_image_sizes_goes_on_without_them(mill, tmp_path):
    workspace, base = Workspace.open(mill.folder), save_tiny_vlm("qwen3_5", tmp_path).name
    release = find_release(Storage.of(workspace), "small")

    def job(**sizes):
        return training_job(workspace, release, TrainingSettings(model=base, **sizes))

    earlier, new = job(min_pixels=None, max_pixels=None), job()
    assert new.folder != earlier.folder and new.recipe["min_pixels"] == 262_144
    (checkpoint := earlier.folder / "checkpoints/step-00000002").mkdir(parents=True)
    (checkpoint / "progress.json").write_text("{}")
    assert (job().folder, job().settings.pixels) == (earlier.folder, (None, None))
    assert job(min_pixels=262_144).folder == new.folder


@pytest.mark.slow
@pytest.mark.parametrize(("executor", "workers"), [("ray", 1), ("inline", 2)])
def test_ranks_on_ray_give_the_model_of_one_in_this_process(mill, tmp_path, executor, workers):
    alone = dict(mill.settings["training"])
    mill.configure(executor=executor, training=alone | {"cpu_workers": workers, "seed": workers})
    try:
        finished = mill.run("train", "small", "--max-steps", 2, "--out", tmp_path / "out")
        workspace = Workspace.open(mill.folder)
    finally:
        mill.configure(executor="inline", training=alone)
    assert f"with {workers} CPU worker" in finished.stderr and finished.stdout.strip() == str(tmp_path / "out")
    job = training_job(
        workspace, find_release(Storage.of(workspace), "small"), training_settings(workspace.settings, max_steps=2)
    )
    train(job := replace(job, folder=tmp_path / "alone"), torch.device("cpu"))
    torch.testing.assert_close(weights_of(tmp_path / "out"), weights_of(job.model_folder), atol=1e-6, rtol=0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "small", "--out", "recipes"], "is not an empty folder"),
        (["study", "scaling", "small", "small"], "at least two releases"),
        (["study", "learning-rate", "small", "--rate", 0], "--rate must be above 0"),
    ],
)
def test_bad_usage(mill, arguments, message):
    assert message in mill.run(*arguments, status=2).stderr


@pytest.mark.parametrize(
    ("settings", "gpus", "expected"),
    [
        ({}, [8, 8, 8], Ranks(16, 4, on_gpus=True)),  # a step has only 16 packs to share
        ({"gpus": 3}, [8, 0], Ranks(3, 4, on_gpus=True)),
        ({"gpus": 0}, [8], Ranks(1, 32, on_gpus=False)),
        ({"cpu_workers": 2}, [0], Ranks(2, 16, on_gpus=False)),
    ],
)
def test_ranks_fit_the_cluster_and_the_cap(settings, gpus, expected):
    assert ranks_for(TrainingSettings(**settings), [Node(32, count, 2**36) for count in gpus]) == expected


@pytest.mark.slow
def test_only_an_interrupted_task_is_cancelled(tmp_path):
    """Ray's driver can abort if a task is cancelled as it ends."""
    driver, alone = os.getpid(), Ranks(1, 1, on_gpus=False)

    def press_ctrl_c(job, device):
        (tmp_path / "pid").write_text(str(os.getpid()))
        os.kill(driver, signal.SIGINT)
        time.sleep(600)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # which a job in the background lacks
    with Cluster(runs_models=False) as cluster, mock.patch.object(ray, "cancel", wraps=ray.cancel) as cancel:
        cluster.start()
        assert _run_alone(lambda job, device: None, None, alone) is None
        assert "division by zero" in str(_run_alone(lambda job, device: 1 / 0, None, alone))
        assert not cancel.called
        with pytest.raises(KeyboardInterrupt):
            _run_alone(press_ctrl_c, None, alone)
        worker = int((tmp_path / "pid").read_text())
        wait_until(lambda: not psutil.pid_exists(worker), "the interrupted task to end", timeout_s=60)
    signal.signal(signal.SIGINT, handler)


@pytest.mark.slow
def test_scaffold_specialise_reconcile_runs_each_stage_once(mill, page):
    families = {"general": "count", "spatial": "position", "a": "category", "b": "existence", "embodied": "task_role"}
    for name, family in families.items():
        recipe = {"validation_share": 0, "validation_datasets": ["held"], "families": [family]}
        recipe["caps"] = {"near_identical_scenes": None}
        (mill.folder / f"recipes/{name}.yaml").write_text(json.dumps(recipe))
        if name != "b":  # which the flow has to build
            build(mill, name, **recipe)
    before, quick = (
        dict(mill.settings),
        {"grpo": {"questions_per_step": 2, "max_tokens": 2}, "merge": {"wudi_steps": 9}},
    )
    mill.configure(training=before["training"] | quick | {"max_steps": 1}, evaluation={"max_held_out_questions": 2})
    command = ["study", "reconcile", "a", "b", *(f"--{stage}={stage}" for stage in ("general", "spatial", "embodied"))]
    try:
        found = mill.json(*command)
        weights, replies = mill.weights_written(), mill.sql("SELECT count(*) FROM raw.replies")
        mill.run(*command)
    finally:
        mill.configure(**before)
    assert (mill.weights_written(), mill.sql("SELECT count(*) FROM raw.replies")) == (weights, replies)
    models = {each["stage"]: Path(each["model"]) for each in found["stages"]}
    assert {path.parent for path in weights} >= {model for stage, model in models.items() if stage != "base"}
    assert all(each["scores"].keys() == families.keys() for each in found["stages"])

    def history(model):
        folder = Path(str(model).partition("@")[0])
        if not (records := [*folder.glob("merge.json"), *folder.glob("training.json")]):
            return ""
        if "experts" in (record := json.loads(records[0].read_text())):
            return f"({' | '.join(map(history, record['experts']))}) - {history(record['base'])}"
        assert record["recipe"]["loss"] == "square"
        return f"{history(record['base'])} {'GRPO:' * ('grpo' in record['recipe'])}{record['release']}".strip()

    merge = "(general spatial | general spatial a | general spatial b) - general"
    assert {stage: history(model) for stage, model in models.items()} == {
        "base": "",
        "general": "general",
        "spatial": "general spatial",
        "expert a": "general spatial a",
        "expert b": "general spatial b",
        "merged by wudi": merge,
        "embodied": f"{merge} embodied",
        "GRPO": f"{merge} embodied GRPO:spatial+a+b+embodied",
        "joint": "general spatial+a+b embodied",
        "sequential": "general spatial a b embodied",
    }
    page.goto(Path(found["report"]).as_uri())
    assert page.locator("table").first.locator("td:first-child").all_inner_texts() == list(models)

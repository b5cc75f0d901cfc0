"""A release that was built before a benchmark was listed is neither trained on nor scored through."""

import json
import shutil

import pytest
from PIL import Image

from groundmill.errors import BadInput
from groundmill.evaluation.harness.options import EvaluationRequest
from groundmill.evaluation.harness.run import EvaluationRun
from groundmill.models.refs import releases_behind
from groundmill.release.exclusion import trained_on
from groundmill.settings.profiles import training_settings
from groundmill.settings.workspace import Workspace
from groundmill.tasks.train import training_job
from tests.support.coco_sets import photo, write_cups
from tests.support.evaluations import ScriptedExecutor, write_pointing_benchmark
from tests.support.releases import build
from tests.support.workspaces import WorkspaceDriver


def checkpoint(folder, **groundmill):
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps({"groundmill": groundmill}))
    (folder / "model.safetensors").write_text("weights")
    return str(folder)


@pytest.fixture
def mill(tmp_path, index_cache):
    """One of its three images is in the benchmark `seen`, at another size, and none is in `unseen`."""
    dataset = write_cups(tmp_path / "set", {f"{number}.png": photo(number) for number in range(3)})
    mill = WorkspaceDriver(tmp_path / "workspace", dataset, training={"model": checkpoint(tmp_path / "base")})
    shutil.copytree(write_pointing_benchmark(mill.folder / "unseen", 2), mill.folder / "seen")
    Image.open(dataset / "images/0.png").resize((200, 100), Image.Resampling.LANCZOS).save(
        mill.folder / "seen/images/0.png"
    )
    mill.annotate_in_process()
    return mill


def job(mill, release):
    workspace = Workspace.open(mill.folder)
    return training_job(workspace, release, training_settings(workspace.settings))


def score(mill, model, benchmarks, **options):
    request = EvaluationRequest(benchmarks=benchmarks, model={"name": model, "precision": "fp32"}, **options)
    return EvaluationRun(request, Workspace.open(mill.folder)).run(ScriptedExecutor(lambda precision: "no")).results[0]


def test_it_is_not_trained_on_until_it_is_built_again(mill, monkeypatch):
    earlier = build(mill, validation_share=0)
    mill.configure(evaluation={"benchmarks": {"roboafford": "unseen"}})
    assert job(mill, earlier).version == earlier.name
    mill.configure(evaluation={"benchmarks": {"roboafford": "seen"}})
    with pytest.raises(BadInput, match="trains on 1 of the images of the benchmark roboafford"):
        job(mill, earlier)
    again = build(mill, validation_share=0)
    monkeypatch.delattr(trained_on, "_training_frames")  # its audit has compared them
    assert job(mill, again).version == again.name != earlier.name


@pytest.mark.parametrize("is_ancestor", [False, True])
def test_a_model_is_not_scored_on_what_it_trained_on(mill, tmp_path, is_ancestor):
    version = build(mill, validation_share=0).name
    lineage = {"earlier_releases": [f"r@{version}"]} if is_ancestor else {"release": "r", "version": version}
    model = checkpoint(tmp_path / "tuned", **lineage)
    assert not any("train" in note for note in score(mill, model, {"roboafford": "unseen"}).notes)
    with pytest.raises(BadInput, match="would score too well"):
        score(mill, model, {"roboafford": "seen"})
    assert "scores too well" in score(mill, model, {"roboafford": "seen"}, allow_seen=True).notes[-1]


def test_a_benchmark_that_cannot_be_compared_is_scored_only_when_that_is_allowed(mill, tmp_path):
    model = checkpoint(tmp_path / "tuned", release="r", version=build(mill, validation_share=0).name)
    (mill.folder / "unseen/images/extra.png").write_text("damaged")
    with pytest.raises(BadInput, match="cannot be compared with roboafford"):
        score(mill, model, {"roboafford": "unseen"})
    assert "cannot be compared" in score(mill, model, {"roboafford": "unseen"}, allow_seen=True).notes[-1]


def test_another_releases_validation_split_is_a_benchmark_too(mill, tmp_path):
    model = checkpoint(tmp_path / "tuned", release="r", version=build(mill, validation_share=0).name)
    held = build(mill, "held", validation_datasets=["set"])
    with pytest.raises(BadInput, match="3 of the images of the benchmark held-out"):
        score(mill, model, {"held-out": "held"})
    assert score(mill, checkpoint(tmp_path / "own", release="held", version=held.name), {"held-out": "held"}).questions


def test_a_release_that_is_not_in_the_lake_is_named(mill, tmp_path):
    model = checkpoint(tmp_path / "tuned", release="gone", version="1")
    assert "release gone@1, which is not in this lake" in score(mill, model, {"roboafford": "seen"}).notes[-1]


def test_a_mix_names_each_release():
    config = {"groundmill": {"release": "a+b", "version": "1+2", "earlier_releases": ["c@3"]}}
    assert releases_behind(config) == ["c@3", "a@1", "b@2"]

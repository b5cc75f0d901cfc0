import pytest

from groundmill.annotators.pipeline import MODEL_STAGES, annotator_hash
from groundmill.errors import BadInput
from groundmill.settings import profiles
from groundmill.settings.schema import DatasetSettings
from groundmill.settings.workspace import Workspace, add_dataset

CLEAN = "profile: cpu\ndatasets:\n  - name: café\n    path: data/one\ndecide:\n  min_confidence: 0.7\n"


def stage_settings(settings, name):
    return next(stage for stage in MODEL_STAGES if stage.name == name).settings_in(settings)


def opened(folder, text, encoding="utf-8"):
    (folder / "groundmill.yaml").write_bytes(text.encode(encoding))
    return Workspace.open(folder)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN, "utf-16"),
        (CLEAN.replace("\n", "\r\n"), "utf-8"),
        (CLEAN.replace("0.7", '"0.7"'), "utf-8"),
        (CLEAN + "stages:\n  # verify: {batch_size: 2}\nkeyframes:\n", "utf-8"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, text, encoding):
    assert opened(tmp_path, text, encoding).settings == opened(tmp_path, CLEAN).settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("decide: {min_confidense: 0.5}", "decide.min_confidense is not a setting. Did you mean 'min_confidence'"),
        ("datasets: [{name: a, pth: b}]", "datasets.0.pth is not a setting. Did you mean 'path'"),
        ("decide: {min_confidence: 70}", "decide.min_confidence: .* less than or equal to 1"),
        ("profile: cuda", "profile: .*'cpu' or 'gpu'"),
        ("profile: cpu\nprofile: gpu", "duplicate key"),
        ("datasets:\n\t- name: a", "cannot be read as YAML"),
        ("- a\n- b", "must hold `key: value` lines"),
        ("datasets: [{name: a, path: x}, {name: a, path: y}]", "two datasets are named 'a'"),
        ("stages: {detect: {backend: yolo}}", "'yolo' is not one of detr, grounding-dino"),
        ("stages: {detect: {urls: 'http://127.0.0.1:1/v1'}}", "needs `backend: vlm`"),
        ("stages: {verify: {urls: 'localhost:8000'}}", "stages.verify.urls"),
        ("stages: {vocabulary: {model: some/model}}", "runs no model"),
        ("stages: {detect: {max_boxs: 3}}", "stages.detect.* max_boxs is not a setting. Did you mean 'max_boxes'"),
        ("stages: {segment: {closed_list_model: a/b}}", "for 'sam2': closed_list_model is not a setting"),
        ("stages: {detect: {backend: groundingdino-py, model: a.pth}}", "python: Field required"),
        ("stages: {detect: {backend: 'tests.stand_ins:Verifier'}}", "not a subclass of that stage's"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        annotator_hash(opened(tmp_path, text).settings)  # as every run does first


def test_paths_are_relative_to_the_workspace(tmp_path):
    workspace = opened(tmp_path, CLEAN)
    assert workspace.datasets[0].path == str(tmp_path / "data/one")
    assert workspace.resolve_model("./weights") == str(tmp_path / "weights")
    assert workspace.resolve_model("facebook/sam3") == "facebook/sam3"


def test_a_setting_overrides_only_its_own_default(tmp_path):
    text = "profile: gpu\nstages: {verify: {urls: []}, segment: {backend: sam}, detect: {replicas: 3}}"
    settings = opened(tmp_path, text).settings
    assert (stage_settings(settings, "verify").model, stage_settings(settings, "verify").urls) == (
        "Qwen/Qwen3.5-9B",
        (),
    )
    assert stage_settings(settings, "segment").model == "facebook/sam-vit-base"
    assert (stage_settings(settings, "detect").backend, stage_settings(settings, "detect").replicas) == (
        "grounding-dino",
        3,
    )


def test_adding_keeps_comments_and_never_lists_a_dataset_twice(tmp_path):
    opened(tmp_path, "# our robots\n" + CLEAN)
    add_dataset(tmp_path, DatasetSettings(name="2024", path="/data/two: #1"))
    add_dataset(tmp_path, DatasetSettings(name="2024", path="/data/two: #1", max_episodes=3))
    for clash in (DatasetSettings(name="2024", path="/other"), DatasetSettings(name="new", path="/data/two: #1")):
        with pytest.raises(BadInput, match="already listed"):
            add_dataset(tmp_path, clash)
    assert (tmp_path / "groundmill.yaml").read_text().startswith("# our robots\n")
    listed = [(each.name, each.path, each.max_episodes) for each in Workspace.open(tmp_path).settings.datasets]
    assert listed == [("café", "data/one", None), ("2024", "/data/two: #1", 3)]


@pytest.mark.parametrize(("memory_mib", "profile"), [("81559", "gpu"), ("8192", "cpu"), ("[N/A]", "cpu")])
def test_a_new_workspace_takes_the_gpu_profile_only_beside_a_large_gpu(tmp_path, monkeypatch, memory_mib, profile):
    tool = tmp_path / "nvidia-smi"
    tool.write_text(f"#!/bin/sh\necho '{memory_mib}'\n")
    tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert profiles.profile_for_this_machine() == profile

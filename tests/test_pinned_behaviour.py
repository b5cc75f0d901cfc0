"""Values that a refactoring must leave alone: a changed key annotates every user's lake again.

A change that is meant to alter an output updates `pinned.json`, and says so in the changelog.
"""

import json
import tarfile
from pathlib import Path

import pytest
from huggingface_hub import constants

from groundmill.release.manifest import read_manifest
from groundmill.settings.workspace import Workspace
from groundmill.simulator.truth import DEMO_DATASET
from groundmill.tasks.planning.plan import AnnotationJob
from groundmill.util.hashing import digest
from tests.support.releases import build
from tests.support.workspaces import WorkspaceDriver

PINNED = json.loads(Path(__file__).with_name("pinned.json").read_text())
RECORDING = {"name": "tabletop", "path": str(DEMO_DATASET), "max_episodes": 1}
LABELLED = RECORDING | {"name": "truth", "format": "simulator"}
MODELS = """
    google/owlvit-base-patch32 facebook/sam2.1-hiera-tiny google/siglip-base-patch16-224 facebook/detr-resnet-50
    HuggingFaceTB/SmolVLM-256M-Instruct facebook/sam-vit-base IDEA-Research/grounding-dino-base facebook/sam3
    Qwen/Qwen3.5-9B
""".split()
SERVED = {"urls": "http://127.0.0.1:8000/v1"}
SETTINGS = {
    "cpu": {"profile": "cpu"},
    "gpu": {"profile": "gpu", "stages": {"vocabulary": SERVED, "verify": SERVED}},
    "gpu with replicas": {"profile": "gpu"},
    "cpu with other backends": {
        "profile": "cpu",
        "datasets": [RECORDING | {"vocabulary": ["mug", "cube"], "block": ["cube"]}, LABELLED],
        "stages": {
            "detect": {"backend": "detr", "proposals_model": "facebook/sam-vit-base", "max_boxes": 7},
            "segment": {"backend": "sam", "precision": "fp32"},
            "recognise": {"backend": "vlm", "batch_size": 3},
        },
    },
}


@pytest.fixture
def model_cache(tmp_path, monkeypatch):
    """A hub cache with each model at a revision of its own, whatever this machine has downloaded."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    for name in MODELS:
        repository = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        (snapshot := repository / "snapshots" / digest(name)).mkdir(parents=True)
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text(snapshot.name)
        (snapshot / "config.json").write_text("{}")
        (snapshot / "model.safetensors").touch()


@pytest.mark.parametrize("case", SETTINGS)
def test_stage_keys(case, tmp_path, model_cache):
    mill = WorkspaceDriver(tmp_path / "workspace", **{"datasets": [RECORDING, LABELLED], "stages": {}} | SETTINGS[case])
    (job := AnnotationJob(Workspace.open(mill.folder), download=False)).scan()
    recording, labelled = job.plan
    settings = {"dataset settings": recording.dataset_settings, "annotator settings": recording.annotator_settings}
    assert "not-downloaded" not in str([stage.models for stage in job.stages])
    assert recording.stage_keys | labelled.stage_keys | settings == PINNED["keys"][case]


@pytest.mark.parametrize("stored", ["format-2", "lake-with-reviews"])
def test_the_version_of_a_seeded_release(stored, tmp_path):
    """From stored lakes, since decoding and rendering may differ in the last bit from one processor to another."""
    mill = WorkspaceDriver(tmp_path)
    with tarfile.open(Path(__file__).parent / f"stored/{stored}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    manifest = read_manifest(build(mill, seed=7))
    assert {"version": manifest.version, "answers": manifest.counts.by_family} == PINNED["releases"][stored]

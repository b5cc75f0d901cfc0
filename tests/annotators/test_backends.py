"""The registry of backends, what each puts into its stage's key, and a user's own."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
from ruamel.yaml import YAML

from groundmill.annotators.backends import backend_class, registered
from groundmill.annotators.detect import Detect
from groundmill.annotators.pipeline import MODEL_STAGES
from groundmill.annotators.stage import StageContext
from groundmill.errors import GroundmillError
from groundmill.models.refs import ModelRef
from groundmill.settings.schema import Settings
from groundmill.settings.workspace import Workspace
from groundmill.tasks.executors.ray_executor import RayExecutor
from groundmill.tasks.executors.stage_loop import StageLoop
from groundmill.tasks.planning.reannotation import accept_an_upgrade, hold_an_upgrade, what_runs_again
from tests import stand_ins
from tests.support.lerobot_writer import write_lerobot
from tests.support.manual import code_in
from tests.support.workspaces import WorkspaceDriver, stages_of


@pytest.fixture
def specs(tmp_path, monkeypatch):
    monkeypatch.setattr("groundmill.annotators.model_stage.pin", lambda name, *_, **__: ModelRef(name, f"of {name}"))

    def of(**settings):
        workspace = Workspace(tmp_path, Settings(**settings))
        return {stage.name: stage.create(StageContext(workspace, {}, download=False)) for stage in MODEL_STAGES}

    return of


def test_checking_settings_against_every_backend_imports_no_torch():
    script = "import sys, groundmill.annotators.backends as b; print(len(b.registered()), 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"{len(registered())} False\n"


def test_the_changelogs_way_to_keep_the_old_models_gives_the_keys_that_lakes_have(specs):
    kept = specs(**YAML(typ="safe").load(code_in("CHANGELOG.md", "yaml")))
    sam, vlm = "of facebook/sam-vit-base", "of HuggingFaceTB/SmolVLM-256M-Instruct"
    assert [spec.identity()[0] for spec in kept.values()] == [
        ["instruction", [], None, None],
        ["detr", ["of facebook/detr-resnet-50", sam], 512, 40],
        ["sam", [sam], 512, None],
        ["vlm", [vlm], None, 8],
        ["vlm", [vlm], None, None],
    ]


def test_a_backends_version_is_in_its_own_key_alone(specs, monkeypatch):
    def identities():
        return [specs(stages={"detect": {"backend": name}})["detect"].identity() for name in ("owlvit", "detr")]

    before = identities()
    monkeypatch.setattr(backend_class("detect", "owlvit"), "version", 9)
    assert [old == new for old, new in zip(before, identities(), strict=True)] == [False, True]


def test_keyframes_are_skipped_only_beside_a_tracker(specs):
    strides = [specs(stages={"segment": {"backend": name}})["detect"].keyframe_stride for name in ("sam2", "sam")]
    assert strides == [4, 1]


def test_a_result_knows_its_precision(specs):
    stages = {stage: {"precision": "bf16"} for stage in ("detect", "segment")} | {"verify": {"urls": "http://a/v1"}}
    found = specs(stages=stages | {"recognise": {"precision": "fp32"}})
    assert [each.precision_here() for each in found.values()] == [None, "fp32", "bf16", "fp32", None]


def test_a_model_that_no_node_takes_is_not_run_in_the_driver(tmp_path):
    mill = WorkspaceDriver(tmp_path / "workspace", write_lerobot(tmp_path / "discs"), keyframes={"budget": 1})
    job, cluster = mill.annotate_in_process(until="vocabulary"), SimpleNamespace(start=list, nodes_for=lambda _: [])
    with pytest.raises(GroundmillError, match="No node of the cluster can run detect"):
        StageLoop(job.lake, RayExecutor(cluster)).run_group(stages_of(job, "detect"), job.plan)


def test_the_documented_backend_runs_and_its_own_setting_reruns_it(tmp_path, monkeypatch):
    (tmp_path / "red_things.py").write_text(code_in("docs/guides/own-backend.md", "python"))
    monkeypatch.syspath_prepend(tmp_path)
    stages = stand_ins.STAGES | YAML(typ="safe").load(code_in("docs/guides/own-backend.md", "yaml"))["stages"]
    mill = WorkspaceDriver(
        tmp_path / "workspace", write_lerobot(tmp_path / "discs"), stages=stages, keyframes={"budget": 1}
    )
    job = mill.annotate_in_process()
    assert mill.sql("SELECT DISTINCT name FROM detections") == [("cup",)]
    assert what_runs_again(job, job.plan) is None

    mill.configure(stages=stages | {"detect": stages["detect"] | {"label": "ball"}})
    job = mill.scanned_job()
    assert what_runs_again(job, job.plan).splitlines()[:2] == [
        "Episodes to be annotated again, from these stages on: 2.",
        "  detect: red_things:RedThings",
    ]
    hold_an_upgrade(job)  # the user's own change goes ahead


def test_a_backfill_does_not_start_on_a_lake_of_the_earlier_annotators_by_itself(tmp_path, monkeypatch):
    mill = WorkspaceDriver(tmp_path / "workspace", write_lerobot(tmp_path / "discs"), keyframes={"budget": 1})
    with monkeypatch.context() as patch:
        patch.setattr(Detect, "writes", ("detections",))
        job = mill.annotate_in_process()
    hold_an_upgrade(job)
    monkeypatch.setattr(stand_ins.Detector, "version", 2)
    job = mill.scanned_job()
    job.lake.adopt_plan(job.plan)  # as a pilot does
    with pytest.raises(GroundmillError, match="other annotators than 2 episodes were made with"):
        hold_an_upgrade(job)
    accept_an_upgrade(job)
    hold_an_upgrade(job)

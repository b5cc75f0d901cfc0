"""What earlier versions stored must open whole. Never regenerate an archive: add one for each new format."""

import json
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from groundmill.lake.commits import Lake
from groundmill.lake.files import Storage
from groundmill.lake.gc import collect
from groundmill.lake.labels import StageCache
from groundmill.lake.releases import find_release
from groundmill.lake.repair import find_damage
from groundmill.lake.scenes import read_scenes
from groundmill.release.audit import audit_data, audit_release
from groundmill.release.export import export_release
from groundmill.release.manifest import read_manifest
from groundmill.release.rejected import RejectedAnswers
from groundmill.scoring.queries import Query
from groundmill.settings.profiles import training_settings
from groundmill.settings.schema import DecideSettings
from groundmill.settings.workspace import Workspace
from groundmill.tasks.planning.decided import decided_plan
from groundmill.tasks.planning.plan import stored_plan
from groundmill.tasks.train import training_job
from groundmill.training.loop import train
from tests.support.evaluations import evaluate
from tests.support.lerobot_writer import identify
from tests.support.trainings import CPU, weights_of
from tests.support.workspaces import WorkspaceDriver


def test_a_workspace_of_format_1(tmp_path):
    mill = WorkspaceDriver(tmp_path)
    with tarfile.open(Path(__file__).parents[1] / "stored/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    lake = Lake.of(Workspace.open(tmp_path))
    counts = {view: mill.sql(f"SELECT count(*) FROM {view}")[0][0] for view in ("episodes", "frames", "objects", "qa")}
    assert counts == {"episodes": 2, "frames": 2, "objects": 5, "qa": 32}
    scenes = list(read_scenes(StageCache(lake, lake.plan()), lake.plan(), images=True))
    assert [identify(scene.frames[0].decode_image()) for scene in scenes] == [(0, 0, 0), (1, 0, 0)]
    assert [each.label for each in scenes[0].objects] == ["banana", "cup", "cup"]
    audit = audit_release(find_release(lake.storage, "1.5m"))
    assert (audit.version, audit.faults) == ("c49e6f6beee2", [])


def test_a_workspace_with_a_release_of_format_2(tmp_path):
    mill = WorkspaceDriver(tmp_path)
    with tarfile.open(Path(__file__).parents[1] / "stored/format-2.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert mill.sql("SELECT count(*), count(DISTINCT family) FROM qa") == [(37, 9)]
    audit = audit_release(find_release(Storage.of(Workspace.open(tmp_path)), "1.5m"))
    assert (audit.version, audit.faults) == ("873e9bee3aa0", [])


def test_a_release_of_format_3_with_shares_choices_depth_and_two_instants(tmp_path):
    """Its report, which is larger than all the rest, is not stored."""
    with tarfile.open(Path(__file__).parents[1] / "stored/release-format-3.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    manifest, audit = read_manifest(folder := tmp_path / "release"), audit_data(folder)
    assert (audit.version, audit.faults, audit.answers_checked) == ("ea44f410ca49", [], 132)
    assert len(manifest.blind_scores) == 25
    assert [(row.name, row.answers, row.short_by) for row in manifest.mix if row.asked_share] == [
        ("vqa", 0, 7),
        ("robot", 79, 0),
    ]
    assert sum(export_release(folder, "trl", tmp_path / "out").values()) == 90


def test_a_merged_and_repaired_lake_of_format_2_with_a_benchmark_and_an_evaluation(tmp_path):
    mill = WorkspaceDriver(tmp_path)
    with tarfile.open(Path(__file__).parents[1] / "stored/lake-format-2.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    views = ("episodes", "frames", "objects", "replies", "marks", "evaluations")
    assert [mill.sql(f"SELECT count(*) FROM {view}")[0][0] for view in views] == [2, 2, 5, 17, 17, 1]
    assert find_damage(Lake(tmp_path / "lake"), read_all=True)[0] == []
    (again,) = evaluate(tmp_path, {"robot-grounding": None}, model={"name": "openai:m"}, rescore=True).results
    assert (again.unanswered, again.score) == (0, mill.sql("SELECT score FROM evaluations ORDER BY finished_at")[0][0])


def views_like(written, mill):
    """Each view's number of rows, and a hash of each column that `written` has."""
    found = {}
    with mill.database() as database:
        for view, stored in written.items():
            texts = (f'"{column}"::VARCHAR' for column in stored["md5"])
            hashes = ", ".join(f"md5(coalesce(string_agg({each}, '|' ORDER BY {each}), ''))" for each in texts)
            ((rows, *md5),) = database.execute(f"SELECT count(*), {hashes} FROM {view}").fetchall()
            found[view] = {"rows": rows, "md5": dict(zip(stored["md5"], md5, strict=True))}
    return found


def test_a_lake_with_reviews_and_no_recorded_writer_has_every_value_before_and_after_gc(tmp_path):
    mill = WorkspaceDriver(tmp_path)
    with tarfile.open(Path(__file__).parents[1] / "stored/lake-with-reviews.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    written = json.loads((tmp_path / "views.json").read_text())  # by the version that wrote the lake
    assert views_like(written, mill) == written and written["reviews"]["rows"] == 3
    lake = Lake.of(Workspace.open(tmp_path))
    assert find_damage(lake, read_all=True)[0] == []
    assert collect(lake, 0).files_removed and views_like(written, mill) == written
    assert audit_release(find_release(lake.storage, "small")).faults == []


def test_a_lake_of_format_3_keeps_its_rejections_and_corrected_labels(tmp_path):
    """It has a rejection of each kind and an undone one, made before its labelled set was renamed."""
    mill = WorkspaceDriver(tmp_path)
    with tarfile.open(Path(__file__).parents[1] / "stored/lake-format-3.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    written, workspace = json.loads((tmp_path / "views.json").read_text()), Workspace.open(tmp_path)
    lake = Lake.of(workspace)
    assert (lake.marker().format_version, find_damage(lake, read_all=True)[0]) == (3, [])
    assert views_like(written, mill) == written
    assert mill.sql("SELECT DISTINCT kind, dataset, reviewer, reason FROM rejections ORDER BY ALL") == [
        ("answer", "set", "ann", "too wide"),
        ("frame", "set", "ann", "blurred"),
        ("object", "discs", "ann", "a lemon"),
        ("object", "set", "ann", "a bowl"),
        ("sample", "set", "Zoë", "unclear"),
    ]
    rejected, frame_of = (
        RejectedAnswers.of(lake, workspace.settings),
        dict(mill.sql("SELECT episode, frame_id FROM frames")),
    )
    for episode, is_rejected in (("1", True), ("2", False), ("5", True)):
        assert (
            bool(rejected.rejection_of([frame_of[episode]], Query(ask="box", name="banana").to_json())) == is_rejected
        )

    # A changed list makes today's code decide again.
    plan = decided_plan(lake, workspace.settings.model_copy(update={"decide": DecideSettings(block=["giraffe"])}))
    objects = [each for scene in read_scenes(StageCache(lake, plan), plan, images=False) for each in scene.objects]
    dropped = {(each.label, each.drop_reason) for each in objects if not each.kept}
    assert dropped == {("banana", "rejected"), ("cup", "rejected"), ("handbag", "blocked")}


def test_a_plan_from_before_guesses_were_recorded_confirms_none(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "stored/lake-with-reviews.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    workspace = Workspace.open(tmp_path)
    plan = stored_plan(Lake.of(workspace), workspace.settings)
    assert {len(each.guesses) for each in plan if "keyframes" in each.stage_keys} == {5}


def test_a_training_checkpoint_is_found_and_goes_on_as_the_unbroken_run_did(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "stored/checkpoint.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    workspace = Workspace.open(tmp_path)
    job = training_job(workspace, find_release(Storage.of(workspace), "small"), training_settings(workspace.settings))
    train(job, CPU)
    assert "Going on after step 2." in job.log_path.read_text()
    # The last depends on the optimiser's stored moments.
    losses = [each.loss for each in job.finished_progress().steps]
    assert losses == pytest.approx([5.538085, 4.985709, 4.378975, 4.252403], abs=1e-3)


def test_a_grpo_checkpoint_is_found_with_its_weights_and_goes_on(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "stored/grpo-checkpoint.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    workspace = Workspace.open(tmp_path)
    release = find_release(Storage.of(workspace), "counts")
    job = training_job(workspace, release, training_settings(workspace.settings), is_grpo=True)
    copy = shutil.copytree(job.folder, tmp_path / "copy")
    train(as_stored := replace(job, folder=copy, settings=job.settings.model_copy(update={"max_steps": 2})), CPU)
    base, tuned = weights_of(tmp_path / "base"), weights_of(as_stored.model_folder)
    assert sum((tuned[name] - base[name]).abs().sum().item() for name in base) == pytest.approx(67.0326, abs=1e-3)
    train(job, CPU)
    progress = job.finished_progress()
    assert [each.reward for each in progress.steps[:2]] == pytest.approx([14 / 24, 21 / 24])
    assert (len(progress.steps), progress.position.passed) == (4, 12)

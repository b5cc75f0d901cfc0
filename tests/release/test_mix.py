"""Shares, the dry run, validation, shortcuts and small edits, on whole releases."""

import shutil
from collections import Counter

import pytest

from groundmill.errors import GroundmillError
from groundmill.executor import INLINE
from groundmill.lake.commits import Lake
from groundmill.release import dry_run
from groundmill.release.audit import audit_release
from groundmill.release.generate.sources import Sources
from groundmill.release.manifest import read_manifest
from groundmill.release.recipe import Recipe
from groundmill.release.select.questions import Selection
from groundmill.release.shards import read_shard
from groundmill.settings.workspace import Workspace
from tests.support.coco_sets import write_scattered
from tests.support.lerobot_writer import write_lerobot
from tests.support.releases import build, guessable_allowed, tampered
from tests.support.workspaces import WorkspaceDriver

SHARES = {"families": {"relation": 0.1, "part": 0.05}, "domains": {"robot": 0.6}}
OWN_FAMILY = """
from groundmill.scoring.queries import Query

WORDINGS = {"point": {"form": "point", "asks": ["Touch {target}."]}}


def propose(subject):
    for name in subject.unique_names:
        yield "point", Query(ask="point", name=name)
"""


@pytest.fixture(scope="module")
def mill(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mix")
    rig = write_scattered(folder / "rig", 12, seed=1) | {"domain": "robot"}
    mill = WorkspaceDriver(folder / "workspace", datasets=[write_scattered(folder / "photos", 18), rig])
    (mill.folder / "recipes").mkdir()
    (mill.folder / "recipes/mine.yaml").write_text(f"shares: {SHARES}")
    mill.annotate_in_process()
    return mill


@pytest.fixture(scope="module")
def published(mill):
    return build(mill, shares=SHARES)


def test_shares_hold_below_the_target_and_a_shortfall_is_stated(published):
    manifest = read_manifest(published)
    rows = {row.name: row for row in manifest.mix}
    assert (rows["relation"].share, rows["robot"].share) == pytest.approx((0.1, 0.6), abs=0.03)
    assert {row.name: row.short_by for row in manifest.mix if row.short_by} == {
        "part": round(0.05 * manifest.counts.answers)
    }
    for page in ("README.md", "report.html"):
        assert rows["part"].shortfall() in (published / page).read_text().replace("\\", "")


def test_each_domain_and_each_common_family_is_in_both_splits(published):
    rows = [row for row in read_manifest(published).mix if row.answers >= 20]
    assert len(rows) > 8 and all(0 < row.in_validation < row.answers / 2 for row in rows)


def test_a_datasets_split_does_not_depend_on_the_others(mill, published):
    lake, workspace = Lake.of(Workspace.open(mill.folder)), Workspace.open(mill.folder)
    alone = Sources(lake, lake.plan(), Recipe(datasets=["rig"]), workspace).recipe.validation_episodes
    assert list(alone["rig"]) == read_manifest(published).recipe["validation_episodes"]["rig"]


def test_no_sample_cites_an_object_twice(published):
    turns = read_shard(published, 0).samples
    cited = Counter((turn.sample_id, each) for turn in turns for each in set(turn.object_ids))
    assert any(turn.turn for turn in turns) and set(cited.values()) == {1}


def test_a_dry_run_shows_what_a_small_lake_will_give_and_publishes_nothing(mill, published):
    found, manifest = mill.json("release", "mine", "--dry-run"), read_manifest(published).model_dump(mode="json")
    assert (found["mix"], found["blind_scores"]) == (manifest["mix"], manifest["blind_scores"])
    assert not (mill.folder / "lake/releases/mine").exists()
    assert "goes with --dry-run" in mill.run("release", "mine", "--json", status=2).stderr


def test_a_dry_run_draws_from_a_large_lake(mill, monkeypatch):
    monkeypatch.setattr(dry_run, "SAMPLE_FRAMES", 8)
    shown = mill.run("release", "mine", "--dry-run").stdout
    assert all(words in shown for words in ("A draw of 8 of the lake's 30 frames", "Image centre", "family part has"))


def test_a_rejected_answer_changes_no_other(mill, published, tmp_path):
    before = read_shard(published, 0).samples
    sample_id = next(turn.sample_id for turn in before if turn.answer == "no")
    copy = WorkspaceDriver(shutil.copytree(mill.folder, tmp_path / "copy"), datasets=mill.settings["datasets"])
    copy.run("reject", sample_id)
    assert read_shard(build(copy, shares=SHARES), 0).samples == [t for t in before if t.sample_id != sample_id]


def test_one_frame_in_a_hundred_changes_few_other_answers_and_an_id_names_its_content(tmp_path):
    mill = WorkspaceDriver(tmp_path / "workspace", datasets=[write_scattered(tmp_path / "photos", 100)])
    mill.annotate_in_process()
    workspace, recipe = Workspace.open(mill.folder), Recipe(caps={"questions_per_family": 4})
    plan, ids = (lake := Lake.of(workspace)).plan(), {}

    def answers(episodes):
        (scratch := tmp_path / str(len(episodes))).mkdir()
        sources = Sources(lake, episodes, recipe, workspace)
        (shard,) = sources.drafting(scratch).shards(scratch / "left-out", sources.funnel, INLINE)
        turns = shard.records().samples
        for turn in turns:
            assert ids.setdefault((turn.sample_id, turn.turn), turn) == turn
        return {(turn.frame_ids, turn.split, turn.question, turn.answer) for turn in turns}

    whole, less = answers(plan), answers(plan[:50] + plan[51:])
    others = {each for each in whole if each[0] in {frame_ids for frame_ids, *_ in less}}
    assert len(whole) > len(others) > 1000 and len(others ^ less) < 0.03 * len(others)


@pytest.fixture(scope="module")
def fixed_camera(tmp_path_factory):
    """Every other episode has the same things in the same places."""
    folder = tmp_path_factory.mktemp("fixed")
    mill = WorkspaceDriver(folder / "workspace", write_lerobot(folder / "discs", 8), keyframes={"budget": 3})
    (mill.folder / "qa_templates").mkdir()
    (mill.folder / "qa_templates/touch.py").write_text(OWN_FAMILY)
    mill.annotate_in_process()
    return mill


@pytest.fixture
def unbalanced(monkeypatch):
    monkeypatch.setattr(Selection, "_balance", lambda self: None)
    return {"caps": {"near_identical_scenes": None}, "validation_share": 0}


def test_a_fixed_layout_gives_a_release_with_no_family_left_out(fixed_camera, capsys):
    manifest = read_manifest(build(fixed_camera, caps={"near_identical_scenes": None}))
    assert manifest.counts.by_family["touch"] == 3 and not manifest.guessable_families
    assert "your family touch keeps 3 answers" in capsys.readouterr().err


def test_a_users_family_that_a_guesser_can_do_fails_the_audit(fixed_camera, unbalanced):
    with pytest.raises(GroundmillError, match="not published: family touch: the commonest answer to the same words"):
        build(fixed_camera, families=["touch"], **unbalanced)


def test_a_shipped_family_that_a_guesser_can_do_is_left_out(fixed_camera, unbalanced):
    manifest = read_manifest(build(fixed_camera, families=["task_role"], **unbalanced))
    assert manifest.guessable_families.keys() == {"task_role"} and not manifest.counts.answers


def test_only_a_release_of_an_earlier_format_may_hold_such_a_family(fixed_camera, unbalanced, tmp_path):
    with guessable_allowed():
        folder = build(fixed_camera, families=["task_role"], **unbalanced)
    assert [(fault.check, fault.where) for fault in audit_release(folder).faults] == [("shortcuts", "family task_role")]
    assert audit_release(tampered(folder, tmp_path, lambda shard: None, format_version=2)).passed

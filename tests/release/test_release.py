import os
import threading

import pytest

from groundmill.lake.commits import Lake
from groundmill.lake.files import Storage
from groundmill.lake.index import connect
from groundmill.lake.releases import find_release
from groundmill.lake.tables import SCHEMAS, PlannedEpisode
from groundmill.release import shards
from groundmill.release.build import build_release
from groundmill.release.generate import draft, row_ids
from groundmill.release.manifest import read_manifest
from groundmill.release.recipe import Recipe
from groundmill.release.report.funnel import annotation_funnel
from groundmill.release.shards import read_shard
from groundmill.settings.workspace import Workspace
from groundmill.tasks.cluster import Cluster
from groundmill.tasks.executors.ray_executor import RayExecutor
from groundmill.tasks.planning.status import lake_status
from groundmill.util.hashing import digest
from tests.support.coco_sets import write_scattered
from tests.support.lerobot_writer import write_lerobot
from tests.support.releases import build
from tests.support.workspaces import WorkspaceDriver


@pytest.fixture(scope="module")
def mill(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    mill = WorkspaceDriver(folder / "workspace", write_lerobot(folder / "discs", 4))
    mill.configure(datasets=[*mill.settings["datasets"], write_scattered(folder / "scattered", 8)])
    mill.annotate_in_process()
    return mill


@pytest.fixture(scope="module")
def published(mill):
    return build(mill, "full")


def test_a_release_has_the_families_that_its_evidence_allows_and_its_funnel_adds_up(mill, published):
    manifest = read_manifest(published)
    assert set(manifest.counts.by_family) >= {
        "category",
        "attribute",
        "position",
        "count",
        "existence",
        "task_role",
    }
    boxes = 50 + mill.sql("SELECT count(*) FROM objects WHERE dataset != 'discs'")[0][0]
    assert [(step.total, step.kept) for step in manifest.funnel.steps.values()][:3] == [
        (12, 12),
        (28, 28),
        (boxes, boxes),
    ]
    asked, unasked = (
        mill.sql(f"SELECT count(*) FROM {view} WHERE release = 'full' AND template != '*'")[0][0]
        for view in ("qa", "unasked")
    )
    assert (manifest.funnel.questions.kept, manifest.funnel.questions.total) == (asked, asked + unasked)


def test_a_fixed_layout_is_asked_about_once_and_not_in_every_keyframe_and_episode(mill, published):
    asked = "WHERE release = 'full' AND template = 'category.point' AND (query ->> 'name') = 'bowl'"
    of_discs = "frame_id IN (SELECT frame_id FROM frames WHERE dataset = 'discs')"
    left_out = dict(mill.sql(f"SELECT reason, count(*) FROM unasked {asked} AND {of_discs} GROUP BY 1"))
    assert left_out == {"asked_already": 8, "guessable": 1}


def test_a_family_is_as_often_negative_as_positive(mill, published):
    tallies = mill.sql(
        "SELECT count_if(answer IN ('no', 'none')), count(*) FROM qa WHERE release = 'full' AND family = 'existence' "
        "GROUP BY dataset"
    )
    assert tallies and all(2 * negatives == total for negatives, total in tallies)


def test_the_same_lake_and_seed_give_the_same_version_and_it_is_never_rewritten(mill, published):
    manifest = (published / "manifest.json").read_bytes()
    assert build(mill, "full") == published
    assert (published / "manifest.json").read_bytes() == manifest
    first, second = build(mill, "seeds"), build(mill, "seeds", seed=1)
    assert first.name == published.name != second.name
    assert mill.sql("SELECT DISTINCT version FROM qa WHERE release = 'seeds'") == [(second.name,)]
    assert find_release(Storage(mill.folder / "lake"), f"seeds@{first.name}") == first


@pytest.mark.parametrize("target", [1, 40])
def test_a_target_caps_the_samples_and_keeps_the_balance(mill, target):
    folder = build(mill, target_samples=target, max_turns=1 + target % 3)
    assert target - 2 <= read_manifest(folder).counts.samples <= target
    assert "over_target" in {drop.reason for drop in read_manifest(folder).funnel.questions.drops}


def test_many_shards_hold_the_same_samples_as_one(mill, published, monkeypatch):
    monkeypatch.setattr(shards, "SCENES_PER_SHARD", 3)
    monkeypatch.setattr(draft, "PIXELS_PER_PART", 7 * draft.MIN_PIXELS_PER_FRAME)
    monkeypatch.setattr(row_ids, "BUFFER_BYTES", 1)
    folder = build(mill, "sharded")
    assert len(shards.shard_numbers(folder)) > 3
    assert [turn for n in shards.shard_numbers(folder) for turn in read_shard(folder, n).samples] == read_shard(
        published, 0
    ).samples


def test_validation_takes_whole_episodes(mill):
    build(mill, "split", validation_share=0.5, families=["category"])
    splits = mill.sql(
        "SELECT list(DISTINCT split) FROM qa JOIN frames ON frame_id = frame_ids[1] "
        "WHERE release = 'split' GROUP BY frames.dataset, episode"
    )
    assert {tuple(each) for (each,) in splits} == {("train",), ("validation",)}


def test_a_damaged_manifest_does_not_stop_status_or_the_next_run(mill):
    folder, job = build(mill, "damaged", target_samples=1), mill.scanned_job()
    (folder / "manifest.json").write_text("{")
    listed = {each["release"]: each["samples"] for each in lake_status(job.lake, job.plan)["releases"]}
    assert listed["damaged"] is None


def test_the_funnel_lists_a_few_causes_and_adds_up_the_rest(tmp_path):
    plan = [PlannedEpisode("d", name, "", "", None, None, None, f"{name}.jpg is missing", {}) for name in "abcdefgh"]
    with connect(Lake(tmp_path), plan) as database:
        drops = annotation_funnel(database).episodes.drops
    assert [drop.count for drop in drops] == [1, 1, 1, 1, 1, 3]
    assert (drops[0].detail, drops[-1].detail) == ("a.jpg is missing", "other causes")


def test_the_version_does_not_depend_on_how_the_lake_was_filled(mill, published, tmp_path, monkeypatch):
    """Workers finish episodes in any order, and commit them in any batches."""
    lake, other = Lake(mill.folder / "lake"), WorkspaceDriver(tmp_path, datasets=mill.settings["datasets"])
    refilled = Lake(tmp_path / "lake")
    for episode in sorted({planned.episode for planned in lake.plan()}, key=digest):
        rows = {table: lake.dataset(table).to_table().to_pylist() for table in SCHEMAS if table != "plan"}
        refilled.commit({table: [row for row in found if row["episode"] == episode] for table, found in rows.items()})
    refilled.adopt_plan(lake.plan())
    monkeypatch.setattr(draft, "PIXELS_PER_BATCH", 1)
    assert build(other).name == published.name


def test_over_ray_it_is_the_same_release(mill, published, monkeypatch):
    monkeypatch.setattr(draft, "PIXELS_PER_BATCH", 1)
    workspace, lake, driver, lock = (
        Workspace.open(mill.folder),
        Lake(mill.folder / "lake"),
        os.getpid(),
        threading.Lock(),
    )
    shared_out = []  # the process that did each batch

    class Watched(RayExecutor):
        def map_in_order(self, function, items):
            done = list(super().map_in_order(lambda item: (os.getpid(), function(item)), items))
            shared_out.extend(pid for pid, _ in done if len(done) > 1)
            return (result for _, result in done)

    with Cluster(runs_models=False) as cluster:
        executor, watched = RayExecutor(cluster), Watched(cluster)
        assert build_release(lake, lake.plan(), "spread", Recipe(), workspace, (), watched).name == published.name
        assert shared_out and driver not in shared_out
        assert driver not in executor.map_in_order(lambda _: os.getpid(), range(9))
        # What only this process can run, or cannot send, is run here.
        assert list(executor.map_in_order(lambda item: {driver: item}[os.getpid()], range(9))) == list(range(9))
        assert list(executor.map_in_order(lambda _: lock.locked(), [0, 1])) == [False, False]
        with pytest.raises(ZeroDivisionError):
            list(executor.map_in_order(lambda item: 1 / item, [1, 0]))

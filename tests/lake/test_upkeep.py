"""Damaged shards, a full disk and `gc`, in a folder and on S3."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from groundmill.errors import BadInput, DamagedLake, GroundmillError
from groundmill.lake import gc, repair
from groundmill.lake.commits import Lake
from groundmill.lake.gc import DAY_S, collect
from groundmill.lake.labels import LabelWriter, StageCache
from groundmill.lake.releases import find_release
from groundmill.lake.repair import find_damage, invalidate_downstream, set_damage_aside
from groundmill.lake.scenes import read_scenes
from groundmill.lake.tables import StageResult
from groundmill.release.audit import audit_release
from groundmill.tasks.annotate import retry_after_repair
from tests.support.lakes import copy_of, filled, first_shard, lake_of, rows_of
from tests.support.lerobot_writer import write_lerobot
from tests.support.ray_cluster import OWN_MOUNTS, can_hide_folders
from tests.support.releases import build
from tests.support.workspaces import STAGES, WorkspaceDriver


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return filled(tmp_path_factory.mktemp("upkeep"))


@pytest.fixture
def mill(original, tmp_path):
    return copy_of(original, tmp_path)


def flip_a_byte(path, *, keep_time=False):
    before, content = path.stat(), bytearray(path.read_bytes())
    content[len(content) // 4] ^= 0xFF
    path.write_bytes(content)
    if keep_time:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    ("table", "damage", "first_again"),
    [
        ("detections", os.unlink, "detect"),
        ("frames", flip_a_byte, "keyframes"),
        ("results", lambda path: os.truncate(path, 100), "keyframes"),
        ("objects", flip_a_byte, "decide"),
    ],
)
def test_a_damaged_shard_is_named_and_only_its_episode_is_rebuilt(mill, capsys, table, damage, first_again):
    before = rows_of(mill)
    damage(shard := first_shard(mill, table))
    set_damage_aside(lake_of(mill))
    assert str(shard) in capsys.readouterr().err
    job = mill.scanned_job()
    invalidate_downstream(job.lake, job.plan)
    results = StageCache(job.lake, job.plan)
    assert [results.stages_to_do(each) for each in job.plan] == [set(STAGES[STAGES.index(first_again) :]), set()]
    mill.annotate_in_process()
    assert rows_of(mill) == before
    collect(lake_of(mill), 0)
    assert rows_of(mill) == before and not shard.exists()


def test_rot_that_leaves_no_trace_is_found_when_it_is_read(mill):
    flip_a_byte(first_shard(mill, "frames"), keep_time=True)
    job = mill.scanned_job()
    assert find_damage(job.lake) == ([], [])
    with pytest.raises(DamagedLake, match="has changed"):
        collect(job.lake, 0)
    assert (
        retry_after_repair(
            job.lake, lambda: len(list(read_scenes(StageCache(job.lake, job.plan), job.plan, images=True)))
        )
        == 5
    )


def test_a_job_that_was_reading_a_shard_that_is_set_aside_fails_and_does_not_miss_its_rows(mill):
    job = mill.scanned_job()
    results = StageCache(job.lake, job.plan)
    first_shard(mill, "objects").unlink()
    set_damage_aside(job.lake)
    with pytest.raises(DamagedLake, match="Run it again"):
        list(read_scenes(results, job.plan, images=False))


def test_a_copied_lake_is_read_once_and_a_half_copied_one_is_not_given_up(mill, monkeypatch):
    for commit in (mill.folder / "lake/commits").iterdir():
        os.utime(commit, (0, 0))
    assert set_damage_aside(lake_of(mill)) == [] and find_damage(lake_of(mill)) == ([], [])
    monkeypatch.setattr(repair, "MAX_COMMITS_REBUILT_UNASKED", 1)
    for shard in (mill.folder / "lake/tables/frames").iterdir():
        shard.unlink()
    with pytest.raises(GroundmillError, match="2 of the lake's shards are damaged"):
        set_damage_aside(lake_of(mill))
    assert not lake_of(mill).covered
    assert mill.run("gc", "--verify").stderr.count("is missing") == 2


def test_with_the_newest_plan_lost_gc_does_not_go_by_an_older_one(mill):
    before, lake = rows_of(mill), lake_of(mill)
    plan = lake.plan()
    lake.adopt_plan(plan[:1]), lake.adopt_plan(plan)
    max((mill.folder / "lake/tables/plan").iterdir()).unlink()
    set_damage_aside(lake)
    assert collect(lake, 0).results_dropped == 0
    lake.adopt_plan(plan)
    assert rows_of(mill) == before


def test_what_earlier_settings_built_on_a_lost_result_goes_too(mill):
    with LabelWriter((job := mill.scanned_job()).lake) as writer:
        writer.add(StageResult("discs", "0", "verify", "another verifier's key", "done"), None)
    first_shard(mill, "detections").unlink()
    set_damage_aside(job.lake), invalidate_downstream(job.lake, job.plan)
    assert mill.sql("SELECT DISTINCT episode FROM raw.standing WHERE stage = 'verify'") == [("1",)]


def test_a_reader_that_holds_no_lock_follows_its_rows_into_the_merged_shards(mill):
    job = mill.scanned_job()
    scenes = list(read_scenes(results := StageCache(job.lake, job.plan), job.plan, images=True))
    assert collect(lake_of(mill), 0).files_removed
    assert list(read_scenes(results, job.plan, images=True)) == scenes


def test_peoples_reviews_are_never_given_up(mill):
    lake_of(mill).commit({"reviews": [{"project": "p"}]})
    first_shard(mill, "reviews").unlink()
    with pytest.raises(GroundmillError, match="holds people's reviews"):
        set_damage_aside(lake_of(mill), however_much=True)


def test_gc_merges_and_changes_no_row_and_no_release(mill):
    before, release, lake = rows_of(mill), build(mill), lake_of(mill)
    killed = f"{9:020d}-0000dead"
    left = (f"commits/{killed}.started", f"tables/frames/{killed}.parquet", "releases/.draft-x/release/a")
    litter = [mill.folder / "lake" / each for each in left]
    for path in litter:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("half")
    files = sorted((mill.folder / "lake").rglob("[!.]*"))
    planned = collect(lake, 0, dry_run=True)
    assert (planned.commits_rewritten, planned.commits_written, planned.files_removed) == (16, 8, 3)
    assert sorted((mill.folder / "lake").rglob("[!.]*")) == files
    assert json.loads((mill.folder / "lake/lake.json").read_text())["format_version"] == 1
    assert mill.json("gc")["commits_written"] == 8
    assert len(list((mill.folder / "lake/commits").iterdir())) == 9  # one for each stage, and the plan
    assert not any(path.exists() for path in litter)
    assert rows_of(mill) == before and build(mill) == release
    assert collect(lake_of(mill), 0).files_removed == 0


def test_gc_drops_a_removed_episode_only_after_a_while_and_its_releases_still_open(mill):
    earlier, both = build(mill), rows_of(mill)
    mill.settings["datasets"][0]["episodes"] = ["1"]
    mill.configure()
    mill.annotate_in_process()
    assert build(mill) != earlier and mill.sql(
        "SELECT DISTINCT episode FROM qa JOIN frames ON frame_id = frame_ids[1]"
    ) == [("1",)]
    one = rows_of(mill)
    assert collect(lake_of(mill), DAY_S).results_dropped == 0
    assert mill.sql("SELECT count(DISTINCT episode) FROM raw.frames") == [(2,)]
    assert collect(lake_of(mill), 0).results_dropped == len(STAGES)
    assert mill.sql("SELECT DISTINCT episode FROM raw.frames") == [("1",)]
    assert rows_of(mill) == one != both
    assert audit_release(find_release(lake_of(mill).storage, f"r@{earlier.name}")).passed


def test_gc_beside_a_job_takes_nothing_that_the_job_holds(mill):
    job = mill.scanned_job()
    scenes = list(read_scenes(results := StageCache(job.lake, job.plan), job.plan, images=True))
    lake_of(mill).adopt_plan(job.plan[:1])  # as another job might
    (mill.folder / f"lake/commits/{9:020d}-0000beef.started").touch()
    (in_flight := mill.folder / f"lake/tables/frames/{9:020d}-0000beef.parquet").touch()
    with job.lake.in_use():
        done = collect(lake_of(mill), 0)
        assert (done.beside_a_job, done.commits_written, done.results_dropped, done.files_removed) == (True, 8, 0, 0)
        assert list(read_scenes(results, job.plan, images=True)) == scenes
        job.lake.refresh()
        assert list(read_scenes(results, job.plan, images=True)) == scenes
    assert in_flight.exists()


def test_of_two_merges_of_the_same_commits_one_counts(mill):
    before, late = rows_of(mill), lake_of(mill)
    with lake_of(mill).in_use():
        collect(lake_of(mill), 0)
    late.refresh = lambda: None  # it began before the other had finished
    with lake_of(mill).in_use():
        collect(late, 0)
    assert rows_of(mill) == before
    collect(lake_of(mill), 0)
    assert rows_of(mill) == before and len(list((mill.folder / "lake/commits").iterdir())) == 9


@pytest.mark.slow
def test_on_s3(tmp_path, s3_lake, monkeypatch):
    mill = filled(tmp_path, lake=s3_lake)
    before, release, lake = rows_of(mill), build(mill), lake_of(mill)
    assert not (lake.folder / "tables").exists()
    assert collect(lake, 0).files_removed == 0  # a reader elsewhere may still want them
    monkeypatch.setattr(gc, "READERS_GRACE_S", -2)
    assert collect(lake, 0).files_removed > 16 and len(lake.storage.files("commits")) == 9
    assert rows_of(mill) == before and build(mill) == release
    (shard,) = lake.storage.files("tables/verdicts")
    lake.storage.write(shard, b"PAR1")
    assert [each.shard for each in set_damage_aside(lake)] == [f"{s3_lake}/{shard}"]
    lake.storage.write(f"releases/r/{release.name}/samples-00000.parquet", b"PAR1")
    assert not audit_release(find_release(lake.storage, "r")).passed  # the lake's own, and not the local copy
    with pytest.raises(BadInput, match="no such bucket"):
        Lake(tmp_path, "s3://no-such-bucket/lake")


@pytest.mark.parametrize("command", [["annotate"], ["release", "1.5m"], ["gc"], ["status"], ["sql", "SELECT 1"]])
def test_a_lake_of_a_newer_format_is_refused_untouched(tmp_path, command):
    mill = WorkspaceDriver(tmp_path / "workspace", write_lerobot(tmp_path / "discs", 1))
    (mill.folder / "lake").mkdir()
    (mill.folder / "lake/lake.json").write_text('{"format_version": 4}')
    assert "has format 4" in mill.run(*command, status=2).stderr
    assert [each.name for each in (mill.folder / "lake").iterdir()] == ["lake.json"]


_FILL_THEN_GROW = """
import shutil, subprocess, sys
from pathlib import Path
from tests.support.workspaces import WorkspaceDriver
mill, mount = WorkspaceDriver(Path(sys.argv[1]), Path(sys.argv[2])), ["mount", "-t", "tmpfs", "none"]
(lake := mill.folder / "lake").mkdir()
subprocess.run([*mount, "-o", "size=120k", lake], check=True)
try:
    mill.annotate_in_process(commit_each=True)
except OSError as error:
    print(error.errno, error, *mill.sql("SELECT count(*) FROM raw.results")[0])
subprocess.run([*mount, "-o", "remount,size=20m", lake], check=True)
mill.annotate_in_process()
shutil.copytree(lake, mill.folder / "kept")
"""


def test_a_full_disk_is_named_and_costs_nothing_that_was_committed(mill, tmp_path):
    if not can_hide_folders():
        pytest.skip("`unshare --mount` is not allowed here, so there is no small disk to fill")
    discs = Path(mill.settings["datasets"][0]["path"])
    command = [*OWN_MOUNTS, sys.executable, "-c", _FILL_THEN_GROW, tmp_path / "small", discs]
    said = subprocess.check_output(command, text=True).split()
    assert (int(said[0]), "No space left on device, writing to the lake" in " ".join(said)) == (errno.ENOSPC, True)
    assert 0 < int(said[-1]) < 16
    assert rows_of(WorkspaceDriver(tmp_path / "small", discs, lake="kept")) == rows_of(mill)

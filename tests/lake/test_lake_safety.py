"""`gc` on a lake that is not all there or not all ours, and who may write to a lake."""

import json
import shutil

import pytest

from groundmill.cli.lake import gc, take_over
from groundmill.errors import BadInput, GroundmillError
from groundmill.lake.files import Storage
from groundmill.lake.gc import collect
from groundmill.lake.repair import set_damage_aside
from tests.support.lakes import copy_of, filled, first_shard, lake_of, rows_of
from tests.support.lerobot_writer import write_lerobot
from tests.support.workspaces import WorkspaceDriver


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return filled(tmp_path_factory.mktemp("safety"))


@pytest.fixture
def mill(original, tmp_path, monkeypatch):
    """A copy of a workspace with its lake inside writes to that copy, with no more ado."""
    mill = copy_of(original, tmp_path)
    monkeypatch.chdir(mill.folder)
    return mill


def files_of(mill):
    return {path for path in (mill.folder / "lake").rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("verify", [False, True])
@pytest.mark.parametrize("lost", [slice(None), slice(3, 4), slice(-1, None)], ids=["all", "one", "the newest"])
def test_gc_stops_when_commits_are_missing(mill, lost, verify):
    for path in sorted((mill.folder / "lake/commits").iterdir())[lost]:
        path.unlink()
    before = files_of(mill)
    with pytest.raises(GroundmillError, match="commits that are missing"):
        gc(keep_days=0, verify=verify)
    assert files_of(mill) == before


def test_a_run_stops_too_and_missing_commits_can_be_given_up(mill):
    shutil.rmtree(mill.folder / "lake/commits")
    with pytest.raises(GroundmillError, match="commits that are missing"):
        set_damage_aside(lake_of(mill))
    gc(keep_days=0, give_up=True)
    assert [path.name for path in files_of(mill)] == ["lake.json"]


def test_gc_stops_without_the_marker(mill):
    (mill.folder / "lake/lake.json").unlink()
    before = files_of(mill)
    with pytest.raises(BadInput, match=r"has no lake\.json"):
        gc(keep_days=0)
    assert files_of(mill) == before


def test_gc_keeps_what_a_merge_replaced_while_the_merged_shard_is_missing(mill):
    with lake_of(mill).in_use():
        collect(lake_of(mill), 0)
    max((mill.folder / "lake/tables/frames").iterdir()).unlink()
    with pytest.raises(GroundmillError, match="is missing"):
        collect(lake_of(mill), 0)
    assert len(list((mill.folder / "lake/tables/frames").iterdir())) == 2


def test_gc_keeps_results_whose_plan_a_partial_copy_lacks(mill):
    lake = lake_of(mill)
    mill.configure(decide={"block": ["cup"]})
    mill.annotate_in_process()
    newest = max((mill.folder / "lake/tables/plan").iterdir())
    newest.unlink(), (mill.folder / f"lake/commits/{newest.stem}.json").unlink()
    assert collect(lake, 0).results_dropped == 0


def test_gc_removes_only_files_that_groundmill_wrote(mill):
    names = ("tables/a.csv", "tables/frames/2024.parquet", "commits/notes.json", "releases/.draft-notes/a.txt")
    for path in (own := [mill.folder / "lake" / name for name in names]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    assert collect(lake_of(mill), 0).files_removed
    assert [path.read_text() for path in own] == ["mine"] * 4


@pytest.mark.parametrize(
    ("method", "calls"), [("write", 1), ("write", 3), ("delete", 0), ("delete", 20), ("delete", 60)]
)
def test_the_next_gc_clears_up_after_one_that_was_killed(mill, monkeypatch, method, calls):
    before, real, left = rows_of(mill), getattr(Storage, method), iter(range(calls))

    def or_die(*arguments):
        if next(left, None) is None:
            raise KeyboardInterrupt
        real(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Storage, method, or_die)
        collect(lake_of(mill), 0)
    collect(lake := lake_of(mill), 0)
    assert rows_of(mill) == before
    assert len(files_of(mill)) == 1 + sum(1 + len(each.shards) for each in lake.commits.values())


def test_a_copied_commit_file_counts_for_nothing(mill):
    before = rows_of(mill)
    for path in list((mill.folder / "lake/commits").iterdir()):
        shutil.copyfile(path, path.with_name(f"{path.stem} (1).json"))
    assert rows_of(mill) == before
    collect(lake_of(mill), 0)
    assert rows_of(mill) == before


def test_rows_that_an_earlier_gc_doubled_are_made_again(mill):
    before, lake, commit_id = rows_of(mill), lake_of(mill), first_shard(mill, "objects").stem
    lake.commits[copy := f"{commit_id} (1)"] = lake.commits[commit_id]
    tables = {table: lake.dataset(table, [commit_id]).to_table() for table in lake.commits[copy].shards}
    lake.replace([commit_id, copy], {table: rows.take([*range(len(rows))] * 2) for table, rows in tables.items()})
    assert rows_of(mill) != before
    assert len(set_damage_aside(lake_of(mill))) == 1
    mill.annotate_in_process()
    assert rows_of(mill) == before


def write_to(mill):
    lake_of(mill).commit({"replies": [{"model": "m"}]})


def hand_over_twice(tmp_path, monkeypatch, lake):
    first = WorkspaceDriver(tmp_path / "first", write_lerobot(tmp_path / "discs", 1), lake=lake)
    job, before = first.annotate_in_process(), rows_of(first)
    second = WorkspaceDriver(tmp_path / "second", write_lerobot(tmp_path / "others", 1), lake=lake)
    monkeypatch.chdir(second.folder)
    for write in (second.annotate_in_process, gc, lambda: write_to(second)):
        with pytest.raises(BadInput, match=f"is written by the workspace {first.folder}"):
            write()
    assert rows_of(second) == before

    with pytest.raises(BadInput, match="does not list: discs"):
        take_over()
    second.configure(datasets=first.settings["datasets"] + second.settings["datasets"])
    take_over()
    second.annotate_in_process()
    assert first.sql("SELECT DISTINCT dataset FROM objects ORDER BY 1") == [("discs",), ("others",)]
    with pytest.raises(BadInput, match="is written by"):  # even a job that was already running
        job.lake.adopt_plan(job.plan)

    monkeypatch.chdir(first.folder)
    take_over(drop_unlisted=True)
    first.annotate_in_process()
    assert rows_of(first) == before


@pytest.mark.parametrize("lake", ["../shared-lake", "../first/lake"])
def test_a_second_workspace_only_reads_until_it_takes_over(tmp_path, monkeypatch, lake):
    hand_over_twice(tmp_path, monkeypatch, lake)


@pytest.mark.slow
def test_and_so_on_s3(tmp_path, monkeypatch, s3_lake):
    hand_over_twice(tmp_path, monkeypatch, s3_lake)


def test_a_moved_workspace_is_the_same_one_and_a_copy_is_not(tmp_path):
    write_to(first := WorkspaceDriver(tmp_path / "first", lake="../lake"))
    with pytest.raises(BadInput, match="is written by"):
        write_to(WorkspaceDriver(shutil.copytree(first.folder, tmp_path / "copy"), lake="../lake"))
    write_to(WorkspaceDriver(first.folder.rename(tmp_path / "moved"), lake="../lake"))
    assert json.loads((tmp_path / "lake/lake.json").read_text())["writer"]["folder"] == str(tmp_path / "moved")


def test_a_lake_from_before_writers_goes_to_a_workspace_that_lists_its_datasets(mill, tmp_path):
    (mill.folder / "lake/lake.json").write_text('{"format_version": 1}')
    with pytest.raises(BadInput, match="holds the dataset discs"):
        write_to(WorkspaceDriver(tmp_path / "other", lake=str(mill.folder / "lake")))
    write_to(mill)
    assert lake_of(mill).marker().writer.folder == str(mill.folder)

"""People's verdicts stay with their images, whatever the dataset or episode is called. The verdicts are test data."""

import pyarrow.parquet as pq
import pytest

from groundmill.lake.gc import collect
from groundmill.review.take import take_verdicts
from tests.support.lakes import lake_of
from tests.support.lerobot_writer import videos, write_lerobot
from tests.support.reviews import accepting, ids_of, save, send
from tests.support.workspaces import WorkspaceDriver

JUDGED = "SELECT dataset, label, kept FROM objects WHERE origin = 'review' AND label = 'banana'"


def answered(tmp_path, dataset):
    mill = WorkspaceDriver(tmp_path / "workspace", dataset, keyframes={"budget": 2})
    mill.annotate_in_process()
    items = send(lake_of(mill), tmp_path / "project", 9)
    item = next(each for each in items if ids_of(each, "banana?"))
    save(tmp_path / "project", item, regions=accepting(item, "banana?"))
    return mill


def rename(mill, name):
    mill.settings["datasets"][0]["name"] = name
    mill.configure()


def without_hashes(mill):
    """As frames were stored before."""
    lake = lake_of(mill)
    for commit_id, commit in list(lake.commits.items()):
        if "frames" in commit.shards:
            tables = {table: pq.read_table(lake.folder / shard) for table, shard in commit.shards.items()}
            lake.replace([commit_id], tables | {"frames": tables["frames"].drop_columns("picture_sha256")})


@pytest.mark.parametrize("is_older", [False, True])
def test_through_two_renames_with_gc_between(tmp_path, is_older):
    mill = answered(tmp_path, write_lerobot(tmp_path / "discs", 1))
    take_verdicts(lake_of(mill), tmp_path / "project")
    for name in ("second", "third") if is_older else ("second", "discs"):
        if is_older:
            without_hashes(mill)
        rename(mill, name)
        mill.annotate_in_process()
        collect(lake_of(mill), 0)
        assert mill.sql(JUDGED) == [(name, "banana", True)]
        assert mill.sql("SELECT r.dataset FROM reviews r JOIN frames USING (frame_id)") == [(name,)]


def test_when_episodes_are_renamed(tmp_path):
    mill = answered(tmp_path, videos(tmp_path / "set"))
    take_verdicts(lake_of(mill), tmp_path / "project")
    for folder in list((tmp_path / "set").iterdir()):
        folder.rename(folder.with_name(f"last-{folder.name}"))
    mill.annotate_in_process()
    assert mill.sql(JUDGED) == [("set", "banana", True)]


@pytest.mark.parametrize("is_older", [False, True])
def test_a_project_is_taken_after_a_rename_and_a_gc(tmp_path, is_older):
    mill = answered(tmp_path, write_lerobot(tmp_path / "discs", 1))
    rename(mill, "renamed")
    mill.annotate_in_process()
    if is_older:
        without_hashes(mill)
    collect(lake_of(mill), 0)
    take_verdicts(lake_of(mill), tmp_path / "project")
    mill.annotate_in_process()
    assert mill.sql(JUDGED) == [("renamed", "banana", True)]


def test_a_copy_beside_the_original_does_not_count_a_verdict_twice(tmp_path):
    mill = answered(tmp_path, write_lerobot(tmp_path / "discs", 1))
    take_verdicts(lake_of(mill), tmp_path / "project")
    mill.configure(datasets=[{"name": "copy", "path": "../discs"}, *mill.settings["datasets"]])
    mill.annotate_in_process()
    assert mill.sql(JUDGED) == [("discs", "banana", True)]


def test_in_the_very_run_that_follows_a_rename(tmp_path, prefect_url):
    mill = answered(tmp_path, write_lerobot(tmp_path / "discs", 1))
    take_verdicts(lake_of(mill), tmp_path / "project")
    rename(mill, "renamed")
    mill.environment["PREFECT_API_URL"] = prefect_url
    assert "Episodes: 1 done." in mill.run("annotate").stderr
    assert mill.sql(JUDGED) == [("renamed", "banana", True)]

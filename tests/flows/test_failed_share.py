"""A run that loses too many episodes fails."""

import os
from contextlib import nullcontext

import pytest

from groundmill.errors import GroundmillError
from groundmill.lake.commits import Lake
from groundmill.lake.labels import LabelWriter
from groundmill.lake.tables import PlannedEpisode, StageResult
from groundmill.tasks.planning.failed_share import check_failed_share, check_images_present
from tests.support.coco_sets import write_coco
from tests.support.workspaces import WorkspaceDriver


@pytest.mark.parametrize(
    ("counts", "max_share", "new", "message"),
    [
        ({"failed": 99, "done": 1}, None, 0, "99 of 100 episodes"),
        ({"unreadable": 11, "done": 89}, None, 0, "11 of 100 episodes"),
        ({"failed": 10, "done": 90}, None, 0, None),
        ({"failed": 1, "done": 1}, None, 2, None),
        ({"failed": 2, "done": 1}, None, 0, "2 of 3 episodes"),
        ({"failed": 1, "done": 99}, 0, 0, "1 of 100 episodes"),
        ({"failed": 99, "done": 1}, 1, 100, None),
        ({"failed": 6, "done": 200}, None, 7, "6 of 7 new episodes"),
        ({"absent": 77, "done": 4}, None, 81, None),
    ],
)
def test_the_share(tmp_path, counts, max_share, new, message):
    lake, plan = Lake(tmp_path), []
    with LabelWriter(lake) as writer:
        for status in (status for status, count in counts.items() for _ in range(count)):
            key, absent = str(len(plan)), "listed but absent: its file is missing" if status == "absent" else None
            plan.append(PlannedEpisode("d", key, "", "", None, None, None, absent, {} if absent else {"import": key}))
            if not absent:
                writer.add(StageResult("d", key, "import", key, status, None if status == "done" else "why"), None)
    with pytest.raises(GroundmillError, match=message) if message else nullcontext():
        check_failed_share(lake, plan, max_share, {("d", each.episode) for each in plan[:new]})


def test_absent_images_are_counted_aloud_and_stop_a_release_that_lacks_most(tmp_path, capsys):
    mill = WorkspaceDriver(tmp_path / "workspace", write_coco(tmp_path / "set", 12))

    def check_without(count):
        for number in range(count):
            (tmp_path / f"set/images/{number}.png").unlink(missing_ok=True)
        job = mill.scanned_job()
        check_failed_share(job.lake, job.plan, None)
        check_images_present(job.plan, job.settings)

    check_without(6)
    assert "Dataset set: 6 of its 12 episodes are listed but absent" in capsys.readouterr().err
    with pytest.raises(GroundmillError, match="7 of the release's 12 episodes lack their images"):
        check_without(7)
    mill.configure(max_failed_share=0.6)
    check_without(7)


def test_nothing_is_published_from_a_lake_that_lost_most_episodes(tmp_path, prefect_url):
    mill = WorkspaceDriver(tmp_path / "workspace", write_coco(tmp_path / "set", 10), prefect_url=prefect_url)
    for number in range(9):
        os.truncate(tmp_path / f"set/images/{number}.png", 10)
    mill.annotate_in_process()
    for options in ([], ["--no-annotate"]):
        assert "9 of 10 episodes failed or are unreadable" in mill.run("release", "1.5m", *options, status=1).stderr
    assert not (mill.folder / "lake/releases").exists()

"""A pilot reads only its own episodes, and leaves a lake that the next run completes."""

import shutil

import pytest

from groundmill.sources.recordings.source import RecordingSource
from groundmill.tasks.planning.waves import across_datasets
from tests.support.lerobot_writer import CAMERAS, write_lerobot
from tests.support.workspaces import WorkspaceDriver


@pytest.fixture
def hashed(monkeypatch):
    episodes, fingerprint = [], RecordingSource.fingerprint
    monkeypatch.setattr(RecordingSource, "fingerprint", lambda self, at: episodes.append(at) or fingerprint(self, at))
    return episodes


def test_a_pilot_hashes_its_own_episodes_and_the_next_run_the_others(tmp_path, prefect_url, hashed):
    root = write_lerobot(tmp_path / "discs", 5)
    mill = WorkspaceDriver(tmp_path / "workspace", root, prefect_url=prefect_url)
    damaged, first, second, absent, last = (each.episode for each in across_datasets(mill.scanned_job().plan))
    (root / f"data/chunk-000/episode_00000{damaged}.parquet").write_bytes(b"cut")
    (root / f"data/chunk-000/episode_00000{absent}.parquet").unlink()
    hashed.clear()
    mill.run("annotate", "--sample", 2)
    assert hashed == [first, second]
    states = {damaged: "unreadable", first: "done", second: "done", absent: "unreadable", last: "pending"}
    assert dict(mill.sql("SELECT episode, status FROM episodes")) == states
    assert mill.json("status")["episodes"] == {"done": 2, "pending": 1, "failed": 0, "unreadable": 2}
    assert mill.json("annotate", "--dry-run")["stages"][0]["because"] == {"new": 1}
    assert hashed == [first, second]

    plan = mill.annotate_in_process().plan
    assert hashed == [first, second, last]
    fresh = WorkspaceDriver(tmp_path / "fresh", root).scanned_job().plan
    assert [each.stage_keys for each in plan] == [each.stage_keys for each in fresh]


def test_a_changed_episode_outside_the_pilot_keeps_its_labels_until_the_next_run(tmp_path, hashed):
    root = write_lerobot(tmp_path / "discs", 2)
    mill = WorkspaceDriver(tmp_path / "workspace", root)
    job = mill.annotate_in_process()
    drawn, other = across_datasets(before := job.plan)
    videos = root / "videos/chunk-000" / CAMERAS[0]
    shutil.copy(*(videos / f"episode_00000{each.episode}.mp4" for each in (drawn, other)))
    hashed.clear()
    job.scan(sample=1)
    assert (job.plan, job.pilot, hashed) == (before, {drawn.id}, [])
    job.scan()
    assert [each.episode for each in job.plan if each not in before] == hashed == [other.episode]

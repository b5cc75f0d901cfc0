"""What cannot be read now keeps its labels, and what was removed does not."""

import json
import os
import shutil
import time

import pytest

from groundmill.cli.annotate import status
from groundmill.errors import BadInput, GroundmillError
from groundmill.lake.gc import collect
from groundmill.lake.labels import StageCache
from groundmill.settings.workspace import Workspace
from groundmill.sources.files.base import FolderFiles
from groundmill.tasks.planning import backfill
from groundmill.tasks.planning.plan import AnnotationJob
from tests.support.coco_sets import write_coco
from tests.support.lerobot_writer import CAMERAS, picture, videos, write_lerobot, write_video
from tests.support.workspaces import WorkspaceDriver

OBJECTS = "FROM objects ORDER BY ALL"


def two_cameras(root):
    return write_lerobot(root, cameras=CAMERAS)


def unmount(folder):
    shutil.rmtree(folder)
    folder.mkdir()


def link_to_nothing(folder):
    shutil.rmtree(folder)
    folder.symlink_to("nowhere")


def truncate(folder):
    for path in (each for each in folder.rglob("*") if each.is_file()):
        os.truncate(path, 10)


def annotated(tmp_path, write):
    mill = WorkspaceDriver(tmp_path / "workspace", write(tmp_path / "set"), keyframes={"budget": 2})
    mill.annotate_in_process()
    return mill


def night(mill):
    """As far as the plan."""
    job = AnnotationJob(Workspace.open(mill.folder), despite_absent=True)
    job.scan()
    job.lake.adopt_plan(job.plan)
    return job


@pytest.mark.parametrize(
    ("write", "part", "fault"),
    [
        (write_lerobot, "videos", unmount),
        (write_lerobot, "videos", truncate),
        (write_lerobot, "data", unmount),
        (write_lerobot, "meta", unmount),
        (two_cameras, f"videos/chunk-000/{CAMERAS[1]}", unmount),
        (videos, "tuesday", unmount),
        (videos, "tuesday", link_to_nothing),
        (write_coco, "images", unmount),
        (write_coco, "images", truncate),
        (write_coco, "annotations", unmount),
    ],
)
def test_labels_outlast_an_outage_and_a_gc(tmp_path, write, part, fault):
    mill, folder = annotated(tmp_path, write), tmp_path / "set" / part
    before, kept = mill.sql(OBJECTS), shutil.copytree(folder, tmp_path / "kept")
    fault(folder)
    collect(night(mill).lake, 0)
    assert before and mill.sql(OBJECTS) == before
    assert mill.sql("FROM episodes WHERE status = 'done' AND reason LIKE 'cannot be read now: %'")

    folder.unlink() if folder.is_symlink() else shutil.rmtree(folder)
    kept.rename(folder)
    job = night(mill)
    assert not any(map(StageCache(job.lake, job.plan).stages_to_do, job.plan))
    assert mill.sql("SELECT DISTINCT status, reason FROM episodes") == [("done", None)]


def test_a_deleted_or_skipped_episode_goes_and_a_changed_one_is_annotated_again(tmp_path):
    mill = annotated(tmp_path, videos)
    (tmp_path / "set/tuesday/1.mp4").unlink()
    write_video(tmp_path / "set/tuesday/2.mp4", [picture(5, 0, frame) for frame in range(5)])
    truncate(tmp_path / "set/monday")
    mill.settings["datasets"][0]["skip_episodes"] = ["monday/0"]
    mill.configure()
    night(mill)
    assert mill.sql("SELECT episode, status FROM episodes") == [("tuesday/2", "pending")]


def test_a_camera_that_no_metadata_lists_keeps_its_labels_until_the_settings_drop_it(tmp_path):
    def three_cameras(root):
        (root / "run").mkdir(parents=True)
        for number, camera in enumerate(("front", "side", "top")):
            write_video(root / f"run/{camera}.mp4", [picture(0, number, frame) for frame in range(10)])
        return root

    mill = annotated(tmp_path, three_cameras)
    before = mill.sql(OBJECTS)
    (tmp_path / "set/run/top.mp4").unlink()
    collect(night(mill).lake, 0)
    assert before and mill.sql(OBJECTS) == before
    mill.settings["datasets"][0]["cameras"] = ["front", "side"]
    mill.configure()
    night(mill)
    assert mill.sql("SELECT status FROM episodes") == [("pending",)]


def test_an_episode_that_is_being_written_again_keeps_its_labels_meanwhile(tmp_path, monkeypatch):
    mill, video = annotated(tmp_path, videos), tmp_path / "set/monday/0.mp4"
    before = mill.sql(OBJECTS)
    write_video(video, [picture(5, 0, frame) for frame in range(10)])
    monkeypatch.setattr(time, "sleep", lambda _: video.write_bytes(video.read_bytes() + b"\0"))
    backfill.hold_back_growing(job := mill.scanned_job())
    job.lake.adopt_plan(job.plan)
    assert mill.sql(OBJECTS) == before


def test_a_disk_that_goes_after_the_scan_leaves_episodes_pending(tmp_path, monkeypatch):
    mill = WorkspaceDriver(tmp_path / "workspace", write_lerobot(tmp_path / "set"))
    job = mill.scanned_job()
    monkeypatch.setattr(mill, "scanned_job", lambda: job)
    unmount(tmp_path / "set/videos")
    mill.annotate_in_process()
    assert mill.sql("SELECT DISTINCT status FROM raw.results ORDER BY 1") == [("unreadable",), ("void",)]
    assert mill.sql("SELECT DISTINCT status FROM episodes") == [("pending",)]


@pytest.mark.parametrize("refused", [".json", ".mp4"], ids=["when it is opened", "when it is scanned"])
def test_a_dataset_that_refuses_its_files_costs_no_other(tmp_path, monkeypatch, refused):
    mill, fetch = annotated(tmp_path, write_lerobot), FolderFiles._fetch
    before = mill.sql(OBJECTS)
    mill.configure(datasets=[*mill.settings["datasets"], {"name": "new", "path": str(write_coco(tmp_path / "new"))}])

    def gated(files, relative):
        if files.location.endswith("set") and relative.endswith(refused) and "000000" not in relative:
            raise GroundmillError("401: the token has expired")
        return fetch(files, relative)

    monkeypatch.setattr(FolderFiles, "_fetch", gated)
    monkeypatch.setattr("groundmill.sources.recordings.source.EPISODES_FOR_GUESSING", 1)
    assert night(mill).absent == {"set": "401: the token has expired"}
    assert mill.sql(OBJECTS) == before
    assert mill.sql("SELECT DISTINCT dataset FROM episodes WHERE status = 'pending'") == [("new",)]


def test_status_shows_the_lake_when_a_datasets_folder_is_absent(tmp_path, monkeypatch, capsys):
    mill = annotated(tmp_path, write_coco)
    shutil.rmtree(tmp_path / "set")
    monkeypatch.chdir(mill.folder)
    status(as_json=True)
    shown = json.loads(capsys.readouterr().out)
    assert (shown["episodes"]["done"], list(shown["absent"])) == (2, ["set"])
    with pytest.raises(BadInput, match="does not exist"):
        mill.scanned_job()


def test_the_night_fails_and_names_it_and_a_new_threshold_still_applies(tmp_path, prefect_url):
    mill = annotated(tmp_path, write_lerobot)
    mill.environment["PREFECT_API_URL"] = prefect_url
    unmount(tmp_path / "set/videos")
    mill.configure(decide={"block": ["cup"]})
    assert "2 episodes cannot be read now" in mill.run("annotate", "--backfill", status=1).stderr
    assert mill.sql("SELECT DISTINCT label, kept FROM objects WHERE label IN ('cup', 'banana') ORDER BY 1") == [
        ("banana", True),
        ("cup", False),
    ]

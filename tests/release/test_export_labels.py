"""`export-labels`: each row must name the frame of the LeRobot dataset that its mask was drawn on."""

import shutil

import av
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from pycocotools import mask as coco_mask

from tests.support.lerobot_writer import CAMERAS, COLOURS, FPS, identify, write_lerobot
from tests.support.workspaces import WorkspaceDriver

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


def annotated(tmp_path, root):
    mill = WorkspaceDriver(tmp_path / "workspace", root)
    mill.annotate_in_process()
    return mill


def tables(mill):
    finished = mill.run("export-labels", "discs", "--out", "labels")
    read = (pq.read_table(mill.folder / f"labels/{name}.parquet").to_pylist() for name in ("frames", "objects"))
    return *read, finished.stderr


def key_of(row):
    return row["episode_index"], row["frame_index"], row["camera"]


def edit_column(path, name, edit):
    table = pq.read_table(path)
    pq.write_table(table.set_column(table.column_names.index(name), name, edit(table[name])), path)


def contents(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def test_labels_join_the_datasets_own_rows_and_the_dataset_is_untouched(tmp_path):
    root = write_lerobot(tmp_path / "discs", 2, cameras=CAMERAS)
    edit_column(root / "data/chunk-000/episode_000001.parquet", "frame_index", lambda own: pc.add(own, 100))  # trimmed
    before, mill = contents(root), annotated(tmp_path, root)
    frames, objects, said = tables(mill)
    assert "timestamp" not in said and all(each["matches_timestamp"] for each in frames)
    assert sorted(each["frame_id"] for each in frames) == [
        each for (each,) in mill.sql("SELECT frame_id FROM frames ORDER BY 1")
    ]
    assert {(each["object_id"],) for each in objects} == set(mill.sql("SELECT object_id FROM objects WHERE kept"))
    assert {key_of(each)[::2] for each in objects} == {(episode, camera) for episode in (0, 1) for camera in CAMERAS}
    assert set(map(key_of, objects)) <= set(map(key_of, frames))
    for each in objects:
        episode, frame_index, camera = key_of(each)
        row = pq.read_table(root / f"data/chunk-000/episode_{episode:06d}.parquet")["frame_index"].index(frame_index)
        with av.open(root / f"videos/chunk-000/{camera}/episode_{episode:06d}.mp4") as video:
            image = list(video.decode(video=0))[row.as_py()].to_image()
        assert identify(image) == (episode, CAMERAS.index(camera), frame_index % 100)
        pixels = np.asarray(image)[coco_mask.decode(each["mask"]) > 0]
        assert np.median(pixels, axis=0) == pytest.approx(COLOURS[each["label"]], abs=12)
    tracked = {(each["object_id"], each["track_id"]) for each in objects if each["track_id"]}
    assert tracked and tracked == set(mill.sql("SELECT object_id, track_id FROM tracks"))

    gone, frame_id = objects[0]["object_id"], next(f["frame_id"] for f in frames if key_of(f) != key_of(objects[0]))
    mill.run("reject", gone, frame_id, "--why", "wrong")
    left_frames, left, _ = tables(mill)
    assert left_frames == [each for each in frames if each["frame_id"] != frame_id]
    keys = set(map(key_of, left_frames))
    assert left == [each for each in objects[1:] if key_of(each) in keys]

    (mill.folder / "link").symlink_to(root)
    for out in (root, root / "meta/labels", "link/labels"):
        assert "never writes there" in mill.run("export-labels", "discs", "--out", out, status=2).stderr
    assert "Listed: discs" in mill.run("export-labels", "disks", "--out", "x", status=2).stderr
    assert contents(root) == before


def test_a_dataset_that_was_renumbered_since_is_refused_and_one_that_was_touched_is_not(tmp_path):
    mill = annotated(tmp_path, root := write_lerobot(tmp_path / "discs", 2))
    first, second = sorted(root.rglob("*.mp4"))
    first.touch()
    assert tables(mill)[1]
    shutil.copy(second, first)
    assert "Episode 0 of discs has changed" in mill.run("export-labels", "discs", "--out", "labels", status=2).stderr


def test_video_that_lerobot_would_look_for_elsewhere_is_left_out(tmp_path):
    root = write_lerobot(tmp_path / "discs", 2, "v3.0")
    listing = root / "meta/episodes/chunk-000/file-000.parquet"
    for end in ("from", "to"):  # both episodes claim the first one's stretch
        edit_column(listing, f"videos/{CAMERAS[0]}/{end}_timestamp", lambda own: pa.array([own[0].as_py()] * 2))
    frames, _, said = tables(mill := annotated(tmp_path, root))
    assert mill.sql("SELECT count(DISTINCT episode) FROM frames") == [(2,)]
    assert {each["episode_index"] for each in frames} == {0}
    assert f"Episode 1, {CAMERAS[0]}, is left out" in said


def test_timestamps_that_drift_from_the_video_are_reported(tmp_path):
    """As in home-made recordings, which log the wall clock. LeRobot seeks by them."""
    root = write_lerobot(tmp_path / "discs", 2, "v3.0")
    edit_column(root / "data/chunk-000/file-000.parquet", "timestamp", lambda own: pc.multiply(own, 1.2))
    frames, _, said = tables(annotated(tmp_path, root))
    for each in frames:
        assert each["video_time_s"] == pytest.approx(each["frame_index"] / FPS)
        assert each["matches_timestamp"] == (each["frame_index"] * 0.2 < 0.5)
    assert f"in {sum(each['frame_index'] > 2 for each in frames)} of {len(frames)} frames" in said


def test_other_formats_and_datasets_with_no_labels_yet_are_refused(tmp_path):
    root = write_lerobot(tmp_path / "discs", 1)
    mill = WorkspaceDriver(tmp_path / "workspace", root, shutil.copytree(root / "videos", tmp_path / "clips"))
    for name, message in (("discs", "run `groundmill annotate`"), ("clips", "not LeRobot")):
        assert message in mill.run("export-labels", name, "--out", "labels", status=2).stderr
    assert not (mill.folder / "labels").exists()

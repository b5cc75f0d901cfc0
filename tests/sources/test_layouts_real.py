"""Layouts on the real recordings."""

import numpy as np
import pytest

from groundmill.errors import Unreadable
from tests.support.layout_checks import drafted, events, is_claimed, opened
from tests.support.workspaces import WorkspaceDriver


def test_bridge_needs_no_settings(shared_data):
    source = opened(shared_data / "robot/bridge-640-mp4-json", picture_lag_frames=0)
    recording = source.read("annotation/train/83")
    assert (source.format, len(source.episodes()), recording.length) == ("video-json", 11, 30)
    assert recording.instruction == "Put the metal pot on the blue cloth."
    assert events(source, "annotation/train/83") == [("grasp", 10), ("release", 23)]
    assert np.allclose(recording.poses["arm"][0, :3], [0.368, -0.007, 0.119], atol=0.001)
    assert source.pictures("annotation/train/83", "rgb", [29])[29].size == (640, 480)


def test_droid_needs_no_settings(shared_data):
    source, episode = opened(shared_data / "robot/droid-3view-mp4-json"), "droid_subset/annotation/train/1"
    recording = source.read(episode)
    assert (len(source.episodes()), recording.length, recording.fps) == (7, 89, 5)
    assert (recording.cameras, recording.moving_cameras) == (("0", "1", "2"), {"2"})
    assert recording.instruction == "Put the blue block in the green bowl"
    assert events(source, episode) == [("grasp", 54), ("release", 68)]
    assert np.allclose(recording.poses["arm"][0, :3], [0.446, 0.107, 0.523], atol=0.001)


def test_one_image_beside_many_rows_is_the_first_frame(shared_data):
    source = drafted(shared_data / "robot/hdf5-unitree-z1-signals")
    (episode,) = source.episodes()
    recording = source.read(episode)
    assert (recording.length, recording.fps, recording.instruction[:16]) == (736, 30, "Stack the blocks")
    assert [frame for kind, frame in events(source, episode) if kind == "grasp"] == [83, 310, 506]
    images = source.pictures(episode, recording.cameras[0], [0, 83])
    assert images[0].size == (640, 480)
    assert isinstance(images[83], Unreadable) and "only image" in str(images[83])


def test_parquet_with_jpeg_columns_goes_by_its_own_clock(shared_data):
    source = drafted(shared_data / "robot/parquet-jpeg-so101-cloth")
    (episode,) = source.episodes()
    recording = source.read(episode)
    assert (recording.cameras, recording.fps) == (("cam0_image", "cam1_image"), pytest.approx(4.8, abs=0.1))
    assert events(source, episode)[:2] == [("grasp", 15), ("release", 46)]


def test_an_npz_of_frames_alone_is_a_recording(shared_data):
    path = shared_data / "robot/rt1-frames-npz"
    image = drafted(path).pictures("fractal_sample", "image", [21])[21]
    assert np.array_equal(image, np.load(path / "fractal_sample.npz")["image"][21])


def test_each_agibot_hand_is_just_ahead_of_its_own_camera(shared_data):
    source = drafted(shared_data / "robot/agibot-3view-calibrated")
    poses = source.read("actions").poses
    for arm in ("left", "right"):
        geometry = source.geometry("actions", f"hand_{arm}_color", 0)
        in_camera = geometry.world_to_camera @ [*poses[arm][0, :3], 1]
        assert np.linalg.norm(in_camera[:3]) < 0.15
        assert geometry.intrinsics.shape == (3, 3)
    assert events(source, "actions") == [("grasp", 46), ("release", 277)]


def test_the_agibot_preset_moves_poses_from_the_wrist_to_the_fingers(shared_data):
    path = shared_data / "robot/agibot-3view-calibrated"
    plain, source = drafted(path), opened(path, preset="agibot", **drafted(path).reader.drafted_settings)
    geometry = source.geometry("actions", "head_color", 0)
    x, y, z = geometry.intrinsics @ geometry.world_to_camera[:3] @ [*source.read("actions").poses["left"][0, :3], 1]
    assert 90 < x / z < 150 and 155 < y / z < 200  # between the open fingers; the wrist is out of the image
    assert events(source, "actions") == events(plain, "actions")
    assert source.identity != plain.identity


def test_plain_videos_and_labelled_sets_are_not_claimed(shared_data):
    labelled = [path for path in (shared_data / "labelled").iterdir() if path.is_dir()]
    assert not [
        path.name for path in (*labelled, shared_data / "robot/dualarm-3view-table-cleanup") if is_claimed(path)
    ]


def test_add_saves_a_draft_that_reaches_the_lake(shared_data, tmp_path):
    mill = WorkspaceDriver(tmp_path)
    mill.run("add", shared_data / "robot/agibot-3view-calibrated")
    assert "camera_to_world" in (tmp_path / "groundmill.yaml").read_text()
    mill.annotate_in_process()
    assert mill.sql("select count(*), max(frame_index) from frames") == [(3, 0)]

"""What a dataset's settings do, whatever its format."""

import gc
import json
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

from groundmill.annotators.keyframes.stage import extract_frames
from groundmill.errors import BadInput, Unreadable
from groundmill.records.labels import EpisodeLabels
from groundmill.settings.schema import DatasetSettings, KeyframeSettings
from groundmill.sources import open_source
from groundmill.sources.recordings.signals import as_signal, hold_commands
from tests.support.lerobot_writer import CAMERAS, COLOURS, GRASP, LAYOUTS, RELEASE, TASKS, write_lerobot


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_lerobot(tmp_path_factory.mktemp("discs"), 6, cameras=CAMERAS)


def source_of(root, **settings):
    return open_source(DatasetSettings(name="d", path=str(root), **settings))


def labels_of(source, episode="0", **keyframes):
    labels = EpisodeLabels("d", episode)
    extract_frames(source, labels, KeyframeSettings(**keyframes))
    return labels


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"episodes": ["1-3", 5]}, "1235"),
        ({"episodes": 4}, "4"),
        ({"episodes": "000004"}, "4"),
        ({"skip_episodes": ["[0-2]"], "max_episodes": 2}, "34"),
    ],
)
def test_episode_filters(root, settings, expected):
    assert source_of(root, **settings).episodes() == list(expected)


def test_choosing_cameras_and_saying_which_move(root):
    def cameras(**settings):
        return {(each.camera, each.camera_moves) for each in labels_of(source_of(root, **settings)).frames}

    assert cameras() == {(CAMERAS[0], False), (CAMERAS[1], True)}
    assert cameras(cameras="front", moving_cameras=["front"]) == {(CAMERAS[0], True)}


def test_a_bgr_camera_is_turned_to_rgb(root):
    front, wrist = labels_of(source_of(root, bgr_cameras="wrist"), budget=1).frames
    name, x, y = LAYOUTS[0][1]
    assert front.decode_image().getpixel((x, y)) == pytest.approx(COLOURS[name], abs=15)
    assert wrist.decode_image().getpixel((x, y))[::-1] == pytest.approx(COLOURS[name], abs=15)


def test_an_image_lag_moves_the_events_later(root):
    assert [each.frame_index for each in labels_of(source_of(root, picture_lag_frames=2)).gripper_events] == [
        GRASP + 2,
        RELEASE + 2,
    ]


def test_each_setting_that_changes_the_frames_changes_the_key(root):
    changes = [
        {},
        {"cameras": "front"},
        {"bgr_cameras": "front"},
        {"instruction": "x"},
        {"moving_cameras": []},
        {"high_means_open": False},
    ]
    assert len({json.dumps(source_of(root, **change).identity) for change in changes}) == len(changes)
    assert source_of(root, max_episodes=1, high_means_open=True).identity == source_of(root).identity


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cameras": ["top"]}, "`cameras` has 'top'; its cameras are observation.images.front"),
        ({"skip_episodes": "0;1"}, "matches no episode"),
        ({"episodes": ["9"]}, "matches no episode"),
        ({"preset": "so100x"}, "no preset 'so100x'"),
        ({"format": "lerobt"}, "Try lerobot"),
        ({"instruction_key": "caption"}, "no text 'caption'"),
    ],
)
def test_a_mistaken_name_is_refused(root, settings, message):
    with pytest.raises(BadInput, match=message):
        source_of(root, **settings).episodes()


def test_a_subtask_starts_a_keyframe_and_gives_it_its_instruction(tmp_path):
    path = write_lerobot(tmp_path) / "meta/info.json"
    segments = {"0": [{"instruction": "reach the cup", "start_frame_index": 7, "end_frame_index": 25}]}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"instruction_segments": segments}))
    frames = labels_of(source_of(tmp_path), budget=2).frames
    assert [(each.frame_index, each.instruction) for each in frames] == [
        (0, TASKS[0]),
        (7, "reach the cup"),
        (25, TASKS[0]),
        (39, TASKS[0]),
    ]


def test_a_signal_one_row_short_is_mended_and_a_much_shorter_one_is_not():
    assert as_signal(np.array([1, 2, 3]), 4, "a")[:, 0].tolist() == [1, 2, 3, 3]
    with pytest.raises(Unreadable, match="a has 3 rows for 9 frames"):
        as_signal(np.array([1, 2, 3]), 9, "a")


def test_relative_commands_hold_until_the_next():
    assert hold_commands(np.array([0, 0.05, 1, 0, 0.8, 0, -1, 0])).tolist() == [-1, -1, 1, 1, 1, 1, -1, -1]


def test_memory_does_not_grow_with_the_episodes_read(tmp_path):
    source = source_of(write_lerobot(tmp_path, 14, storage="image"))

    def held_after(episodes):
        for episode in episodes:
            source.fingerprint(episode)
            labels_of(source, episode)
        gc.collect()
        return tracemalloc.get_traced_memory()[0] + pa.total_allocated_bytes()

    tracemalloc.start()
    try:
        early, late = held_after(source.episodes()[:4]), held_after(source.episodes()[4:])
    finally:
        tracemalloc.stop()
    one_episode_bytes = sum(len(each.image) for each in labels_of(source).frames)
    assert late - early < 2 * one_episode_bytes


def test_real_poses_are_carried(shared_data):
    (path,) = labels_of(source_of(shared_data / "robot/lerobot-v30-droid"), budget=1).arm_paths
    assert len(path.poses) == 722
    assert path.poses[1][:3] == pytest.approx((0.3728, 0.1908, 0.4373), abs=1e-4)
    assert abs(path.poses[1][3]) > 0.98  # half a turn about x: the gripper points down

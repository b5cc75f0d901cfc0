"""Which arrays are cameras, in which order their colours are, and what a known layout takes from a file's name."""

import json

import cv2
import numpy as np
import pytest

from groundmill.records.labels import Guess
from groundmill.sources.recordings.layouts.reader import LayoutReader
from tests.support import layout_writers as write
from tests.support import rlds_writer as rlds
from tests.support.layout_checks import drafted, opened
from tests.support.layout_writers import LENGTH
from tests.support.lerobot_writer import COLOURS

COLOUR = write.frames(0)
GREY = np.broadcast_to(np.arange(48 * 64).reshape(48, 64) % 251, (LENGTH, 48, 64)).astype(np.uint8)
ARRAYS = {
    "table_cam": (COLOUR, True),
    "eye": (np.moveaxis(COLOUR, 3, 1) / np.float32(255), True),
    "depth_cam": (COLOUR, True),
    "view_point_2": (COLOUR, True),
    "close_range": (COLOUR, True),
    "realsense_depth/color": (COLOUR, True),
    "flower_bed": (np.array([write.encoded(each) for each in COLOUR]), True),
    "mono": (GREY, True),
    "table_cam_depth": (GREY[..., None] / np.float32(100), False),
    "distance_to_image_plane": (GREY[..., None] / np.float32(100), False),
    "table_cam_normals": (COLOUR, False),
    "table_cam_segmentation": (COLOUR, False),
    "goal_image": (COLOUR, False),
    "instance_ids": (GREY[..., None] // 100, False),
    "surface": (COLOUR / np.float32(128) - 1, False),
}


def cup(source, episode, camera="cam_high"):
    """Red, if its colours are right."""
    return pytest.approx(source.pictures(episode, camera, [0])[0].getpixel((95, 50)), abs=25)


def through_opencv(quality=95):
    return [cv2.imencode(".jpg", each, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes() for each in COLOUR]


def aloha(path, images, **more):
    arrays = {"action": write.actions(14), "observations/qpos": write.actions(14), **more}
    return write.write_hdf5(path, arrays | {"observations/images/cam_high": images})


@pytest.mark.parametrize("marker", [{"data@env_args": "{}"}, {}], ids=["robomimic", "drafted"])
def test_cameras_are_found_by_what_their_arrays_hold(tmp_path, marker):
    arrays = {f"data/demo_0/obs/{name}": values for name, (values, _) in ARRAYS.items()}
    arrays |= {"data/demo_0/actions": write.actions(), "data/demo_0/next_obs/table_cam": COLOUR}
    source = opened(write.write_hdf5(tmp_path / "lift.hdf5", arrays | marker))
    assert set(source.read("lift/demo_0").cameras) == {
        name.split("/")[-1] for name, (_, is_camera) in ARRAYS.items() if is_camera
    }
    assert all(cup(source, "lift/demo_0", name) == COLOURS["cup"] for name in ("table_cam", "eye", "depth_cam"))
    assert {"Array obs/surface", "Array obs/goal_image"} <= {each.subject for each in source.assumptions()}


def test_an_rlds_camera_may_be_called_depth_cam(tmp_path):
    grey = rlds.Stored(rlds.camera(0).values[..., :1], "png")
    images = {"depth_cam": rlds.camera(0), "depth_cam_2": grey, "depth_image": rlds.camera(0)}
    features = rlds.episode(0, {f"steps/observation/{name}": each for name, each in images.items()})
    assert opened(rlds.write_rlds(tmp_path, [features])).read("train/0").cameras == ("depth_cam", "image")


def test_fmb_is_bgr(tmp_path):
    names = ["image_side_1", "image_side_2", "image_wrist_1", "image_wrist_2"]
    features = rlds.episode(0, {f"steps/observation/{name}": rlds.camera(0) for name in names})
    source = opened(rlds.write_rlds(tmp_path, [features], "fmb"))
    assert {source.pictures("train/0", name, [0])[0].getpixel((0, 0)) for name in names} == {rlds.colour(0, 0)[::-1]}


def test_an_array_record_version_does_not_hide_a_readable_one(tmp_path):
    rlds.write_rlds(tmp_path, [rlds.episode(0)])
    info = rlds.write_rlds(tmp_path, [rlds.episode(1)], version="1.0.1") / "dataset_info.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | {"fileFormat": "array_record"}))
    source = opened(tmp_path / "toy")
    assert source.read("train/0").instruction == "pick up crêpe 0"
    assert "1.0.0 is read. The newer ones are not" in source.reader.notes[0]


@pytest.mark.parametrize("has_lengths", [False, True])
def test_each_aloha_episode_has_true_colours_and_only_misread_ones_change(tmp_path, has_lengths):
    buffers = through_opencv(50)
    padded = np.stack([np.frombuffer(each.ljust(max(map(len, buffers)), b"\0"), np.uint8) for each in buffers])
    aloha(tmp_path / "0.hdf5", padded, **({"compress_len": [list(map(len, buffers))]} if has_lengths else {}))
    aloha(tmp_path / "1.hdf5", np.array(through_opencv()))
    aloha(tmp_path / "2.hdf5", COLOUR)
    aloha(tmp_path / "3.hdf5", np.array([write.encoded(each) for each in COLOUR]))  # by Pillow
    source, reader = opened(tmp_path), opened(tmp_path).reader
    assert all(cup(source, episode) == COLOURS["cup"] for episode in "0123")
    # The plain reader hashes an episode as it was before its JPEGs were looked at.
    changed = [each for each in "0123" if source.fingerprint(each) != LayoutReader.fingerprint(reader, each)]
    assert changed == (["2", "3"] if has_lengths else ["0", "1"])
    assert all(source.signature(each) != LayoutReader.signature(reader, each) for each in changed)
    assert Guess("colour_order", "cam_high") in source.guesses
    assert "bgr_cameras: []" in [each.override for each in source.assumptions()]
    assert cup(opened(tmp_path, bgr_cameras=[]), "1") == COLOURS["cup"][::-1]
    assert cup(opened(tmp_path, bgr_cameras=["*"]), "1") == COLOURS["cup"]


def test_jpegs_stored_as_columns_of_bytes_are_a_camera(tmp_path):
    padded = np.array(through_opencv())
    source = opened(aloha(tmp_path / "0.hdf5", padded.view(np.uint8).reshape(len(padded), -1, 1)))
    assert cup(source, "0") == COLOURS["cup"]


def test_robotwins_jpegs_are_swapped_back_and_an_unknown_recorders_are_doubted(tmp_path):
    images = {"observation/head_camera/rgb": np.array(through_opencv())}
    write.write_hdf5(tmp_path / "twin/episode0.hdf5", images | {"joint_action/left_arm": write.actions(6)})
    write.write_hdf5(tmp_path / "own/episode0.hdf5", images | {"action": write.actions()})
    assert cup(drafted(tmp_path / "twin"), "episode0", "rgb") == COLOURS["cup"]
    own = drafted(tmp_path / "own")
    assert cup(own, "episode0", "rgb") == COLOURS["cup"][::-1]
    assert Guess("colour_order", "rgb") in own.guesses and any("bgr_cameras" in note for note in own.reader.notes)


@pytest.mark.parametrize(("speed", "preset", "moving"), [(0.001, "aloha", set()), (0.3, "mobile-aloha", {"cam_high"})])
def test_an_aloha_that_drives_is_mobile(tmp_path, speed, preset, moving):
    source = opened(aloha(tmp_path / "0.hdf5", COLOUR, base_action=write.each_frame([speed, 0])))
    assert (source.preset.name, source.read("0").moving_cameras) == (preset, moving)


@pytest.mark.parametrize(
    ("name", "instruction"),
    [
        ("LIVING_ROOM_SCENE10_put_the_bowl_on_the_plate_demo", "put the bowl on the plate"),
        ("KITCHEN_SCENE3_turn_on_the_stove", "turn on the stove"),
        ("open_the_top_drawer_demo", "open the top drawer"),
        ("my_libero_test_file", ""),
    ],
)
def test_liberos_instruction_is_in_its_file_name(tmp_path, name, instruction):
    arrays = {"data/demo_0/actions": write.actions(), "data/demo_0/obs/agentview_rgb": COLOUR}
    source = opened(write.write_hdf5(tmp_path / f"{name}.hdf5", arrays))
    assert source.read(episode := f"{name}/demo_0").instruction == instruction
    assert any("No instruction" in note for note in source.reader.notes) == (not instruction)
    assert (source.signature(episode) != LayoutReader.signature(source.reader, episode)) == bool(instruction)

import pickle
import struct
import sys

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from mcap_protobuf.writer import Writer as ProtobufWriter
from PIL import Image

from groundmill.annotators.keyframes.gripper_events import gripper_events
from groundmill.errors import BadInput, Unreadable
from groundmill.settings.schema import DatasetSettings
from groundmill.sources import open_source
from tests.support import bag_writer as bags
from tests.support.lerobot_writer import GRASP, LENGTH, RELEASE, SIZE, identify, picture
from tests.support.workspaces import WorkspaceDriver

RGB = np.array([[[250, 10, 20], [30, 240, 40], [50, 60, 230]]] * 2, np.uint8)
GREY = RGB[..., [0, 0, 0]]


def source_of(path, **settings):
    return pickle.loads(pickle.dumps(open_source(DatasetSettings(name="bags", path=str(path), **settings))))


def events_of(recording):
    return [(event.kind, event.frame_index) for event in gripper_events(recording)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("bags")
    bags.write_bag(root / "prise 0", bags.robot_messages(0), "mcap")
    bags.write_bag(root / "prise 1é", bags.robot_messages(1), "sqlite3")
    return root


@pytest.mark.parametrize(("number", "episode"), [(0, "prise 0"), (1, "prise 1é")])
def test_topics_are_aligned_to_the_reference_camera(folder, number, episode):
    source = source_of(folder)
    assert (source.format, source.episodes()) == ("rosbag", ["prise 0", "prise 1é"])
    recording = source.read(episode)
    assert (recording.length, recording.fps, recording.cameras) == (LENGTH, 10, ("front/color", "wrist"))
    # The second bag mentions its gripper before its arm.
    assert source.reader.value_names["state.joint_states"] == ["shoulder", "elbow", "gripper_joint"]
    assert source.reader.read(episode).signals["state.joint_states"][7] == pytest.approx([0.7, -0.7, 0.04])
    assert events_of(recording) == [("grasp", GRASP), ("release", RELEASE)]
    assert recording.poses["arm"][7] == pytest.approx([0.7, 0, 0.5, 0, 0, 0.6, 0.8])
    assert (recording.instructions[0], recording.instructions[25]) == ("pick up the banana", "put it in the cup")
    assert recording.subtask_starts == (25,)
    assert source.pictures(episode, "front/color", [9])[9].tobytes() == picture(number, 0, 9).tobytes()
    for frame, wrist in source.pictures(episode, "wrist", range(LENGTH)).items():
        if frame in bags.WRIST_GAP:
            assert f"no image near frame {frame}" in str(wrist)
        else:
            assert identify(wrist) == (number, 1, frame)
            assert wrist.getpixel((50, 55) if number else (95, 50))[2 if number else 0] > 180


def test_only_registered_depth_and_own_calibration_are_carried(folder):
    source = source_of(folder)
    front, wrist = (source.geometry("prise 1é", camera, 7) for camera in ("front/color", "wrist"))
    assert front.depth_m == pytest.approx(np.full(SIZE[::-1], 1.007))
    assert front.intrinsics == pytest.approx(bags.INTRINSICS)
    assert (wrist.depth_m, wrist.intrinsics) == (None, None)
    assert any("left out: /wrist/depth/image_raw" in note for note in source.reader.notes)


def test_bags_reach_the_lake(folder, tmp_path):
    mill = WorkspaceDriver(tmp_path, folder)
    mill.annotate_in_process()
    query = "SELECT frame_index, instruction FROM frames WHERE reason = 'grasp' AND camera = 'front/color'"
    assert mill.sql(query) == [(GRASP, "pick up the banana")] * 2


@pytest.mark.parametrize(
    ("encoding", "pixels", "expected"),
    [
        ("rgb8", RGB, RGB),
        ("bgr8", RGB[..., ::-1], RGB),
        ("bgra8", np.dstack([RGB[..., ::-1], np.zeros((2, 3), np.uint8)]), RGB),
        ("mono8", RGB[..., 0], GREY),
        ("mono16", (RGB[..., 0].astype(int) * 257).astype("<u2"), GREY),
        ("rgb16", (RGB.astype(int) * 257 + 1).astype(">u2"), RGB),
        ("yuv422", np.array([[[90, 81], [240, 81]]] * 2, np.uint8), np.full((2, 2, 3), (254, 0, 0))),
    ],
)
def test_encodings_with_padded_rows(tmp_path, encoding, pixels, expected):
    bags.write_bag(tmp_path / "a", [("/top/image", 0, bags.raw_image(0, pixels, encoding, padding=3))])
    assert np.asarray(source_of(tmp_path).pictures("a", "top", [0])[0], int) == pytest.approx(expected, abs=2)


def test_float_and_compressed_depth(tmp_path):
    inverse = struct.pack("<iff", 0, 1000.0, -100.0) + bags.encoded(Image.fromarray(np.full((2, 3), 400, np.uint16)))
    depths = {
        "/a/depth/image": bags.raw_image(0, np.full((2, 3), 2, np.float32), "32FC1"),
        "/b/depth/image/compressedDepth": bags.compressed_image(0, inverse, "32FC1; compressedDepth png"),
    }
    colours = {f"/{name}/image": bags.raw_image(0, RGB, "rgb8") for name in "ab"}
    bags.write_bag(tmp_path / "bag", [(topic, 0, message) for topic, message in (depths | colours).items()])
    for camera in "ab":
        assert source_of(tmp_path).geometry("bag", camera, 0).depth_m == pytest.approx(np.full((2, 3), 2))


def test_a_gripper_that_is_only_told_when_to_move(tmp_path):
    commands = [(GRASP / 10, 0.0), (RELEASE / 10, 0.08)]
    told = [("/gripper/goal", at_s, bags.make("control_msgs/GripperCommand", width, 5.0)) for at_s, width in commands]
    bags.write_bag(tmp_path / "a", [*bags.front_camera(), *told])
    assert events_of(source_of(tmp_path).read("a")) == [("grasp", GRASP), ("release", RELEASE)]


def test_stamps_from_another_clock_are_not_trusted(tmp_path):
    wrist = [("/wrist", i / 10, bags.raw_image(500 + i / 10, np.asarray(picture(0, 1, i)), "rgb8")) for i in range(5)]
    bags.write_bag(tmp_path / "a", [*bags.front_camera(length=6), *wrist])
    assert identify(source_of(tmp_path).pictures("a", "wrist", [3])[3]) == (0, 1, 3)


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
@pytest.mark.parametrize("compression", ["file", "message"])
def test_compression_changes_nothing(tmp_path, storage, compression):
    bags.write_bag(tmp_path / "plain", bags.front_camera(length=4))
    bags.write_bag(tmp_path / "packed", bags.front_camera(length=4), storage, compression)
    bags.write_bag(tmp_path / "other", bags.front_camera(1, length=4))
    source = source_of(tmp_path)
    assert source.fingerprint("packed") == source.fingerprint("plain") != source.fingerprint("other")
    assert identify(source.pictures("packed", "front/color", [2])[2]) == (0, 0, 2)


def test_split_bags_and_loose_files(tmp_path):
    messages = list(bags.front_camera(length=8))
    bag, rest = bags.write_bag(tmp_path / "a", messages[:4]), bags.write_bag(tmp_path / "b", messages[4:])
    (rest / "b.mcap").rename(bag / "a_1.MCAP")
    (bag / "metadata.yaml").write_text("rosbag2_bagfile_information:\n  relative_file_paths: [a.mcap, a_1.MCAP]\n")
    whole = source_of(bag)
    assert (whole.episodes(), whole.picture_path("a", "front/color", 6)) == (["a"], "a_1.MCAP")
    assert identify(whole.pictures("a", "front/color", [6])[6]) == (0, 0, 6)
    assert source_of(bag / "a_1.MCAP").read("a_1").length == 4
    (bag / "a_1.MCAP").rename(tmp_path / "loose.mcap")
    source = source_of(tmp_path)
    assert source.episodes() == ["a", "loose"]
    with pytest.raises(Unreadable, match=r"a_1\.MCAP, which is missing"):
        source.read("a")


@pytest.mark.parametrize(("storage", "suffix"), [("mcap", "mcap"), ("sqlite3", "db3")])
def test_damage_costs_one_episode_or_camera(tmp_path, storage, suffix):
    cut = bags.write_bag(tmp_path / "a", bags.front_camera(length=4), storage) / f"a.{suffix}"
    cut.write_bytes(cut.read_bytes()[:90_000])
    bayer = ("/raw", 0, bags.raw_image(0, RGB[..., 0], "bayer_rggb8"))
    bags.write_bag(tmp_path / "b", [*bags.front_camera(length=4), bayer], storage)
    bags.write_bag(tmp_path / "c", [("/joint_states", 0, bags.joints(0, {"elbow": 1}))], storage)
    source = source_of(tmp_path)
    with pytest.raises(Unreadable, match=rf"a/a\.{suffix} is truncated or damaged"):
        source.read("a")
    assert source.read("b").cameras == ("front/color",)
    assert "bayer_rggb8" in source.read("b").missing_cameras["raw"]
    with pytest.raises(Unreadable, match=r"no camera topic.*/joint_states"):
        source.read("c")


def test_foxglove_protobuf_images(tmp_path):
    schema = descriptor_pb2.FileDescriptorProto(name="CompressedImage.proto", package="foxglove", syntax="proto3")
    fields, kinds = schema.message_type.add(name="CompressedImage").field, descriptor_pb2.FieldDescriptorProto
    fields.add(name="data", number=2, type=kinds.TYPE_BYTES)
    fields.add(name="format", number=3, type=kinds.TYPE_STRING)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    image = message_factory.GetMessageClass(pool.FindMessageTypeByName("foxglove.CompressedImage"))
    with (tmp_path / "a.mcap").open("wb") as file, ProtobufWriter(file) as writer:
        for frame in range(4):
            message = image(data=bags.encoded(picture(2, 0, frame)), format="png")
            writer.write_message("/top", message, log_time=bags.ns(frame / 10))
    assert identify(source_of(tmp_path).pictures("a", "top", [3])[3]) == (2, 0, 3)


def test_a_missing_library_is_named(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "rosbags", None)
    with pytest.raises(BadInput, match=r"rosbags.*\[ros\]"):
        source_of(folder)

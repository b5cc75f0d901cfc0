"""Bags as recorders really leave them: ROS 1, JSON, split with no metadata, never closed, and with twin topics."""

import base64
import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1

from groundmill.annotators.keyframes.gripper_events import gripper_events
from groundmill.errors import Unreadable
from groundmill.settings.schema import DatasetSettings
from groundmill.sources import open_source
from groundmill.sources.recordings.rosbag import dataset, images
from groundmill.sources.recordings.rosbag.scan import scan_bag
from tests.support import bag_writer as bags
from tests.support.lerobot_writer import GRASP, LENGTH, RELEASE, SIZE, identify, picture, write_video
from tests.support.workspaces import WorkspaceDriver

FRONT = "front/color"
NOISE = np.random.default_rng(0).integers(0, 255, (12, *SIZE[::-1], 3), np.uint8)  # it does not compress


def source_of(path, **settings):
    return open_source(DatasetSettings(name="bags", path=str(path), **settings))


def lengths(path):
    source = source_of(path)
    return {episode: source.read(episode).length for episode in source.episodes()}


def frames(first, last, delay_s=0):
    return [(topic, time_s + delay_s, image) for topic, time_s, image in list(bags.front_camera(length=last))[first:]]


def write_part(path, messages):
    if ".bag" in path.suffixes:
        return bags.write_ros1_bag(path, messages, closed=path.suffix == ".bag", chunk_bytes=1)
    whole = bags.write_bag(path.parent / "whole", messages, {".mcap": "mcap", ".db3": "sqlite3"}[path.suffix])
    (whole / f"whole{path.suffix}").rename(path)
    shutil.rmtree(whole)
    return path


def write_mcap(path, messages, encoding="json", closed=True, **options):
    """`messages` has a topic, a type, a log time and the content."""
    with path.open("wb") as file:
        writer, channels = McapWriter(file, **options), {}
        writer.start()
        for topic, kind, time_s, content in messages:
            if topic not in channels:
                schema = writer.register_schema(kind, "jsonschema", b"{}") if kind else 0
                channels[topic] = writer.register_channel(topic, encoding, schema)
            content = content if isinstance(content, bytes) else json.dumps(content).encode()
            writer.add_message(channels[topic], bags.ns(time_s), content, bags.ns(time_s))
        if closed:
            writer.finish()
    return path


@pytest.mark.parametrize("compression", [None, "lz4"])
def test_a_ros1_bag_reads_like_a_ros2_bag(tmp_path, compression):
    bags.write_ros1_bag(tmp_path / "prise é.BAG", bags.robot_messages(1), compression)
    source = source_of(tmp_path)
    recording = source.read("prise é")
    assert (source.format, recording.length, recording.cameras) == ("rosbag", LENGTH, (FRONT, "wrist"))
    assert [(e.kind, e.frame_index) for e in gripper_events(recording)] == [("grasp", GRASP), ("release", RELEASE)]
    assert recording.instructions[25] == "put it in the cup"
    assert recording.poses["arm"][7] == pytest.approx([0.7, 0, 0.5, 0, 0, 0.6, 0.8])
    assert source.pictures("prise é", FRONT, [9])[9].tobytes() == picture(1, 0, 9).tobytes()
    assert identify(source.pictures("prise é", "wrist", [9])[9]) == (1, 1, 9)
    geometry = source.geometry("prise é", FRONT, 7)
    assert (geometry.intrinsics, geometry.depth_m[0, 0]) == (pytest.approx(bags.INTRINSICS), pytest.approx(1.007))


def test_a_ros1_type_is_read_by_the_bags_own_definition(tmp_path):
    kind = "sensor_msgs/msg/Image"
    definition, checksum = bags.ROS1_STORE.generate_msgdef(kind)
    longer = definition.replace("uint8[] data\n", "uint8[] data\nfloat32 depth_units\n")
    with rosbag1.Writer(tmp_path / "a.bag") as writer:
        connection = writer.add_connection("/top", kind, msgdef=longer, md5sum=checksum)
        content = bags.ROS1_STORE.serialize_ros1(bags.as_ros1(frames(3, 4)[0][2]), kind)
        writer.write(connection, 1, bytes(content) + bytes(4))
    assert identify(source_of(tmp_path / "a.bag").pictures("a", "top", [0])[0]) == (0, 0, 3)


def test_ros1_bags_beside_what_was_made_from_them(tmp_path):
    write_part(tmp_path / "a.bag", frames(0, 2))
    write_video(tmp_path / "a.mp4", [picture(0, 0, frame) for frame in range(3)])
    assert source_of(tmp_path).format == "videos"
    assert source_of(tmp_path, format="rosbag").episodes() == ["a"]
    bags.write_bag(tmp_path / "a", frames(0, 4))
    assert lengths(tmp_path) == {"a": 4}


@pytest.mark.parametrize(
    ("names", "episode"),
    [
        (["run/run_8.mcap", "run/run_9.mcap", "run/run_10.mcap"], "run"),
        (["run/run_0.db3", "run/run_1.db3", "run/run_2.db3"], "run"),
        ([f"kept/rosbag2_2026_01_02-03_04_05_{n}.mcap" for n in range(3)], "kept/rosbag2_2026_01_02-03_04_05"),
        ([f"run/{n}_run_2026_01_02-03_04_{n:02d}.mcap" for n in (8, 9, 10)], "run"),
        ([f"kept/{n}_run_2026_01_02-03_04_0{n}.mcap" for n in range(3)], "kept/run_2026_01_02-03_04_00"),
        (["pour_0.bag", "pour_1.bag", "pour_2.bag.active"], "pour"),
        ([f"2026-01-02-03-04-0{n}_{n}.bag" for n in range(3)], "2026-01-02-03-04-00"),
    ],
)
def test_parts_that_follow_on_in_time_are_one_bag(tmp_path, names, episode):
    for number, name in enumerate(names):
        write_part(tmp_path / name, frames(3 * number, 3 * number + 3))
    source = source_of(tmp_path)
    assert lengths(tmp_path) == {episode: 9}
    assert [identify(each)[2] for each in source.pictures(episode, FRONT, [0, 4, 8]).values()] == [0, 4, 8]
    assert "read as one bag" in source.read(episode).notes[0]


def test_a_bag_without_its_metadata_is_the_same_episode(tmp_path):
    whole = source_of(bags.write_bag(tmp_path / "kept/run", frames(0, 6)))
    write_part(tmp_path / "lost/run/run_0.mcap", frames(0, 3))
    write_part(tmp_path / "lost/run/run_1.mcap", frames(3, 6))
    (tmp_path / "lost/run/metadata.yaml").touch()
    (tmp_path / "lost/run/run_2.mcap").touch()  # the recorder died as it began this one
    for path in ("lost", "lost/run"):
        assert source_of(tmp_path / path).fingerprint("run") == whole.fingerprint("run")
    with pytest.raises(Unreadable, match="never closed, and holds no whole message"):
        source_of(tmp_path / "lost").read("run/run_2")


@pytest.mark.parametrize(
    ("first", "second", "delay_s", "note"),
    [
        ("run/run_0.mcap", "run/run_1.mcap", 60, "metadata.yaml is missing"),
        ("run/run_0.mcap", "run/run_1.mcap", -0.3, "metadata.yaml is missing"),  # each starts its clock afresh
        ("run/run_0.mcap", "run/run_2.mcap", 0, "metadata.yaml is missing"),
        ("monday/run_0.mcap", "monday/run_1.mcap", 0, "Restore their metadata.yaml"),
        ("monday/run_0.mcap", "monday/run_1.mcap", 60, None),
        ("episode_0.bag", "episode_1.bag", 0, "are read as episodes"),
        ("pour_0.bag", "pour_1.bag", 60, None),
    ],
)
def test_files_that_may_be_separate_recordings_stay_apart(tmp_path, first, second, delay_s, note):
    write_part(tmp_path / first, frames(0, 3))
    write_part(tmp_path / second, frames(3, 5, delay_s))
    assert lengths(tmp_path) == {first.partition(".")[0]: 3, second.partition(".")[0]: 2}
    about_parts = [each for each in source_of(tmp_path).reader.notes if second in each]
    assert [note in each for each in about_parts] == ([True] if note else [])


def noise():
    return [("/top", frame / 10, bags.raw_image(frame / 10, pixels, "rgb8")) for frame, pixels in enumerate(NOISE)]


def write_noise(path, **options):
    kind = "sensor_msgs/msg/Image"
    messages = [(topic, kind, at_s, bytes(bags.STORE.serialize_cdr(image, kind))) for topic, at_s, image in noise()]
    return write_mcap(path, messages, "cdr", **options)


def whole_frames(folder):
    source = source_of(folder)
    recording = source.read("a")
    assert "never closed" in recording.notes[0]
    for frame, image in source.pictures("a", "top", range(recording.length)).items():
        assert np.array_equal(image, NOISE[frame])
    return recording.length


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"use_chunking": False}, 7),
        ({"compression": CompressionType.NONE}, 7),
        ({"compression": CompressionType.NONE, "chunk_size": 200_000}, 7),
        ({"compression": CompressionType.LZ4}, 7),  # of its blocks of 64 KiB, 8 are whole
        ({"compression": CompressionType.ZSTD}, 7),  # of its blocks of 128 KiB, 4 are whole
    ],
)
def test_an_mcap_file_that_breaks_off_gives_its_whole_messages(tmp_path, options, expected):
    path = write_noise(tmp_path / "a.mcap", **options)
    path.write_bytes(path.read_bytes()[: int(7.7 * NOISE[0].size)])
    assert whole_frames(tmp_path) == expected


def test_what_a_power_cut_filled_with_zeros_is_not_read(tmp_path):
    path = write_noise(tmp_path / "a.mcap", closed=False, compression=CompressionType.NONE, chunk_size=200_000)
    assert whole_frames(tmp_path) == 12
    content = path.read_bytes()
    path.write_bytes(content + bytes(4096))
    assert whole_frames(tmp_path) == 12
    path.write_bytes(content[:-9000] + bytes(9000))
    assert whole_frames(tmp_path) == 9


@pytest.mark.parametrize("compression", [None, "bz2", "lz4"])
def test_a_ros1_bag_with_no_index_gives_its_whole_messages(tmp_path, compression):
    path = bags.write_ros1_bag(tmp_path / "a.bag.active", noise(), compression, closed=False, chunk_bytes=1)
    path.write_bytes(path.read_bytes()[: -NOISE[0].size // 2])
    assert whole_frames(tmp_path) == 11


def test_the_chunk_that_ros1_was_writing_is_read(tmp_path):
    path = bags.write_ros1_bag(tmp_path / "a.bag", noise(), closed=False, chunk_bytes=200_000)
    content = bytearray(path.read_bytes())
    sizes = content.rindex(b"size=") + len(b"size=")  # ROS writes these two when the chunk is finished
    content[sizes : sizes + 8] = bytes(8)
    path.write_bytes(content[: -NOISE[0].size // 2])
    assert whole_frames(tmp_path) == 11


def test_part_of_a_copy_is_not_taken_for_a_short_recording(tmp_path):
    path = bags.write_bag(tmp_path / "a", frames(0, 4)) / "a.mcap"
    path.write_bytes(path.read_bytes()[:-20])
    assert lengths(tmp_path) == {"a": 4}
    path.write_bytes(path.read_bytes()[:160_000])
    with pytest.raises(Unreadable, match=r"2 of the bag's 4 messages are left.*remove a/metadata\.yaml"):
        lengths(tmp_path)


def test_messages_that_are_still_in_sqlites_journal_are_read(tmp_path):
    live = write_part(tmp_path / "live/a.db3", frames(0, 2))
    with closing(sqlite3.connect(live, isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("INSERT INTO messages SELECT id + 2, topic_id, timestamp + 200000000, data FROM messages")
        shutil.copytree(live.parent, tmp_path / "crashed")
    before = {path: path.read_bytes() for path in (tmp_path / "crashed").iterdir()}
    assert lengths(tmp_path / "crashed") == {"a": 4}
    assert {path: path.read_bytes() for path in (tmp_path / "crashed").iterdir()} == before


def in_base64(content):
    return base64.b64encode(content).decode()


def stamp(frame, seconds="sec", nanos="nsec"):
    return dict(zip((seconds, nanos), divmod(bags.ns(frame / 10), 10**9), strict=True))


def raw_fields(image):
    return {"width": SIZE[0], "height": SIZE[1], "encoding": "bgr8", "data": np.asarray(image)[..., ::-1].tobytes()}


JSON_IMAGES = {
    "foxglove.CompressedImage": lambda image, frame: {
        "timestamp": stamp(frame),
        "data": in_base64(bags.encoded(image, "JPEG")),
    },
    "foxglove.RawImage": lambda image, frame: (
        raw_fields(image) | {"timestamp": stamp(frame), "data": in_base64(raw_fields(image)["data"])}
    ),
    "sensor_msgs/CompressedImage": lambda image, frame: {
        "header": {"stamp": stamp(frame, "secs", "nsecs")},
        "format": "png",
        "data": list(bags.encoded(image)),
    },
}


@pytest.mark.parametrize("kind", JSON_IMAGES)
def test_images_in_json(tmp_path, kind):
    late_s = [0, 0, 0.15, 0.1]  # so that only their stamps give their times
    messages = [("/top", kind, i / 10 + late_s[i], JSON_IMAGES[kind](picture(0, 0, i), i)) for i in range(4)]
    messages += [("/top", kind, 0.5, b"{"), ("/task", "std_msgs/String", 0, {"data": "lift the cup"})]
    messages += [("/joints", "sensor_msgs/JointState", 0, {"name": ["elbow"], "position": [2]})]
    messages += [("/pose", "foxglove.PoseInFrame", 0, {"x": 1})]
    source = source_of(write_mcap(tmp_path / "a.mcap", messages))
    recording, image = source.read("a"), source.pictures("a", "top", [2])[2]
    assert (recording.timestamps_s, recording.instruction) == (pytest.approx([0, 0.1, 0.2, 0.3]), "lift the cup")
    assert source.reader.read("a").signals["state.joints"][0] == [2]
    assert identify(image) == (0, 0, 2) and image.getpixel((95, 50))[0] > 180
    assert "not read: /pose (foxglove.PoseInFrame in json)." in source.reader.notes[-1]


@pytest.mark.parametrize(
    ("kind", "encoding", "said"),
    [("foxglove.CompressedImage", "flatbuffer", "CompressedImage in flatbuffer"), (None, "json", "no schema in json")],
)
def test_an_encoding_that_is_not_read_is_named(tmp_path, kind, encoding, said):
    with pytest.raises(Unreadable, match=said):
        lengths(write_mcap(tmp_path / "a.mcap", [("/top", kind, 0, b"{}")], encoding))


def twin(topic, encoding, count):
    for frame in range(count):
        image = picture(0, 0, frame).convert("L" if encoding in ("mono8", "grey jpeg") or ";" in encoding else "RGB")
        if "jpeg" in encoding:
            yield topic, frame / 10, bags.compressed_image(frame / 10, bags.encoded(image, "JPEG"), encoding)
        else:
            yield topic, frame / 10, bags.raw_image(frame / 10, np.asarray(image), encoding)


TWINS = {
    "a": ("/top/image_raw", "rgb8", "/top/image_raw/compressed", "yuv422; jpeg compressed mono8"),
    "b": ("/top/image_raw", "rgb8", "/top/image_raw/compressed", "grey jpeg"),
    "c": ("/top/image_raw/compressed", "jpeg", "/top/image_raw", "mono8"),
    "d": ("/top/image_color", "rgb8", "/top/image_mono", "mono8"),
}


@pytest.mark.parametrize("case", TWINS)
def test_of_twin_topics_the_one_in_colour_wins_though_it_has_fewer_images(tmp_path, case):
    infrared = twin("/top/infra1/image_rect_raw", "mono8", 2)
    bags.write_bag(tmp_path / "a", [*twin(*TWINS[case][:2], 3), *twin(*TWINS[case][2:], 4), *infrared])
    source = source_of(tmp_path)
    assert (set(source.read("a").cameras), source.read("a").length) == ({"top", "top/infra1"}, 3)
    red, green, _ = source.pictures("a", "top", [2])[2].getpixel((95, 50))
    assert red > green + 100
    assert TWINS[case][2] in source.read("a").notes[0]


def test_a_lake_annotates_again_only_the_bags_that_read_differently(tmp_path, monkeypatch):
    root = tmp_path / "bags"
    for name, case, grey_count in (("grey won", "a", 4), ("colour won", "a", 2), ("both were read", "d", 3)):
        bags.write_bag(root / name, [*twin(*TWINS[case][:2], 3), *twin(*TWINS[case][2:], grey_count)])
    for number in range(2):
        write_part(root / f"run/run_{number}.mcap", frames(3 * number, 3 * number + 3))
    mill = WorkspaceDriver(tmp_path / "workspace", root)
    with monkeypatch.context() as older:
        older.setattr(images, "is_grey", lambda image: False)
        older.setattr(dataset, "_READING_VERSION", 1)
        older.setattr("groundmill.sources.recordings.rosbag.listing._follows", lambda *_: False)
        before = {each.episode: each.stage_keys for each in mill.annotate_in_process(until="keyframes").plan}
    scan_bag.cache_clear()
    plan = mill.scanned_job().plan
    changed = {each.episode: each.stage_keys != before.get(each.episode) for each in plan}
    assert changed == {"grey won": True, "colour won": False, "both were read": True, "run": True}

import json
import pickle
import tracemalloc

import numpy as np
import pytest

from groundmill.annotators.keyframes.gripper_events import gripper_events
from groundmill.errors import BadInput, Unreadable
from groundmill.settings.schema import DatasetSettings
from groundmill.sources import open_source
from tests import stand_ins
from tests.support.rlds_writer import (
    GRASP,
    HEIGHT,
    LENGTH,
    RELEASE,
    WIDTH,
    Stored,
    action,
    camera,
    colour,
    episode,
    holding,
    record,
    write_rlds,
)
from tests.support.workspaces import WorkspaceDriver

ONE_HOLD = [("grasp", GRASP), ("release", RELEASE)]


def source_of(path, **settings):
    return open_source(DatasetSettings(name="d", path=str(path), **settings))


def source_with(folder, changes, name="toy", **settings):
    return source_of(write_rlds(folder, [episode(0, changes)], name), **settings)


def events(source, name="train/0"):
    return [(each.kind, each.frame_index) for each in gripper_events(source.read(name))]


def pixel(source, name="train/0", camera="image", step=0):
    return source.pictures(name, camera, [step])[step].getpixel((WIDTH - 1, HEIGHT - 1))


def problems(source):
    found = {}
    for name in source.episodes():
        try:
            source.read(name)
        except Unreadable as error:
            found[name] = str(error)
    return found


@pytest.fixture
def folder(tmp_path):
    return write_rlds(tmp_path / "à b", [episode(number) for number in range(6)], shard_lengths=[3, 0, 1, 2])


@pytest.mark.parametrize("encoding", ["jpeg", "png", "bytes", "zlib", "none"])
def test_every_image_is_the_right_one(tmp_path, encoding):
    episodes = [episode(n, {"steps/observation/image": camera(n, encoding)}) for n in range(3)]
    source = pickle.loads(pickle.dumps(source_of(write_rlds(tmp_path, episodes, shard_lengths=[1, 0, 2]))))
    assert (source.format, source.episodes()) == ("rlds", ["train/0", "train/1", "train/2"])
    for number, step in [(2, 7), (0, 0), (1, LENGTH - 1)]:
        assert pixel(source, f"train/{number}", step=step) == pytest.approx(colour(number, step), abs=2)
        assert source.read(f"train/{number}").instruction == f"pick up crêpe {number}"
    assert events(source) == ONE_HOLD


def test_the_path_may_be_the_version_a_folder_above_or_one_shard(folder):
    for path in (folder, folder.parent, folder.parent.parent, folder / "dataset_info.json"):
        assert len(source_of(path).episodes()) == 6
    shard = source_of(folder / "toy-train.tfrecord-00003-of-00004")
    assert (shard.episodes(), pixel(shard, "train/5")) == (["train/4", "train/5"], colour(5, 0))


def test_the_newest_version_is_read_and_two_datasets_are_refused(tmp_path):
    for number, version in enumerate(["1.9.0", "1.10.0"]):
        write_rlds(tmp_path, [episode(number)], version=version)
    assert pixel(source_of(tmp_path)) == colour(1, 0)
    write_rlds(tmp_path, [episode(0)], "other")
    with pytest.raises(BadInput, match=r"folder of datasets: add each by itself, as in .*other/1.0.0"):
        source_of(tmp_path)


def flip(content, index):
    return content[:index] + bytes([content[index] ^ 1]) + content[index + 1 :]


@pytest.mark.parametrize(
    ("damage", "lost", "cause"),
    [
        (lambda content, second: content[:-1], [2], "truncated after 2"),
        (lambda content, second: content[: second + 5], [1, 2], "truncated after 1"),
        (lambda content, second: b"", [0, 1, 2], "truncated after 0"),
        (lambda content, second: flip(content, second + 40), [1], "checksum is wrong"),
        (lambda content, second: flip(content, second + 6), [1, 2], "damaged at record 1"),
        (lambda content, second: record(b"\xff\xff") + content[second:], [0], "not a tf.train.Example"),
        (lambda content, second: None, [0, 1, 2], "is missing"),
    ],
)
def test_damage_costs_only_the_episodes_that_it_touches(folder, damage, lost, cause):
    shard = folder / "toy-train.tfrecord-00000-of-00004"
    content = shard.read_bytes()
    shard.unlink()
    if (damaged := damage(content, 16 + int.from_bytes(content[:8], "little"))) is not None:
        shard.write_bytes(damaged)
    source = source_of(folder)
    found = problems(source)
    assert list(found) == [f"train/{number}" for number in lost]
    assert all(cause in reason and shard.name in reason for reason in found.values())
    assert all(pixel(source, f"train/{number}") == colour(number, 0) for number in set(range(6)) - set(lost))


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("dataset_info.json", "{", "dataset_info.json cannot be read as JSON"),
        ("dataset_info.json", '{"name": "a", "splits": [{"name": "b", "shardLengths": ["x"]}]}', "shardLengths"),
        ("dataset_info.json", '{"name": "a", "splits": [{"name": "b", "shardLengths": [1e12]}]}', "the limit"),
        ("dataset_info.json", '{"name": "a", "splits": [], "fileFormat": "array_record"}', "only tfrecord"),
        ("features.json", '{"featuresDict": {"features": {"label": {"text": {}}}}}', "no `steps`"),
        ("features.json", '{"featuresDict": 3}', "features.json is not a TFDS description"),
        ("features.json", None, "features.json is missing"),
    ],
)
def test_bad_metadata_is_named(folder, file, content, message):
    (folder / file).unlink()
    if content:
        (folder / file).write_text(content)
    with pytest.raises(BadInput, match=message):
        source_of(folder)


def test_a_template_cannot_lead_outside(folder, tmp_path):
    (folder / "toy-train.tfrecord-00000-of-00004").rename(folder.parent / "outside")
    split = {"name": "train", "shardLengths": ["1"], "filepathTemplate": "../outside"}
    (folder / "dataset_info.json").write_text(json.dumps({"name": "toy", "splits": [split]}), encoding="utf-8-sig")
    assert list(problems(source_of(folder))) == ["train/0"]


def test_padding_and_depth_are_not_cameras(tmp_path):
    images = {
        "steps/observation/image_1": camera(1),
        "steps/observation/image_2": Stored(camera(0).values * 0, "jpeg"),
        "steps/observation/wrist": camera(2),
        "steps/observation/depth": Stored(np.ones((LENGTH, HEIGHT, WIDTH, 1), np.uint16), "png"),
        "episode_metadata/has_image_1": False,
        "episode_metadata/has_image_2": False,
    }
    episodes = [episode(0, images), episode(1, images | {"steps/observation/wrist": [""] * LENGTH})]
    source = source_of(write_rlds(tmp_path, episodes))
    first, second = map(source.read, source.episodes())
    assert (first.cameras, first.moving_cameras) == (("image", "image_1", "wrist"), {"wrist"})
    assert list(second.missing_cameras) == ["image_2", "wrist"]
    assert source.geometry("train/0", "image", 0).depth_m is None
    assert "Depth in unknown units is left out: observation/depth." in source.reader.notes


@pytest.mark.parametrize("is_flagged", [False, True])
def test_a_glance_finds_what_reading_does(tmp_path, is_flagged):
    noise = np.random.default_rng(0).integers(0, 256, (LENGTH, 64, 64, 3), np.uint8)
    changes = {
        "steps/observation/image": Stored(noise, "png"),
        "steps/observation/frozen": Stored(noise[[0] * LENGTH], "png"),
        "steps/observation/wrist": Stored(noise, "png"),
        "steps/language_instruction": ["stack " * 2000] * LENGTH,
        "episode_metadata/has_frozen": not is_flagged,
    }
    episodes = [episode(0, changes), episode(1, changes | {"steps/observation/wrist": [""] * LENGTH})]
    reader = source_of(write_rlds(tmp_path, episodes)).reader
    for name in reader.episodes():
        np.testing.assert_equal(vars(reader.glance(name)), vars(reader.read(name)))
    assert list(reader.glance("train/1").missing_cameras) == ["frozen"] * is_flagged + ["wrist"]


def test_a_bad_image_costs_only_its_frame(tmp_path):
    short = episode(1, {"steps/observation/image": Stored(camera(1).values[:-1], "png")})
    source = source_of(write_rlds(tmp_path, [episode(0), short, episode(2, {"steps/observation/image": ["x"]})]))
    images = source.pictures("train/1", "image", [0, LENGTH - 1])
    assert images[0].getpixel((0, 0)) == colour(1, 0)
    assert f"step {LENGTH - 1} in record 1 of toy-train" in str(images[LENGTH - 1])
    assert "is damaged" in str(source.pictures("train/2", "image", [0])[0])


def test_signals_keep_their_values(tmp_path):
    counts = np.arange(-LENGTH, LENGTH).reshape(LENGTH, 2)
    stored = {
        "steps/is_first": None,
        "steps/action_dict/turns": counts,
        "steps/observation/packed": Stored(counts / 4, "zlib"),
        "steps/observation/natural_language_embedding": np.ones((LENGTH, 8), np.float32),
        "steps/reward": np.ones(LENGTH, np.float32),
    }
    raw = source_with(tmp_path, stored).reader.read("train/0")
    assert (list(raw.signals), len(raw.timestamps_s)) == (["action", "action_dict/turns", "observation/packed"], LENGTH)
    assert np.array_equal(raw.signals["action_dict/turns"], counts)
    assert np.array_equal(raw.signals["observation/packed"], counts / 4)


def test_a_blank_instruction_gives_way_and_any_text_can_be_chosen(tmp_path):
    texts = {"steps/language_instruction": [" "] * LENGTH, "steps/language_instruction_2": ["lift"] * 6 + ["drop"] * 10}
    folder = write_rlds(tmp_path, [episode(0, texts), episode(1, {"steps/language_instruction": [b"\xff"] * LENGTH})])
    recording = source_of(folder).read("train/0")
    assert (recording.instruction, recording.instructions[-1], recording.subtask_starts) == ("lift", "drop", (6,))
    assert source_of(folder, instruction_key="episode_metadata/file_path").read("train/0").instruction == "raw/0"
    assert "language_instruction in record 1 of toy" in problems(source_of(folder))["train/1"]


def test_language_table_spells_its_instruction_in_numbers(tmp_path):
    letters = np.tile(np.array([*b"push the red moon", 0, 0, 0], np.int32), (LENGTH, 1))
    source = source_with(tmp_path, {"steps/observation/instruction": letters}, "language_table")
    assert (source.read("train/0").instruction, source.grippers) == ("push the red moon", ())


def test_rt1_commands_are_relative(tmp_path):
    pushes = np.zeros((LENGTH, 1), np.float32)
    pushes[GRASP : GRASP + 2], pushes[RELEASE] = 1, -1
    changes = {"steps/action": None, "steps/action/gripper_closedness_action": pushes}
    source = source_with(tmp_path, changes, "fractal20220817_data")
    assert (events(source), source.read("train/0").timestamps_s[6]) == (ONE_HOLD, 2.0)


def test_hydra_is_bgr_and_one_means_closed(tmp_path):
    name = "stanford_hydra_dataset_converted_externally_to_rlds"
    folder = write_rlds(tmp_path, [episode(0, {"steps/action": action(holding(0, 1))})], name)
    assert (events(source_of(folder)), pixel(source_of(folder))) == (ONE_HOLD, colour(0, 0)[::-1])
    assert pixel(source_of(folder, bgr_cameras=[])) == colour(0, 0)


def test_droid_poses_are_euler_angles(tmp_path):
    changes = {
        "steps/action_dict/gripper_position": holding(0, 0.6)[:, None],
        "steps/observation/cartesian_position": np.tile([0.1, 0.2, 0.3, np.pi / 2, 0, np.pi / 2], (LENGTH, 1)),
    }
    source = source_with(tmp_path, changes, "droid_100")
    assert (events(source), source.grippers[0].column) == (ONE_HOLD, "action_dict/gripper_position")
    assert source.read("train/0").poses["arm"][3] == pytest.approx([0.1, 0.2, 0.3, 0.5, 0.5, 0.5, 0.5])


def test_maniskill_carries_depth_calibration_and_poses(tmp_path):
    intrinsics, extrinsics = np.array([[30.0, 0, 16], [0, 30, 12], [0, 0, 1]]), np.arange(16.0).reshape(4, 4)
    depth = np.tile(512 * np.arange(LENGTH, dtype=np.uint16)[:, None, None, None], (1, HEIGHT, WIDTH, 1))
    changes = {
        "steps/observation/depth": Stored(depth, "png"),
        "steps/observation/main_camera_intrinsic_cv": np.tile(intrinsics, (LENGTH, 1, 1)),
        "steps/observation/main_camera_extrinsic_cv": np.tile(extrinsics, (LENGTH, 1, 1)),
        "steps/observation/tcp_pose": np.tile([1.0, 2, 3, 0.8, 0.6, 0, 0], (LENGTH, 1)),
    }
    source = source_with(tmp_path, changes, "maniskill_dataset_converted_externally_to_rlds")
    geometry = source.geometry("train/0", "image", 3)
    assert np.array_equal(geometry.depth_m, np.full((HEIGHT, WIDTH), 1.5))
    assert np.array_equal(geometry.intrinsics, intrinsics) and np.array_equal(geometry.world_to_camera, extrinsics)
    assert source.read("train/0").poses["arm"][0] == pytest.approx([1, 2, 3, 0.6, 0, 0, 0.8])


def test_a_fingerprint_follows_the_episode_and_not_its_shard(folder, tmp_path):
    before, after = source_of(folder), source_of(write_rlds(tmp_path, [episode(4), episode(0), episode(2)]))
    assert before.fingerprint("train/4") == after.fingerprint("train/0") != after.fingerprint("train/1")


def test_memory_does_not_grow_with_episodes_read(tmp_path):
    source = source_of(write_rlds(tmp_path, [episode(0)] * 240, shard_lengths=[4] * 60))
    held = []
    tracemalloc.start()
    for name in source.episodes():
        source.read(name)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[80] < 100_000


def test_real_bridge(shared_data):
    source = source_of(shared_data / "robot" / "rlds-bridge-octo")
    assert source.episodes() == [f"{split}/{number}" for split in ("train", "val") for number in range(25)]
    recording = source.read("train/17")
    assert (source.preset.name, recording.instruction, recording.fps) == ("bridge", "put carrot on plate", 5)
    # Every has_image flag is false in this copy, and only the last camera is padding.
    assert (recording.cameras, list(recording.missing_cameras)) == (("image_0", "image_1", "image_2"), ["image_3"])
    # The command comes at step 4, and the images trail it.
    assert (events(source, "train/17"), events(source, "train/0")) == ([("grasp", 5)], [])
    red, green, blue = source.pictures("train/17", "image_0", [0])[0].getpixel((36, 37))
    assert red > green + 40 > blue + 40, "the carrot is orange"


class BlindDetector(stand_ins.Detector):
    def detect(self, images, terms):
        return [[] for _ in images]


def test_real_bridge_reaches_the_lake(shared_data, tmp_path):
    dataset = {"name": "bridge", "path": str(shared_data / "robot" / "rlds-bridge-octo"), "episodes": ["train/17"]}
    mill = WorkspaceDriver(
        tmp_path, datasets=[dataset], stages=stand_ins.STAGES | {"detect": {"backend": f"{__name__}:BlindDetector"}}
    )
    mill.annotate_in_process()
    cameras = mill.sql("SELECT DISTINCT camera FROM frames WHERE frame_index = 5 ORDER BY camera")
    assert cameras == [("image_0",), ("image_1",), ("image_2",)]

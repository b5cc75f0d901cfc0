import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from groundmill.annotators.keyframes.stage import extract_frames
from groundmill.errors import BadInput, Unreadable
from groundmill.lake.tables import StageResult
from groundmill.records.labels import EpisodeLabels
from groundmill.settings.schema import DatasetSettings, KeyframeSettings
from groundmill.sources import open_source
from groundmill.sources.files import video
from groundmill.sources.recordings.lerobot.metadata import LeRobotFeature
from groundmill.tasks.executors.stage_worker import _with_camera_problems
from tests.support.lerobot_writer import (
    CAMERAS,
    GRASP,
    LENGTH,
    RELEASE,
    SIZE,
    TASKS,
    identify,
    picture,
    write_lerobot,
    write_video,
)

FRONT_VIDEO = f"videos/chunk-000/{CAMERAS[0]}/episode_000000.mp4"
FIRST_ROWS = "data/chunk-000/episode_000000.parquet"
KEYFRAMES = [0, GRASP, 19, RELEASE, LENGTH - 1]


def source_of(root, **settings):
    return open_source(DatasetSettings(name="d", path=str(root), **settings))


def reason_stored(labels):
    return _with_camera_problems(StageResult("d", "0", "keyframes", "key", "done"), labels).reason


def frames_of(root, episode="0"):
    labels = EpisodeLabels("d", episode)
    extract_frames(source_of(root), labels, KeyframeSettings())
    return labels


def edit_info(root, **changes):
    path = root / "meta/info.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def replace_column(path, name, values):
    table = pq.read_table(path)
    pq.write_table(table.set_column(table.column_names.index(name), name, pa.array(values)), path)


@pytest.mark.parametrize(
    ("version", "storage", "codec"),
    [
        ("v2.0", "video", "libx264"),
        ("v2.1", "video", "libsvtav1"),
        ("v2.1", "image", None),
        ("v3.0", "video", "libx264"),
        ("v3.0", "video", "libsvtav1"),
        ("v3.0", "image", None),
    ],
)
def test_every_keyframe_is_the_right_image(tmp_path, version, storage, codec):
    root = write_lerobot(tmp_path / "à b", 4, version, storage, CAMERAS, codec)
    assert source_of(root).format == f"lerobot-{version}"
    for episode in range(4):
        frames = frames_of(root, str(episode)).frames
        assert [identify(each.decode_image()) for each in frames] == [
            (episode, c, i) for i in KEYFRAMES for c in (0, 1)
        ]
        assert [(each.frame_index, each.camera) for each in frames] == [(i, c) for i in KEYFRAMES for c in CAMERAS]
        assert {(each.size, each.instruction) for each in frames} == {(SIZE, TASKS[episode % 2])}


def test_only_the_frames_that_the_codec_needs_are_decoded(tmp_path, monkeypatch):
    root, decoded, real_open = write_lerobot(tmp_path, 3, "v3.0"), [], video.av.open

    class Counting:
        def __init__(self, *arguments, **options):
            self.container = real_open(*arguments, **options)

        def __getattr__(self, name):
            return getattr(self.container, name)

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self.container.close()

        def decode(self, stream):
            return (decoded.append(frame) or frame for frame in self.container.decode(stream))

    monkeypatch.setattr(video.av, "open", Counting)
    assert identify(source_of(root).pictures("2", CAMERAS[0], [35])[35]) == (2, 0, 35)
    assert 1 <= len(decoded) <= 8  # one group of images, of 120 frames


def test_wall_clock_timestamps_do_not_shift_the_images(tmp_path):
    root = write_lerobot(tmp_path)
    replace_column(root / FIRST_ROWS, "timestamp", [frame * 0.13 for frame in range(LENGTH)])
    assert [identify(each.decode_image())[2] for each in frames_of(root).frames] == KEYFRAMES


def test_rows_that_were_filtered_out_are_skipped_in_the_video(tmp_path):
    root = write_lerobot(tmp_path)
    pq.write_table(pq.read_table(root / FIRST_ROWS).slice(5), root / FIRST_ROWS)
    assert identify(frames_of(root).frames[0].decode_image()) == (0, 0, 5)


def test_missing_values_in_a_signal_hold_their_neighbours(tmp_path):
    root = write_lerobot(tmp_path)
    actions = pq.read_table(root / FIRST_ROWS)["action"].to_pylist()
    actions[0], actions[20] = None, [0.5, float("nan")]
    replace_column(root / FIRST_ROWS, "action", actions)
    assert [event.frame_index for event in frames_of(root).gripper_events] == [GRASP, RELEASE]


@pytest.mark.parametrize("storage", ["video", "image"])
def test_a_fingerprint_survives_moving_and_appending(tmp_path, storage):
    before = source_of(write_lerobot(tmp_path / "a", 2, "v3.0", storage, CAMERAS))
    after = source_of(write_lerobot(tmp_path / "b", 4, "v3.0", storage, CAMERAS))
    assert [before.fingerprint(each) for each in "01"] == [after.fingerprint(each) for each in "01"]
    assert len({after.fingerprint(each) for each in "0123"}) == 4


@pytest.mark.parametrize("change", ["video", "action", "instruction"])
def test_a_fingerprint_and_its_signature_follow_the_content(tmp_path, change):
    root = write_lerobot(tmp_path)
    before = source_of(root).signature("0"), source_of(root).fingerprint("0")
    if change == "video":
        write_video(root / FRONT_VIDEO, [picture(2, 0, frame) for frame in range(LENGTH)])
    elif change == "action":
        replace_column(root / FIRST_ROWS, "action", [[0.0, 1.0]] * LENGTH)
    else:
        (root / "meta/tasks.jsonl").write_text('{"task_index": 7, "task": "wave"}')
    assert source_of(root).signature("0") != before[0]
    assert source_of(root).fingerprint("0") != before[1]


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: path.write_bytes(b""), "truncated or damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:1500]), "truncated or damaged"),
        (lambda path: write_video(path, [Image.new("RGB", SIZE, (3, 2, 4))] * LENGTH), "black"),
    ],
)
def test_a_bad_video_costs_only_its_camera(tmp_path, damage, problem):
    root = write_lerobot(tmp_path, cameras=CAMERAS)
    damage(root / FRONT_VIDEO)
    labels = frames_of(root)
    assert [each.camera for each in labels.frames] == [CAMERAS[1]] * 5
    assert [(each.camera, each.frame_index) for each in sorted(labels.dropped_frames, key=lambda d: d.frame_index)] == [
        (CAMERAS[0], index) for index in KEYFRAMES
    ]
    assert problem in reason_stored(labels)
    assert source_of(root).fingerprint("0")


def test_a_video_cut_off_after_its_header_gives_its_early_frames_and_no_wrong_ones(tmp_path):
    root = write_lerobot(tmp_path)
    path = root / FRONT_VIDEO
    write_video(path, [picture(0, 0, frame) for frame in range(LENGTH)], movflags="faststart")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    labels = frames_of(root)
    assert 0 < len(labels.frames) < len(KEYFRAMES)
    assert all(identify(each.decode_image())[2] == each.frame_index for each in labels.frames)
    assert "cut short" in reason_stored(labels)


def test_near_identical_frames_are_dropped_and_the_grasp_is_the_one_kept(tmp_path):
    root = write_lerobot(tmp_path)
    write_video(root / FRONT_VIDEO, [picture(0, 0, 0 if frame < 25 else frame) for frame in range(LENGTH)])
    labels = frames_of(root)
    assert [each.reason for each in labels.frames] == ["grasp", "release", "end"]
    assert {(each.frame_index, each.reason) for each in labels.dropped_frames} == {
        (0, "near_identical"),
        (19, "near_identical"),
    }


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda path: path.unlink(), "listed but absent"),
        (lambda path: path.write_bytes(path.read_bytes()[:-20]), "episode_000000.parquet is not whole Parquet"),
        (lambda path: path.write_bytes(b""), "not whole Parquet"),
        (lambda path: pq.write_table(pq.read_table(path).slice(0, 0), path), "has no rows"),
        (lambda path: replace_column(path, "action", ["text"] * LENGTH), "not a table of numbers"),
    ],
)
def test_bad_rows_cost_only_their_episode(tmp_path, damage, reason):
    root = write_lerobot(tmp_path)
    damage(root / FIRST_ROWS)
    with pytest.raises(Unreadable, match=reason):
        source_of(root).read("0")
    assert len(frames_of(root, "1").frames) == 5


def test_max_episodes_counts_those_that_are_present(tmp_path):
    root = write_lerobot(tmp_path, 4)
    (root / FIRST_ROWS).unlink()
    assert source_of(root, max_episodes=2).episodes() == ["0", "1", "2"]


def test_untidy_metadata_reads_like_clean(tmp_path):
    root = write_lerobot(tmp_path)
    clean = source_of(root).fingerprint("1")
    for name in ("info.json", "episodes.jsonl", "tasks.jsonl"):
        text = (root / "meta" / name).read_text().replace('"episode_index": 1', '"episode_index": "1"')
        (root / "meta" / name).write_bytes((text + "\n\n").replace("\n", "\r\n").encode("utf-8-sig"))
    assert source_of(root).fingerprint("1") == clean


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "does not exist"),
        (lambda root: [shutil.rmtree(each) for each in root.iterdir()], "unknown format"),
        (lambda root: (root / "meta/info.json").write_text("{"), "info.json cannot be read"),
        (lambda root: (root / "meta/episodes.jsonl").unlink(), "episodes.jsonl is missing"),
        (lambda root: edit_info(root, codebase_version="v1.6"), "v1.6"),
        (lambda root: edit_info(root, fps=0), "fps"),
        (lambda root: edit_info(root, data_path="data/{nonsense}.parquet"), "cannot be filled in"),
        (lambda root: edit_info(root, data_path="../elsewhere.parquet"), "outside the dataset"),
    ],
)
def test_a_dataset_that_cannot_be_opened_says_why(tmp_path, damage, message):
    root = write_lerobot(tmp_path / "d")
    damage(root)
    with pytest.raises(BadInput, match=message):
        source_of(root)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["x", "gripper"], ["x", "gripper"]),
        ([["x", "gripper"]], ["x", "gripper"]),
        ({"motors": ["x", "gripper"]}, ["x", "gripper"]),
        ({"gripper": 1, "x": 0}, ["x", "gripper"]),
        (None, ["", ""]),
        (["action"], ["", ""]),
    ],
)
def test_every_shape_of_feature_names(names, expected):
    assert LeRobotFeature(dtype="float32", shape=[2], names=names).value_names() == expected

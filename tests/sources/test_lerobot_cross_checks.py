"""LeRobot metadata that contradicts the files, in the ways that its own converter and merge tool have left it."""

import json
import pickle
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from groundmill.errors import Unreadable
from groundmill.lake.labels import StageCache
from groundmill.settings.schema import DatasetSettings
from groundmill.sources import open_source
from groundmill.sources.files.locations import open_files
from groundmill.sources.files.video import VideoStretch
from groundmill.sources.recordings.lerobot.dataset import LeRobotDataset
from groundmill.sources.recordings.lerobot.metadata import EpisodeEntry, LeRobotInfo, VideoEntry
from groundmill.sources.recordings.lerobot.rows import DataFiles
from groundmill.sources.recordings.lerobot.videos import CameraFiles, VideoPlace
from tests.support.lerobot_writer import CAMERAS, FPS, TASKS, identify, join_videos, picture, write_lerobot, write_video
from tests.support.workspaces import WorkspaceDriver

CAMERA = CAMERAS[0]
LENGTHS = (20, 30, 15, 25, 35)
FILE_OF = (0, 0, 1, 1, 1)
STARTS_S = (0, 2, 0, 1.5, 4)
RUNNING_S = (0, 2, 5, 6.5, 9)  # over the whole dataset
LISTING = "meta/episodes/chunk-000/file-000.parquet"
EPISODES = range(len(LENGTHS))


def data_file(root, number):
    return root / f"data/chunk-000/file-{number:03d}.parquet"


def video_file(root, number):
    return root / f"videos/{CAMERA}/chunk-000/file-{number:03d}.mp4"


def rows_of(episode):
    frames, first = np.arange(LENGTHS[episode]), sum(LENGTHS[:episode])
    columns = {"frame_index": frames, "index": first + frames, "timestamp": pa.array(frames / FPS, pa.float32())}
    columns |= {"episode_index": np.full(len(frames), episode), "task_index": np.full(len(frames), 7)}
    return pa.table(columns | {"action": [[float(episode), float(frame)] for frame in frames]})


def write_rows(path, tables):
    with pq.ParquetWriter(path, tables[0].schema) as writer:
        for table in tables:
            writer.write_table(table)


def write_listing(root, data=FILE_OF, video=FILE_OF, starts_s=STARTS_S, episodes=EPISODES):
    where = f"videos/{CAMERA}"
    listing = {
        "episode_index": EPISODES,
        "length": LENGTHS,
        "dataset_from_index": np.cumsum(LENGTHS) - LENGTHS,
        "data/file_index": data,
        f"{where}/file_index": video,
        f"{where}/from_timestamp": np.array(starts_s, float),
        f"{where}/to_timestamp": np.array(starts_s, float) + np.array(LENGTHS) / FPS,
    }
    pq.write_table(pa.table(listing).take(list(episodes)), root / LISTING)


def join(root, number, episodes):
    join_videos(video_file(root, number), [root / f"parts/{episode}.mp4" for episode in episodes])


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    root = write_lerobot(tmp_path_factory.mktemp("clean"), 1, "v3.0")
    for episode, length in enumerate(LENGTHS):
        write_video(root / f"parts/{episode}.mp4", [picture(episode, 0, frame) for frame in range(length)])
    for number in set(FILE_OF):
        held = [episode for episode in EPISODES if FILE_OF[episode] == number]
        write_rows(data_file(root, number), list(map(rows_of, held)))
        join(root, number, held)
    write_listing(root)
    return root


@pytest.fixture
def root(clean, tmp_path):
    return shutil.copytree(clean, tmp_path / "set")


def source_of(root, **settings):
    return pickle.loads(pickle.dumps(open_source(DatasetSettings(name="d", path=str(root), **settings))))


def shown(root):
    """The episodes that have images. None may have another's."""
    source, found = source_of(root), []
    for episode in source.episodes():
        recording = source.read(episode)
        if recording.cameras:
            for frame, image in source.pictures(episode, CAMERA, [0, recording.length - 1]).items():
                assert isinstance(image, Unreadable) or identify(image) == (int(episode), 0, frame)
            found.append(int(episode))
        else:
            with pytest.raises(Unreadable):
                source.pictures(episode, CAMERA, [0])
    return found


def fingerprints(root):
    source = source_of(root)
    return [source.fingerprint(episode) for episode in source.episodes()]


def noted(root):
    source = source_of(root)
    return [int(episode) for episode in source.episodes() if source.read(episode).notes]


@pytest.mark.parametrize(
    ("wrong", "episodes"),
    [
        ({}, []),
        ({"data": (0, 0, 0, 1, 1)}, [2]),  # the converter, at each change of file
        ({"data": (1, 1, 1, 1, 1)}, [0, 1]),
        ({"data": (0, 1, 2, 3, 4)}, [1, 2, 3, 4]),  # files that were never written
        ({"video": (1, 1, 1, 1, 1)}, [0, 1]),  # the merge tool
        ({"video": (1, 1, 1, 1, 1), "starts_s": RUNNING_S}, [0, 1, 2, 3, 4]),
        ({"video": (0, 0, 0, 0, 0), "starts_s": RUNNING_S}, [2, 3, 4]),
        ({"starts_s": RUNNING_S}, [2, 3, 4]),
        ({"starts_s": (0, 2, 0, 3.5, 6)}, [3, 4]),
        ({"video": (0, 0, 0, 1, 1), "starts_s": (0, 2, 5, 0, 2.5)}, [2, 3, 4]),
        ({"video": (1, 1, 2, 2, 2)}, [0, 1, 2, 3, 4]),
        ({"starts_s": (0, 2, 0, 0, 4)}, [3]),
        ({"starts_s": (0, 2, 100, 1.5, 4)}, [2]),
        ({"starts_s": [np.nan] * 5}, [1, 3, 4]),
    ],
)
def test_wrong_metadata_reads_like_right_where_the_files_settle_it(clean, root, wrong, episodes):
    write_listing(root, **wrong)
    assert shown(root) == list(EPISODES)
    assert fingerprints(root) == fingerprints(clean)
    assert noted(root) == episodes
    assert source_of(root).picture_path("0", CAMERA, 0).endswith("file-000.mp4")
    assert source_of(root, max_episodes=3).episodes() == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("wrong", "readable", "episode", "reason"),
    [
        ({"video": (1, 1, 1, 1, 1)}, [], "0", "overlaps episode"),
        ({"starts_s": (0, 2, 0, 0, 4)}, [0, 1, 4], "3", "overlaps episode 2"),
        ({"starts_s": (0, 2, 0, 3.5, 30)}, [0, 1, 2], "4", "past the end"),
        ({"starts_s": (0, 2, 0, 3.5, 30)}, [0, 1, 2], "3", "may show another episode"),
        ({"video": (1, 1, 1, 1, 1), "starts_s": RUNNING_S}, [], "0", "may show another episode"),
        ({"starts_s": [np.nan] * 5}, [], "3", "does not say where"),
    ],
)
def test_what_the_files_do_not_settle_is_named_and_not_read(root, wrong, readable, episode, reason):
    join(root, 1, [2, 3, 4, 0])  # an abandoned take at the end, so that the lengths prove nothing
    write_listing(root, **wrong)
    assert shown(root) == readable
    assert reason in source_of(root).read(episode).missing_cameras[CAMERA]


@pytest.mark.parametrize(
    "wrong",
    [
        {"video": (1, 2, 3, 4, 5), "starts_s": (0,) * 5},
        {"video": (0, 0, 1, 2, 3), "starts_s": (0,) * 5},
    ],
)
def test_a_file_that_the_wrong_episode_happens_to_fill(root, monkeypatch, wrong):
    monkeypatch.setitem(globals(), "LENGTHS", (15,) * 5)
    write_rows(data_file(root, 0), list(map(rows_of, EPISODES)))
    for episode in EPISODES:
        write_video(video_file(root, episode), [picture(episode, 0, frame) for frame in range(15)])
    write_listing(root, data=(0,) * 5, **wrong)
    assert shown(root) == list(EPISODES)
    join(root, 4, [4])  # longer, so that the lengths prove nothing
    assert shown(root) == []


@pytest.mark.parametrize(
    ("held", "claimed", "durations_s", "readable"),
    [
        ([3, 3, 3], [(0, 0), (1, 0), (1, 6)], {0: 3, 1: 8.3}, [0, 1]),  # an offset carried over, and a spare take
        ([2, 3], [(0, 0), (1, 2)], {0: 2, 1: 5}, [0]),
        ([4, 2], [(0, 0), (0, 4)], {0: 7, 1: 2}, [0]),  # a stale file number, and a spare take
        ([2, 4], [(1, 0), (1, 2)], {0: 2, 1: 6.2}, []),
        ([2], [(1, 0)], {0: 5, 1: 4}, []),  # the last file's number, and later episodes taken off the list
        ([2, 4], [(1, 0), (2, 0)], {1: 4}, []),  # every number one too high, and a file absent
        ([3, 3, 3], [(0, 0), (0, 0), (1, 0)], {0: 3, 1: 3}, []),  # every number stale, and a file absent
        ([2, 4], [(1, 0), (2, 0)], {1: 2}, [0]),  # only a partial download
        ([4, 2], [(0, 0), (0, 4)], {0: 7, 1: 3}, [0, 1]),  # only takes that were never listed
    ],
)
def test_a_second_fault_does_not_hide_the_first(tmp_path, held, claimed, durations_s, readable):
    info = LeRobotInfo(codebase_version="v3.0", fps=FPS, features={}, data_path="", video_path="{file_index}.mp4")
    for number, duration_s in durations_s.items():
        write_video(tmp_path / f"{number}.mp4", [picture(0, 0, 0)] * round(duration_s * FPS))
    videos = [VideoEntry(f"{n}.mp4", at_s, at_s + for_s) for (n, at_s), for_s in zip(claimed, held, strict=True)]
    entries = [EpisodeEntry(n, (), "", {CAMERA: video}, held[n] * FPS) for n, video in enumerate(videos)]
    shared = CameraFiles(open_files(str(tmp_path)), info, CAMERA, entries)
    places = [shared.place(episode, video, thorough=True) for episode, video in enumerate(videos)]
    assert [
        n for n, each in enumerate(places) if not each.problem and (tmp_path / each.video.path).exists()
    ] == readable


def test_a_partial_download_does_not_hide_a_wrong_file_number(root):
    write_listing(root, video=(1, 1, 1, 1, 1), starts_s=RUNNING_S)
    video_file(root, 0).unlink()
    assert shown(root) == []


def test_episodes_that_lie_in_another_order_are_not_put_in_order(root):
    join(root, 1, [4, 2, 3])
    write_listing(root, starts_s=(0, 2, 3.5, 5, 0))
    assert (shown(root), noted(root)) == (list(EPISODES), [])
    write_listing(root, starts_s=(0, 2, 3.5, 50, 0))
    assert shown(root) == [0, 1, 2, 4]


def test_episodes_that_were_taken_off_the_list_move_no_others(root):
    write_listing(root, episodes=[1, 2, 4])
    assert (shown(root), noted(root)) == ([1, 2, 4], [])


def test_a_short_video_costs_only_what_is_past_its_end(root):
    write_video(root / "parts/3.mp4", [picture(3, 0, frame) for frame in range(10)])
    join(root, 1, [2, 3])
    assert shown(root) == [0, 1, 2, 3]
    source = source_of(root)
    assert "last 1.5 s are lost" in source.read("3").notes[0]
    assert "past the end" in source.read("4").missing_cameras[CAMERA]
    assert not source.reader.disowns("4", CAMERA)


def test_an_episode_that_is_listed_twice(root):
    write_listing(root, episodes=[0, 1, 1, 2, 3, 4])
    assert shown(root) == list(EPISODES)
    (root / LISTING).rename(root / LISTING.replace("000.", "001."))
    write_listing(root, starts_s=(2, 2, 0, 1.5, 4), episodes=[0])
    assert shown(root) == [1, 2, 3, 4]


def test_consistent_remote_metadata_opens_no_video_until_it_is_needed(root, monkeypatch):
    write_listing(root, video=(0, 0, 0, 1, 1), starts_s=(0, 2, 5, 0, 2.5))  # only the videos' headers give it away
    monkeypatch.setattr("groundmill.sources.files.base.FolderFiles.is_remote", True)
    with monkeypatch.context() as patch:
        patch.setattr(VideoStretch, "_open", lambda self: pytest.fail("opened"))
        source = source_of(root)
        assert all(source.signature(episode) and source.read(episode).cameras for episode in source.episodes())
    assert shown(root) == list(EPISODES)


def test_rows_that_run_on_into_the_next_file_are_joined(clean, root):
    everything = pa.concat_tables(map(rows_of, EPISODES))
    write_rows(data_file(root, 0), [everything.slice(0, 55)])
    write_rows(data_file(root, 1), [everything.slice(55)])
    assert fingerprints(root) == fingerprints(clean)


def test_a_signature_follows_the_file_that_really_holds_the_rows(root):
    write_listing(root, data=(0, 0, 0, 1, 1))
    before = source_of(root).signature("2")
    write_rows(data_file(root, 1), [rows_of(2)])
    assert source_of(root).signature("2") != before


def test_rows_that_may_be_another_episodes_are_refused(root):
    write_listing(root, data=(0, 0, 0, 1, 1))
    shutil.copy(data_file(root, 1), data_file(root, 2))
    with pytest.raises(Unreadable, match=r"may be another episode's: .*file-001.* and .*file-002"):
        source_of(root).read("2")
    assert source_of(root).read("3").length == LENGTHS[3]


def test_two_recordings_under_one_number_are_told_apart_by_their_row_numbers(clean, root):
    stray = rows_of(4).set_column(3, "episode_index", pa.array([1] * LENGTHS[4]))
    write_rows(data_file(root, 0), [rows_of(0), stray, rows_of(1)])
    assert fingerprints(root) == fingerprints(clean)
    write_rows(data_file(root, 0), [each.drop_columns("index") for each in (rows_of(0), stray, rows_of(1))])
    with pytest.raises(Unreadable, match="several recordings"):
        source_of(root).read("1")


def test_files_of_one_episode_each_are_checked_too(tmp_path):
    root = write_lerobot(tmp_path, 3)
    first, second, _ = sorted(root.glob("data/*/*"))
    pq.write_table(pq.read_table(second).slice(0, 30), first)
    write_video(max(root.glob("videos/*/*/*")), [picture(2, 0, frame) for frame in range(25)])
    source = source_of(root)
    with pytest.raises(Unreadable, match="30 rows of episode 1"):
        source.read("0")
    assert source.reader.disowns("0", CAMERA) and not source.read("1").notes
    assert "25 frames for 40 rows" in source.read("2").notes[0]


def annotate_trustingly(mill, monkeypatch):
    """As a version did that believed the metadata, and read neither today's subtasks nor the depth flag."""
    with monkeypatch.context() as patch:
        patch.setattr(CameraFiles, "place", lambda self, episode, named, thorough: VideoPlace(named))
        patch.setattr(DataFiles, "subtasks", lambda self, entry: {})
        patch.setattr("groundmill.sources.recordings.lerobot.metadata.LeRobotInfo.is_depth", lambda self, key: False)
        patch.setattr(LeRobotDataset, "signature", lambda self, episode: self._earlier.of(self._entries[episode]))
        mill.annotate_in_process(until="keyframes")


def changed(mill):
    job = mill.scanned_job()
    before = {planned.episode: planned.stage_keys for planned in job.lake.plan()}
    assert not any(planned.out_of_reach for planned in job.plan)
    return [planned.episode for planned in job.plan if planned.stage_keys != before[planned.episode]]


@pytest.mark.parametrize(
    ("held", "expected", "readable"), [([2, 3, 4], ["3"], EPISODES), ([2, 3, 4, 0], ["2", "3"], [0, 1, 4])]
)
def test_a_lake_loses_exactly_the_images_that_were_in_doubt(root, tmp_path, monkeypatch, held, expected, readable):
    join(root, 1, held)
    write_listing(root, starts_s=(0, 2, 0, 0, 4))
    mill = WorkspaceDriver(tmp_path / "workspace", root, keyframes={"budget": 2})
    annotate_trustingly(mill, monkeypatch)
    assert changed(mill) == expected
    job = mill.annotate_in_process(until="keyframes")
    stored = StageCache(job.lake, job.plan).read(job.plan, ["frames"], images=True)
    seen = {(labels.episode, identify(each.decode_image())[0]) for labels in stored for each in labels.frames}
    assert seen == {(str(episode), episode) for episode in readable}


@pytest.mark.parametrize(
    ("wrong", "hashed"),
    [({}, []), ({"starts_s": (0, 2, 0, 0, 4)}, ["3"]), ({"data": (0, 0, 0, 1, 1)}, ["2"])],
)
def test_an_upgrade_hashes_only_the_episodes_that_are_read_differently(root, tmp_path, monkeypatch, wrong, hashed):
    write_listing(root, **wrong)
    mill = WorkspaceDriver(tmp_path / "workspace", root, keyframes={"budget": 2})
    annotate_trustingly(mill, monkeypatch)
    asked, fingerprint = [], LeRobotDataset.fingerprint
    monkeypatch.setattr(LeRobotDataset, "fingerprint", lambda self, each: asked.append(each) or fingerprint(self, each))
    mill.scanned_job()
    assert asked == hashed


def said(style, start_s, content):
    return {"role": "assistant", "content": content, "style": style, "timestamp": start_s, "camera": None}


def annotate_language(root, by_episode):
    """As LeRobot's writer does: each frame has its episode's whole list, in a type that Arrow infers."""
    for number in set(FILE_OF):
        table = pq.read_table(data_file(root, number))
        cells = [by_episode.get(episode, []) for episode in table["episode_index"].to_pylist()]
        pq.write_table(table.append_column("language_persistent", pa.array(cells)), data_file(root, number), 20)


SUBTASKS = [
    said("plan", 0.0, "1. reach 2. lift"),
    said("subtask", 0.7, "reach for the cup"),
    said("memory", 1.0, "the cup is near"),
    said("subtask", 1.8, "lift the cup"),
    said("subtask", 2.5, "shake it"),
    said("subtask", 2.5, "stir it"),
]


def test_a_subtask_holds_until_the_next(root):
    annotate_language(root, {1: SUBTASKS})
    source = source_of(root)
    expected = [TASKS[0]] * 7 + ["reach for the cup"] * 11 + ["lift the cup"] * 7 + [TASKS[0]] * 5
    assert (list(source.read("1").instructions), source.read("1").subtask_starts) == (expected, (7, 18, 25))
    assert {text for episode in "02" for text in source.read(episode).instructions} == {TASKS[0]}


def test_a_lake_annotates_again_only_the_episodes_with_subtasks(root, tmp_path, monkeypatch):
    annotate_language(root, {1: SUBTASKS, 3: SUBTASKS[:1]})
    mill = WorkspaceDriver(tmp_path / "workspace", root, keyframes={"budget": 2})
    annotate_trustingly(mill, monkeypatch)
    assert changed(mill) == ["1"]


def with_stream(root, name, **feature):
    root = write_lerobot(root, 1, cameras=(CAMERA, f"observation.images.{name}"))
    info = json.loads((root / "meta/info.json").read_text())
    info["features"][f"observation.images.{name}"] |= feature
    (root / "meta/info.json").write_text(json.dumps(info))
    return root


@pytest.mark.parametrize(
    ("name", "feature", "is_camera"),
    [
        ("range", {"info": {"is_depth_map": True}}, False),
        ("range", {"info": {"video.is_depth_map": True}}, False),
        ("range", {"info": None, "video_info": {"video.is_depth_map": True}}, False),
        ("depth_cam", {"info": {"is_depth_map": False}}, True),
        ("depth_cam", {"info": {"video.is_depth_map": False}}, True),
        ("front_depth_rgb", {"info": {"video.is_depth_map": False}}, True),
        ("front_depth", {"info": {"video.is_depth_map": False}}, False),
        ("side_depth", {}, False),
    ],
)
def test_depth_is_told_by_its_flag(tmp_path, name, feature, is_camera):
    source = source_of(with_stream(tmp_path, name, **feature))
    assert len(source.read("0").cameras) == 1 + is_camera
    assert len(source.reader.assumptions) == (not is_camera)
    for assumption in source.reader.assumptions:
        cameras = json.loads(assumption.override.removeprefix("cameras: "))
        assert len(source_of(tmp_path, cameras=cameras).read("0").cameras) == 2


def test_a_lake_drops_depth_that_was_taken_for_a_camera(tmp_path, monkeypatch):
    root = with_stream(tmp_path / "set", "range", info={"is_depth_map": True})
    mill = WorkspaceDriver(tmp_path / "workspace", root, keyframes={"budget": 2})
    annotate_trustingly(mill, monkeypatch)
    assert changed(mill) == ["0"]

"""Whether a camera moves, on generated scenes whose cameras have misleading names, and on the real recordings."""

import json
from collections import Counter
from contextlib import suppress
from unittest import mock

import numpy as np
import pytest
from scipy import ndimage

from groundmill.annotators.keyframes.camera_movement import measure_movement
from groundmill.annotators.keyframes.stage import extract_frames
from groundmill.cli import camera_survey
from groundmill.cli.inspect import inspect
from groundmill.errors import Unreadable
from groundmill.lake.labels import StageCache
from groundmill.records.labels import EpisodeLabels
from groundmill.settings.schema import KeyframeSettings
from groundmill.sources.selection import is_camera
from tests.support import layout_writers as write
from tests.support.layout_checks import opened
from tests.support.workspaces import WorkspaceDriver

HEIGHT, WIDTH = 96, 128


def texture(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(400, 400, 3)), (3, 3, 0))
    return 128 + 40 * noise / noise.std()


ROOM, ARM = texture(0), texture(1)


def view(top=0, left=0, zoom=1.0):
    rows, columns = (150 + at + (np.arange(side) / zoom).astype(int) for at, side in ((top, HEIGHT), (left, WIDTH)))
    return ROOM[np.ix_(rows, columns)]


def covered(pixels, rows, columns, step=0):
    pixels = pixels.copy()
    pixels[rows, columns] = np.roll(ARM, 9 * step, axis=1)[:HEIGHT, :WIDTH][rows, columns]
    return pixels


def with_noise(pixels, step):
    return pixels + np.random.default_rng(step).normal(0, 8, pixels.shape)


# By frame number, what each camera sees.
MOVING = {
    "pans": lambda n: view(left=3 * n),
    "approaches with its fingers in view": lambda n: covered(view(n, n, 1 + n / 10), slice(68, None), slice(None)),
    "goes out and comes back": lambda n: view(int(50 * np.sin(n / 19 * np.pi)), int(40 * np.sin(n / 19 * 2 * np.pi))),
}
SURELY_FIXED = {
    "sees nothing happen": lambda n: view(),
    "sees an arm go by": lambda n: covered(view(), slice(0, 60), slice(4 * n, 4 * n + 25), n),
    "changes its exposure": lambda n: with_noise(view() * (0.5 + n / 25), n),
    "sways": lambda n: view(n % 3, n % 2),
}
UNSURE = {
    "sees half of the scene change": lambda n: covered(view(), slice(None), slice(0, 68), n),
    "is knocked once": lambda n: view(left=20 * (n > 9)),
    "is blocked at the grasp": lambda n: ARM[:HEIGHT, :WIDTH] if abs(n - write.GRASP) < 2 else view(),
    "sees a block cross a bare table": lambda n: with_noise(
        covered(view() * 0 + 120, slice(40, 60), slice(5 * n, 5 * n + 20)), n
    ),
}


def film(path, **cameras):
    videos = {name: np.array([see(n) for n in range(write.LENGTH)]) for name, see in cameras.items()}
    arrays = {name: video.clip(0, 255).astype(np.uint8) for name, video in videos.items()}
    return write.write_hdf5(path, arrays | {"action": write.actions()})


def moving_in(source, episode):
    extract_frames(source, labels := EpisodeLabels("set", episode), KeyframeSettings())
    return {frame.camera for frame in labels.frames if frame.camera_moves}


@pytest.mark.parametrize(
    ("scenes", "expected"), [(MOVING, {"top", "wrist"}), (SURELY_FIXED, set()), (UNSURE, {"wrist"})]
)
def test_the_video_decides_and_the_name_only_where_it_cannot(tmp_path, scenes, expected):
    for name, see in scenes.items():
        film(tmp_path / f"{name} 0.h5", top=see, wrist=see)
    source = opened(tmp_path)
    assert {each[:-2]: moving_in(source, each) for each in source.episodes()} == dict.fromkeys(scenes, expected)


def test_what_the_user_says_is_not_measured(tmp_path):
    film(tmp_path / "0.h5", top=MOVING["pans"], side=SURELY_FIXED["sways"])
    assert moving_in(opened(tmp_path, moving_cameras=["side"]), "0") == {"side"}


def test_inspect_measures_the_first_episodes_and_says_how_to_override_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(camera_survey, "EPISODES_MEASURED", 3)
    for number, kind in enumerate(["pans", "sways", "pans", "sways"]):
        film(tmp_path / f"set/{number}.h5", image2=(MOVING | SURELY_FIXED)[kind], lego=SURELY_FIXED["sways"])
    inspect(str(tmp_path / "set"), as_json=True)
    found = json.loads(capsys.readouterr().out)
    assert [(each["moving_cameras"], each["is_movement_measured"]) for each in found["episodes"]] == [
        (["image2"], True),
        ([], True),
        (["image2"], True),
        (["image2"], False),
    ]
    rows = {each["override"]: each for each in found["assumptions"]}
    assert "2 of 3" in rows["moving_cameras: []"]["basis"]
    assert rows['moving_cameras: ["image2", "lego"]']["reading"] == "is fixed"


def test_only_episodes_whose_cameras_were_misjudged_are_annotated_again(tmp_path):
    pans, sways = MOVING["pans"], SURELY_FIXED["sways"]
    for name, top, wrist in (("0", sways, pans), ("1", pans, pans), ("2", sways, sways)):
        film(tmp_path / f"set/{name}.h5", top=top, wrist=wrist)
    mill = WorkspaceDriver(tmp_path / "workspace", tmp_path / "set")
    with (  # as before movement was measured
        mock.patch("groundmill.annotators.keyframes.stage.with_measured_movement", lambda labels: labels.frames),
        mock.patch("groundmill.tasks.planning.scan.with_cameras_checked", lambda _, episodes: episodes),
    ):
        mill.annotate_in_process(until="keyframes")

    def without_keyframes():
        job = mill.scanned_job()
        cache = StageCache(job.lake, job.plan)
        return [each.episode for each in job.plan if not cache.is_done(each, "keyframes")]

    assert without_keyframes() == ["1", "2"]
    mill.annotate_in_process(until="keyframes")
    with mock.patch.object(StageCache, "read", side_effect=AssertionError("the frames were read again")):
        assert without_keyframes() == []
    (tmp_path / "set/1.h5").touch()
    assert without_keyframes() == []
    moving = mill.sql("SELECT DISTINCT episode, camera FROM frames WHERE camera_moves ORDER BY ALL")
    assert moving == [("0", "wrist"), ("1", "top"), ("1", "wrist")]


@pytest.mark.parametrize(
    ("name", "episode", "expected"),
    [
        ("lerobot-v21-cr5-banana", "1", {"observation.images.top"}),  # on the arm, despite its name
        ("lerobot-v21-so101-bimanual-cloth", "3", {"observation.images.cam0", "observation.images.cam1"}),
        ("lerobot-v20-gr1-sim", "0", set()),  # `ego_view` is a head that never turns
        ("lerobot-v21-g1-inspire", "2", set()),  # a head that sways, close to two busy hands
        ("droid-3view-mp4-json", "droid_new_setup/annotation/val/0008", {"2"}),
    ],
)
def test_real_cameras(shared_data, name, episode, expected):
    assert moving_in(opened(shared_data / "robot" / name), episode) == expected


# Model-labelled, from sheets of each camera's frames. All other cameras in the real recordings are fixed.
ON_THE_ARM = {
    "droid-3view-mp4-json": ["2"],
    "dualarm-3view-table-cleanup": ["*wrist"],
    "lerobot-v21-cr5-banana": ["top"],
    "lerobot-v21-so101-bimanual-cloth": ["*"],
    "parquet-jpeg-so101-cloth": ["*"],
}


@pytest.mark.slow
def test_no_real_camera_is_misjudged(shared_data):
    outcomes = Counter()
    for folder in (each for each in (shared_data / "robot").glob("*/") if each.name != "lerobot-info-only"):
        source = opened(folder)
        for episode in filter(source.reader.is_present, source.episodes()):
            with suppress(Unreadable):
                extract_frames(source, labels := EpisodeLabels("set", episode), KeyframeSettings())
                measured = measure_movement(labels)
                for camera in {frame.camera for frame in labels.frames if frame.frame_index}:
                    outcomes[is_camera(camera, ON_THE_ARM.get(folder.name)), measured.get(camera)] += 1
    print("(moves, measured): cameras of episodes", dict(outcomes))
    assert set(outcomes) <= {(True, True), (False, False), (False, None)}
    assert outcomes[True, True] >= 20 and outcomes[False, None] <= outcomes[False, False] / 20

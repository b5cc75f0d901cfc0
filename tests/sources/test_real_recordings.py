"""The real LeRobot sets. Expected: where each signal crosses 40% and 60% open, less approaches and rests."""

import av
import numpy as np
import pytest

from groundmill.settings.schema import DatasetSettings
from groundmill.sources import open_source
from tests.support.workspaces import WorkspaceDriver

# dataset -> episode -> (grasps, releases)
EVENTS = {
    "lerobot-v21-cr5-banana": {0: ([99], [161]), 1: ([93], [174]), 2: ([100], [219]), 3: ([77], [164])},
    "lerobot-v21-g1-inspire": {1: ([174], [324]), 2: ([78], [212])},
    # The releases at 184 and 159 include openings too small to cross 60%.
    "lerobot-v21-so101-bimanual-cloth": {0: ([123, 126], [266, 270]), 3: ([84, 92], [184, 192]), 24: ([70, 71], [159])},
    "lerobot-v30-droid": {0: ([49, 186, 276, 496], [112, 227, 440, 595])},
    "lerobot-v20-gr1-sim": {0: ([228], [391]), 1: ([325], [449]), 2: ([325], [449])},
    "lerobot-v30-so101-novideo": {0: ([192], [271]), 1: ([249], [322]), 2: ([201], [247]), 3: ([197], [260])},
    "lerobot-v30-agibot-novideo": dict.fromkeys(range(25), ([], [])),
}


@pytest.mark.parametrize("dataset", EVENTS)
def test_inspect_marks_every_real_grasp_and_release_and_no_others(shared_data, tmp_path, dataset):
    episodes = WorkspaceDriver(tmp_path).json("inspect", shared_data / "robot" / dataset)["episodes"]
    assert [int(each["episode"]) for each in episodes] == list(EVENTS[dataset])
    for episode, expected in zip(episodes, EVENTS[dataset].values(), strict=True):
        for reason, real in zip(("grasp", "release"), expected, strict=True):
            marked = [each["frame_index"] for each in episode["keyframes"] if each["reason"] == reason]
            close = np.abs(np.subtract.outer(marked, real)) <= 0.3 * episode["fps"]
            assert close.any(axis=0).all() and close.any(axis=1).all(), (episode["episode"], reason, marked)


@pytest.mark.parametrize(
    ("dataset", "episode"),
    [("lerobot-v21-cr5-banana", "0"), ("lerobot-v21-so101-bimanual-cloth", "3"), ("lerobot-v30-droid", "0")],
)
def test_seeking_gives_the_same_images_as_decoding_everything(shared_data, dataset, episode):
    root = shared_data / "robot" / dataset
    source = open_source(DatasetSettings(name="d", path=str(root)))
    recording = source.read(episode)
    indices = [0, 1, 77, 78, 150, recording.length - 1]
    with av.open(root / source.picture_path(episode, recording.cameras[0], 0)) as video:
        expected = [frame.to_image().tobytes() for index, frame in enumerate(video.decode(video=0)) if index in indices]
    assert [each.tobytes() for each in source.pictures(episode, recording.cameras[0], indices).values()] == expected


@pytest.mark.parametrize(
    ("dataset", "fingerprint"),
    [
        ("labelled/apc-shelf-multiview", "24908204fd78161faefa23cb"),
        ("labelled/coco-val", "7a717250caf79a2d6b4030b3"),
        ("labelled/llava-format", "952828056194e6706a485bae"),
        ("labelled/pascal-part", "6d5b0367aa28069e856dafdf"),
        ("labelled/refcocos", "487136b7467717dbcf0b5a4e"),
        ("labelled/ycb-video", "56b27c616ec0841d43ce40ab"),
        ("robot/agibot-3view-calibrated", "123220fb23e191d71cb92711"),
        ("robot/bridge-640-mp4-json", "4f8c43e681398b627f117d79"),
        ("robot/dualarm-3view-table-cleanup", "6aa1d7d22b60d335072eb452"),
        ("robot/hdf5-unitree-z1-signals", "fd90996e6074fb8cbbcc6643"),
        ("robot/lerobot-v20-gr1-sim", "92a7e18acec63b7792e5cbe0"),
        ("robot/lerobot-v21-cr5-banana", "0f450894d50e83fd69ef46c6"),
        ("robot/lerobot-v30-agibot-novideo", "563c10c40302c45294aa9e95"),
        ("robot/parquet-jpeg-so101-cloth", "a78cd69d22a8f935971d9957"),
        ("robot/rlds-bridge-octo", "73d3c976112eb85c6cb8ab92"),
        ("robot/rt1-frames-npz", "cd2957e349e9a52d30cbb441"),
    ],
)
def test_a_fingerprint_never_changes(shared_data, dataset, fingerprint):
    """Or every lake that holds the format would be annotated again."""
    source = open_source(DatasetSettings(name="d", path=str(shared_data / dataset)))
    assert source.fingerprint(source.episodes()[0]) == fingerprint

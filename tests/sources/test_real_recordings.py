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

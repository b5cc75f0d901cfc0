"""Recordings whose grippers are packed and counted as various robots and simulators do it."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from groundmill.annotators.keyframes.gripper_events import gripper_events
from tests.support.layout_writers import write_hdf5

LENGTH, FPS = 100, 10


def closed(*spans):
    """1 in each span of frames, and else 0."""
    frames = np.arange(LENGTH)
    return np.any([(start <= frames) & (frames < stop) for start, stop in spans or [(0, 0)]], axis=0).astype(float)


IDLE, PICK, LATER_PICK = closed(), closed((30, 60)), closed((45, 80))
FROM_REST = closed((0, 15), (30, 60), (70, LENGTH))  # opens to approach, and closes again when it is done
HOLD, LATER_HOLD = [("grasp", 30), ("release", 60)], [("grasp", 45), ("release", 80)]


def jaw_m(closing, open_m=0.04):
    """Two frames behind its command. From frame 30 to 60 it can only close as far as a thick object lets it."""
    obeying = open_m * (1 - np.r_[closing[0], closing[0], closing[:-2]])
    return np.maximum(obeying, 0.55 * open_m * closed((30, 64)))


def joints(width, **grippers):
    """Sweeping values, but for those given as `at6=...`."""
    table = 0.5 * np.sin(np.arange(LENGTH)[:, None] / (7 + np.arange(width)) + np.arange(width))
    for name, values in grippers.items():
        table[:, int(name.removeprefix("at"))] = values
    return table


def write_signals(root, episodes, names=None, robot=None):
    """A LeRobot dataset with no camera. Each episode is a table for each column."""
    episodes = [{key: np.reshape(values, (LENGTH, -1)) for key, values in each.items()} for each in episodes]
    features = {
        key: {"dtype": "float32", "shape": [table.shape[1]], "names": (names or {}).get(key)}
        for key, table in episodes[0].items()
    }
    info = {"codebase_version": "v2.1", "fps": FPS, "robot_type": robot, "features": features}
    (root / "meta").mkdir(parents=True, exist_ok=True)
    (root / "meta/info.json").write_text(json.dumps(info | {"data_path": "{episode_index}.parquet"}))
    listing = [{"episode_index": number, "tasks": ["pick"], "length": LENGTH} for number in range(len(episodes))]
    (root / "meta/episodes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in listing))
    for number, each in enumerate(episodes):
        index = {"timestamp": np.arange(LENGTH) / FPS, "episode_index": np.full(LENGTH, number)}
        columns = {key: table.tolist() for key, table in each.items()}
        pq.write_table(pa.table(columns | index), root / f"{number}.parquet")
    return root


def events_by_arm(source, episode):
    by_arm = {}
    for event in gripper_events(source.read(episode)):
        by_arm.setdefault(event.arm, []).append((event.kind, event.frame_index))
    return by_arm


def write_pick(path, signal, *, carried=(30, 60), **arrays):
    """An arm from above fetches a red block, and carries it to the right in these frames. None: it takes nothing."""
    start, stop = carried or (30, 60)
    frames, images = np.arange(LENGTH), np.full((LENGTH, 72, 96, 3), 150, np.uint8)
    arm_x = np.interp(frames, [0, start, stop, LENGTH], [50, 16, 70, 45]).astype(int)
    arm_y = np.interp(frames, [0, start, (start + stop) / 2, stop, stop + 15], [10, 50, 30, 50, 10]).astype(int)
    for frame, image in enumerate(images):
        at = np.clip(frame, start, stop) if carried else start
        image[arm_y[at] : arm_y[at] + 10, arm_x[at] : arm_x[at] + 10] = (220, 30, 30)
        image[: arm_y[frame], arm_x[frame] : arm_x[frame] + 10] = 20
    return write_hdf5(path, {"action": joints(7, at6=signal), "front_rgb": images} | arrays)

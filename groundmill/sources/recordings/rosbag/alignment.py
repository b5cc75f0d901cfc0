"""Which of a bag's topics are cameras, and all its topics at the instants of the reference camera."""

import re
from collections.abc import Mapping, Sequence
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from groundmill.records.geometry import Size
from groundmill.sources.recordings.rosbag.scan import POSE_VALUES, Scan, Topic

_TRANSPORT = re.compile(r"/compressed(Depth)?$")
Times = NDArray[np.int64]  # nanoseconds, in order

NEAR_PERIODS = 0.75  # half, and some jitter; a dropped frame's neighbours are a whole period away
MAX_NEAR_NS = 250_000_000
LATE_NS = 500_000_000
_COMMAND = re.compile("command|cmd|action|target|goal|desired|leader", re.IGNORECASE)
_END_EFFECTOR = re.compile(r"(?<![a-z])(eef?|tcp|tool\d?|effector|hand|gripper|flange)(?![a-z])", re.IGNORECASE)
_INSTRUCTION = ("sub_?task", "instruction|language|prompt", "task")  # the finest first
_NOT_AN_INSTRUCTION = re.compile("status|state|log|mode|event|debug|info|result|command|cmd", re.IGNORECASE)


def cameras_of(scan: Scan) -> dict[str, Topic]:
    """By name: /wrist/image_raw/compressed is `wrist`. Of twins, the one in colour is kept, and then the fuller."""
    cameras = {
        name: max(topics, key=lambda each: (not each.problem, not each.is_grey, len(each.values)))
        for name, topics in _twins(scan).items()
    }
    # image_proc also publishes one camera as image_mono, image_rect, image_color and so on.
    in_colour = {_sensor(topic) for topic in cameras.values() if not topic.problem and not topic.is_grey}
    return {name: t for name, t in cameras.items() if t.problem or not t.is_grey or _sensor(t) not in in_colour}


def lost_to_colour(scan: Scan) -> dict[str, Topic]:
    """By camera, the grey topics that would be read if the fuller twin were always kept."""
    kept = cameras_of(scan)
    fullest = {
        name: max(topics, key=lambda each: (not each.problem, len(each.values)))
        for name, topics in _twins(scan).items()
    }
    return {name: topic for name, topic in fullest.items() if kept.get(name) is not topic}


def _twins(scan: Scan) -> dict[str, list[Topic]]:
    twins: dict[str, list[Topic]] = {}
    for topic in scan.having("camera"):
        twins.setdefault(_TRANSPORT.sub("", topic.name).strip("/"), []).append(topic)
    short = [re.sub(r"/image(_raw|_rect|_color|_compressed)*$", "", name) for name in twins]
    return {name if short.count(name) == 1 else full: twins[full] for name, full in zip(short, twins, strict=True)}


def _sensor(topic: Topic) -> str:
    return re.sub(r"(^|/)image(_raw|_rect|_color|_mono|_compressed)*$", "", _TRANSPORT.sub("", topic.name)).strip("/")


def depth_of(scan: Scan, camera: Topic) -> Topic | None:
    """Only depth that is registered to the camera: a sensor a few centimetres away gives wrong distances."""
    for depth in scan.having("depth"):
        registered = re.search("aligned|registered", depth.name)
        owners = [each for each in scan.having("camera") if each.frame_id == depth.frame_id]
        owners = owners or [each for each in scan.having("camera") if registered and not _is_infrared(each)]
        if not depth.problem and _is_closest(camera, depth, owners):
            return depth
    return None


def intrinsics_of(scan: Scan, camera: Topic, size: Size) -> NDArray[np.float64] | None:
    beside = [each for each in scan.having("calibration") if _namespace(each) == _namespace(camera)]
    same_frame = [each for each in scan.having("calibration") if camera.frame_id and each.frame_id == camera.frame_id]
    both = [each for each in beside if each in same_frame]
    matches = next((each for each in (both, beside, same_frame) if len(each) == 1), None)
    if matches is None:
        return None
    info = matches[0].values[0]
    k, p = (np.array(getattr(info, name if hasattr(info, name) else name.upper()), float) for name in "kp")
    matrix = p.reshape(3, 4)[:, :3] if "rect" in camera.name and p.any() else k.reshape(-1, 3)
    # An uncalibrated driver publishes zeros, and an image of another size may have been cropped.
    return matrix if matrix.any() and (info.width, info.height) == size else None


def _namespace(topic: Topic) -> list[str]:
    return _TRANSPORT.sub("", topic.name).strip("/").split("/")[:-1]


def _is_infrared(topic: Topic) -> bool:
    return bool(re.search(r"/(infra|ir\b)", topic.name))


def _is_closest(camera: Topic, depth: Topic, owners: Sequence[Topic]) -> bool:
    def shared(owner: Topic) -> int:
        pairs = zip(_namespace(owner), _namespace(depth), strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

    best = max(map(shared, owners), default=0)
    closest = {_TRANSPORT.sub("", owner.name) for owner in owners if shared(owner) == best}
    return closest == {_TRANSPORT.sub("", camera.name)} and bool(best or camera.frame_id == depth.frame_id)


def period_ns(times_ns: Times) -> float:
    steps = np.diff(np.unique(times_ns))
    return float(np.median(steps.astype(np.float64))) if len(steps) else 0.0


def message_near(topic: Topic, instants_ns: Times, frame_indices: Sequence[int]) -> dict[int, int | None]:
    """By frame, which of the topic's messages shows it. None where the nearest would be stale."""
    if topic.times_ns is instants_ns:
        return {index: index for index in frame_indices}
    near_ns = min(MAX_NEAR_NS, NEAR_PERIODS * max(period_ns(topic.times_ns), period_ns(instants_ns)) or MAX_NEAR_NS)
    wanted_ns = instants_ns[list(frame_indices)]
    nearest = _nearest(topic.times_ns, wanted_ns)
    fresh = np.abs(topic.times_ns[nearest] - wanted_ns) <= near_ns
    return {index: int(at) if ok else None for index, at, ok in zip(frame_indices, nearest, fresh, strict=True)}


def signal_topics(scan: Scan) -> dict[str, Topic]:
    """By column: the topic's name, after `action.` for a command, `pose.` for a pose and otherwise `state.`."""
    return {
        f"{'action' if _is_command(topic) else 'pose' if topic.role == 'pose' else 'state'}.{_short(topic)}": topic
        for topic in scan.having("joints", "numbers", "pose")
        if topic.value_names
    }


def signal_at(topic: Topic, names: Sequence[str], instants_ns: Times) -> NDArray[np.float64]:
    """Instants x names. A measurement is the nearest one, and a command holds until the next."""
    table = np.full((len(topic.values), len(topic.value_names)), np.nan)
    for row, values in zip(table, topic.values, strict=True):
        row[: len(values)] = values
    signal = np.full((len(instants_ns), len(names)), np.nan)
    for position, name in enumerate(names):
        if name not in topic.value_names or not (given := np.isfinite(table[:, topic.value_names[name]])).any():
            continue
        times_ns, values = topic.times_ns[given], table[given, topic.value_names[name]]
        if not _is_command(topic) and topic.role != "numbers":
            signal[:, position] = values[_nearest(times_ns, instants_ns)]
            continue
        # A gripper may hear nothing until its first grasp. It is taken to have started as it ends.
        starts_late = len(names) == 1 and times_ns[0] - instants_ns[0] > LATE_NS
        signal[:, position] = values[np.maximum(_latest(times_ns, instants_ns), -1 if starts_late else 0)]
    return signal


def poses_at(scan: Scan, instants_ns: Times) -> dict[str, NDArray[np.float64]]:
    """By arm. Measured poses win over commanded ones, and those named like an end effector over the rest."""
    topics = scan.having("pose")
    topics = [topic for topic in topics if not _is_command(topic)] or topics
    topics = [topic for topic in topics if _END_EFFECTOR.search(topic.name)] or topics
    sides = [next(iter(re.findall("left|right", topic.name)), "arm") for topic in topics]
    return {
        side if sides.count(side) == 1 else _short(topic): signal_at(topic, POSE_VALUES, instants_ns)
        for side, topic in zip(sides, topics, strict=True)
    }


def texts_at(scan: Scan, instants_ns: Times) -> dict[str, list[str]]:
    """A text holds until the next. The first also covers the frames before it."""
    return {
        _short(topic): [topic.values[index] for index in _latest(topic.times_ns, instants_ns).clip(0)]
        for topic in scan.having("text")
    }


def instruction_key(texts: Mapping[str, object]) -> str | None:
    keys = [key for key in texts if not _NOT_AN_INSTRUCTION.search(key.rpartition("/")[2]) or "language" in key]
    named = [key for words in _INSTRUCTION for key in keys if re.search(words, key, re.IGNORECASE)]
    return named[0] if named else keys[0] if len(keys) == 1 else None


def _short(topic: Topic) -> str:
    return topic.name.strip("/")


def _is_command(topic: Topic) -> bool:
    return topic.kind.endswith(("GripperCommand", "JointTrajectory")) or bool(_COMMAND.search(topic.name))


def _latest(times_ns: Times, instants_ns: Times) -> NDArray[np.intp]:
    """-1 before the first."""
    return np.searchsorted(times_ns, instants_ns, side="right") - 1


def _nearest(times_ns: Times, instants_ns: Times) -> NDArray[np.intp]:
    before = _latest(times_ns, instants_ns).clip(0)
    after = np.minimum(before + 1, len(times_ns) - 1)
    return np.where(np.abs(times_ns[after] - instants_ns) < np.abs(times_ns[before] - instants_ns), after, before)

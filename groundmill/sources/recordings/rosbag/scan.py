"""One pass over a bag, which keeps its numbers and texts, and where its images are."""

import functools
import hashlib
import re
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from groundmill.errors import Unreadable
from groundmill.records.recording import MAX_EPISODE_FRAMES
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.recordings.rosbag import images
from groundmill.sources.recordings.rosbag.listing import Bag, listed_messages
from groundmill.sources.recordings.rosbag.messages import Message
from groundmill.sources.recordings.rosbag.storage import open_part

Role = Literal["camera", "depth", "calibration", "joints", "numbers", "pose", "text"]
POSE_VALUES = ("x", "y", "z", "qx", "qy", "qz", "qw")
SAME_CLOCK_NS = 10**9

_ROLES: dict[str, Role] = {
    "sensor_msgs/Image": "camera",
    "sensor_msgs/CompressedImage": "camera",
    "foxglove.RawImage": "camera",
    "foxglove.CompressedImage": "camera",
    "foxglove.CompressedVideo": "camera",
    "sensor_msgs/CameraInfo": "calibration",
    "foxglove.CameraCalibration": "calibration",
    "sensor_msgs/JointState": "joints",
    "trajectory_msgs/JointTrajectory": "joints",
    "control_msgs/GripperCommand": "numbers",
    **{f"std_msgs/{kind}": "numbers" for kind in ("Bool", "Int32", "UInt8", "Float32", "Float64")},
    **{f"std_msgs/{kind}MultiArray": "numbers" for kind in ("Float32", "Float64")},
    "geometry_msgs/PoseStamped": "pose",
    "foxglove.PoseInFrame": "pose",
    "std_msgs/String": "text",
}
# A bare number could be a battery's charge.
_ABOUT_THE_ROBOT = re.compile("grip|claw|jaw|hand|finger|joint|action|command", re.IGNORECASE)


class MessageLocation(NamedTuple):
    part: str
    log_ns: int
    checksum: int  # tells apart messages that were logged at one time


@dataclass(eq=False)
class Topic:
    name: str
    kind: str
    role: Role
    frame_id: str
    problem: str | None = None  # why its images cannot be decoded
    lacks_colour_order: bool = False
    is_grey: bool = False
    value_names: dict[str, int] = field(default_factory=dict)  # with their places in a row of `values`
    # One for each message, in time order: a MessageLocation, a row of numbers, a text, or only the first calibration.
    values: list[Any] = field(default_factory=list)
    times_ns: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))


@dataclass(frozen=True)
class Scan:
    topics: tuple[Topic, ...]
    unread: dict[str, str]  # topic -> type
    content_hash: str
    unclosed: tuple[str, ...]  # the parts whose recorder died

    def having(self, *roles: Role) -> list[Topic]:
        return [topic for topic in self.topics if topic.role in roles]


@functools.lru_cache(maxsize=2)
def scan_bag(files: DatasetFiles, bag: Bag, signature: str) -> Scan:
    """Cached, because every question about an episode needs it. With `signature`, a changed bag is read again."""
    listed = listed_messages(files, bag)
    topics: dict[str, Topic] = {}
    clocks: dict[str, list[tuple[int, int]]] = defaultdict(list)
    unread, unclosed, count, hasher = {}, [], 0, hashlib.sha256()
    for path in bag.parts:
        with open_part(files, path) as part:
            unclosed += [] if part.is_closed else [path]
            for message in part.messages(None, None):
                count += 1
                if _is_wanted(message) and (stamp_ns := _add(topics, message, path)) is not None:
                    hasher.update(f"{message.topic} {message.log_ns} ".encode())
                    hasher.update(message.content)
                    clocks[message.topic].append((message.log_ns, stamp_ns))
                else:
                    is_known = message.encoding in ("cdr", "ros1")
                    unread[message.topic] = message.kind if is_known else f"{message.kind} in {message.encoding}"
    if unclosed and count < listed:  # the recorder did close it, so this is part of a copy
        raise Unreadable(
            f"{unclosed[0]} is truncated or damaged ({count:,} of the bag's {listed:,} messages are left). Copy it "
            f"again, or remove {bag.metadata} to read those"
        )
    if unclosed and not count:
        raise Unreadable(f"{unclosed[0]} was never closed, and holds no whole message")
    for topic in topics.values():
        _put_in_order(topic, *np.array(clocks[topic.name][: len(topic.values)], np.int64).T)
    unread = {name: kind for name, kind in unread.items() if name not in topics}
    return Scan(tuple(topics[name] for name in sorted(topics)), unread, hasher.hexdigest(), tuple(unclosed))


def _add(topics: dict[str, Topic], message: Message, part: str) -> int | None:
    """Returns its stamp, or None if it cannot be decoded."""
    if message.decode is None:
        return None
    try:
        body = message.decode(message.content)
        topic = topics.get(message.topic) or _new_topic(message, body)
        value = _value(topic, body, part, message)
    except (ValueError, TypeError, AttributeError, IndexError):
        if message.encoding == "json":  # nothing holds it to its schema
            return None
        raise
    if topic.role == "camera" and len(topic.values) == MAX_EPISODE_FRAMES:
        raise Unreadable(f"{part} is over the limit of {MAX_EPISODE_FRAMES:,} frames an episode")
    if topic.role != "calibration" or not topic.values:
        topic.values.append(value)
    topics[topic.name] = topic
    return _stamp_ns(body)


def _is_wanted(message: Message) -> bool:
    role = _ROLES.get(message.kind)
    if role == "numbers" and message.kind.startswith("std_msgs/"):
        return bool(_ABOUT_THE_ROBOT.search(message.topic))
    return role is not None and "robot_description" not in message.topic


def _new_topic(message: Message, body: Any) -> Topic:
    frame_id = getattr(getattr(body, "header", body), "frame_id", "")
    topic = Topic(message.topic, message.kind, _ROLES[message.kind], frame_id)
    if topic.role == "camera":
        topic.problem = images.why_unsupported(body)
        topic.lacks_colour_order = images.encoding_of(body) in ("8uc3", "8uc4")
        topic.is_grey = images.is_grey(body)
        topic.role = "depth" if images.is_depth(topic.name, images.encoding_of(body)) else "camera"
    return topic


def _value(topic: Topic, body: Any, part: str, message: Message) -> Any:
    if topic.role in ("camera", "depth"):
        return MessageLocation(part, message.log_ns, zlib.crc32(message.content))
    if topic.role in ("calibration", "text"):
        return body.data if topic.role == "text" else body
    # Drivers share /joint_states, each with its own joints in its own order.
    named = _named_numbers(topic.role, body)
    for name in named:
        topic.value_names.setdefault(name, len(topic.value_names))
    return np.array([named.get(name, np.nan) for name in topic.value_names], np.float64)


def _named_numbers(role: Role, body: Any) -> dict[str, float]:
    if role == "pose":
        at, turn = body.pose.position, body.pose.orientation
        return dict(zip(POSE_VALUES, (at.x, at.y, at.z, turn.x, turn.y, turn.z, turn.w), strict=True))
    if role == "numbers":
        numbers = np.ravel(body.data if hasattr(body, "data") else body.position)
        return {str(index): float(number) for index, number in enumerate(numbers)}
    if hasattr(body, "points"):  # a trajectory commands its last point
        return dict(zip(body.joint_names, body.points[-1].positions if body.points else (), strict=False))
    return dict(zip(body.name or map(str, range(len(body.position))), body.position, strict=False))


def _stamp_ns(body: Any) -> int:
    """0 where there is none."""
    stamp: Any = getattr(getattr(body, "header", None), "stamp", None) or getattr(body, "timestamp", None)
    if hasattr(stamp, "nanosec"):
        return int(stamp.sec) * 10**9 + int(stamp.nanosec)
    return getattr(stamp, "seconds", 0) * 10**9 + getattr(stamp, "nanos", 0)


def _put_in_order(topic: Topic, log_ns: NDArray[np.int64], stamps_ns: NDArray[np.int64]) -> None:
    # A stamp says when an image was taken, not when it arrived. But it may be unset, or on a device's own clock.
    ticking = len(np.unique(stamps_ns)) > len(stamps_ns) / 2 and stamps_ns.any()
    near = np.abs(stamps_ns - log_ns) < SAME_CLOCK_NS
    times_ns = np.where(near, stamps_ns, log_ns) if ticking and near.mean() > 0.5 else log_ns
    order = np.argsort(times_ns, kind="stable")
    topic.times_ns, topic.values = times_ns[order], [topic.values[index] for index in order]

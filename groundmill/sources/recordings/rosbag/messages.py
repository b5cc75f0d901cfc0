"""A bag's messages, and decoding them from CDR, ROS 1, protobuf and JSON."""

import base64
import functools
import json
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from groundmill.sources.base import require

Decoder = Callable[[bytes], Any]
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# What scripts leave out of JSON, since it has no defaults.
_JSON_DEFAULTS = {"format": "", "frame_id": "", "step": 0, "name": (), "K": [0] * 9, "P": [0] * 12}


@dataclass(frozen=True)
class Channel:
    topic: str
    kind: str  # its type, such as `sensor_msgs/Image`
    encoding: str
    definition: bytes = b""  # of the type, where the file has one


@dataclass(frozen=True)
class Message:
    topic: str
    kind: str
    encoding: str
    log_ns: int
    content: bytes
    decode: Decoder | None  # None for an encoding such as FlatBuffers


def message_of(channel: Channel, log_ns: int, content: bytes) -> Message:
    if content.startswith(_ZSTD_MAGIC):  # rosbag2 can compress each message
        content = require("zstandard", "ros").ZstdDecompressor().decompressobj().decompress(content)
    kind = channel.kind.replace("/msg/", "/")
    return Message(channel.topic, kind, channel.encoding, log_ns, content, _decoder(channel))


@functools.lru_cache(maxsize=256)
def _decoder(channel: Channel) -> Decoder | None:
    name = channel.kind.replace("/msg/", "/").replace("/", "/msg/")
    if channel.encoding == "json":
        return functools.partial(_from_json, is_image=name.endswith(("Image", "Video")))
    if channel.encoding == "protobuf" and name.startswith("foxglove."):
        schema = require("mcap.records", "ros").Schema(id=1, name=name, encoding="protobuf", data=channel.definition)
        return require("mcap_protobuf.decoder", "ros").DecoderFactory().decoder_for("protobuf", schema)
    if channel.encoding == "cdr" and name in _ros2_types().types:
        return lambda content: _ros2_types().deserialize_cdr(content, name)
    if channel.encoding == "ros1":
        return lambda content: _ros1_types(name, channel.definition).deserialize_ros1(content, name)
    return None


@functools.cache
def _ros2_types() -> Any:
    """The standard definitions, because bags from before ROS 2 Iron carry none."""
    typesys = require("rosbags.typesys", "ros")
    store = typesys.get_typestore(typesys.Stores.ROS2_HUMBLE)
    gripper_command = "float64 position\nfloat64 max_effort"
    store.register(typesys.get_types_from_msg(gripper_command, "control_msgs/msg/GripperCommand"))
    return store


@functools.lru_cache(maxsize=64)
def _ros1_types(name: str, definition: bytes) -> Any:
    """The bag's own definition wins, because a recorder may have added fields to a standard type."""
    typesys = require("rosbags.typesys", "ros")
    own = typesys.get_types_from_msg(definition.decode(), name) if definition else {}
    store = typesys.get_typestore(typesys.Stores.EMPTY)
    store.register(typesys.get_typestore(typesys.Stores.ROS1_NOETIC).fielddefs | own)
    return store


def _from_json(content: bytes, is_image: bool) -> Any:
    body = json.loads(content, object_hook=_json_object)
    if is_image:
        body.data = base64.b64decode(body.data) if isinstance(body.data, str) else bytes(body.data)
    return SimpleNamespace(**(_JSON_DEFAULTS | vars(body)))


def _json_object(fields: dict[str, Any]) -> SimpleNamespace:
    """Foxglove, rosbridge and ROS 2 each spell a time in their own way."""
    for seconds, nanos in (("sec", "nsec"), ("secs", "nsecs"), ("sec", "nanosec"), ("seconds", "nanos")):
        if fields.keys() == {seconds, nanos}:
            whole, part = int(fields[seconds]), int(fields[nanos])
            return SimpleNamespace(sec=whole, nanosec=part, seconds=whole, nanos=part)
    return SimpleNamespace(**fields)

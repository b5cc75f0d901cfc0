"""Finding bags, and reading the messages in their MCAP and SQLite files."""

import functools
import re
import shutil
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any

from groundmill.errors import GroundmillError, Unreadable, one_line
from groundmill.settings.yaml_files import parse_yaml
from groundmill.sources.base import require
from groundmill.sources.files.base import DatasetFiles

BAG_SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
METADATA_FILE = "metadata.yaml"
_METADATA_KEY = "rosbag2_bagfile_information"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


@dataclass(frozen=True)
class Bag:
    parts: tuple[str, ...]  # a long recording is split into files
    metadata: str | None = None


@dataclass(frozen=True)
class Message:
    topic: str
    kind: str  # its type, such as `sensor_msgs/Image`
    log_ns: int
    content: bytes
    decode: Callable[[bytes], Any] | None  # None for an encoding such as JSON


Query = Callable[[str | None, int | None], Iterator[Message]]  # every message, or those of one topic at one log time


def bag_files(files: DatasetFiles) -> list[str]:
    return files.find(*BAG_SUFFIXES, beside_chosen=files.chosen == METADATA_FILE)


def find_bags(files: DatasetFiles) -> dict[str, Bag]:
    """By episode. A folder with rosbag2's metadata is one bag, and any other file is one by itself."""
    by_folder = defaultdict(list)
    for path in bag_files(files):
        by_folder[path.rpartition("/")[0]].append(path)
    bags = {}
    for folder, paths in by_folder.items():
        metadata = str(PurePosixPath(folder, METADATA_FILE))
        names = [re.sub(r"(?i)\.(mcap|db3)(\.zstd)?$", "", path) for path in paths]
        if files.chosen not in paths and files.exists(metadata) and _METADATA_KEY.encode() in files.read(metadata):
            parts = [path for path in paths if f"{path}.zstd" not in paths]  # playing a bag leaves an unpacked copy
            bags[folder or names[0].removesuffix("_0")] = Bag(tuple(parts), metadata)
        else:
            for name, path in zip(names, paths, strict=True):
                bags[path if name in bags or name in by_folder else name] = Bag((path,))
    return bags


def check_whole(files: DatasetFiles, bag: Bag) -> None:
    """A missing part would otherwise pass for a shorter episode."""
    if bag.metadata is None:
        return
    try:
        listed = parse_yaml(files.read(bag.metadata), bag.metadata)[_METADATA_KEY]["relative_file_paths"]
    except (ValueError, KeyError, TypeError) as error:
        raise Unreadable(f"{bag.metadata} is damaged: it does not list the bag's files") from error
    if len(listed) > len(bag.parts):
        present = {PurePosixPath(path).name for path in bag.parts}
        absent = next(name for name in listed if PurePosixPath(name).name not in present)
        raise Unreadable(f"{bag.metadata} lists {absent}, which is missing")


@contextmanager
def open_part(files: DatasetFiles, path: str) -> Iterator[Query]:
    try:
        with ExitStack() as stack:
            unpacked = _unpack(files, path, stack) if path.lower().endswith(".zstd") else None
            if path.lower().removesuffix(".zstd").endswith(".mcap"):
                yield _mcap_query(stack.enter_context(unpacked.open("rb") if unpacked else files.open(path)))
            else:
                # Immutable, so that SQLite writes no journal beside the dataset.
                uri = (unpacked or files.local(path)).absolute().as_uri() + "?immutable=1"
                yield functools.partial(_from_sqlite, stack.enter_context(closing(sqlite3.connect(uri, uri=True))))
    except GroundmillError:
        raise
    except Exception as error:  # each of five libraries has its own
        raise Unreadable(f"{path} is truncated or damaged ({one_line(error)})") from error


def _unpack(files: DatasetFiles, path: str, stack: ExitStack) -> Path:
    unpacked = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="groundmill-")), "part")
    with files.open(path) as packed, unpacked.open("wb") as copy:
        shutil.copyfileobj(require("zstandard", "ros").ZstdDecompressor().stream_reader(packed), copy)
    return unpacked


def _mcap_query(file: IO[bytes]) -> Query:
    reader = require("mcap.reader", "ros").make_reader(file, validate_crcs=True)
    protobuf = require("mcap_protobuf.decoder", "ros").DecoderFactory()

    def query(topic: str | None, log_ns: int | None) -> Iterator[Message]:
        span = {} if log_ns is None else {"starting_at": log_ns, "ending_before": log_ns + 1}
        # In file order: putting a file without an index in time order would load it whole.
        for schema, channel, message in reader.iter_messages(topic and [topic], log_time_order=False, **span):
            if schema is None:
                continue
            decode = _ros_decoder(schema.name, channel.message_encoding)
            if channel.message_encoding == "protobuf" and schema.name.startswith("foxglove."):
                decode = protobuf.decoder_for("protobuf", schema)
            yield _message(channel.topic, schema.name, message.log_time, message.data, decode)

    return query


def _from_sqlite(database: sqlite3.Connection, topic: str | None, log_ns: int | None) -> Iterator[Message]:
    query = "SELECT name, type, serialization_format, timestamp, data FROM messages JOIN topics ON topic_id = topics.id"
    only, values = (" WHERE name = ? AND timestamp = ?", (topic, log_ns)) if topic else ("", ())
    for name, kind, encoding, time_ns, content in database.execute(query + only, values):
        yield _message(name, kind, time_ns, content, _ros_decoder(kind, encoding))


def _message(topic: str, kind: str, log_ns: int, content: bytes, decode: Callable[[bytes], Any] | None) -> Message:
    if content.startswith(_ZSTD_MAGIC):  # rosbag2 can compress each message
        content = require("zstandard", "ros").ZstdDecompressor().decompressobj().decompress(content)
    return Message(topic, kind.replace("/msg/", "/"), log_ns, content, decode)


@functools.lru_cache(maxsize=256)
def _ros_decoder(kind: str, encoding: str) -> Callable[[bytes], Any] | None:
    if encoding not in ("cdr", "ros1"):
        return None
    store, name = _types(encoding), kind.replace("/msg/", "/").replace("/", "/msg/")
    deserialize = store.deserialize_cdr if encoding == "cdr" else store.deserialize_ros1
    return (lambda content: deserialize(content, name)) if name in store.types else None


@functools.cache
def _types(encoding: str) -> Any:
    """The standard definitions, because bags from before ROS 2 Iron carry none."""
    typesys = require("rosbags.typesys", "ros")
    store = typesys.get_typestore(typesys.Stores.ROS2_HUMBLE if encoding == "cdr" else typesys.Stores.ROS1_NOETIC)
    gripper_command = "float64 position\nfloat64 max_effort"
    store.register(typesys.get_types_from_msg(gripper_command, "control_msgs/msg/GripperCommand"))
    return store

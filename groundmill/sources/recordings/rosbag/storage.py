"""Reading the messages in one file of a bag: MCAP, SQLite or ROS 1."""

import functools
import io
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import IO

from groundmill.errors import GroundmillError, Unreadable, one_line
from groundmill.sources.base import require
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.recordings.rosbag.messages import Channel, Message, message_of
from groundmill.sources.recordings.rosbag.unclosed import MCAP_MAGIC, ROS1_MAGIC, RecoveredIndex, mcap_channel

ROS2_SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")
ROS1_SUFFIXES = (".bag", ".bag.active")
JOURNAL_SUFFIX = "-wal"  # where SQLite holds the last messages until the recorder stops


@dataclass(frozen=True)
class Part:
    messages: Callable[[str | None, int | None], Iterator[Message]]  # all, or those of one topic at one log time
    bounds_ns: Callable[[], list[int]]  # log times that include the first and the last; empty if it has no message
    is_closed: bool = True


@contextmanager
def open_part(files: DatasetFiles, path: str) -> Iterator[Part]:
    try:
        with ExitStack() as stack:
            name = path.lower().removesuffix(".zstd")
            copy = _copy(files, path, stack) if name != path.lower() or files.exists(path + JOURNAL_SUFFIX) else None
            if name.endswith(".db3"):
                # Immutable, so that SQLite writes no journal beside the dataset.
                uri = copy.as_uri() if copy else files.local(path).absolute().as_uri() + "?immutable=1"
                yield _sqlite_part(stack.enter_context(closing(sqlite3.connect(uri, uri=True))))
                return
            file = stack.enter_context(copy.open("rb") if copy else files.open(path))
            if part := _mcap_part(file) if name.endswith(".mcap") else _ros1_part(file):
                yield part
            else:
                index = _recovered_index(files, path, files.stat(path))
                bounds_ns = [time_ns for _, *span_ns in index.blocks for time_ns in span_ns]
                yield Part(functools.partial(index.messages, file), lambda: bounds_ns, is_closed=False)
    except GroundmillError:
        raise
    except Exception as error:  # each of five libraries has its own
        raise Unreadable(f"{path} is truncated or damaged ({one_line(error)})") from error


def _copy(files: DatasetFiles, path: str, stack: ExitStack) -> Path:
    """Unpacked, and with its journal."""
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="groundmill-")), "part")
    for suffix in filter(lambda suffix: files.exists(path + suffix), ("", JOURNAL_SUFFIX)):
        with files.open(path + suffix) as file, Path(f"{copy}{suffix}").open("wb") as target:
            is_packed = (path + suffix).lower().endswith(".zstd")
            source = require("zstandard", "ros").ZstdDecompressor().stream_reader(file) if is_packed else file
            shutil.copyfileobj(source, target)
    return copy


@functools.lru_cache(maxsize=2)
def _recovered_index(files: DatasetFiles, path: str, stat: object) -> RecoveredIndex:
    """Cached, because it reads the whole file. With `stat`, one that has grown is read again."""
    with ExitStack() as stack:
        is_packed = path.lower().endswith(".zstd")
        file = stack.enter_context(_copy(files, path, stack).open("rb") if is_packed else files.open(path))
        return RecoveredIndex(file, ROS1_MAGIC if path.lower().endswith(ROS1_SUFFIXES) else MCAP_MAGIC)


def _mcap_part(file: IO[bytes]) -> Part | None:
    """None if it was never closed."""
    file.seek(max(file.seek(0, io.SEEK_END) - len(MCAP_MAGIC), len(MCAP_MAGIC)))
    if file.read() != MCAP_MAGIC:
        return None
    file.seek(0)
    reader = require("mcap.reader", "ros").make_reader(file, validate_crcs=True)

    def messages(topic: str | None, log_ns: int | None) -> Iterator[Message]:
        span = {} if log_ns is None else {"starting_at": log_ns, "ending_before": log_ns + 1}
        # In file order: putting a file without an index in time order would load it whole.
        for schema, channel, message in reader.iter_messages(topic and [topic], log_time_order=False, **span):
            yield message_of(mcap_channel(channel, schema), message.log_time, message.data)

    def bounds_ns() -> list[int]:
        if counted := getattr(reader.get_summary(), "statistics", None):
            return [counted.message_start_time, counted.message_end_time] if counted.message_count else []
        return [message.log_ns for message in messages(None, None)]

    return Part(messages, bounds_ns)


def _ros1_part(file: IO[bytes]) -> Part | None:
    """None if it was never closed."""
    library = require("rosbags.rosbag1.reader", "ros")
    if file.read(len(ROS1_MAGIC)) == ROS1_MAGIC and not library.Header.read(file).get_uint64("index_pos"):
        return None
    file.seek(0)
    reader = library.Reader(SimpleNamespace(exists=lambda: True, open=lambda _: file))  # it takes only a path
    reader.open()
    channels = {c.id: Channel(c.topic, c.msgtype, "ros1", c.msgdef.data.encode()) for c in reader.connections}

    def messages(topic: str | None, log_ns: int | None) -> Iterator[Message]:
        wanted = [connection for connection in reader.connections if topic in (None, connection.topic)]
        for connection, time_ns, content in reader.messages(wanted, log_ns, None if log_ns is None else log_ns + 1):
            yield message_of(channels[connection.id], time_ns, content)

    return Part(messages, lambda: [reader.start_time, reader.end_time] if reader.message_count else [])


def _sqlite_part(database: sqlite3.Connection) -> Part:
    query = "SELECT name, type, serialization_format, timestamp, data FROM messages JOIN topics ON topic_id = topics.id"

    def messages(topic: str | None, log_ns: int | None) -> Iterator[Message]:
        only, values = (" WHERE name = ? AND timestamp = ?", (topic, log_ns)) if topic else ("", ())
        for name, kind, encoding, time_ns, content in database.execute(query + only, values):
            yield message_of(Channel(name, kind, encoding), time_ns, content)

    def bounds_ns() -> list[int]:
        bounds = database.execute("SELECT min(timestamp), max(timestamp) FROM messages").fetchone()
        return [time_ns for time_ns in bounds if time_ns is not None]

    return Part(messages, bounds_ns)

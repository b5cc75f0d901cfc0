"""The whole messages of an MCAP file or a ROS 1 bag whose recorder died before it wrote the index.

Both formats are a run of records, most of them packed into chunks. The formats' own readers drop an unfinished chunk
or refuse the file, and a short recording may be nothing but that chunk.
"""

import bz2
import functools
import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from groundmill.errors import GroundmillError
from groundmill.sources.base import require
from groundmill.sources.recordings.rosbag.messages import Channel, Message, message_of

MCAP_MAGIC = b"\x89MCAP0\r\n"
ROS1_MAGIC = b"#ROSBAG V2.0\n"
_MCAP_SCHEMA, _MCAP_CHANNEL, _MCAP_MESSAGE, _MCAP_CHUNK = 3, 4, 5, 6
_ROS1_MESSAGE, _ROS1_CHUNK, _ROS1_CONNECTION = 2, 5, 7
Record = tuple[int, int, bytes]  # a message's channel, log time and content


class _End(Exception):
    """Nothing whole follows."""


class RecoveredIndex:
    """Where each record with messages starts, and the times that it spans. Made in one pass."""

    def __init__(self, file: IO[bytes], magic: bytes) -> None:
        self._is_mcap = magic == MCAP_MAGIC
        self._schemas: dict[int, Any] = {}
        self._channels: dict[int, Channel] = {}
        self.blocks: list[tuple[int, int, int]] = []  # offset, first and last log time
        file.seek(0)
        if not magic.startswith(file.read(len(magic))):
            raise ValueError("it does not begin as a bag does")
        with suppress(_End):
            while True:
                offset = file.tell()
                if times_ns := [log_ns for _, log_ns, _ in self._next(file)]:
                    self.blocks.append((offset, min(times_ns), max(times_ns)))

    def messages(self, file: IO[bytes], topic: str | None, at_ns: int | None) -> Iterator[Message]:
        for offset, first_ns, last_ns in self.blocks:
            if at_ns is None or first_ns <= at_ns <= last_ns:
                file.seek(offset)
                for number, log_ns, content in self._next(file):
                    channel = self._channels.get(number)
                    if channel and topic in (None, channel.topic) and at_ns in (None, log_ns):
                        yield message_of(channel, log_ns, content)

    def _next(self, file: IO[bytes]) -> list[Record]:
        """The messages of the next record."""
        try:
            return self._next_in_mcap(file) if self._is_mcap else self._next_in_ros1(file)
        except GroundmillError:
            raise
        except Exception as error:  # the file may break off anywhere, and each decompressor has its own error
            if getattr(error, "errno", None):
                raise
            raise _End from error

    def _in_chunk(self, content: bytes) -> list[Record]:
        found, chunk = [], io.BytesIO(content)
        with suppress(_End):
            while True:
                found += self._next(chunk)
        return found

    def _next_in_mcap(self, file: IO[bytes]) -> list[Record]:
        opcode, length = struct.unpack("<BQ", file.read(9))
        body = _up_to(file, length)
        if not opcode or (len(body) < length and opcode != _MCAP_CHUNK):  # a power cut can leave zeros
            raise _End
        if opcode == _MCAP_MESSAGE:
            channel, _, log_ns, _ = struct.unpack_from("<HIQQ", body)
            return [(channel, log_ns, body[22:])]
        records, stream = _mcap_library()
        if opcode == _MCAP_SCHEMA:
            schema = records.Schema.read(stream(io.BytesIO(body)))
            self._schemas[schema.id] = schema
        elif opcode == _MCAP_CHANNEL:
            found = records.Channel.read(stream(io.BytesIO(body)))
            self._channels[found.id] = mcap_channel(found, self._schemas.get(found.schema_id))
        elif opcode == _MCAP_CHUNK:
            checksum, name_length = struct.unpack_from("<II", body, 24)
            content = _decompressed(body[32 : 32 + name_length].decode(), body[40 + name_length :])
            if len(body) == length and checksum not in (0, zlib.crc32(content)):
                raise _End
            return self._in_chunk(content)
        return []

    def _next_in_ros1(self, file: IO[bytes]) -> list[Record]:
        library = require("rosbags.rosbag1.reader", "ros")
        header = library.Header.read(file)
        kind, start, length = header.get_uint8("op"), file.tell(), library.read_uint32(file)
        # Until a chunk is finished, its length is 0.
        body = _up_to(file, length or (2**32 if kind == _ROS1_CHUNK else 0))
        if kind == _ROS1_CHUNK:
            return self._in_chunk(_decompressed(header.get_string("compression"), body))
        if len(body) < length:
            raise _End
        if kind == _ROS1_CONNECTION:
            file.seek(start)
            about = library.Header.read(file)
            topic, definition = library.normalize(header.get_string("topic")), about["message_definition"]
            self._channels[header.get_uint32("conn")] = Channel(topic, about.get_string("type"), "ros1", definition)
        return [(header.get_uint32("conn"), header.get_time("time"), body)] if kind == _ROS1_MESSAGE else []


def mcap_channel(channel: Any, schema: Any) -> Channel:
    kind, definition = (schema.name, schema.data) if schema else ("no schema", b"")
    return Channel(channel.topic, kind, channel.message_encoding, definition)


@functools.cache
def _mcap_library() -> tuple[Any, Any]:
    return require("mcap.records", "ros"), require("mcap.data_stream", "ros").ReadDataStream


def _up_to(file: IO[bytes], length: int) -> bytes:
    """In pieces, because an unfinished record may state any length."""
    pieces = []
    while length and (piece := file.read(min(length, 2**24))):
        pieces.append(piece)
        length -= len(piece)
    return b"".join(pieces)


def _decompressed(compression: str, content: bytes) -> bytes:
    """As much as there is."""
    if compression == "zstd":
        return require("zstandard", "ros").ZstdDecompressor().decompressobj().decompress(content)
    if compression == "lz4":
        return require("lz4.frame", "ros").LZ4FrameDecompressor().decompress(content)
    return bz2.BZ2Decompressor().decompress(content) if compression == "bz2" else content

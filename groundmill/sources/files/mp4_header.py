"""An MP4's duration from its header alone. Given the whole file, FFmpeg also reads the first frames."""

import io
import struct
from contextlib import suppress
from typing import BinaryIO

import av

_MAX_BOXES = 8  # a plain file has three or four, and a fragmented one states no duration in its header
_MAX_HEADER_BYTES = 2**26


def stated_duration_s(file: BinaryIO) -> float | None:
    """Of the first video stream. None unless the file is a plain MP4 with a whole header."""
    with suppress(av.FFmpegError, struct.error, IndexError), av.open(io.BytesIO(_header(file)), "r", "mov") as header:
        stream = header.streams.video[0]
        if stream.duration and stream.time_base:
            return float(stream.duration * stream.time_base)
    return None


def _header(file: BinaryIO) -> bytes:
    """The `moov` box, which may come before or after the frames."""
    start = 0
    for _ in range(_MAX_BOXES):
        file.seek(start)
        size, kind, long_size = struct.unpack(">I4sQ", head := file.read(16))
        size = long_size if size == 1 else size
        if size < 8 or size > 2**48 or not kind.isalpha():
            break
        if kind == b"moov" and len(head) <= size <= _MAX_HEADER_BYTES:
            box = head + file.read(size - len(head))
            return b"" if b"mvex" in box else box  # the mark of a fragmented file
        start += size
    return b""

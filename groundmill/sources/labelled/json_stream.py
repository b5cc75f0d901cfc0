"""Streaming JSON within the limits. ijson has none, and its memory grows with the square of the nesting."""

import re
from collections.abc import Iterator
from typing import Any, BinaryIO

import ijson
import numpy as np

from groundmill.errors import BadText
from groundmill.util.text_files import MAX_NESTING, MAX_TEXT_BYTES, too_deep, too_large

_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_ESCAPE = re.compile(rb'\\[\\"]')


def items(file: BinaryIO, prefix: str, source: object, **options: Any) -> Iterator[Any]:
    """The values at an ijson prefix. The file may be of any size, but no one record may."""
    limited = _Limited(file, source, record_depth=len(prefix.split(".")) if prefix else 0)
    return ijson.items(limited, prefix, use_float=True, **options)


class _Limited:
    """Follows the brackets outside strings. What comes before a fault is still handed over."""

    def __init__(self, file: BinaryIO, source: object, record_depth: int) -> None:
        self._file, self._source, self._record_depth = file, source, record_depth
        self._depth = self._record_bytes = 0
        self._in_string, self._open_escape = False, b""
        self._fault: BadText | None = None

    def read(self, size: int) -> bytes:
        if self._fault:
            raise self._fault
        if not (chunk := self._file.read(size)):
            return chunk
        plain = _ESCAPE.sub(b"..", self._open_escape + chunk)[len(self._open_escape) :]
        self._open_escape = b"\\" if plain.endswith(b"\\") else b""
        codes = np.frombuffer(plain, np.uint8)
        in_string = np.logical_xor.accumulate(codes == ord('"')) ^ self._in_string
        places = np.flatnonzero(_STEPS[codes] * ~in_string)
        depths = self._depth + _STEPS[codes[places]].cumsum()
        if (depths > MAX_NESTING).any():
            self._fault = too_deep(self._source)
            return chunk[: places[(depths > MAX_NESTING).argmax()] + 1]
        between_records = places[depths <= self._record_depth]
        self._record_bytes += len(chunk)
        if len(between_records):
            self._record_bytes = len(chunk) - int(between_records[-1])
        if self._record_bytes > MAX_TEXT_BYTES:
            raise too_large(f"A record of {self._source}")
        self._in_string, self._depth = bool(in_string[-1]), int(depths[-1]) if len(depths) else self._depth
        return chunk

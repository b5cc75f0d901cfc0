"""The parts of remote files that were fetched, kept on disk for every process on this machine.

A pilot's episode is hashed by the driver and then decoded by several actors, and must cross the network once.
"""

import math
import os
import shutil
from bisect import bisect_left, bisect_right, insort
from contextlib import suppress
from pathlib import Path

import platformdirs

from groundmill.errors import BadInput
from groundmill.util.atomic import atomic_file

LIMIT_VARIABLE = "GROUNDMILL_REMOTE_CACHE_GIB"
DEFAULT_LIMIT_GIB = 32
MAX_SHARE_OF_FREE_DISK = 0.25
_TRIMS_PER_LIMIT = 16  # a trim lists the whole cache, so a process makes one only after adding this part of the limit

_bytes_until_trim = 0.0


class CachedRanges:
    """Of one version of one file. Each range is a file named START-STOP, so that no process needs a lock.

    A range that cannot be stored, or that another process has dropped, is only fetched again.
    """

    def __init__(self, key: str) -> None:
        self._root = platformdirs.user_cache_path("groundmill") / "remote"
        self._folder, self._limit_bytes = self._root / key, _limit_bytes()
        self._ranges: list[tuple[int, int]] = []
        with suppress(OSError):
            names = (name.partition("-") for name in os.listdir(self._folder) if not name.startswith("."))  # noqa: PTH208
            self._ranges = sorted((int(start), int(stop)) for start, _, stop in names)
        self._newest = (0, b"")  # in memory, for a disk that is full or read-only

    def read(self, position: int, count: int) -> bytes:
        """Up to `count` bytes. None at all if the first is not here."""
        start, content = self._newest
        if start <= position < start + len(content):
            return content[position - start : position - start + count]
        index = bisect_right(self._ranges, (position, math.inf)) - 1
        if index < 0 or self._ranges[index][1] <= position:
            return b""
        start, stop = self._ranges[index]
        with suppress(OSError), self._path(start, stop).open("rb", buffering=0) as file:
            if content := os.pread(file.fileno(), min(count, stop - position), position - start):
                with suppress(OSError):
                    os.utime(file.fileno())  # the range that was used longest ago is dropped first
                return content
        del self._ranges[index]
        return b""

    def run_before(self, position: int, enough: int) -> int:
        """How many bytes just before `position` were fetched, without a gap. It stops counting at `enough`."""
        start, index = position, bisect_left(self._ranges, (position, 0)) - 1
        while index >= 0 and self._ranges[index][1] >= start and position - start < enough:
            start, index = self._ranges[index][0], index - 1
        return min(position - start, enough)

    def next_start(self, position: int, default: int) -> int:
        index = bisect_right(self._ranges, (position, math.inf))
        return self._ranges[index][0] if index < len(self._ranges) else default

    def add(self, start: int, content: bytes) -> None:
        global _bytes_until_trim
        self._newest = start, content
        insort(self._ranges, (start, start + len(content)))
        if len(content) > self._limit_bytes:
            return
        with suppress(OSError):
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)  # the data may be private
            if (_bytes_until_trim := _bytes_until_trim - len(content)) < 0:
                _bytes_until_trim = _trim(self._root, self._limit_bytes, len(content))
            with atomic_file(self._path(start, start + len(content))) as draft:
                draft.write_bytes(content)

    def _path(self, start: int, stop: int) -> Path:
        return self._folder / f"{start}-{stop}"


def _limit_bytes() -> float:
    given = os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT_GIB
    with suppress(ValueError):
        if float(given) >= 0:
            return float(given) * 2**30
    raise BadInput(f"{LIMIT_VARIABLE} is {given!r}, and must be a number of GiB, such as {DEFAULT_LIMIT_GIB}.")


def _trim(root: Path, limit_bytes: float, new_bytes: int) -> float:
    """Makes room for `new_bytes`, and returns how many more this process may add before it trims again."""
    stored = []
    for path in root.glob("*/*"):
        with suppress(FileNotFoundError):
            status = path.stat()
            stored.append((status.st_mtime_ns, status.st_size, path))
    total_bytes = sum(size for _, size, _ in stored)
    limit_bytes = min(limit_bytes, (shutil.disk_usage(root).free + total_bytes) * MAX_SHARE_OF_FREE_DISK)
    for _, size, path in sorted(stored):
        if total_bytes + new_bytes <= limit_bytes * (1 - 1 / _TRIMS_PER_LIMIT):
            break
        path.unlink(missing_ok=True)
        total_bytes -= size
        with suppress(OSError):  # unless it holds other ranges
            path.parent.rmdir()
    return limit_bytes / _TRIMS_PER_LIMIT

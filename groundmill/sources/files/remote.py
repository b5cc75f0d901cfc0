"""What buckets and the hub have in common: one listing, and files that are read by range."""

import io
from abc import abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, BinaryIO

from groundmill.errors import GroundmillError
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.range_cache import CachedRanges
from groundmill.util.hashing import digest

MIN_REQUEST_BYTES = 2048  # a block of HDF5's metadata
SMALL_FILE_BYTES = 2**16  # fetched whole, since a second request would cost more
MAX_REQUEST_BYTES = 16 * 2**20
# A request reaches ahead by this share of what was read in one run before it. So jumping about a file wastes
# nothing, an episode inside a shared file at most this share, and reading on and on soon takes large requests.
READ_AHEAD_SHARE = 0.25


class RemoteFiles(DatasetFiles):
    """Asking whether a file exists or has changed costs no request. No credential is pickled."""

    is_remote = True
    _stats: dict[str, tuple[int, int]]
    _has_access = False

    @abstractmethod
    def _check_access(self, relative: str) -> None:
        """Raises `BadInput` if the file may not be read. Transfers none of it."""

    @abstractmethod
    def _download(self, relative: str, start: int, stop: int) -> bytes:
        """That range, or the whole file from a server that knows no ranges. Raises `GroundmillError`."""

    def _walk(self) -> Iterable[str]:
        return self._stats

    def _is_file(self, relative: str) -> bool:
        return relative in self._stats

    def _stat(self, relative: str) -> tuple[int, int]:
        return self._stats[relative]

    def _open(self, relative: str) -> BinaryIO:
        if not self._has_access:  # or the cache would hide a refusal until the work has begun
            self._check_access(relative)
            self._has_access = True
        url, stat = f"{self.location}/{relative}", self._stats[relative]
        ranges = _Ranges(url, stat[0], partial(self._download, relative), CachedRanges(digest(url, stat)))
        return _RemoteFile(ranges, MIN_REQUEST_BYTES)

    def prefetch(self, relative: str) -> None:
        with self.open(relative) as file:
            file.read(MAX_REQUEST_BYTES)  # after that much, reading ahead makes the requests large


class _Ranges(io.RawIOBase):
    """One remote file. An outage must fail the run, and not count against an episode."""

    def __init__(self, url: str, size: int, download: Callable[[int, int], bytes], cached: CachedRanges) -> None:
        self._url, self._size, self._download, self._cached = url, size, download, cached
        self._position = 0
        self.outage: GroundmillError | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:  # as a local file does, when a reader looks for the footer of a truncated one
            raise OSError(f"{self._url} is too short")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        content = self._next(len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def readall(self) -> bytes:
        return b"".join(iter(partial(self._next, self._size), b""))

    def _next(self, count: int) -> bytes:
        count = min(count, self._size - self._position, MAX_REQUEST_BYTES)
        if count <= 0:
            return b""
        if not (content := self._cached.read(self._position, count)):
            self._fetch(count)
            content = self._cached.read(self._position, count)
        self._position += len(content)
        return content

    def _fetch(self, count: int) -> None:
        if self.outage:
            raise self.outage
        start = self._position
        ahead = self._cached.run_before(start, int(MAX_REQUEST_BYTES / READ_AHEAD_SHARE)) * READ_AHEAD_SHARE
        # Python's buffer splits a long read in two, and asks for the last part by itself.
        wanted = count + MIN_REQUEST_BYTES * (count > MIN_REQUEST_BYTES)
        stop = min(start + max(wanted, int(ahead)), self._cached.next_start(start, self._size))
        if self._size <= SMALL_FILE_BYTES:
            start, stop = 0, self._size
        try:
            content = self._download(start, stop)
            if len(content) not in (stop - start, self._size):
                raise GroundmillError("the reply was cut short, or the file has changed since it was listed")
        except GroundmillError as error:
            self.outage = GroundmillError(f"{self._url} could not be read: {error}")
            raise self.outage from error
        self._cached.add(0 if len(content) == self._size else start, content)


class _RemoteFile(io.BufferedReader):
    raw: _Ranges

    def __exit__(self, *details: object) -> None:
        self.close()
        # FFmpeg and HDF5 can swallow an error from the file, or turn it into "damaged".
        if self.raw.outage:
            raise self.raw.outage

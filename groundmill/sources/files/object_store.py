"""A dataset on S3 or Google Cloud Storage."""

import functools
import io
import shutil
import tempfile
import weakref
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

import pyarrow as pa
from pyarrow import fs

from groundmill.errors import BadInput, GroundmillError, one_line
from groundmill.sources.files.base import DatasetFiles
from groundmill.util.object_stores import ADVICE, LISTING_PATIENCE_S, READING_PATIENCE_S, connect_store

STORE_PREFIXES = ("s3://", "gs://")
READ_AHEAD_BYTES = 2**20
CACHE_BYTES = 8 * 2**30  # of whole files on disk, for each dataset in each process


class ObjectStoreFiles(DatasetFiles):
    """Listed once. `open` reads ranges; `local` downloads to a temporary folder that is kept under `CACHE_BYTES`.

    No credential is pickled: each process finds its own.
    """

    def __init__(self, url: str) -> None:
        self._scheme, _, self._root = url.rstrip("/").partition("://")
        if not self._root:
            raise BadInput(f"{url} names no bucket.")
        try:
            store = connect_store(self._scheme, LISTING_PATIENCE_S)
            if "/" in self._root and store.get_file_info(self._root).is_file:
                self._choose(PurePosixPath(self._root))
            listed = store.get_file_info(fs.FileSelector(self._root, recursive=True, allow_not_found=True))
        except (OSError, pa.ArrowException) as error:
            raise BadInput(f"{url} cannot be listed ({one_line(error)}). {ADVICE[self._scheme]}") from error
        self.location = f"{self._scheme}://{self._root}"
        self._stats = {each.path[len(self._root) + 1 :]: (each.size, each.mtime_ns) for each in listed if each.is_file}
        if not self._stats:
            raise BadInput(f"{url} does not exist, or holds no file. Check the bucket's name and the path.")

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in super().__getstate__().items() if name not in ("_store", "_downloads")}

    def _choose(self, file: PurePosixPath) -> None:
        # COCO and its kin keep annotations/ beside the folders of images.
        beside = file.parent.name.lower() == "annotations" and len(file.parts) > 2
        folder = file.parent.parent if beside else file.parent
        self._root, self.chosen = str(folder), str(file.relative_to(folder))

    @functools.cached_property
    def _store(self) -> Any:
        return connect_store(self._scheme, READING_PATIENCE_S)

    @functools.cached_property
    def _downloads(self) -> "_LocalCopies":
        return _LocalCopies()

    def _walk(self) -> Iterable[str]:
        return self._stats

    def _is_file(self, relative: str) -> bool:
        return relative in self._stats

    def _stat(self, relative: str) -> tuple[int, int]:
        return self._stats[relative]

    def _open(self, relative: str) -> BinaryIO:
        ranges = _Ranges(self._store, f"{self._scheme}://{self._root}/{relative}", self._stats[relative][0])
        return _RemoteFile(ranges, READ_AHEAD_BYTES)

    def _fetch(self, relative: str) -> Path:
        with self._open(relative) as file:
            return self._downloads.copy_of(relative, file, self._stats[relative][0])


class _Ranges(io.RawIOBase):
    """One object, read by a request for each range. An outage must fail the run, and not count against an episode."""

    def __init__(self, store: Any, url: str, size: int) -> None:
        self._store, self._url, self._size = store, url, size
        self._remote: Any = None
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
        return self._next(self._size)

    def _next(self, count: int) -> bytes:
        count = min(count, self._size - self._position)
        if count <= 0:
            return b""
        if self.outage:
            raise self.outage
        try:
            if self._remote is None:
                self._remote = self._store.open_input_file(self._url.partition("://")[2])
            content = self._remote.read_at(count, self._position)
            if len(content) != count:
                raise OSError("the reply was cut short, or the file has changed since it was listed")
        except (OSError, ValueError, pa.ArrowException) as error:  # a GCS file that cannot connect says it is closed
            self.outage = GroundmillError(f"{self._url} could not be read: {one_line(error)}")
            raise self.outage from error
        self._position += count
        return content


class _RemoteFile(io.BufferedReader):
    raw: _Ranges

    def __exit__(self, *details: object) -> None:
        self.close()
        # FFmpeg and HDF5 can swallow an error from the file, or turn it into "damaged".
        if self.raw.outage:
            raise self.raw.outage


class _LocalCopies:
    """Whole files. The one used longest ago goes first, and the folder goes with this object or its process."""

    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="groundmill-"))
        self._sizes: dict[str, int] = {}
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)

    def copy_of(self, relative: str, remote: BinaryIO, size: int) -> Path:
        path = self._folder / relative
        if self._sizes.pop(relative, None) is None:
            try:
                while self._sizes and sum(self._sizes.values()) + size > CACHE_BYTES:
                    oldest = next(iter(self._sizes))
                    del self._sizes[oldest]
                    (self._folder / oldest).unlink()
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as copy:
                    shutil.copyfileobj(remote, copy, 16 * READ_AHEAD_BYTES)
            except OSError as error:  # a full disk is no fault of the episode's
                raise GroundmillError(f"{relative} could not be downloaded to {self._folder}: {error}") from error
        self._sizes[relative] = size
        return path

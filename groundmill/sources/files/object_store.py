"""A dataset on S3 or Google Cloud Storage."""

import functools
import shutil
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
from pyarrow import fs

from groundmill.errors import BadInput, GroundmillError, one_line
from groundmill.sources.files.base import folder_and_file
from groundmill.sources.files.remote import MAX_REQUEST_BYTES, RemoteFiles
from groundmill.util.object_stores import ADVICE, LISTING_PATIENCE_S, READING_PATIENCE_S, bucket_region, connect_store

STORE_PREFIXES = ("s3://", "gs://")
CACHE_BYTES = 8 * 2**30  # of whole files on disk, for each dataset in each process
_STORE_ERRORS = (OSError, ValueError, pa.ArrowException)  # a GCS file that cannot connect says that it is closed


class ObjectStoreFiles(RemoteFiles):
    """`local` downloads to a temporary folder that is kept under `CACHE_BYTES`."""

    def __init__(self, url: str) -> None:
        self._scheme, _, self._root = url.rstrip("/").partition("://")
        if not self._root:
            raise BadInput(f"{url} names no bucket.")
        bucket, _, key = self._root.partition("/")
        try:
            self._region = bucket_region(bucket) if self._scheme == "s3" else None
            store = connect_store(self._scheme, LISTING_PATIENCE_S, self._region)
            with suppress(OSError):  # a key that is limited to `PREFIX/` may not ask about `PREFIX`
                if key and store.get_file_info(self._root).is_file:
                    folder, self.chosen = folder_and_file(key)
                    self._root = f"{bucket}/{folder}".rstrip("/")
            listed = store.get_file_info(fs.FileSelector(self._root, recursive=True, allow_not_found=True))
        except (OSError, pa.ArrowException) as error:
            raise BadInput(f"{url} cannot be listed ({one_line(error)}). {ADVICE[self._scheme]}") from error
        self.location = f"{self._scheme}://{self._root}"
        self._stats = {each.path[len(self._root) + 1 :]: (each.size, each.mtime_ns) for each in listed if each.is_file}
        if not self._stats:
            raise BadInput(f"{url} does not exist, or holds no file. Check the bucket's name and the path.")

    def __getstate__(self) -> dict[str, object]:
        of_this_process = ("_store", "_object", "_downloads")
        return {name: value for name, value in super().__getstate__().items() if name not in of_this_process}

    @functools.cached_property
    def _store(self) -> Any:
        return connect_store(self._scheme, READING_PATIENCE_S, self._region)

    @functools.cached_property
    def _object(self) -> Any:
        """Opens an object by its path. The last few stay open, since opening one takes a request."""
        return functools.lru_cache(maxsize=8)(self._store.open_input_file)

    @functools.cached_property
    def _downloads(self) -> "_LocalCopies":
        return _LocalCopies()

    def _check_access(self, relative: str) -> None:
        try:
            self._object(f"{self._root}/{relative}")
        except _STORE_ERRORS as error:
            problem = f"{self.location} is listed, but its files cannot be read ({one_line(error)})."
            raise BadInput(f"{problem} {ADVICE[self._scheme]}") from error

    def _download(self, relative: str, start: int, stop: int) -> bytes:
        try:
            return self._object(f"{self._root}/{relative}").read_at(stop - start, start)
        except _STORE_ERRORS as error:
            self._object.cache_clear()
            raise GroundmillError(one_line(error)) from error

    def _fetch(self, relative: str) -> Path:
        with self._open(relative) as file:
            return self._downloads.copy_of(relative, file, self._stats[relative][0])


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
                    shutil.copyfileobj(remote, copy, MAX_REQUEST_BYTES)
            except OSError as error:  # a full disk is no fault of the episode's
                raise GroundmillError(f"{relative} could not be downloaded to {self._folder}: {error}") from error
        self._sizes[relative] = size
        return path

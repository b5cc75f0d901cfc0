"""A dataset on S3 or Google Cloud Storage."""

import functools
import io
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

import pyarrow as pa
from pyarrow import fs

from groundmill.errors import BadInput, GroundmillError, brief
from groundmill.sources.files import DatasetFiles

STORE_PREFIXES = ("s3://", "gs://")
GCE_OPT_IN = "GROUNDMILL_GCE_METADATA"
READ_AHEAD_BYTES = 2**20
CACHE_BYTES = 8 * 2**30  # of whole files on disk, for each dataset in each process
LISTING_PATIENCE_S = 3  # someone is waiting to hear that the address is wrong
READING_PATIENCE_S = 30

_ADVICE = {
    "s3": "Check the bucket, AWS_REGION, AWS_ENDPOINT_URL and your keys. "
    "To use this machine's own role, set AWS_EC2_METADATA_DISABLED=false.",
    "gs": "Check the bucket and GOOGLE_APPLICATION_CREDENTIALS. "
    f"To use this machine's own service account, set {GCE_OPT_IN}=true.",
}


def s3_options(patience_s: int) -> dict[str, Any]:
    """Also stops the SDK from asking a metadata address for a role or a region, which only a variable can do."""
    opted_in = os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "false"
    if not opted_in:
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    for variable, name in (("AWS_SHARED_CREDENTIALS_FILE", "credentials"), ("AWS_CONFIG_FILE", "config")):
        if (path := Path.home() / ".aws" / name).is_file():  # named, for workers that have another home
            os.environ.setdefault(variable, str(path))
    # A container's role comes from a metadata address too, and that variable does not cover it.
    container_role = any(name.startswith("AWS_CONTAINER_CREDENTIALS_") for name in os.environ)
    has_keys = bool(os.environ.get("AWS_ACCESS_KEY_ID") and os.environ.get("AWS_SECRET_ACCESS_KEY"))
    return {
        "anonymous": container_role and not (opted_in or has_keys),
        "region": os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or "us-east-1",
        "connect_timeout": patience_s,
        "retry_strategy": fs.AwsStandardS3RetryStrategy(max_attempts=2 if patience_s <= LISTING_PATIENCE_S else 5),
        **_endpoint(os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL"), "https"),
    }


def gcs_options(patience_s: int) -> dict[str, Any]:
    """Anonymous without a credentials file, because the client would go on to ask a metadata address."""
    emulator = os.environ.get("STORAGE_EMULATOR_HOST")
    signs_in = not emulator and (_name_google_credentials() or os.environ.get(GCE_OPT_IN, "").lower() == "true")
    return {"anonymous": not signs_in, "retry_time_limit": timedelta(seconds=patience_s), **_endpoint(emulator, "http")}


def _name_google_credentials() -> bool:
    """Once the variable names a file, the client tries nothing else, and workers with another home find it."""
    named = os.environ.get("GOOGLE_APPLICATION_CREDENTIALS")
    gcloud = Path(os.environ.get("CLOUDSDK_CONFIG") or Path.home() / ".config" / "gcloud")
    path = Path(named or gcloud / "application_default_credentials.json")
    if path.is_file():
        os.environ["GOOGLE_APPLICATION_CREDENTIALS"] = str(path.absolute())
    elif named:
        raise BadInput(f"GOOGLE_APPLICATION_CREDENTIALS names {named}, which does not exist.")
    return path.is_file()


def _endpoint(url: str | None, default_scheme: str) -> dict[str, str]:
    scheme, _, address = (url or "").rstrip("/").rpartition("://")
    return {"scheme": scheme or default_scheme, "endpoint_override": address} if address else {}


def _connect(scheme: str, patience_s: int) -> Any:
    return fs.S3FileSystem(**s3_options(patience_s)) if scheme == "s3" else fs.GcsFileSystem(**gcs_options(patience_s))


class ObjectStoreFiles(DatasetFiles):
    """Listed once. `open` reads ranges; `local` downloads to a temporary folder that is kept under `CACHE_BYTES`.

    No credential is pickled: each process finds its own.
    """

    def __init__(self, url: str) -> None:
        self._scheme, _, self._root = url.rstrip("/").partition("://")
        if not self._root:
            raise BadInput(f"{url} names no bucket.")
        try:
            store = _connect(self._scheme, LISTING_PATIENCE_S)
            if "/" in self._root and store.get_file_info(self._root).is_file:
                self._choose(PurePosixPath(self._root))
            listed = store.get_file_info(fs.FileSelector(self._root, recursive=True, allow_not_found=True))
        except (OSError, pa.ArrowException) as error:
            raise BadInput(f"{url} cannot be listed ({brief(error)}). {_ADVICE[self._scheme]}") from error
        self.location = f"{self._scheme}://{self._root}"
        self._stats = {each.path[len(self._root) + 1 :]: (each.size, each.mtime_ns) for each in listed if each.is_file}
        if not self._stats:
            raise BadInput(f"{url} does not exist, or holds no file. Check the bucket's name and the path.")

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in super().__getstate__().items() if name not in ("_store", "_downloads")}

    def _choose(self, file: PurePosixPath) -> None:
        # COCO and its kin keep annotations/ beside the folders of pictures.
        beside = file.parent.name.lower() == "annotations" and len(file.parts) > 2
        folder = file.parent.parent if beside else file.parent
        self._root, self.chosen = str(folder), str(file.relative_to(folder))

    @functools.cached_property
    def _store(self) -> Any:
        return _connect(self._scheme, READING_PATIENCE_S)

    @functools.cached_property
    def _downloads(self) -> "_Downloads":
        return _Downloads()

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
            self.outage = GroundmillError(f"{self._url} could not be read: {brief(error)}")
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


class _Downloads:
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

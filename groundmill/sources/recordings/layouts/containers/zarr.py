"""Zarr v2 and v3, as a folder or a zip. Groups are walked here, so that no codec is built before it is checked."""

import functools
import glob
import posixpath
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np

from groundmill.errors import Unreadable
from groundmill.sources.base import require
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.recordings.layouts.containers import ROOT
from groundmill.sources.recordings.layouts.containers.tree import Node, Tree, check_bytes, from_json
from groundmill.util.text_files import parse_json

zarr = require("zarr", "zarr")

_METADATA = ("zarr.json", ".zarray", ".zgroup")
_IMAGE_CODECS = {f"imagecodecs_{name}" for name in ("jpegxl", "jpeg2k", "jpeg", "png", "webp")}
# Listed, and not merely cleared of `pickle`: any installed package can register a codec.
_PLAIN_CODECS = set(
    "blosc zlib gzip bz2 lzma zstd lz4 delta shuffle fixedscaleoffset quantize bitround packbits crc32 crc32c adler32 "
    "fletcher32 vlen-utf8 vlen-bytes bytes transpose sharding_indexed".split()
)


def open_zarr(files: DatasetFiles, path: str, stack: ExitStack) -> Node:
    is_zip = path.lower().endswith(".zip")
    node = _node(_open_zip(files, path, files.stat(path)) if is_zip else _Folder(files, path), "")
    if node is None:
        raise Unreadable(f"{path} is missing, or is not a Zarr store")
    return node


class _Folder:
    def __init__(self, files: DatasetFiles, path: str) -> None:
        self.path, self._files, self._prefix = path, files, "" if path == ROOT else f"{path}/"

    def read(self, key: str) -> bytes | None:
        return self._files.read(self._prefix + key) if self._files.exists(self._prefix + key) else None

    def members(self, group: str) -> list[str]:
        folder = glob.escape(self._prefix + group)
        found = (path for name in _METADATA for path in self._files.glob(posixpath.join(folder, "*", name)))
        return [path.split("/")[-2] for path in found]


class _Zip:
    def __init__(self, files: DatasetFiles, path: str) -> None:
        self.path, self._archive = path, zipfile.ZipFile(files.open(path))
        self._nodes = {posixpath.dirname(n) for n in self._archive.namelist() if posixpath.basename(n) in _METADATA}
        self._root = min(self._nodes, key=len, default="")  # zipping the folder itself adds a level

    def read(self, key: str) -> bytes | None:
        try:
            member = self._archive.getinfo(posixpath.join(self._root, key))
        except KeyError:
            return None
        check_bytes([member.file_size], np.dtype(np.uint8), f"{key} in {self.path}")
        return self._archive.read(member)

    def members(self, group: str) -> list[str]:
        folder = posixpath.join(self._root, group).rstrip("/")
        return sorted(posixpath.basename(node) for node in self._nodes if node and posixpath.dirname(node) == folder)


@functools.lru_cache(maxsize=1)
def _open_zip(files: DatasetFiles, path: str, stat: object) -> _Zip:
    """Kept open, because its directory has an entry for each image and takes seconds to read."""
    return _Zip(files, path)


def _node(store: _Folder | _Zip, key: str) -> Node | None:
    def parsed(name: str) -> dict[str, Any] | None:
        content = store.read(posixpath.join(key, name))
        return None if content is None else parse_json(content, posixpath.join(store.path, key, name))

    metadata = next((found for name in _METADATA if (found := parsed(name)) is not None), None)
    if metadata is None:
        return None
    if "shape" in metadata:
        return _ZarrArray(store, key, metadata)
    attributes = metadata.get("attributes") or parsed(".zattrs") or {}

    def child(name: str) -> Node | None:
        member = _node(store, posixpath.join(key, name)) if name and "/" not in name else None
        return from_json(attributes.get(name)) if member is None else member

    return Tree(lambda: [*store.members(key), *attributes], child)


def _codecs(metadata: dict[str, Any]) -> Iterator[str]:
    listed = (metadata.get(field) or () for field in ("filters", "codecs", "index_codecs"))
    for codec in filter(None, [metadata.get("compressor"), *(codec for codecs in listed for codec in codecs)]):
        codec = {"name": codec} if isinstance(codec, str) else codec
        yield from (codec[field].removeprefix("numcodecs.") for field in ("id", "name") if field in codec)
        if "id" in (inner := codec.get("configuration") or {}):
            yield inner["id"]
        yield from _codecs(inner)


class _ZarrArray:
    def __init__(self, store: _Folder | _Zip, key: str, metadata: dict[str, Any]) -> None:
        codecs = set(_codecs(metadata))
        if refused := sorted(codecs - _PLAIN_CODECS - _IMAGE_CODECS):
            raise Unreadable(f"{key} in {store.path} uses the codec {refused[0]}, which is never run")
        if images := codecs & _IMAGE_CODECS:
            require("imagecodecs.numcodecs", "zarr").register_codecs(images, verbose=False)
        self._store, self._key = store, key
        self._array = zarr.Array.from_dict(zarr.storage.StorePath(_ReadOnlyStore(store), key), metadata)
        self.shape, self.dtype = self._array.shape, self._array.dtype
        check_bytes(self._array.chunks, self.dtype, f"a chunk of {key} in {store.path}")

    def __getitem__(self, rows: slice | tuple[()]) -> Any:
        return self._array[rows]

    def stored_row(self, row: int) -> bytes | None:
        """Its compressed bytes, where each row is a chunk; blank if that chunk was never written."""
        if self._array.shards or self._array.chunks != (1, *self.shape[1:]):
            return None
        chunk = self._array.metadata.encode_chunk_key((row, *[0] * (len(self.shape) - 1)))
        return self._store.read(posixpath.join(self._key, chunk)) or b""


class _ReadOnlyStore(zarr.storage.MemoryStore):  # type: ignore[name-defined]
    """Zarr's own byte-range logic, over values that are fetched when asked for."""

    def __init__(self, store: _Folder | _Zip) -> None:
        super().__init__(read_only=True)
        self._source = store

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        if (content := self._source.read(key)) is None:
            return None
        in_memory = zarr.storage.MemoryStore({key: prototype.buffer.from_bytes(content)})
        return await in_memory.get(key, prototype, byte_range)

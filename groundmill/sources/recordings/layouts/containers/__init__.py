"""Files that hold named arrays. Each module opens one kind as a `Tree`, and reads no array until it is indexed."""

from contextlib import ExitStack

from groundmill.errors import Unreadable, as_unreadable
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.recordings.layouts.containers import hdf5, numpy, parquet, text
from groundmill.sources.recordings.layouts.containers.tree import Node

# In the order in which they are likely to be an episode's own file.
KINDS = {
    ".hdf5": "hdf5",
    ".h5": "hdf5",
    ".zarr": "zarr",
    ".zarr.zip": "zarr",
    ".parquet": "parquet",
    ".npz": "npz",
    ".json": "json",
    ".jsonl": "json",
    ".csv": "csv",
    ".npy": "npy",
    ".txt": "text",
}
ROOT = "."  # the dataset's own folder, where that is a Zarr store
ZARR_MARKERS = (".zgroup", "zarr.json")


def _open_zarr(files: DatasetFiles, path: str, stack: ExitStack) -> Node:
    from groundmill.sources.recordings.layouts.containers.zarr import open_zarr  # late, since Zarr is an extra

    return open_zarr(files, path, stack)


_OPENERS = {
    "hdf5": hdf5.open_hdf5,
    "zarr": _open_zarr,
    "parquet": parquet.open_parquet,
    "npz": numpy.open_npz,
    "npy": numpy.open_npy,
    "json": text.open_json,
    "csv": text.open_csv,
    "text": text.open_text,
}


def suffix_of(path: str) -> str:
    """In lower case; blank for a file that is no container."""
    lower = path.lower()
    return next((suffix for suffix in KINDS if lower.endswith(suffix)), "")


def kind_of(path: str) -> str:
    """A Zarr store is a folder, and may have any name."""
    return KINDS.get(suffix_of(path), "zarr")


def is_zarr_folder(files: DatasetFiles, path: str) -> bool:
    return any(files.exists(f"{path}/{marker}") for marker in ZARR_MARKERS)


def open_container(files: DatasetFiles, path: str, stack: ExitStack) -> Node:
    """It can be read until `stack` closes."""
    kind = kind_of(path)
    if (stat := files.stat(path)) and not stat[0] and kind != "text":
        raise Unreadable(f"{path} is empty")
    with as_unreadable(path):
        return _OPENERS[kind](files, path, stack)

"""Which episodes a layout finds in a dataset."""

import itertools
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from natsort import natsorted
from numpy.typing import NDArray

from groundmill.errors import Unreadable, as_unreadable
from groundmill.settings.layout import Layout
from groundmill.settings.workspace import SETTINGS_FILE
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.recordings.layouts import containers
from groundmill.sources.recordings.layouts.containers.tree import Node, Tree, as_text, check_bytes, find
from groundmill.sources.recordings.layouts.places import match

Item = TypeVar("Item")


@dataclass(frozen=True, slots=True)
class Entry:
    """Where one episode is. Signatures hash its `repr`, so no name in it may change."""

    path: str
    names: dict[str, str]  # what the layout's placeholders stand for
    part: str = ""  # its name within a file of many
    group: str = ""
    rows: range | None = None
    file_rows: int = 0  # arrays that are shorter than this have no row for each frame
    problem: str | None = None  # why the file's episodes could not be listed

    @property
    def id(self) -> str:
        suffix = containers.suffix_of(self.path)
        stem = self.path[: -len(suffix)] if suffix else posixpath.splitext(self.path)[0]
        return posixpath.normpath(posixpath.join(stem, self.part))


def dataset_paths(files: DatasetFiles) -> list[str]:
    """Every file, but a Zarr store as one path, and nothing of a workspace's lake."""
    if not files.chosen and containers.is_zarr_folder(files, containers.ROOT):
        return [containers.ROOT]
    paths = files.find(beside_chosen=True)
    stores = {posixpath.dirname(path) for path in paths if posixpath.basename(path) in containers.ZARR_MARKERS}
    workspaces = [posixpath.dirname(path) for path in paths if posixpath.basename(path) == SETTINGS_FILE]
    lakes = tuple(posixpath.join(folder, "lake/") for folder in ("", *workspaces))

    def store_or_file(path: str) -> str:
        return next((top for top in itertools.accumulate(path.split("/"), posixpath.join) if top in stores), path)

    kept = [path for path in paths if path == files.chosen or not path.startswith(lakes)]
    return list(dict.fromkeys(map(store_or_file, kept))) if stores else kept


def matching_files(files: DatasetFiles, paths: Sequence[str], patterns: Sequence[str]) -> Iterator[Entry]:
    for path in [files.chosen] if files.chosen else paths:
        if found := [names for pattern in patterns if (names := match(pattern, path)) is not None]:
            yield Entry(path, found[0])


def episodes_in(files: DatasetFiles, file: Entry, layout: Layout) -> list[Entry]:
    """A file that cannot be parted into episodes is one episode, with a problem."""
    if not (key := layout.groups or layout.episode_ends or layout.episode_column):
        return [file]
    try:
        with ExitStack() as stack, as_unreadable(file.path):
            root = containers.open_container(files, file.path, stack)
            if layout.groups:
                parts = _groups(root, key.strip("/"), file)
            else:
                parts = _stretches(_values(root, key, file.path), file, are_ends=bool(layout.episode_ends))
        return parts or [replace(file, problem=f"{file.path} holds no episode at {key}")]
    except Unreadable as error:
        return [replace(file, problem=str(error))]


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """A sample from all over, since a dataset's first files are often alike."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(count, len(items))).astype(int)]


def _groups(root: Node, pattern: str, file: Entry) -> list[Entry]:
    steps = pattern.split("/")
    groups = [""]
    for step in steps:
        parents = [(key, node) for key in groups if isinstance(node := find(root, key), Tree)]
        groups = [posixpath.join(key, n) for key, node in parents for n in node.names() if match(step, n) is not None]
    fixed = next((count for count, step in enumerate(steps) if "*" in step or "{" in step), 0)
    return [
        replace(file, names=file.names | (match(pattern, key) or {}), part=key.split("/", fixed)[-1], group=key)
        for key in natsorted(groups)
    ]


def _values(root: Node, key: str, path: str) -> NDArray:
    array = find(root, key.strip("/"))
    if array is None or isinstance(array, Tree):
        raise Unreadable(f"{path} has no array {key}")
    check_bytes(array.shape, array.dtype, f"{key} in {path}")
    return np.ravel(array[()])


def _stretches(values: NDArray, file: Entry, *, are_ends: bool) -> list[Entry]:
    if not len(values):
        return []
    ends = values.astype(int).tolist() if are_ends else [*(np.flatnonzero(values[1:] != values[:-1]) + 1), len(values)]
    stretches = [range(start, end) for start, end in itertools.pairwise([0, *ends])]
    if any(rows.stop < rows.start for rows in stretches):
        raise Unreadable(f"{file.path} has episode ends that do not rise")
    labels = [str(n) if are_ends else _label(values[rows.start]) for n, rows in enumerate(stretches)]
    if len(set(labels)) < len(labels):
        raise Unreadable(f"{file.path} has the rows of different episodes mixed together")
    return [
        replace(file, names=file.names | {"index": label}, part=label, rows=rows, file_rows=ends[-1])
        for label, rows in zip(labels, stretches, strict=True)
    ]


def _label(value: object) -> str:
    return as_text(value) or str(value).removesuffix(".0")

"""One episode's open files, and the arrays at a layout's places in them."""

import itertools
import math
import posixpath
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from groundmill.errors import Unreadable, as_unreadable
from groundmill.records.recording import MAX_EPISODE_FRAMES
from groundmill.sources.files.base import DatasetFiles, leads_outside
from groundmill.sources.recordings.layouts.containers import is_zarr_folder, open_container
from groundmill.sources.recordings.layouts.containers.tree import Array, Node, Tree, as_text, check_bytes, find, leaves
from groundmill.sources.recordings.layouts.listing import Entry
from groundmill.sources.recordings.layouts.places import Place

_BLOCK_BYTES = 2**25
_BLOCK_ROWS = 256
_KEYS_SHOWN = 12


class Absent(Unreadable):
    """A file or key is not there, which is less grave than its being damaged."""


@dataclass(frozen=True)
class Rows:
    """An episode's own part of an array."""

    array: Array
    path: str
    name: str  # for messages
    rows: range | None = None  # None: all of it
    values: slice | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        """Before `values` are picked."""
        return self.array.shape if self.rows is None else (len(self.rows), *self.array.shape[1:])

    @property
    def may_hold_files(self) -> bool:
        """A string of bytes in each row, such as a JPEG. Older OpenCV gives it as a column."""
        is_flat = len(self.shape) == 2 or self.shape[2:] == (1,)
        return is_flat if self.array.dtype == np.uint8 else self.array.dtype.kind in "OSV"

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 1

    def read(self, start: int = 0, stop: int | None = None) -> NDArray:
        """A lone value is one row."""
        wanted = (range(len(self)) if self.rows is None else self.rows)[start:stop]
        if len(wanted) > MAX_EPISODE_FRAMES:
            raise Unreadable(f"{self.name} has {len(wanted):,} rows, over the limit of {MAX_EPISODE_FRAMES:,}")
        check_bytes((len(wanted), *self.shape[1:]), self.array.dtype, self.name)
        with as_unreadable(self.name):
            block = np.atleast_1d(self.array[wanted.start : wanted.stop] if self.shape else self.array[()])
        if self.values is None:
            return block
        if (width := math.prod(block.shape[1:])) < self.values.stop:
            raise Unreadable(f"{self.name} has only {width} values in a row")
        return block.reshape(len(block), width)[:, self.values]

    def numbers(self, start: int = 0, stop: int | None = None) -> NDArray[np.float64]:
        try:
            return self.read(start, stop).astype(np.float64)
        except (ValueError, TypeError) as error:
            raise Unreadable(f"{self.name} is not a table of numbers") from error

    def texts(self) -> list[str]:
        with as_unreadable(self.name):
            return [as_text(cell) for cell in self.read().reshape(len(self), -1)[:, 0]] if len(self) else []

    def content(self) -> Iterator[bytes]:
        """For hashing, a little at a time."""
        stored_row = getattr(self.array, "stored_row", None)
        rows = range(len(self)) if self.rows is None else self.rows
        with as_unreadable(self.name):
            if stored_row and self.shape and stored_row(rows.start) is not None:
                yield from map(stored_row, rows)  # spares decoding every image
                return
        row_bytes = max(1, math.prod(self.shape[1:]) * self.array.dtype.itemsize)
        step = max(1, min(_BLOCK_ROWS, _BLOCK_BYTES // row_bytes))
        for start in range(0, len(self), step):
            block = self.read(start, start + step)
            yield from map(cell_bytes, block.flat) if block.dtype.hasobject else [block.tobytes()]


def cell_bytes(cell: object) -> bytes:
    if isinstance(cell, np.ndarray | np.void):
        return cell.tobytes()
    return cell if isinstance(cell, bytes) else b"" if cell is None else str(cell).encode()


class EpisodeFiles(ExitStack):
    def __init__(self, files: DatasetFiles, entry: Entry) -> None:
        super().__init__()
        self.files, self.entry = files, entry
        self._open: dict[str, Node] = {}

    def __enter__(self) -> Self:
        if self.entry.problem:
            raise Unreadable(self.entry.problem)
        return self

    def place(self, text: str) -> Place:
        return Place.parse(text, self.entry.names)

    def path(self, place: Place) -> str:
        """As its file is spelt, which may be with an upper-case extension."""
        if not place.file or place.file.endswith("/"):
            return place.file or self.entry.path
        stem, suffix = posixpath.splitext(place.file)
        return next(filter(self.files.exists, (place.file, stem + suffix.lower(), stem + suffix.upper())), place.file)

    def existing(self, place: Place) -> str:
        path = self.path(place)
        if leads_outside(path):
            raise Unreadable(f"{path} is outside the dataset")
        if not (path.endswith("/") or self.files.exists(path) or is_zarr_folder(self.files, path)):
            raise Absent(f"{path} is missing")
        return path

    def node(self, place: Place, key: str = "") -> Node | None:
        """In the episode's own file, a key starts from the episode's group unless it begins with a slash."""
        path = self.existing(place)
        if path not in self._open:
            self._open[path] = open_container(self.files, path, self)
        with as_unreadable(path):
            return find(self._open[path], posixpath.join("" if place.file else self.entry.group, key).strip("/"))

    def rows(self, text: str) -> Rows:
        place = self.place(text)
        path, array = self.path(place), self._array(place, place.key)
        name, own = f"{place.key} in {path}" if place.key else path, None if place.file else self.entry.rows
        with as_unreadable(name):
            shape = array.shape
        if place.where:
            return Rows(array, path, name, self._rows_where(place, *place.where), place.values)
        has_every_frame = shape and shape[0] >= self.entry.file_rows
        return Rows(array, path, name, own if has_every_frame else None, place.values)

    def rows_if_there(self, text: str | None) -> Rows | None:
        with suppress(Absent):
            return self.rows(text) if text else None
        return None

    def _array(self, place: Place, key: str) -> Array:
        node = self.node(place, key)
        if node is None or isinstance(node, Tree):
            with as_unreadable(self.path(place)):
                keys = [key for key, _ in itertools.islice(leaves(self.node(place)), _KEYS_SHOWN) if key]
            raise Absent(f"{self.path(place)} has no array {key!r}; it has {', '.join(keys) or 'no keys'}")
        return node

    def _rows_where(self, place: Place, column: str, value: str) -> range:
        path = self.path(place)
        labels = Rows(self._array(place, posixpath.join(posixpath.dirname(place.key), column)), path, path)
        if labels.array.dtype.kind in "iuf":
            is_wanted = labels.numbers().ravel() == (float(value) if value.isdecimal() else np.nan)
        else:
            is_wanted = np.array([text.strip() == value for text in labels.texts()], bool)
        if not is_wanted.any():
            raise Absent(f"{path} has no row whose {column} is {value}")
        start = int(is_wanted.argmax())
        return range(start, start + int(np.append(is_wanted[start:], False).argmin()))

"""What all containers have in common: nested names, with arrays at the leaves."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from groundmill.errors import Unreadable
from groundmill.util.text_files import parse_json

MAX_READ_BYTES = 2**31  # of one array, chunk or text file
MAX_DEPTH = 6


class Array(Protocol):
    """Indexed by a slice of rows, or by `()` for everything."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, rows: Any, /) -> Any: ...


class Tree:
    """Named children, each opened when it is asked for."""

    def __init__(self, names: Callable[[], Iterable[str]], child: Callable[[str], "Node | None"]) -> None:
        self.names, self.child = names, child

    @classmethod
    def over(cls, mapping: Mapping[str, Any], convert: Callable[[Any], "Node | None"]) -> "Tree":
        return cls(mapping.keys, lambda name: convert(mapping[name]) if name in mapping else None)


Node = Tree | Array


def check_bytes(shape: Iterable[int], dtype: np.dtype, name: str) -> None:
    if math.prod(shape) * dtype.itemsize > MAX_READ_BYTES:
        raise Unreadable(f"{name} is over the limit of {MAX_READ_BYTES >> 30} GiB read at once")


def from_json(value: Any) -> Node | None:
    """A list of records becomes a column for each field."""
    if isinstance(value, dict):
        return Tree.over(value, from_json)
    if not isinstance(value, list):
        return None if value is None else np.asarray(value)
    first = next((item for item in value if item is not None), None)
    if isinstance(first, dict):
        records = [item if isinstance(item, dict) else {} for item in value]
        names = dict.fromkeys(name for record in records for name in record)
        return Tree(names.keys, lambda name: from_json([each.get(name) for each in records]) if name in names else None)
    return column(value)


def column(cells: list[Any]) -> NDArray:
    """Numbers with NaN for a gap, or else objects."""
    first = next((cell for cell in cells if cell is not None), None)
    if not isinstance(first, str | bytes):
        with suppress(ValueError, TypeError):
            gap = np.full(np.asarray(first).shape, np.nan)
            return np.array([gap if cell is None else cell for cell in cells], np.float64)
    return np.fromiter(cells, object, len(cells))


def as_text(cell: object) -> str:
    if isinstance(cell, str):  # h5py lets bytes that are not UTF-8 through, escaped
        cell = cell.encode(errors="surrogateescape")
    return cell.decode("utf-8-sig") if isinstance(cell, bytes) else ""


def find(node: Node | None, key: str) -> Node | None:
    """Slashes part a key's levels, though a name may hold some too. A key can go on into a text that holds JSON."""
    if node is None or not key:
        return node
    if not isinstance(node, Tree):
        if node.shape or not (text := as_text(np.asarray(node[()]).item())).startswith("{"):
            return None
        return find(from_json(parse_json(text, f"The text that holds {key}")), key)
    parts = key.split("/")
    for count in range(1, len(parts) + 1):
        if (found := find(node.child("/".join(parts[:count])), "/".join(parts[count:]))) is not None:
            return found
    return None


def leaves(node: Node | None, key: str = "", depth: int = MAX_DEPTH) -> Iterator[tuple[str, Array]]:
    """Every array that can be opened, with its key."""
    if isinstance(node, Tree):
        for name in node.names() if depth else ():
            with suppress(Unreadable):
                yield from leaves(node.child(name), f"{key}/{name}" if key else name, depth - 1)
    elif node is not None:
        yield key, node

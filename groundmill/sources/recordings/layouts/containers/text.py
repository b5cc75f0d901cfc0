"""JSON, JSON Lines, CSV and plain text, all in UTF-8."""

import functools
from contextlib import ExitStack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.rows import read_rows
from groundmill.sources.recordings.layouts.containers.tree import Node, Tree, from_json
from groundmill.util.text_files import MAX_TEXT_BYTES, too_large


def open_json(files: DatasetFiles, path: str, stack: ExitStack) -> Node:
    node = from_json(_parsed(files, path, files.stat(path)))
    return np.empty(0) if node is None else node


def open_csv(files: DatasetFiles, path: str, stack: ExitStack) -> Node:
    return Tree.over(_columns(files, path, files.stat(path)), _numbers_or_texts)


def open_text(files: DatasetFiles, path: str, stack: ExitStack) -> Node:
    return np.asarray(files.text(path), object)


# Cached, because one table often serves every episode. With `stat`, a changed file is read again.
@functools.lru_cache(maxsize=2)
def _parsed(files: DatasetFiles, path: str, stat: object) -> object:
    return _rows(files, path) if path.lower().endswith(".jsonl") else files.json(path)


@functools.lru_cache(maxsize=2)
def _columns(files: DatasetFiles, path: str, stat: object) -> dict[str, list[str]]:
    names, *rows = _rows(files, path)
    return {name: [row[name] for row in rows] for name in names}


def _rows(files: DatasetFiles, path: str) -> list[Any]:
    if (files.stat(path) or (0,))[0] > MAX_TEXT_BYTES:  # they are held in memory
        raise too_large(path)
    with files.open(path) as file:
        return list(read_rows(file, path, with_header=True))


def _numbers_or_texts(cells: list[str]) -> NDArray:
    try:
        return np.array([float(cell or "nan") for cell in cells])
    except ValueError:
        return np.array(cells, object)

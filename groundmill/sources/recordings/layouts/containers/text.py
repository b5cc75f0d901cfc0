"""JSON, JSON Lines, CSV and plain text, all in UTF-8."""

import csv
import functools
import io
from contextlib import ExitStack

import numpy as np
from numpy.typing import NDArray

from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.recordings.layouts.containers.tree import Node, Tree, from_json
from groundmill.util.text_files import parse_json


def open_json(files: DatasetFiles, path: str, stack: ExitStack) -> Node:
    node = from_json(_parsed(files, path, files.stat(path)))
    return np.empty(0) if node is None else node


def open_csv(files: DatasetFiles, path: str, stack: ExitStack) -> Node:
    return Tree.over(_columns(files, path, files.stat(path)), _numbers_or_texts)


def open_text(files: DatasetFiles, path: str, stack: ExitStack) -> Node:
    return np.asarray(files.text(path), object)


# Cached, because one table often serves every episode. `stat` keeps the caches honest.
@functools.lru_cache(maxsize=2)
def _parsed(files: DatasetFiles, path: str, stat: object) -> object:
    if path.lower().endswith(".jsonl"):
        lines = enumerate(files.text(path).split("\n"), start=1)
        return [parse_json(line, f"{path}, line {number},") for number, line in lines if line.strip()]
    return files.json(path)


@functools.lru_cache(maxsize=2)
def _columns(files: DatasetFiles, path: str, stat: object) -> dict[str, list[str]]:
    reader = csv.DictReader(io.StringIO(files.text(path), newline=""), restval="", skipinitialspace=True)
    rows = list(reader)
    return {name.strip(): [row[name] for row in rows] for name in reader.fieldnames or ()}


def _numbers_or_texts(cells: list[str]) -> NDArray:
    try:
        return np.array([float(cell or "nan") for cell in cells])
    except ValueError:
        return np.array(cells, object)

"""Finding a dataset's label files, and streaming their records."""

import codecs
import io
import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import BinaryIO

import ijson

from groundmill.errors import BadInput, BadText
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.rows import CSV_SUFFIXES, JSON_SUFFIXES, naming_damage, read_rows
from groundmill.sources.labelled import json_stream
from groundmill.sources.labelled.values import Row

HEAD_BYTES = 2**20  # LVIS's table of categories, which can come first, takes a third of it
_MAX_PROBED_PER_FOLDER, _MAX_PROBED = 12, 48
_TELLING_WORDS = ("instances", "annotation", "coco", "lvis", "paco", "refs", "pixmo", "llava")


def candidates(files: DatasetFiles, *suffixes: str) -> list[str]:
    """The file that the user named, or those at the top and one folder down."""
    return [path for path in files.find(*suffixes) if files.chosen or path.count("/") <= 1]


def few_candidates(files: DatasetFiles, *suffixes: str) -> list[str]:
    """Enough to recognise a format by, even where each episode has a JSON file of its own."""
    folders: dict[str, list[str]] = {}
    for path in sorted(candidates(files, *suffixes), key=_unlikeliness):
        folders.setdefault(path.rpartition("/")[0], []).append(path)
    return [path for paths in folders.values() for path in paths[:_MAX_PROBED_PER_FOLDER]][:_MAX_PROBED]


def _unlikeliness(path: str) -> tuple[bool, int]:
    return not any(word in path.lower() for word in _TELLING_WORDS), path.count("/")


def the_only(files: DatasetFiles, paths: Sequence[str], what: str) -> str:
    if not paths:
        raise BadInput(f"{files.location}{f'/{files.chosen}' if files.chosen else ''} holds no {what}.")
    if len(paths) > 1:
        raise BadInput(
            f"{files.location} holds {len(paths)} files of {what} ({some_of(paths)}): "
            f"add each by itself, as in {files.location}/{paths[0]}."
        )
    return paths[0]


def some_of(paths: Sequence[str]) -> str:
    return ", ".join(paths[:5]) + (f" and {len(paths) - 5:,} more" if len(paths) > 5 else "")


def head(files: DatasetFiles, path: str) -> bytes:
    with files.open(path) as file:
        return file.read(HEAD_BYTES).removeprefix(codecs.BOM_UTF8)


def first_object(start: bytes, prefix: str) -> Row:
    """The first object at an ijson prefix such as `images.item`; empty if the file's start has none."""
    with suppress(ijson.JSONError, ValueError):
        found = next(json_stream.items(io.BytesIO(start), prefix, "", buf_size=4096), None)
        return found if isinstance(found, dict) else {}
    return {}


def is_past_limits(start: bytes) -> bool:
    try:
        list(json_stream.items(io.BytesIO(start), "", "", multiple_values=True))
    except (ijson.JSONError, ValueError) as error:
        return isinstance(error, BadText)
    return False


def first_rows(files: DatasetFiles, path: str, count: int = 1) -> list[Row]:
    """Never raises on what the file holds, since it may be anybody's."""
    found: list[Row] = []
    with suppress(BadInput), files.open(path) as file:
        start = io.BytesIO(file.read(HEAD_BYTES)) if path.lower().endswith(JSON_SUFFIXES) else file
        for row in itertools.islice(_records(start, path), count):
            found += [row] if row else []
    return found


def rows(files: DatasetFiles, path: str) -> Iterator[Row]:
    """What is not a record comes as an empty one."""
    with files.open(path) as file:
        yield from _records(file, path)


def _records(file: BinaryIO, path: str) -> Iterator[Row]:
    is_csv = path.lower().endswith(CSV_SUFFIXES)
    for row in read_rows(file, path):
        if not is_csv:
            yield row if isinstance(row, dict) else {}
        elif any(str(cell).strip() for cell in row.values()):  # a spreadsheet adds capitals, and blank rows
            yield {column.lower(): cell for column, cell in row.items()}


def members(files: DatasetFiles, path: str, prefix: str) -> Iterator[Row]:
    """The records at an ijson prefix such as `images.item`. What is not a record comes as an empty one."""
    with naming_damage(path), files.open(path) as file:
        file.seek(len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0)
        for row in json_stream.items(file, prefix, path):
            yield row if isinstance(row, dict) else {}

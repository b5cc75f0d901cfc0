"""Finding a dataset's label files, streaming their records, and reading values however an exporter spelled them."""

import io
import itertools
import json
import math
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import IO, Any

from groundmill.errors import BadInput
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.rows import CSV_SUFFIXES, naming_damage, read_rows
from groundmill.sources.labelled.image_search import splits_named
from groundmill.util.progress import some_of
from groundmill.util.text_files import MAX_TEXT_BYTES, JsonStream, NotUtf8

Row = dict[str, Any]  # one record of a label file, as it was written
HEAD_BYTES = 2**20  # LVIS's table of categories, which can come first, takes a third of it
_MAX_PROBED_PER_FOLDER, _MAX_PROBED = 12, 48
_TELLING_WORDS = ("instances", "annotation", "coco", "lvis", "paco", "refs", "pixmo", "llava")


def as_id(value: object) -> str:
    """7, 7.0, "7" and "007" are one id. A missing one is empty."""
    text = as_text(value)
    whole = re.fullmatch(r"0*(\d+)(\.0*)?", text)
    return whole[1] if whole else text


def as_ids(value: object) -> list[str]:
    return [each for each in map(as_id, value if isinstance(value, list) else [value]) if each]


def as_text(value: object) -> str:
    return str(value).strip() if isinstance(value, str | int | float) and not _is_nan(value) else ""


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _as_record(row: object) -> Row:
    """pandas writes NaN for a field that a record lacks."""
    return {key: value for key, value in row.items() if not _is_nan(value)} if isinstance(row, dict) else {}


def as_flag(value: object) -> bool:
    return as_id(value).lower() not in ("", "0", "false", "no", "n")


def as_numbers(values: object, count: int | None = None) -> list[float] | None:
    """None unless it is a list of finite numbers, and of `count` of them."""
    if not isinstance(values, list) or count not in (None, len(values)):
        return None
    try:
        numbers = [float(value) for value in values]
    except (TypeError, ValueError):
        return None
    return numbers if all(map(math.isfinite, numbers)) else None


def declared_size(row: Row) -> tuple[int, int] | None:
    size = as_numbers([row.get("width"), row.get("height")])
    return (round(size[0]), round(size[1])) if size and min(size) >= 1 else None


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


def split_notes(episodes: Iterable[str]) -> list[str]:
    """Annotation tools export their own splits as folders, and a release draws its own."""
    folders = dict.fromkeys(posixpath.dirname(episode) for episode in episodes)
    if not (held_out := [f"{folder}/*" for folder in folders if splits_named(folder) & {"val", "test"}]):
        return []
    return [f"Every split is read alike. To keep its own held-out ones out, set `skip_episodes: {held_out[:4]}`."]


def head(files: DatasetFiles, path: str, size_bytes: int = HEAD_BYTES) -> bytes:
    """Its start as UTF-8, whatever it was saved as: a file that is recognised can be refused for the right cause."""
    with files.open(path) as file:
        start = file.read(size_bytes)
    return start.decode(json.detect_encoding(start), errors="replace").encode()


def first_rows(files: DatasetFiles, path: str, count: int = 1) -> list[Row]:
    """Never raises on what the file holds, since it may be anybody's."""
    found: list[Row] = []
    with suppress(BadInput):
        try:
            found += filter(None, itertools.islice(rows(files, path, HEAD_BYTES), count))
        except NotUtf8:
            found += filter(None, itertools.islice(_rows(io.BytesIO(head(files, path)), path), len(found), count))
    return found


def rows(files: DatasetFiles, path: str, max_row_bytes: int = MAX_TEXT_BYTES) -> Iterator[Row]:
    """What is not a record comes as an empty one."""
    with files.open(path) as file:
        yield from _rows(file, path, max_row_bytes)


def _rows(file: IO[bytes], path: str, max_row_bytes: int = MAX_TEXT_BYTES) -> Iterator[Row]:
    is_csv = path.lower().endswith(CSV_SUFFIXES)
    for row in read_rows(file, path, max_row_bytes=max_row_bytes):
        if not is_csv:
            yield _as_record(row)
        elif any(str(cell).strip() for cell in row.values()):  # a spreadsheet adds capitals, and blank rows
            yield {column.lower(): cell for column, cell in row.items()}


def members(files: DatasetFiles, path: str, key: str) -> Iterator[Row]:
    """The records under one key of a JSON object. What is not a record comes as an empty one."""
    with naming_damage(path), files.open(path) as file:
        yield from map(_as_record, JsonStream(file, path).member(key))

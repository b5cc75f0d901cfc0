"""Finding a dataset's label files, streaming their records, and reading values however an exporter spelled them."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from groundmill.errors import BadInput
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.rows import CSV_SUFFIXES, naming_damage, read_rows
from groundmill.util.progress import some_of
from groundmill.util.text_files import MAX_TEXT_BYTES, JsonStream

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
    return str(value).strip() if isinstance(value, str | int | float) else ""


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


def first_rows(files: DatasetFiles, path: str, count: int = 1) -> list[Row]:
    """Never raises on what the file holds, since it may be anybody's."""
    found: list[Row] = []
    with suppress(BadInput):
        for row in itertools.islice(rows(files, path, HEAD_BYTES), count):
            found += [row] if row else []
    return found


def rows(files: DatasetFiles, path: str, max_row_bytes: int = MAX_TEXT_BYTES) -> Iterator[Row]:
    """What is not a record comes as an empty one."""
    is_csv = path.lower().endswith(CSV_SUFFIXES)
    with files.open(path) as file:
        for row in read_rows(file, path, max_row_bytes=max_row_bytes):
            if not is_csv:
                yield row if isinstance(row, dict) else {}
            elif any(str(cell).strip() for cell in row.values()):  # a spreadsheet adds capitals, and blank rows
                yield {column.lower(): cell for column, cell in row.items()}


def members(files: DatasetFiles, path: str, key: str) -> Iterator[Row]:
    """The records under one key of a JSON object. What is not a record comes as an empty one."""
    with naming_damage(path), files.open(path) as file:
        yield from (row if isinstance(row, dict) else {} for row in JsonStream(file, path).member(key))

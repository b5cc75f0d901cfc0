"""Finding a dataset's label files, streaming their records, and reading values however an exporter spelled them."""

import codecs
import io
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, BinaryIO

import ijson
import numpy as np

from groundmill.errors import BadInput, BadText
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.rows import CSV_SUFFIXES, JSON_SUFFIXES, naming_damage, read_rows
from groundmill.util.text_files import MAX_NESTING, MAX_TEXT_BYTES, too_deep, too_large

Row = dict[str, Any]  # one record of a label file, as it was written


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
        found = next(json_items(io.BytesIO(start), prefix, "", buf_size=4096), None)
        return found if isinstance(found, dict) else {}
    return {}


def is_past_limits(start: bytes) -> bool:
    try:
        list(json_items(io.BytesIO(start), "", "", multiple_values=True))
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
        for row in json_items(file, prefix, path):
            yield row if isinstance(row, dict) else {}


_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_ESCAPE = re.compile(rb'\\[\\"]')


def json_items(file: BinaryIO, prefix: str, source: object, **options: Any) -> Iterator[Any]:
    """The values at an ijson prefix. The file may be of any size, but no one record may."""
    limited = _LimitedJson(file, source, record_depth=len(prefix.split(".")) if prefix else 0)
    return ijson.items(limited, prefix, use_float=True, **options)


class _LimitedJson:
    """ijson has no limits, and its memory grows with the square of the nesting.

    This follows the brackets outside strings. What comes before a fault is still handed over.
    """

    def __init__(self, file: BinaryIO, source: object, record_depth: int) -> None:
        self._file, self._source, self._record_depth = file, source, record_depth
        self._depth = self._record_bytes = 0
        self._in_string, self._open_escape = False, b""
        self._fault: BadText | None = None

    def read(self, size: int) -> bytes:
        if self._fault:
            raise self._fault
        if not (chunk := self._file.read(size)):
            return chunk
        plain = _ESCAPE.sub(b"..", self._open_escape + chunk)[len(self._open_escape) :]
        self._open_escape = b"\\" if plain.endswith(b"\\") else b""
        codes = np.frombuffer(plain, np.uint8)
        in_string = np.logical_xor.accumulate(codes == ord('"')) ^ self._in_string
        places = np.flatnonzero(_STEPS[codes] * ~in_string)
        depths = self._depth + _STEPS[codes[places]].cumsum()
        if (depths > MAX_NESTING).any():
            self._fault = too_deep(self._source)
            return chunk[: places[(depths > MAX_NESTING).argmax()] + 1]
        between_records = places[depths <= self._record_depth]
        self._record_bytes += len(chunk)
        if len(between_records):
            self._record_bytes = len(chunk) - int(between_records[-1])
        if self._record_bytes > MAX_TEXT_BYTES:
            raise too_large(f"A record of {self._source}")
        self._in_string, self._depth = bool(in_string[-1]), int(depths[-1]) if len(depths) else self._depth
        return chunk

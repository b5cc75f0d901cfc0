"""Finding a dataset's label files, and streaming their records."""

import codecs
import csv
import io
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

import ijson

from groundmill.errors import BadInput
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.labelled import json_stream
from groundmill.sources.labelled.values import Row
from groundmill.util.text_files import BadText

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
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
    with suppress(BadInput), _naming(path):
        is_json = path.lower().endswith(JSON_SUFFIXES)
        for row in itertools.islice(
            _json_rows(io.BytesIO(head(files, path)), path, 4096) if is_json else rows(files, path), count
        ):
            found += [row] if isinstance(row, dict) else []
    return found


def rows(files: DatasetFiles, path: str) -> Iterator[Row]:
    """The records of a JSON list, JSON lines, CSV or Parquet. What is not a record comes as an empty one."""
    with _naming(path), files.open(path) as file:
        if path.lower().endswith(".parquet"):
            from groundmill.sources.files.parquet_file import ParquetFile

            for batch in ParquetFile(file).iter_batches(batch_size=256):
                yield from batch.to_pylist()
        elif path.lower().endswith(JSON_SUFFIXES):
            yield from (row if isinstance(row, dict) else {} for row in _json_rows(_past_mark(file), path))
        else:
            yield from _csv_rows(io.TextIOWrapper(file, encoding="utf-8-sig", newline=""))


def members(files: DatasetFiles, path: str, key: str) -> Iterator[Row]:
    """The records in one list of a JSON object. What is not a record comes as an empty one."""
    with _naming(path), files.open(path) as file:
        for row in json_stream.items(_past_mark(file), f"{key}.item", path):
            yield row if isinstance(row, dict) else {}


def member(files: DatasetFiles, path: str, key: str) -> Row:
    """One object of a JSON object; empty if it has none."""
    with _naming(path), files.open(path) as file:
        found = next(json_stream.items(_past_mark(file), key, path), None)
        return found if isinstance(found, dict) else {}


def _past_mark(file: BinaryIO) -> BinaryIO:
    file.seek(len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0)
    return file


def _json_rows(file: BinaryIO, path: str, buffer_bytes: int = 2**16) -> Iterator[Any]:
    start = file.tell()
    prefix = "item" if file.read(4096).lstrip().startswith(b"[") else ""
    file.seek(start)
    return json_stream.items(file, prefix, path, multiple_values=True, buf_size=buffer_bytes)


def _csv_rows(text: io.TextIOWrapper) -> Iterator[Row]:
    header = text.readline(HEAD_BYTES)
    lines = csv.reader(itertools.chain([header], text), delimiter=max(",;\t", key=header.count))
    columns = [column.strip().lower() for column in next(lines, [])]
    return (dict(zip(columns, cells, strict=False)) for cells in lines if any(map(str.strip, cells)))


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except BadText:
        raise
    except (ijson.JSONError, csv.Error, ValueError, OSError) as error:  # Arrow's errors are of the last two kinds
        cause = error.args[0].decode(errors="backslashreplace") if isinstance(error.args[0], bytes) else str(error)
        raise BadInput(f"{path} is damaged or cut short: {' '.join(cause.split())[:200].removesuffix('.')}.") from error

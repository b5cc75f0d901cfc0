"""The rows of a JSON, JSON Lines, CSV, Parquet or Arrow file, read the same way by every command."""

import csv
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partialmethod
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from groundmill.errors import BadText
from groundmill.util.text_files import MAX_TEXT_BYTES, JsonStream, stream_lines

JSON_SUFFIXES, CSV_SUFFIXES = (".json", ".jsonl", ".ndjson"), (".csv", ".tsv")
ROW_SUFFIXES = (".parquet", ".arrow", *JSON_SUFFIXES, *CSV_SUFFIXES)


class ParquetFile(pq.ParquetFile):
    """Reads on the calling thread only. If one of Arrow's threads still holds Python's bytes at exit, Python aborts."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, pre_buffer=False)

    read = partialmethod(pq.ParquetFile.read, use_threads=False)
    read_row_group = partialmethod(pq.ParquetFile.read_row_group, use_threads=False)
    read_row_groups = partialmethod(pq.ParquetFile.read_row_groups, use_threads=False)
    iter_batches = partialmethod(pq.ParquetFile.iter_batches, use_threads=False)


def read_rows(
    file: IO[bytes],
    name: str,
    *,
    columns: Callable[[pa.Field], object] | None = None,
    with_header: bool = False,
    max_row_bytes: int = MAX_TEXT_BYTES,
) -> Iterator[Any]:
    """Streamed, in the format that `name` ends in. Each is a dict, unless JSON has something else. Raises `BadText`.

    `columns` says which of a Parquet file's to read. `with_header` puts a CSV file's list of column names first.
    """
    lower = name.lower()
    with naming_damage(name):
        if lower.endswith(".parquet"):
            table = ParquetFile(file)
            wanted = [each.name for each in table.schema_arrow if columns is None or columns(each)]
            for batch in table.iter_batches(batch_size=32, columns=wanted) if wanted else ():  # a cell may be an image
                yield from batch.to_pylist()
        elif lower.endswith(".arrow"):  # as `datasets` saves to disk
            for batch in pa.ipc.open_stream(file):
                yield from batch.to_pylist()
        elif lower.endswith(JSON_SUFFIXES):
            # Either extension is used for either form. In JSON Lines, though, a list of numbers is one row.
            yield from JsonStream(file, name, max_row_bytes).rows(lists_are_rows=not lower.endswith(".json"))
        else:
            yield from _csv_rows(stream_lines(file, name, max_row_bytes), with_header)


def _csv_rows(lines: Iterator[str], with_header: bool) -> Iterator[Any]:
    csv.field_size_limit(2**31 - 1)  # a cell may be an image
    delimiter = max(",;\t", key=(header := next(lines, "")).count)
    rows = csv.DictReader(
        itertools.chain([header], lines), delimiter=delimiter, skipinitialspace=True, restkey="", restval=""
    )
    rows.fieldnames = [column.strip() for column in rows.fieldnames or ()]
    yield from [rows.fieldnames] * with_header
    yield from rows


@contextmanager
def naming_damage(name: str) -> Iterator[None]:
    try:
        yield
    except BadText:
        raise
    except (csv.Error, pa.ArrowException, ValueError, OSError) as error:
        cause = " ".join(str(error).split())[:200].removesuffix(".")
        raise BadText(f"{name} is damaged or cut short: {cause}.") from error

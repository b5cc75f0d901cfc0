"""Results on standard output, as JSON or as tables."""

import base64
import decimal
import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from groundmill.util.progress import printable


def _plain(value: object) -> object:
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, decimal.Decimal):  # DuckDB's sums
        return int(value) if value == value.to_integral_value() else float(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(value: object) -> None:
    print(json.dumps(_plain(value), default=str))


def print_yaml(value: object) -> None:
    from ruamel.yaml import YAML

    YAML().dump(_plain(value), sys.stdout)


def print_rows(rows: Sequence[Mapping[str, object]]) -> None:
    """A table headed by their keys. No rows print nothing."""
    if rows:
        print_table(list(rows[0]), (list(row.values()) for row in rows))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for title in header:
        table.add_column(Text(printable(title)), overflow="fold")
    for row in rows:
        # Text, so that an instruction with square brackets is not read as markup.
        cells = (f"<{len(cell):,} bytes>" if isinstance(cell, bytes) else printable(str(cell)) for cell in row)
        table.add_row(*map(Text, cells))
    is_terminal = sys.__stdout__ is not None and sys.__stdout__.isatty()
    Console(width=None if is_terminal else 200, color_system=None).print(table)

"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

from groundmill.util.printable import printable


def text(value: object) -> str:
    """Dataset names, paths and reasons stay text: none can open a link, a tag, a heading or a table cell."""
    return re.sub(r"([\\`*_\[\]<>|!&~:@#$]|(?<=www)\.)", r"\\\1", one_line(value))


def one_line(value: object) -> str:
    return printable(" ".join(str(value).split()))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *([text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)

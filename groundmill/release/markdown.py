"""Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")


def text(value: object) -> str:
    """Dataset names, paths and reasons stay text: none can open a link, a tag, a heading or a table cell."""
    return re.sub(r"([\\`*_\[\]<>|!&~:@#$]|(?<=www)\.)", r"\\\1", one_line(value))


def one_line(value: object) -> str:
    """Control characters are spelt out: they could recolour a terminal, or reverse the text after them."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), " ".join(str(value).split()))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *([text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)

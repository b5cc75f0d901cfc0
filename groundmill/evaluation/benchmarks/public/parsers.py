"""What each benchmark's official scorer reads in a reply, quirks included. What would crash it reads as nothing.

The patterns accept the same text as the official ones, but never backtrack, so that no reply can stall a run.
"""

import ast
import json
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from groundmill.records.geometry import Box, Point, Size, as_box
from groundmill.scoring.conventions import bounded

_UNSIGNED = r"\d++\.?+\d*+"
_SIGNED = rf"[-+]?{_UNSIGNED}"
_DECIMAL = r"[-+]?(?:\d*+\.\d++|\d++)"
_NUMBER_WORDS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen twenty"
).split()
_MAX_LITERAL_CHARACTERS = 20_000
_MALFORMED = (ValueError, TypeError, LookupError, OverflowError, RecursionError)


def literal(text: str) -> Any:
    """Parsed, never run. None if it is not a Python literal."""
    if len(text) <= _MAX_LITERAL_CHARACTERS:
        with suppress(SyntaxError, MemoryError, *_MALFORMED), warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(text)
    return None


def numbers(value: object, length: int) -> list[float] | None:
    if isinstance(value, list | tuple) and len(value) == length and all(isinstance(n, int | float) for n in value):
        found = list(map(bounded, value))
        return None if any(map(math.isnan, found)) else found
    return None


def where2place(reply: str, size: Size) -> tuple[list[Point], list[Box]]:
    points, boxes = [], []
    for values, decimal in _round_brackets(reply):
        if len(values) == 2:
            points.append(_scaled(values, size if any(decimal) else (1, 1)))
        elif len(values) == 4:
            if any(decimal) and not decimal[0]:
                return [], []
            scale = size if decimal[0] else (1, 1)
            boxes.append((*_scaled(values[:2], scale), *_scaled(values[2:], scale)))
    return points, boxes


def refspatial_tuples(reply: str, size: Size, *, in_pixels: bool) -> tuple[list[Point], list[Box]]:
    scale = (1, 1) if in_pixels else size
    points, boxes = [], []
    for values, decimal in _round_brackets(reply):
        if len(values) == 2:
            points.append(_scaled(values, scale if any(decimal) else (1, 1)))
        elif len(values) == 4:
            boxes.append((*_scaled(values[:2], scale), *_scaled(values[2:], scale)))
    if any(int(x2) < int(x1) or int(y2) < int(y1) for x1, y1, x2, y2 in boxes):
        return [], []
    return points, boxes


def refspatial_molmo(reply: str, size: Size) -> list[Point]:
    pairs = _pairs(rf'x\d++="(-?{_UNSIGNED})"\s++y\d++="(-?{_UNSIGNED})"', reply)
    return [_scaled([x / 100, y / 100], size) for x, y in pairs]


def refspatial_gemini(reply: str, size: Size) -> list[Point]:
    fence = re.search(r"```\w*+\n", reply)
    block, closed, _ = reply[fence.end() :].partition("```") if fence else ("", "", "")
    with suppress(*_MALFORMED):
        return _gemini_points(json.loads(block.strip()), size) if closed else []
    return []


def roboafford(reply: str, size: Size) -> list[Point]:
    number, first = f"({_UNSIGNED})", rf"(?<!\d)({_UNSIGNED})"
    pair = rf"{number}\s*+,\s*+{number}"
    patterns = (rf"\({pair}\)", rf"\[{pair}\]", rf"{first}\s++{number}", f"{first},{number}")
    points = [point for pattern in patterns for point in _pairs(pattern, reply)]
    return [_scaled(list(point), size) for point in points] if all(max(point) <= 1 for point in points) else points


def pointarena(reply: str, size: Size, *, gemini: bool, limit: int | None) -> list[Point]:
    text = reply[reply.find("[") : reply.rfind("]") + 1]
    with suppress(*_MALFORMED):
        items = json.loads(text)
        if not gemini:
            return [(bounded(int(x)), bounded(int(y))) for x, y in (item["point"] for item in items[:limit])]
        bare = _pairs(rf"\[({_UNSIGNED}),\s*+({_UNSIGNED})\]", text)
        return (_gemini_points(items, size) or [_scaled([x / 1000, y / 1000], size) for y, x in bare])[:limit]
    return []


def robospatial_first(reply: str) -> list[Point]:
    """In 0..1."""
    pair = rf"\s*+({_UNSIGNED})\s*+,\s*+({_UNSIGNED})\s*+"
    if found := _pairs(rf"\({pair}\)", reply) or _pairs(rf"\[{pair}\]", reply):
        return found[:1]
    inside, closed, _ = reply.partition("[")[2].partition("]")
    items = literal(f"[{inside}]") if closed else None
    xy = numbers(items, 2) or (numbers(items[0], 2) if items else None)
    return [(xy[0], xy[1])] if xy else []


def robospatial_first_two(reply: str) -> list[Point]:
    """In 0..1."""
    number = r"\s*+([-+]?(?:\d++\.?+\d*+|\.\d++))\s*+"
    return (_pairs(rf"[(\[]{number},{number}[)\]]", reply) or list(_nested_pairs(literal(reply.strip()))))[:2]


def pixmo_count(reply: str) -> int | None:
    text = reply.strip().lower().rstrip(".").strip()
    last_word = (text.split() or [""])[-1]
    with suppress(ValueError):
        return int(last_word)
    if last_word in _NUMBER_WORDS:
        return _NUMBER_WORDS.index(last_word)
    totals = re.findall(r"a total of ([0-9]++)", text.partition("\n")[0])
    return int(bounded(totals[-1])) if totals else None


def sharerobot_box(reply: str) -> list[Box]:
    corners = numbers(literal(reply), 4)
    return [as_box(corners)] if corners else []


def sharerobot_path(reply: str, size: Size) -> list[Point]:
    """In 0..1."""
    if (points := _leading_pairs(literal(reply))) is not None:
        return normalised_path(points, size)
    text = reply.replace("\N{EN DASH}", "-").replace("\N{MINUS SIGN}", "-")
    inner = r"\s*+\[[^\]]{1,200}+\]\s*+"
    nested = re.search(rf"\[{inner}(?:,{inner}){{0,200}}+\]", text)
    if nested and (points := _leading_pairs(literal(nested[0]))):
        return normalised_path(points, size)
    lines = (_pairs(rf"\[({_DECIMAL})\s*+,\s*+({_DECIMAL})\]", line.partition("#")[0]) for line in text.split("\n"))
    # Here alone, the scorer judges each axis by itself.
    return [(x / size[0] if x > 1 else x, y / size[1] if y > 1 else y) for pairs in lines for x, y in pairs[:1]]


def normalised_path(points: list[Point], size: Size) -> list[Point]:
    return [(x / size[0], y / size[1]) if max(x, y) > 1 else (x, y) for x, y in points]


def _scaled(xy: list[float], size: Size) -> Point:
    return xy[0] * size[0], xy[1] * size[1]


def _pairs(pattern: str, text: str) -> list[Point]:
    return [(bounded(first), bounded(second)) for first, second in re.findall(pattern, text)]


def _round_brackets(reply: str) -> Iterator[tuple[list[float], list[bool]]]:
    """Each tuple's numbers, and which of them have a decimal point."""
    for inside in re.findall(rf"\(({_SIGNED}(?:,\s*+{_SIGNED})*+)\)", reply):
        written = re.findall(_SIGNED, inside)
        yield list(map(bounded, written)), ["." in each for each in written]


def _gemini_points(items: Any, size: Size) -> list[Point]:
    pairs = (numbers(item.get("point"), 2) for item in items if isinstance(item, dict))
    return [_scaled([yx[1] / 1000, yx[0] / 1000], size) for yx in pairs if yx]


def _nested_pairs(value: object) -> Iterator[Point]:
    if xy := numbers(value, 2):
        yield xy[0], xy[1]
    elif isinstance(value, list | tuple):
        yield from (point for item in value for point in _nested_pairs(item))


def _leading_pairs(value: object) -> list[Point] | None:
    """The first two numbers of every row, or None if a row has none."""
    if not isinstance(value, list | tuple):
        return None
    rows = [numbers(row[:2], 2) if isinstance(row, list | tuple) else None for row in value]
    return [(row[0], row[1]) for row in rows if row] if all(rows) else None

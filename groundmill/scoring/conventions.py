"""How models write coordinates, for `eval` and `export`. A reply's scale and axis order are declared, never guessed."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from groundmill.errors import BadInput
from groundmill.records.geometry import Box, Point, Size


@dataclass(frozen=True)
class Convention:
    scale: int | Literal["pixels", "resized"]  # what a whole side comes to; `resized` is in Qwen2.5-VL's pixels
    syntax: Literal["lists", "json", "tags"] = "lists"  # that is asked for and written. Any of them is read.
    decimals: int = 0
    y_first: bool = False
    padded: bool = False  # the image is first centred on a square


CONVENTIONS = {
    "xy_unit": Convention(1, decimals=3),
    "xy_pixel": Convention("pixels"),
    "xy_percent": Convention(100, "tags", decimals=1),
    "xy_1000": Convention(1000),
    "yx_1000": Convention(1000, y_first=True),
    "xy_pixel_28": Convention("resized"),
    "json_1000": Convention(1000, "json"),
    "json_pixel_28": Convention("resized", "json"),
    "xy_unit_square": Convention(1, decimals=3, padded=True),
}
OWN_CONVENTION = "xy_1000"  # a release's

# A larger number is read as this one: it is still a miss, and sums of it stay finite.
FAR = 1e9

# Qwen2.5-VL has one token for each square of this side, and its published processors allow this range of areas.
TOKEN_SIDE_PX = 28
QWEN_2_5_AREAS_PX = (4 * TOKEN_SIDE_PX**2, 16384 * TOKEN_SIDE_PX**2)

_NUMBER = r"[-+]?(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"
_NUMBERS = re.compile(rf"""[\s"']*+(?:{_NUMBER}(?:[\s,"']++|$))++""")
_INNERMOST_BRACKETS = re.compile(r"[\[(]([^\[\]()]*+)[\])]")
_NAMED_PAIR = re.compile(
    rf"""\bx([0-9]*+)["']?\s*+[=:][\s"']*+({_NUMBER})[\s,"']*+y\1["']?\s*+[=:][\s"']*+({_NUMBER})"""
)

_POINT, _POINTS, _BOX = "[[x, y]]", "[[x1, y1], ...]", "[x1, y1, x2, y2]"
_FORMS = {
    "point": f"one point, {_POINT}",
    "points": f"one point for each, {_POINTS}",
    "box": f"one box, {_BOX}",
    "path": f"8 points in order, {_POINTS}",
}
# What takes the place of each in a format sentence.
_Y_FIRST_SHAPES = {_POINT: "[[y, x]]", _POINTS: "[[y1, x1], ...]", _BOX: "[y1, x1, y2, x2]"}
_SHAPES = {
    "lists": {},
    "json": {
        _POINT: '[{"point_2d": [x, y]}]',
        _POINTS: '[{"point_2d": [x, y]}, ...]',
        _BOX: f'[{{"bbox_2d": {_BOX}}}]',
    },
    "tags": {_POINT: '<point x="..." y="...">', _POINTS: '<points x1="..." y1="..." ...>'},
}
_OWN_SCALE = re.compile("in 0-1000 coordinates|scaled to 0-1000")


def check_convention(convention: str) -> None:
    if convention not in CONVENTIONS:
        raise BadInput(f"'{convention}' is not a coordinate convention. Choose from: {', '.join(CONVENTIONS)}.")


def extent_of(convention: str, size: Size) -> Size:
    """What the image's width and height, or its square's, come to in the convention's units."""
    check_convention(convention)
    if isinstance(scale := CONVENTIONS[convention].scale, int):
        return scale, scale
    return resized_to_tokens(size) if scale == "resized" else size


def resized_to_tokens(size: Size, areas_px: tuple[int, int] = QWEN_2_5_AREAS_PX) -> Size:
    """As Qwen2.5-VL's processor resizes an image, given its `min_pixels` and `max_pixels`."""
    (least_px, most_px), tokens = areas_px, [round(side / TOKEN_SIDE_PX) for side in size]
    area_px = tokens[0] * tokens[1] * TOKEN_SIDE_PX**2
    if area_px > most_px:
        shrink = math.sqrt(size[0] * size[1] / most_px)
        tokens = [max(1, math.floor(side / shrink / TOKEN_SIDE_PX)) for side in size]
    elif area_px < least_px:
        growth = math.sqrt(least_px / (size[0] * size[1]))
        tokens = [math.ceil(side * growth / TOKEN_SIDE_PX) for side in size]
    return tokens[0] * TOKEN_SIDE_PX, tokens[1] * TOKEN_SIDE_PX


def format_instruction(form: str, convention: str, size: Size) -> str:
    """`form` is point, points, box or path. For `xy_1000` these are the sentences that releases teach."""
    return convert_sentence(f"Answer with {_FORMS[form]}, in 0-1000 coordinates.", convention, size)


def convert_sentence(sentence: str, convention: str, size: Size) -> str:
    """One of a release's format sentences, with the convention's syntax and scale in place of its own."""
    (width, height), rules = extent_of(convention, size), CONVENTIONS[convention]
    for own, other in (_Y_FIRST_SHAPES if rules.y_first else _SHAPES[rules.syntax]).items():
        sentence = sentence.replace(own, other)
    if not isinstance(rules.scale, int):
        return _OWN_SCALE.sub(f"in pixels of the {width} x {height} picture", sentence)
    square = " of the picture padded to a square" * rules.padded
    return _OWN_SCALE.sub(lambda found: found[0].replace("1000", str(width)) + square, sentence)


def write_point(point: Point, convention: str, size: Size) -> str:
    """This and the three below take pixels."""
    if CONVENTIONS[convention].syntax == "tags":
        return '<point x="{}" y="{}">'.format(*_numbers(point, convention, size))
    return write_points([point], convention, size)


def write_points(points: Sequence[Point], convention: str, size: Size) -> str:
    if (syntax := CONVENTIONS[convention].syntax) == "tags":
        pairs = enumerate((_numbers(point, convention, size) for point in points), 1)
        return "<points {}>".format(" ".join(f'x{n}="{x}" y{n}="{y}"' for n, (x, y) in pairs))
    rows = (write_list(point, convention, size) for point in points)
    return "[{}]".format(", ".join(f'{{"point_2d": {row}}}' if syntax == "json" else row for row in rows))


def write_box(box: Box, convention: str, size: Size) -> str:
    corners = write_list(box, convention, size)
    return f'[{{"bbox_2d": {corners}}}]' if CONVENTIONS[convention].syntax == "json" else corners


def write_list(xy_px: Sequence[float], convention: str, size: Size) -> str:
    """A point or a box as bare numbers, whatever the convention's syntax."""
    return f"[{', '.join(_numbers(xy_px, convention, size))}]"


def read_points(reply: str, convention: str, size: Size) -> list[Point]:
    """In pixels and in the reply's order, with those outside the image. A box is not a point."""
    check_convention(convention)
    for text in _places_to_look(reply):
        if pairs := _pairs(text, convention):
            return [_to_pixels(pair, convention, size) for pair in pairs]
    return []


def read_boxes(reply: str, convention: str, size: Size) -> list[Box]:
    """In pixels, neither clipped nor with swapped corners mended. Two pairs alone are one box's corners."""
    check_convention(convention)
    for text in _places_to_look(reply):
        corners = [(row[:2], row[2:]) for row in _rows(text, 4, convention)]
        if not corners and "point" not in text and len(pairs := _pairs(text, convention)) == 2:
            corners = [(pairs[0], pairs[1])]
        if corners:
            return [(*_to_pixels(a, convention, size), *_to_pixels(b, convention, size)) for a, b in corners]
    return []


def bounded(number: str | float) -> float:
    return float(min(max(float(number) if isinstance(number, str) else number, -FAR), FAR))


def _axes(convention: str, size: Size) -> list[tuple[int, int, int]]:
    """For x and y: the padding before the image and the whole side, in pixels, and that side in units."""
    wholes_px = (max(size),) * 2 if CONVENTIONS[convention].padded else size
    sides = zip(size, wholes_px, extent_of(convention, size), strict=True)
    return [((whole_px - own_px) // 2, whole_px, units) for own_px, whole_px, units in sides]


def _numbers(xy_px: Sequence[float], convention: str, size: Size) -> list[str]:
    rules, axes = CONVENTIONS[convention], _axes(convention, size) * 2
    scaled = [(px + before) * units / whole for px, (before, whole, units) in zip(xy_px, axes, strict=False)]
    # Rounded twice, so that a half goes the same way whichever size of the image its pixels were of.
    return [f"{round(scaled[index ^ rules.y_first], 9):.{rules.decimals}f}" for index in range(len(scaled))]


def _to_pixels(xy: Sequence[float], convention: str, size: Size) -> Point:
    axes = _axes(convention, size)
    x, y = (value * whole / units - before for value, (before, whole, units) in zip(xy, axes, strict=True))
    return x, y


def _places_to_look(reply: str) -> tuple[str, str]:
    """A code block outranks the prose around it, and what a model thinks aloud is no answer."""
    answer = reply.rpartition("</think>")[2]
    return "\n".join(answer.split("```")[1::2]), answer


def _pairs(text: str, convention: str) -> list[Sequence[float]]:
    named: list[Sequence[float]] = [(bounded(x), bounded(y)) for _, x, y in _NAMED_PAIR.findall(text)]
    return named if named and "<point" in text else _rows(text, 2, convention) or named


def _rows(text: str, length: int, convention: str) -> list[Sequence[float]]:
    """Brackets, or failing them lines, that hold so many numbers and nothing else. They come back x first."""
    groups = _INNERMOST_BRACKETS.findall(text) or [line.rstrip(". ") for line in text.splitlines()]
    rows = (re.findall(_NUMBER, group) for group in groups if _NUMBERS.fullmatch(group))
    swap = CONVENTIONS[convention].y_first
    return [[bounded(row[index ^ swap]) for index in range(length)] for row in rows if len(row) == length]

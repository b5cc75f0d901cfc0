"""How models write coordinates. A reply's syntax may vary, but its scale and axis order are declared, never guessed."""

import math
import re
from collections.abc import Callable, Sequence

from groundmill.errors import BadInput
from groundmill.records.geometry import Box, Point, Size

CONVENTIONS = ("xy_unit", "xy_pixel", "xy_percent", "xy_1000", "yx_1000", "xy_pixel_28")

# A larger number is read as this one: it is still a miss, and sums of it stay finite.
FAR = 1e9

_FULL_SCALE = {"xy_unit": 1, "xy_percent": 100, "xy_1000": 1000, "yx_1000": 1000}
# The defaults of Qwen2.5-VL's image processor.
_PATCH_PX, _MIN_AREA_PX, _MAX_AREA_PX = 28, 56 * 56, 16384 * 28 * 28

_NUMBER = r"[-+]?(?:[0-9]++(?:\.[0-9]*+)?|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"
_NUMBERS = re.compile(rf"""[\s"']*+(?:{_NUMBER}(?:[\s,"']++|$))++""")
_INNERMOST_BRACKETS = re.compile(r"[\[(]([^\[\]()]*+)[\])]")
_NAMED_PAIR = re.compile(
    rf"""\bx([0-9]*+)["']?\s*+[=:][\s"']*+({_NUMBER})[\s,"']*+y\1["']?\s*+[=:][\s"']*+({_NUMBER})"""
)

_FORMS = {
    "point": "one point, [[{0}, {1}]]",
    "points": "one point for each, [[{0}1, {1}1], ...]",
    "spots": "several points, [[{0}1, {1}1], ...]",
    "box": "one box, [{0}1, {1}1, {0}2, {1}2]",
    "path": "8 points in order, [[{0}1, {1}1], ...]",
}
_TAGGED_FORMS = {
    "point": 'one point, <point x="..." y="...">',
    "points": 'one point for each, <points x1="..." y1="..." ...>',
    "spots": 'several points, <points x1="..." y1="..." ...>',
    "path": '8 points in order, <points x1="..." y1="..." ...>',
}


def check_convention(convention: str) -> None:
    if convention not in CONVENTIONS:
        raise BadInput(f"'{convention}' is not a coordinate convention. Choose from: {', '.join(CONVENTIONS)}.")


def extent_of(convention: str, size: Size) -> Size:
    """What the image's width and height come to in the convention's units."""
    check_convention(convention)
    if full_scale := _FULL_SCALE.get(convention):
        return full_scale, full_scale
    return _resized_to_patches(size) if convention == "xy_pixel_28" else size


def format_instruction(form: str, convention: str, size: Size) -> str:
    """`form` is point, points, box or path. For `xy_1000` these are the sentences that releases teach."""
    width, height = extent_of(convention, size)
    scale = f"0-{width} coordinates" if convention in _FULL_SCALE else f"pixels of the {width} x {height} picture"
    shape = (_FORMS | _TAGGED_FORMS if convention == "xy_percent" else _FORMS)[form]
    return f"Answer with {shape.format(*convention[:2])}, in {scale}."


def write_point(point: Point, convention: str, size: Size) -> str:
    """A point in pixels, for a prompt."""
    width, height = extent_of(convention, size)
    decimals = {"xy_unit": 3, "xy_percent": 1}.get(convention, 0)
    x, y = f"{point[0] * width / size[0]:.{decimals}f}", f"{point[1] * height / size[1]:.{decimals}f}"
    if convention == "xy_percent":
        return f'<point x="{x}" y="{y}">'
    return f"[[{y}, {x}]]" if convention.startswith("yx") else f"[[{x}, {y}]]"


def read_points(reply: str, convention: str, size: Size) -> list[Point]:
    """In pixels and in the reply's order, with those outside the image. A box is not a point."""
    to_pixels = _scaling(convention, size)
    for text in _places_to_look(reply):
        if pairs := _pairs(text, convention):
            return [to_pixels(pair) for pair in pairs]
    return []


def read_boxes(reply: str, convention: str, size: Size) -> list[Box]:
    """In pixels, neither clipped nor with swapped corners mended. Two pairs alone are one box's corners."""
    to_pixels = _scaling(convention, size)
    for text in _places_to_look(reply):
        corners = [(row[:2], row[2:]) for row in _rows(text, 4, convention)]
        if not corners and "point" not in text and len(pairs := _pairs(text, convention)) == 2:
            corners = [(pairs[0], pairs[1])]
        if corners:
            return [(*to_pixels(first), *to_pixels(second)) for first, second in corners]
    return []


def bounded(number: str | float) -> float:
    return float(min(max(float(number) if isinstance(number, str) else number, -FAR), FAR))


def _scaling(convention: str, size: Size) -> Callable[[Sequence[float]], Point]:
    width, height = extent_of(convention, size)
    return lambda xy: (xy[0] * size[0] / width, xy[1] * size[1] / height)


def _resized_to_patches(size: Size) -> Size:
    patches = [max(1, round(side / _PATCH_PX)) for side in size]
    area_px = patches[0] * patches[1] * _PATCH_PX**2
    if area_px > _MAX_AREA_PX:
        shrink = math.sqrt(size[0] * size[1] / _MAX_AREA_PX)
        patches = [max(1, math.floor(side / shrink / _PATCH_PX)) for side in size]
    elif area_px < _MIN_AREA_PX:
        growth = math.sqrt(_MIN_AREA_PX / (size[0] * size[1]))
        patches = [math.ceil(side * growth / _PATCH_PX) for side in size]
    return patches[0] * _PATCH_PX, patches[1] * _PATCH_PX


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
    swap = convention.startswith("yx")
    return [[bounded(row[index ^ swap]) for index in range(length)] for row in rows if len(row) == length]

"""The one judge of an answer, behind `audit`, `measure`, `eval` and the GRPO reward. They differ in `Strictness`.

The truth is a release's own evidence, except for `measure`, whose truth is labels that the annotators never saw.
"""

import json
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal

import numpy as np
from scipy.optimize import linear_sum_assignment

from groundmill.imaging import masks
from groundmill.records import geometry
from groundmill.records.geometry import ANSWER_SCALE, Box, Point, Size, area, as_box, grow, iou
from groundmill.records.labels import Rle, SceneObject
from groundmill.records.turns import AnswerForm
from groundmill.scoring.context import SceneView, Truth
from groundmill.scoring.pixels import visible_patch

Shape = Literal["point", "points", "spots", "box", "path", "count", "yes_no", "choice", "length", "verbatim"]
STORED_FORM: dict[Shape, AnswerForm] = {
    "point": "point",
    "points": "points",
    "spots": "points",  # several in one region
    "box": "box",
    "path": "points",
    "count": "count",
    "yes_no": "categorical",
    "choice": "choice",
    "length": "length",
    "verbatim": "text",
}
EMPTY_LIST = "[]"
EXACT_MARGIN_PX = 1
MIN_SPOTS = 2
LENGTH_TOLERANCE = 0.2  # of the true length
# The most that a path's points may be off, on average. Without the second, standing still would trace a short path.
PATH_TOLERANCE_OF_DIAGONAL, PATH_TOLERANCE_OF_LENGTH = 0.05, 0.2


@dataclass(frozen=True)
class Strictness:
    min_box_iou: float
    is_exact: bool = False  # a point is well inside the visible pixels, and a path is right to within rounding
    bare_point_reach: float = 0.0  # of the image's longer side, around a dataset's point that has no outline
    allows_extra_points: bool = False  # where one is asked for, if they all hit


AUDIT = Strictness(min_box_iou=0.95, is_exact=True)  # an answer that we wrote, against its own evidence
MEASURE = Strictness(min_box_iou=0.5)  # the same, against someone else's outlines
EVAL = Strictness(min_box_iou=0.5, bare_point_reach=0.025, allows_extra_points=True)  # a model's reply


@dataclass(frozen=True, slots=True)
class Target:
    box: Box
    mask: Rle | None = None

    def holds(self, points: Sequence[Point]) -> list[bool]:
        if self.mask:
            pixels = masks.decode(self.mask)
            return [masks.contains(pixels, point) for point in points]
        x1, y1, x2, y2 = self.box
        slack_px = 1e-6  # a point on the edge may leave it when it is scaled to pixels
        return [x1 - slack_px <= x <= x2 + slack_px and y1 - slack_px <= y <= y2 + slack_px for x, y in points]


@dataclass(frozen=True, kw_only=True)
class _ExactTarget(Target):
    contains: Callable[[Point], bool]
    miss: str = "a point is not well inside the visible part of its own object"

    def holds(self, points: Sequence[Point]) -> list[bool]:
        return list(map(self.contains, points))


@dataclass(frozen=True, slots=True)
class GivenBox:
    """One that the question itself gives."""

    box: tuple[int, int, int, int]  # as the question writes it
    image: int
    size: Size  # of that image


@dataclass(frozen=True, slots=True)
class AnswerKey:
    """All that judging needs, in pixels of the last image. RobotGrounding hashes its `repr`, and its parts'."""

    form: Shape
    size: Size
    may_decline: bool = False  # the question offers `none`, which is right where there is no target
    targets: tuple[Target, ...] = ()
    path: tuple[Point, ...] = ()
    words: str | None = None  # the answer, where it holds no coordinates
    given: tuple[GivenBox, ...] = ()
    options: tuple[str, ...] = field(default=(), repr=False)  # a multiple choice's, as shown


@dataclass(frozen=True)
class Reading:
    """What an answer or a reply says, in pixels."""

    words: str
    points: list[Point] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)

    @classmethod
    def exact(cls, answer: str, form: str, size: Size) -> "Reading":
        """It finds coordinates only if they are written just as a release writes them."""
        rows = [geometry.from_answer_scale(row, size) for row in parse_coordinates(answer, form) or []]
        return cls(answer, boxes=list(map(as_box, rows))) if form == "box" else cls(answer, [(x, y) for x, y in rows])


def judge(key: AnswerKey, reading: Reading, strictness: Strictness) -> str | None:
    """What is wrong with the answer, or None."""
    if key.form == "length" and not strictness.is_exact:
        true_cm, said_cm = (length_cm(each) for each in (key.words or "", reading.words))
        return None if abs(said_cm - true_cm) <= LENGTH_TOLERANCE * true_cm else f"the evidence gives {key.words!r}"
    if key.words is not None:
        return None if reading.words == key.words else f"the evidence gives {key.words!r}"
    if not (reading.boxes if key.form == "box" else reading.points):
        return f"it is not a well-formed {STORED_FORM[key.form]} answer"
    if key.form == "box":
        boxes = [reading.boxes[0], key.targets[0].box]
        if strictness.is_exact:  # as an answer would write them
            boxes = [as_box(geometry.to_answer_scale(box, key.size)) for box in boxes]
        overlap = iou(*boxes)
        return None if overlap >= strictness.min_box_iou else f"its IoU with the object is {overlap:.2f}"
    points = reading.points
    if key.form == "spots" and len(set(points)) < MIN_SPOTS:
        return "it has one point where several are asked for"
    if key.form == "spots" or (key.form == "point" and strictness.allows_extra_points):
        return None if all(key.targets[0].holds(points)) else "a point is off the target"
    if len(points) != (wanted := len(key.path or key.targets)):
        return f"it has {len(points)} points where {wanted} are asked for"
    if key.path:
        return None if _follows(points, key, strictness) else "a point is off the path, or out of order"
    hits = np.array([each.holds(points) for each in key.targets])
    is_one_to_one = hits[linear_sum_assignment(hits, maximize=True)].all()
    return None if is_one_to_one else getattr(key.targets[0], "miss", "a point is off its target")


def length_cm(words: str) -> float:
    """Of an answer such as `23 cm`. NaN for any other."""
    return float(found[1]) if (found := re.fullmatch(r"(\d+(?:\.\d+)?) cm", words)) else math.nan


def _follows(points: Sequence[Point], key: AnswerKey, strictness: Strictness) -> bool:
    distances_px = list(map(math.dist, points, key.path))
    if strictness.is_exact:
        return max(distances_px) <= _rounding_px(key.size)
    length_px = sum(map(math.dist, key.path, key.path[1:]))
    tolerance_px = min(PATH_TOLERANCE_OF_DIAGONAL * math.hypot(*key.size), PATH_TOLERANCE_OF_LENGTH * length_px)
    return fmean(distances_px) <= tolerance_px


def _rounding_px(size: Size) -> float:
    return max(size) / ANSWER_SCALE


def targets_of(truth: Truth, view: SceneView, strictness: Strictness) -> tuple[Target, ...]:
    if (region := truth.region) is None:
        return tuple(_target(each, view, strictness) for each in truth.objects)
    if strictness.is_exact:
        image, miss = (0, 0, *view.frame.size), "its point is not well inside the place asked for"
        return (_ExactTarget(image, contains=lambda point: masks.contains(region, point, EXACT_MARGIN_PX), miss=miss),)
    encoded = masks.encode(region)
    return (Target(masks.bounding_box(encoded), encoded),)


def _target(each: SceneObject, view: SceneView, strictness: Strictness) -> Target:
    def is_well_inside(point: Point) -> bool:
        if each.mask:
            return visible_patch(each, view).contains(point, EXACT_MARGIN_PX)
        return each.point is not None and math.dist(point, each.point) <= _rounding_px(view.frame.size)

    if strictness.is_exact:
        return _ExactTarget(each.box, contains=is_well_inside)
    reach_px = strictness.bare_point_reach * max(view.frame.size)
    return Target(each.box if area(each.box) else grow(each.box, reach_px), each.mask)


def parse_coordinates(text: str, form: str) -> list[list[int]] | None:
    """The points of an answer, or its box as the only row. None if the text is not exactly that."""
    try:
        value: Any = json.loads(text)
    except (ValueError, RecursionError):
        return None
    rows, width = ([value], 4) if form == "box" else (value, 2)
    well_formed = isinstance(rows, list) and all(
        isinstance(row, list) and len(row) == width and all(type(v) is int and 0 <= v <= ANSWER_SCALE for v in row)
        for row in rows
    )
    return rows if well_formed and rows else None

"""Writing an answer from its truth, and checking an answer's text against it."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from groundmill.imaging import masks
from groundmill.names import affordances
from groundmill.records.geometry import ANSWER_SCALE, Point, area, as_box, from_answer_scale, iou, to_answer_scale
from groundmill.records.labels import AnswerForm, SceneObject
from groundmill.scoring.context import SceneView, Truth, Unknown
from groundmill.scoring.pixels import point_in, point_on, visible_patch
from groundmill.scoring.queries import Query

AUDIT_BOX_IOU = 0.95
AUDIT_MARGIN_PX = 1
MIN_BOX_AREA_PX = 100  # nobody could find a smaller object
MIN_PIECES_OF_A_HEAP = 3
_COCO_PHOTOGRAPH = re.compile(r"(?<!\d)\d{12}\.jpg$")

_FORMS: dict[str, AnswerForm] = {
    "box": "box",
    "box_or_none": "box",
    "points": "points",
    "path": "points",
    "count": "count",
    "text": "text",
    "exists": "categorical",
    "holds": "categorical",
    "fits": "categorical",
}


def answer_form(query: Query, truth: Truth) -> AnswerForm:
    return "categorical" if query.ask.endswith("_or_none") and not truth.objects else _FORMS.get(query.ask, "point")


def write_answer(query: Query, truth: Truth, view: SceneView) -> str | Unknown:
    form, size = answer_form(query, truth), view.frame.size
    # A dataset's bare point has no extent to judge by.
    if any(0 < area(each.box) < MIN_BOX_AREA_PX for each in (*truth.objects, *truth.references)):
        return Unknown("too_small")
    if (query.ask in ("count", "points") or form == "box") and any(_may_be_several(o, view) for o in truth.objects):
        return Unknown("may_be_several")
    # A row of books under one outline has no second book, and its middle is not the leftmost.
    ranked = [each for each in (*truth.objects, *truth.references) if each.label == query.name]
    if (query.position or query.size) and (any(_may_be_several(o, view) for o in ranked) or _is_a_heap(ranked, view)):
        return Unknown("may_be_several")
    if query.ask in ("count", "points") and _is_a_heap(truth.objects, view):
        return Unknown("may_be_several")
    if (words := _words(query, truth)) is not None:
        return words
    if form == "box":
        x1, y1, x2, y2 = box = to_answer_scale(truth.objects[0].box, size)
        return json.dumps(box) if x1 < x2 and y1 < y2 else Unknown("too_small")
    points: list[Point | None] = [*truth.path] or [point_on(each, view) for each in truth.objects]
    if truth.region is not None:
        points = [point_in(truth.region, view)]
    if None in points:
        return Unknown("no_safe_point")
    return json.dumps([to_answer_scale(point, size) for point in points if point])


def _may_be_several(each: SceneObject, view: SceneView) -> bool:
    """Whether a dataset's one outline may hold several objects."""
    if each.origin != "dataset" or each.mask is None:
        return False
    if each.kind == "part":
        return masks.count_pieces(each.mask) > 1
    return bool(_COCO_PHOTOGRAPH.search(view.frame.source_path)) and (
        affordances.is_one_of(each.label, affordances.table("bunched"))
        or masks.count_pieces(each.mask) >= MIN_PIECES_OF_A_HEAP
    )


def _is_a_heap(objects: Sequence[SceneObject], view: SceneView) -> bool:
    """In a heap of fruit, COCO outlines the few on top."""
    is_coco = bool(_COCO_PHOTOGRAPH.search(view.frame.source_path))
    return (
        is_coco
        and len(objects) > MIN_PIECES_OF_A_HEAP
        and affordances.is_one_of(objects[0].label, affordances.table("heaped"))
    )


def _words(query: Query, truth: Truth) -> str | None:
    """The answer, where it holds no coordinates."""
    form = answer_form(query, truth)
    if form == "count":
        return str(len(truth.objects))
    if form == "categorical" and truth.text is None:
        return "yes" if truth.objects else "no" if query.ask == "exists" else "none"
    return truth.text


def fault_in_answer(text: str, query: Query, truth: Truth, view: SceneView) -> str | None:
    """What is wrong with an answer, or None. It reads the text as a model's reply would be read."""
    if (expected := _words(query, truth)) is not None:
        return None if text == expected else f"the evidence gives {expected!r}"
    form, size = answer_form(query, truth), view.frame.size
    rows = parse_coordinates(text, form)
    if rows is None:
        return f"it is not a well-formed {form} answer"
    if form == "box":
        overlap = iou(as_box(rows[0]), as_box(to_answer_scale(truth.objects[0].box, size)))
        return None if overlap >= AUDIT_BOX_IOU else f"its IoU with the object is {overlap:.2f}"
    if len(rows) != (wanted := len(truth.path or truth.objects) or 1):
        return f"it has {len(rows)} points where {wanted} are asked for"
    points = [(x, y) for x, y in (from_answer_scale(row, size) for row in rows)]
    if truth.path:
        is_right = all(_is_at(point, stop, view) for point, stop in zip(points, truth.path, strict=True))
        return None if is_right else "a point is off the path, or out of order"
    if truth.region is not None:
        is_right = masks.contains(truth.region, points[0], AUDIT_MARGIN_PX)
        return None if is_right else "its point is not well inside the place asked for"
    hits = np.array([_hits(each, points, view) for each in truth.objects])
    matched = hits[linear_sum_assignment(hits, maximize=True)].sum()
    return None if matched == len(rows) else "a point is not well inside the visible part of its own object"


def _hits(target: SceneObject, points: list[Point], view: SceneView) -> list[bool]:
    if target.mask is None:
        return [target.point is not None and _is_at(point, target.point, view) for point in points]
    visible = visible_patch(target, view)
    return [visible.contains(point, AUDIT_MARGIN_PX) for point in points]


def _is_at(point: Point, expected: Point, view: SceneView) -> bool:
    """Within rounding."""
    return math.dist(point, expected) <= max(view.frame.size) / ANSWER_SCALE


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

"""Boxes and points, and the only place where pixels become answer coordinates.

Pixel coordinates are continuous: the top-left pixel covers (0, 0) to (1, 1). Answer coordinates are integers from 0
to 1000 along each axis, x first.
"""

import math
from collections.abc import Sequence

Box = tuple[float, float, float, float]  # x1, y1, x2, y2
Point = tuple[float, float]  # x, y
Size = tuple[int, int]  # width, height

ANSWER_SCALE = 1000
EDGE_PX = 6


def as_box(values: Sequence[float]) -> Box:
    x1, y1, x2, y2 = (float(value) for value in values)
    return x1, y1, x2, y2


def area(box: Box) -> float:
    return max(0.0, box[2] - box[0]) * max(0.0, box[3] - box[1])


def centre(box: Box) -> Point:
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


def intersection(a: Box, b: Box) -> float:
    return area((max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])))


def iou(a: Box, b: Box) -> float:
    shared = intersection(a, b)
    return shared / (area(a) + area(b) - shared) if shared else 0.0


def share_inside(inner: Box, outer: Box) -> float:
    """The fraction of `inner` that `outer` covers."""
    shared = intersection(inner, outer)
    return shared / area(inner) if shared else 0.0


def gap(a: Box, b: Box) -> float:
    """The distance between the boxes' nearest points."""
    return math.hypot(max(0.0, a[0] - b[2], b[0] - a[2]), max(0.0, a[1] - b[3], b[1] - a[3]))


def edges_touched(box: Box, size: Size) -> int:
    """How many of the image's edges the box reaches, so that its object may be cut off."""
    return sum(gap_px < EDGE_PX for gap_px in (box[0], box[1], size[0] - box[2], size[1] - box[3]))


def clip(box: Box, size: Size) -> Box:
    return as_box([min(max(value, 0), limit) for value, limit in zip(box, size * 2, strict=True)])


def grow(box: Box, margin_px: float) -> Box:
    return box[0] - margin_px, box[1] - margin_px, box[2] + margin_px, box[3] + margin_px


def unit_cxcywh_to_box(values: Sequence[float], size: Size) -> Box:
    """From a DETR-style centre and extent in 0..1 to pixel corners inside the image."""
    x, y, w, h = values
    width, height = size
    return clip(((x - w / 2) * width, (y - h / 2) * height, (x + w / 2) * width, (y + h / 2) * height), size)


def to_answer_scale(xy_px: Sequence[float], size: Size) -> tuple[int, ...]:
    """Takes a point or a box: any run of x, y pairs."""
    return tuple(round(value * ANSWER_SCALE / size[index % 2]) for index, value in enumerate(xy_px))


def from_answer_scale(xy: Sequence[float], size: Size) -> tuple[float, ...]:
    return tuple(value * size[index % 2] / ANSWER_SCALE for index, value in enumerate(xy))


def suppress_duplicates(boxes: Sequence[Box], scores: Sequence[float], max_iou: float) -> list[int]:
    """Indices of the boxes that no better box overlaps by more than `max_iou`, best first."""
    kept: list[int] = []
    for index in sorted(range(len(boxes)), key=lambda i: -scores[i]):
        if all(iou(boxes[index], boxes[other]) <= max_iou for other in kept):
            kept.append(index)
    return kept

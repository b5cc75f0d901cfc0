"""Measures of boxes, points and declining, to merge into a mark's metrics. One that does not apply is left out.

They follow Potato's guide, "How to Evaluate VLM Grounding and Pointing".
"""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from groundmill.imaging.masks import Mask, contains
from groundmill.records.geometry import Box, Point, Size, iou

IOU_THRESHOLDS = (0.25, 0.5, 0.75, 0.9)


def box_measures(predicted: Box | None, truth: Box) -> dict[str, float]:
    overlap = iou(predicted, truth) if predicted else 0.0
    return {"iou": overlap, **{f"iou_{threshold}": float(overlap >= threshold) for threshold in IOU_THRESHOLDS}}


def point_measures(points: Sequence[Point], region: Mask | Sequence[Box], size: Size) -> dict[str, float]:
    """The share of points in the region, and the mean distance of the others from it, where each side is 1 long."""
    if isinstance(region, np.ndarray):
        misses = [point for point in points if not contains(region, point)]
        parts = _runs(region) if misses else np.empty((0, 4))
    else:
        misses = [(x, y) for x, y in points if not any(x1 <= x <= x2 and y1 <= y <= y2 for x1, y1, x2, y2 in region)]
        parts = np.array(region, dtype=float).reshape(-1, 4)
    measures = {"hit_rate": (len(points) - len(misses)) / len(points) if points else 0.0}
    if misses and len(parts):
        measures["miss_distance"] = fmean(_distance(point, parts, size) for point in misses)
    return measures


def presence_measures(is_present: bool, gave_location: bool) -> dict[str, float]:
    """Claiming too much and too little have opposite cures, so they are never added up."""
    if is_present:
        return {"missed": float(not gave_location)}
    return {"correctly_declined": float(not gave_location), "hallucinated": float(gave_location)}


def _runs(mask: Mask) -> np.ndarray:
    """The mask as boxes one pixel high."""
    rows, columns = np.nonzero(np.diff(mask.astype(bool), axis=1, prepend=False, append=False))
    return np.column_stack([columns[::2], rows[::2], columns[1::2], rows[::2] + 1])


def _distance(point: Point, boxes: np.ndarray, size: Size) -> float:
    gaps = np.maximum(np.maximum(boxes[:, :2] - point, point - boxes[:, 2:]), 0) / size
    return math.sqrt((gaps**2).sum(axis=1).min())

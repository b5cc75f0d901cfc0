"""What "left of", "behind" and "between" cover: on a support where there is depth, else in the image."""

import functools
from collections.abc import Sequence
from typing import Literal

import numpy as np

from groundmill.imaging import masks
from groundmill.imaging.masks import Mask
from groundmill.records.labels import Frame, SceneObject
from groundmill.scoring.places.floor_plan import FloorPlan
from groundmill.scoring.places.supports import Footprint

Direction = Literal["left_of", "right_of", "in_front_of", "behind", "between"]

HEADINGS = {"left_of": (-1, 0), "right_of": (1, 0), "in_front_of": (0, -1), "behind": (0, 1)}
# Half of the cone's angle, and the widest gap between the two objects: as anyone would mean it, and as someone might.
CONE_DEG, REACH_M = 35, 0.10
LOOSE_CONE_DEG, LOOSE_REACH_M = 45, 0.12
MAX_GAP_BETWEEN_M = 0.35
REACH_IN_SIZES = 1.25  # without depth; a size is the root of the reference's area
MAX_REACH_SHARE = 0.2  # of the image's longer side


def on_support(
    plan: FloorPlan, direction: Direction, references: Sequence[Footprint], radius_m: float, *, loosely: bool = False
) -> Mask:
    """The cells for the centre of something of this radius."""
    first, last = references[0], references[-1]
    offset_m = plan.xy_m - first.centre_m
    if direction != "between":
        cone_deg, reach_m = (LOOSE_CONE_DEG, LOOSE_REACH_M) if loosely else (CONE_DEG, REACH_M)
        along_m, across_m = _along_and_across(offset_m, np.array(HEADINGS[direction]))
        return (across_m <= along_m * np.tan(np.radians(cone_deg))) & (plan.distance_to_m(first) <= reach_m + radius_m)
    length_m = max(float(np.linalg.norm(last.centre_m - first.centre_m)), 1e-6)
    along_m, across_m = _along_and_across(offset_m, (last.centre_m - first.centre_m) / length_m)
    if loosely:
        return (along_m > 0) & (along_m < length_m) & (across_m <= length_m / 4)
    gap_m = length_m - first.radius_m - last.radius_m
    in_gap = np.abs(along_m - first.radius_m - gap_m / 2) <= gap_m / 4
    return in_gap & (across_m <= min(first.radius_m, last.radius_m, length_m / 5)) & (gap_m <= MAX_GAP_BETWEEN_M)


def past_the_box(frame: Frame, direction: Direction, references: Sequence[SceneObject]) -> Mask:
    """Perspective can make what is left of an object on the table look as if it were not."""
    x, y = _pixel_centres(frame)
    x1, y1, x2, y2 = references[0].box
    in_line = (x > x1) & (x < x2)
    sides = {
        "left_of": x < x1,
        "right_of": x > x2,
        "in_front_of": in_line & (y > y2),
        "behind": in_line & (y < (y1 + y2) / 2),
    }
    return np.broadcast_to(sides.get(direction, True), (frame.height, frame.width))


def in_image(frame: Frame, direction: Direction, references: Sequence[SceneObject]) -> Mask:
    """Without depth: level with the reference's foot, or within its width, and near it."""
    x, y = _pixel_centres(frame)
    if direction == "between":
        (ax, ay, a_width), (bx, by, b_width) = map(_foot, references)
        length = max(float(np.hypot(bx - ax, by - ay)), 1)
        gap = length - (a_width + b_width) / 2
        if gap > 1.5 * sum(_reach_px(frame, each) for each in references):
            return np.zeros((frame.height, frame.width), bool)
        right, down = (bx - ax) / length, (by - ay) / length
        along, across = (x - ax) * right + (y - ay) * down, np.abs((y - ay) * right - (x - ax) * down)
        in_gap = np.abs(along - a_width / 2 - gap / 2) <= gap / 4
        return in_gap & (across <= min(a_width / 3, b_width / 3, length / 5))
    reference = references[0]
    _, y1, _, y2 = reference.box
    foot_x, foot_y, width = _foot(reference)
    if direction in ("left_of", "right_of"):
        band = np.abs(y - foot_y) <= y2 - foot_y
    else:
        # What shows above a tall object is far behind it.
        band = (np.abs(x - foot_x) <= width / 2) & (direction == "in_front_of" or (y < y1) & (y2 - y1 < 1.2 * width))
    return band & _within_reach(frame, reference) & past_the_box(frame, direction, references)


@functools.lru_cache(maxsize=8)
def _within_reach(frame: Frame, reference: SceneObject) -> Mask:
    assert reference.mask
    return masks.depth_px(~masks.decode(reference.mask)) <= _reach_px(frame, reference)


def _pixel_centres(frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    return np.arange(frame.width) + 0.5, np.arange(frame.height)[:, None] + 0.5


def _foot(each: SceneObject) -> tuple[float, float, float]:
    """The middle of an object's base, and its width. The base of a tall object is no deeper than it is wide."""
    x1, y1, x2, y2 = each.box
    return (x1 + x2) / 2, y2 - 0.4 * min(x2 - x1, y2 - y1), x2 - x1


def _reach_px(frame: Frame, each: SceneObject) -> float:
    assert each.mask
    return min(REACH_IN_SIZES * masks.area_px(each.mask) ** 0.5, MAX_REACH_SHARE * max(frame.size))


def _along_and_across(offsets: np.ndarray, heading: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return offsets @ heading, np.abs(offsets @ np.array([-heading[1], heading[0]]))

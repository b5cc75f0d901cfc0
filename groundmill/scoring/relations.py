"""Objects compared by place, size or nearness: picking the one that stands out, and whether a relation holds."""

import math
from collections.abc import Sequence

import numpy as np

from groundmill.imaging import masks
from groundmill.names import affordances
from groundmill.records.geometry import area, centre, edges_touched, gap, share_inside
from groundmill.records.labels import SceneObject
from groundmill.scoring.context import Matches, SceneView
from groundmill.scoring.queries import Position

POSITION_MARGIN = 0.05  # of the image
DEPTH_MARGIN = 0.1  # of the nearer distance
MIN_DEPTH_GAP_M = 0.05
SIZE_RATIO = 2.0  # of areas
CLOSEST_RATIO = 2.0  # of distances in the image
CLOSEST_RATIO_3D = 1.5
MIN_SCALE_OF_CLOSEST = 0.6


def _picked(target: SceneObject, candidates: Sequence[SceneObject], is_clear: bool, doubt: str) -> Matches:
    others = tuple(each for each in candidates if each is not target)
    return Matches((target,), references=others) if is_clear else Matches(doubt=doubt)


def at_position(position: Position, candidates: Sequence[SceneObject], view: SceneView) -> Matches:
    if position.rank > len(candidates):
        return Matches(doubt="too_few_instances")
    sign = 1 if position.side in ("left", "top", "near") else -1
    if position.side in ("near", "far"):
        ordered = sorted(candidates, key=lambda each: sign * math.hypot(*view.looks(each).centre_m or ()))
        target = ordered[position.rank - 1]
        is_clear = all(is_nearer(target, other, view) is not None for other in ordered if other is not target)
        return _picked(target, ordered, is_clear, "order_too_close")
    axis = int(position.side in ("top", "bottom"))
    ordered = sorted(candidates, key=lambda each: sign * centre(each.box)[axis])
    target = ordered[position.rank - 1]
    is_clear = all(_are_ordered(target, other, axis, view) for other in ordered if other is not target)
    return _picked(target, ordered, is_clear, "order_too_close")


def _are_ordered(a: SceneObject, b: SceneObject, axis: int, view: SceneView) -> bool:
    # People judge by the centre, the near edge or the far edge, so all three must agree.
    near, far = b.box[axis] - a.box[axis], b.box[axis + 2] - a.box[axis + 2]
    smaller_extent = min(each.box[axis + 2] - each.box[axis] for each in (a, b))
    return near * far > 0 and abs(near + far) / 2 >= max(POSITION_MARGIN * view.frame.size[axis], smaller_extent / 2)


def is_nearer(a: SceneObject, b: SceneObject, view: SceneView) -> bool | None:
    """To the camera, both in a straight line and along its axis."""
    centre_a, centre_b = view.looks(a).centre_m, view.looks(b).centre_m
    if not (centre_a and centre_b):
        return None
    pairs_m = [(math.hypot(*centre_a), math.hypot(*centre_b)), (centre_a[2], centre_b[2])]
    signs = {x < y if abs(x - y) >= max(MIN_DEPTH_GAP_M, DEPTH_MARGIN * min(x, y)) else None for x, y in pairs_m}
    return signs.pop() if len(signs) == 1 else None


def of_size(size: str, candidates: Sequence[SceneObject], view: SceneView) -> Matches:
    """As it appears in the image, by box and by mask alike."""
    target = (max if size == "largest" else min)(candidates, key=lambda each: area(each.box))
    pairs = [(target, other) if size == "largest" else (other, target) for other in candidates if other is not target]
    is_clear = all(
        area(large.box) >= SIZE_RATIO * area(small.box) > 0
        and not edges_touched(small.box, view.frame.size)  # it may be the larger one, cut off
        and not (large.mask and small.mask and masks.area_px(large.mask) < SIZE_RATIO * masks.area_px(small.mask))
        for large, small in pairs
    )
    return _picked(target, candidates, is_clear, "sizes_too_close")


def closest_to(reference: SceneObject, candidates: Sequence[SceneObject], view: SceneView) -> Matches:
    if reference in candidates:
        return Matches(doubt="relation_unclear")
    centres_m = {each.object_id: view.looks(each).centre_m or () for each in (reference, *candidates)}
    has_depth = all(centres_m.values())

    def distance(each: SceneObject) -> float:
        if has_depth:
            return math.dist(centres_m[each.object_id], centres_m[reference.object_id])
        return math.dist(centre(each.box), centre(reference.box))

    def is_further(other: SceneObject) -> bool:
        if has_depth:
            return distance(other) >= CLOSEST_RATIO_3D * distance(target)
        margin_px = POSITION_MARGIN * max(view.frame.size)
        # One that is much smaller than its fellows is in the background, however near it looks.
        return (
            distance(other) >= CLOSEST_RATIO * distance(target)
            and gap(other.box, reference.box) >= CLOSEST_RATIO * gap(target.box, reference.box) + margin_px
            and gap(target.box, reference.box) <= 2 * margin_px
            and area(target.box) >= MIN_SCALE_OF_CLOSEST**2 * area(other.box)
        )

    target = min(candidates, key=distance)
    is_clear = all(is_further(other) for other in candidates if other is not target)
    return _picked(target, candidates, is_clear, "relation_unclear")


MAX_OVERLAP = 0.1  # of the smaller extent, along the axis compared
MAX_SLANT = 2.0  # something far above and a little to the left is not "to the left"


def holds(kind: str, each: SceneObject, references: Sequence[SceneObject], view: SceneView) -> bool | None:
    reference = references[0]
    if len({each.object_id, *(other.object_id for other in references)}) <= len(references):
        return None
    if kind in ("left_of", "right_of", "above", "below"):
        first, second = (each, reference) if kind in ("left_of", "above") else (reference, each)
        return _comes_before(first, second, int(kind in ("above", "below")), view)
    if kind in ("nearer_than", "further_than"):
        return is_nearer(each, reference, view) if kind == "nearer_than" else is_nearer(reference, each, view)
    if kind == "between":
        return _is_between(each, reference, references[1])
    return _is_inside(each, reference) if kind == "inside" else None


def _comes_before(a: SceneObject, b: SceneObject, axis: int, view: SceneView) -> bool | None:
    offset = np.subtract(centre(b.box), centre(a.box))
    first, second = (a, b) if offset[axis] > 0 else (b, a)
    smaller_extent = min(each.box[axis + 2] - each.box[axis] for each in (a, b))
    is_clear = (
        first.box[axis + 2] - second.box[axis] <= MAX_OVERLAP * smaller_extent
        and abs(offset[axis]) >= POSITION_MARGIN * view.frame.size[axis]
        and abs(offset[1 - axis]) <= MAX_SLANT * abs(offset[axis])
    )
    return first is a if is_clear else None


def _is_between(each: SceneObject, one: SceneObject, other: SceneObject) -> bool | None:
    line, offset = (np.subtract(centre(end.box), centre(one.box)) for end in (other, each))
    if not gap(one.box, other.box):
        return None
    along, across = offset @ line / (line @ line), abs(offset[0] * line[1] - offset[1] * line[0]) / (line @ line)
    if not -0.1 <= along <= 1.1 or across > 0.8:
        return False
    is_apart = all(max(share_inside(each.box, b.box), share_inside(b.box, each.box)) < 0.2 for b in (one, other))
    # Something much smaller than both may be far behind them.
    is_alike = math.sqrt(area(each.box)) >= 0.3 * min(math.sqrt(area(end.box)) for end in (one, other))
    return (0.25 <= along <= 0.75 and across <= 0.15 and is_apart and is_alike) or None


def _is_inside(each: SceneObject, container: SceneObject) -> bool | None:
    if not affordances.is_plainly_one_of(container.label, affordances.table("containers")):
        return None
    if gap(each.box, container.box):
        return False
    if not (each.mask and container.mask) or area(each.box) > 0.6 * area(container.box):
        return None
    # What stands in front of a bowl reaches below it, or hides its lower edge.
    x1, _, x2, y2 = (round(value) for value in each.box)
    below = masks.decode(container.mask)[y2:, x1:x2].any(axis=0)
    return (share_inside(each.box, container.box) >= 0.9 and below.size > 0 and bool(below.mean() >= 0.9)) or None

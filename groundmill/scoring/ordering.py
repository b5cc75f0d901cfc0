"""Picking one of several objects by its place, size or nearness. It must stand out by a margin."""

import math
from collections.abc import Sequence

from groundmill.imaging import masks
from groundmill.records.geometry import area, centre, edges_touched, gap
from groundmill.records.labels import SceneObject
from groundmill.scoring.context import Matches, View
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


def at_position(position: Position, candidates: Sequence[SceneObject], view: View) -> Matches:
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


def _are_ordered(a: SceneObject, b: SceneObject, axis: int, view: View) -> bool:
    # People judge by the centre, the near edge or the far edge, so all three must agree.
    near, far = b.box[axis] - a.box[axis], b.box[axis + 2] - a.box[axis + 2]
    smaller_extent = min(each.box[axis + 2] - each.box[axis] for each in (a, b))
    return near * far > 0 and abs(near + far) / 2 >= max(POSITION_MARGIN * view.frame.size[axis], smaller_extent / 2)


def is_nearer(a: SceneObject, b: SceneObject, view: View) -> bool | None:
    """To the camera, both in a straight line and along its axis."""
    centre_a, centre_b = view.looks(a).centre_m, view.looks(b).centre_m
    if not (centre_a and centre_b):
        return None
    pairs_m = [(math.hypot(*centre_a), math.hypot(*centre_b)), (centre_a[2], centre_b[2])]
    signs = {x < y if abs(x - y) >= max(MIN_DEPTH_GAP_M, DEPTH_MARGIN * min(x, y)) else None for x, y in pairs_m}
    return signs.pop() if len(signs) == 1 else None


def of_size(size: str, candidates: Sequence[SceneObject], view: View) -> Matches:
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


def closest_to(reference: SceneObject, candidates: Sequence[SceneObject], view: View) -> Matches:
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

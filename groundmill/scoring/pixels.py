"""An object's visible pixels, and a point well inside them."""

import functools
from collections.abc import Sequence

import numpy as np

from groundmill import masks
from groundmill.geometry import ANSWER_SCALE, Point, intersection
from groundmill.masks import Mask
from groundmill.records import Rle, SceneObject
from groundmill.scoring.view import View

MIN_POINT_DEPTH_PX = 2.5  # from the mask's edge, after rounding


def visible_pixels(target: SceneObject, view: View) -> Mask:
    if target.mask is None:
        return np.zeros(view.frame.size[::-1], dtype=bool)
    return _uncovered(target.mask, _covering(target, view, own_parts=False))


def point_on(target: SceneObject, view: View) -> Point | None:
    if target.mask is None:
        return target.point
    # What looks like a part may be an unnamed thing lying on the object, so stay off parts where there is room.
    for own_parts in (True, False):
        deepest = _deepest_point(target.mask, _covering(target, view, own_parts=own_parts))
        if deepest and deepest[1] >= _needed_depth_px(view) + 2 * own_parts * MIN_POINT_DEPTH_PX:
            return deepest[0]
    return None


def point_in(region: Mask, view: View) -> Point | None:
    deepest = masks.deepest_point(region)
    return deepest[0] if deepest and deepest[1] >= _needed_depth_px(view) else None


def _needed_depth_px(view: View) -> float:
    return MIN_POINT_DEPTH_PX + max(view.frame.size) / ANSWER_SCALE


def _covering(target: SceneObject, view: View, *, own_parts: bool) -> tuple[Rle, ...]:
    """Smaller regions that overlap the target. A plate's mask often runs on under the banana."""
    limit_px = masks.area_px(target.mask) if target.mask else 0
    return tuple(
        other.mask
        for other in view.objects
        if other.mask
        and intersection(other.box, target.box)
        and masks.area_px(other.mask) < limit_px
        and (other.parent_id != target.object_id or (own_parts and other.drop_reason != "duplicate"))
    )


def _uncovered(mask: Rle, covering: Sequence[Rle]) -> Mask:
    pixels = masks.decode(mask)
    for other in covering:
        pixels &= ~masks.decode(other)
    return pixels


@functools.lru_cache(maxsize=256)
def _deepest_point(mask: Rle, covering: tuple[Rle, ...]) -> tuple[Point, float] | None:
    """Cached, because several questions about a frame point at the same object."""
    return masks.deepest_point(_uncovered(mask, covering))

"""An object's visible pixels, and a point well inside them."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from groundmill.imaging import masks
from groundmill.imaging.masks import Mask, Patch
from groundmill.records.geometry import ANSWER_SCALE, Point, area, intersection
from groundmill.records.labels import Rle, SceneObject
from groundmill.scoring.context import SceneView, cached_per_view

MIN_POINT_DEPTH_PX = 2.5  # from the mask's edge, after rounding
MAX_SPOTS = 6
MIN_SPOT_SPACING = 0.025  # of the image's longer side


@cached_per_view
def visible_patch(target: SceneObject, view: SceneView) -> Patch:
    if target.mask is None:
        return Patch(0, 0, np.zeros((0, 0), bool))
    return _uncovered(target.mask, _covering(target, view, own_parts=False))


def visible_pixels(target: SceneObject, view: SceneView) -> Mask:
    return visible_patch(target, view).seen_in(np.s_[0 : view.frame.height, 0 : view.frame.width])


@cached_per_view
def point_on(target: SceneObject, view: SceneView) -> Point | None:
    if target.mask is None:
        return target.point
    # What looks like a part may be an unnamed object lying on the object, so stay off parts where there is room.
    boxes = tuple(_unoutlined_on(target, view))
    for own_parts in (True, False):
        deepest = _deepest_point(target.mask, (*_covering(target, view, own_parts=own_parts), *boxes))
        if deepest and deepest[1] >= _needed_depth_px(view) + 2 * own_parts * MIN_POINT_DEPTH_PX:
            return deepest[0]
    return None


def point_in(region: Mask, view: SceneView) -> Point | None:
    deepest = masks.deepest_point(region)
    return deepest[0] if deepest and deepest[1] >= _needed_depth_px(view) else None


def points_in(region: Mask, view: SceneView) -> list[Point]:
    """Spread over the region's inner part, from left to right. A larger region gets more."""
    if not (own := Patch(0, 0, region).trimmed()).pixels.size:
        return []
    depths_px = masks.depth_px(np.pad(own.pixels, 1))[1:-1, 1:-1]
    inner = np.argwhere(depths_px >= max(_needed_depth_px(view), depths_px.max() / 3))
    points: list[Point] = []
    gaps_px = depths_px[tuple(inner.T)] + max(view.frame.size)  # so that the deepest comes first
    # Each next point is the one furthest from those before it.
    while len(points) < MAX_SPOTS and gaps_px.max(initial=0) >= MIN_SPOT_SPACING * max(view.frame.size):
        row, column = chosen = inner[gaps_px.argmax()]
        points.append((float(own.left + column) + 0.5, float(own.top + row) + 0.5))
        gaps_px = np.minimum(gaps_px, np.linalg.norm(inner - chosen, axis=1))
    return sorted(points)


def _needed_depth_px(view: SceneView) -> float:
    return MIN_POINT_DEPTH_PX + max(view.frame.size) / ANSWER_SCALE


def _covering(target: SceneObject, view: SceneView, *, own_parts: bool) -> tuple[Rle, ...]:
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


def _unoutlined_on(target: SceneObject, view: SceneView) -> Iterator[Rle]:
    """A smaller region that has only a box may be anywhere in that box."""
    for other in view.objects:
        is_on_it = intersection(other.box, target.box) and area(other.box) < area(target.box)
        if other.mask is None and is_on_it and other.parent_id != target.object_id:
            x1, y1, x2, y2 = (max(0, round(value)) for value in other.box)
            pixels = np.zeros(view.frame.size[::-1], dtype=bool)
            pixels[y1:y2, x1:x2] = True
            yield masks.encode(pixels)


def _uncovered(mask: Rle, covering: Sequence[Rle]) -> Patch:
    return functools.reduce(Patch.without, map(masks.patch_of, covering), masks.patch_of(mask))


@functools.lru_cache(maxsize=256)
def _deepest_point(mask: Rle, covering: tuple[Rle, ...]) -> tuple[Point, float] | None:
    """Cached, because several questions about a frame point at the same object."""
    return _uncovered(mask, covering).deepest_point()

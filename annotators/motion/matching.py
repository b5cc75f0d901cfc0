"""Finding a segment again: in another keyframe by its place or looks, and in another camera by geometry."""

import io
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from groundmill.annotators.motion.regions import Shot, SmallSegment
from groundmill.records.labels import Link

SAME_PLACE_IOU = 0.7
SAME_PLACE_LIKENESS = 0.75
SAME_LOOKS_LIKENESS = 0.6
TWIN_LIKENESS = 0.85
MIN_LEAD = 0.15  # over the best match with any other object
NEAREST_KEYFRAMES = 6
# As shares of the object's own width.
MAX_RAY_GAP = 0.3
MAX_DEPTH_GAP = 1.0
MAX_WIDTH_RATIO = 1.6
MIN_RAY_SINE = 0.1  # rays nearer to parallel meet anywhere


def keyframe_links(shots: Sequence[Shot]) -> Iterator[Link]:
    """Within one camera."""
    for position, shot in enumerate(shots):
        for other in shots[position + 1 : position + 1 + NEAREST_KEYFRAMES]:
            is_fixed = not shot.frame.camera_moves
            if is_fixed and (shift := shot.viewpoint.shift_of(other.viewpoint)) is not None:
                yield from _by_place(shot.regions, other.regions_moved_by(shift))
            else:
                yield from _by_looks(shot, other)


def camera_links(shots: Sequence[Shot]) -> Iterator[Link]:
    """Within one instant."""
    for a, b in itertools.combinations(shots, 2):
        is_calibrated = all(shot.frame.intrinsics and shot.frame.world_to_camera for shot in (a, b))
        yield from _by_geometry(a, b) if is_calibrated else _by_looks(a, b)


def twin_links(shot: Shot) -> Iterator[Link]:
    """Within one frame. Whatever one of them is found to be, the other may be too."""
    things = _things(shot)
    scores = np.triu(likenesses(things, things), 1)
    for row, column in np.argwhere(scores >= TWIN_LIKENESS).tolist():
        a, b = things[row], things[column]
        if a.is_sized_like(b) and not a.overlaps(b):
            yield Link(a.object_id, b.object_id, "twin", float(scores[row, column]))


def clear_matches(
    ours: Sequence[SmallSegment], theirs: Sequence[SmallSegment], scores: NDArray[np.float64]
) -> Iterator[tuple[SmallSegment, SmallSegment, float]]:
    """Pairs that are each other's best, and well ahead of any other object. An object's parts are no other objects."""
    for row, column in np.argwhere(scores >= SAME_LOOKS_LIKENESS).tolist():
        a, b, score = ours[row], theirs[column], float(scores[row, column])
        if score < max(scores[row].max(), scores[:, column].max()):
            continue
        rivals = [(a, ours[i]) for i in np.flatnonzero(scores[:, column] > score - MIN_LEAD).tolist()]
        rivals += [(b, theirs[i]) for i in np.flatnonzero(scores[row] > score - MIN_LEAD).tolist()]
        if all(one.overlaps(other) for one, other in rivals):
            yield a, b, score


def likenesses(ours: Sequence[SmallSegment], theirs: Sequence[SmallSegment]) -> NDArray[np.float64]:
    if not (ours and theirs):
        return np.zeros((len(ours), len(theirs)))
    return np.sqrt([each.palette for each in ours]) @ np.sqrt([each.palette for each in theirs]).T


def _by_place(ours: Sequence[SmallSegment], theirs: Sequence[SmallSegment]) -> Iterator[Link]:
    for row, column in np.argwhere(likenesses(ours, theirs) >= SAME_PLACE_LIKENESS).tolist():
        if (overlap := ours[row].iou(theirs[column].mask)) >= SAME_PLACE_IOU:
            yield Link(ours[row].object_id, theirs[column].object_id, "place", overlap)


def _things(shot: Shot) -> list[SmallSegment]:
    return [each for each in shot.regions if each.could_be_a_thing]


def _by_looks(a: Shot, b: Shot) -> Iterator[Link]:
    ours, theirs = _things(a), _things(b)
    for one, other, score in clear_matches(ours, theirs, likenesses(ours, theirs)):
        yield Link(one.object_id, other.object_id, "looks", score)


class _Ray:
    """From a camera through a region's centre, in the world. One step along `direction` is a metre of depth."""

    def __init__(self, region: SmallSegment, shot: Shot, depth_m: NDArray[np.float64] | None) -> None:
        intrinsics = np.reshape(shot.frame.intrinsics or (), (3, 3))
        to_world = np.linalg.inv(np.reshape(shot.frame.world_to_camera or (), (4, 4)))
        scale = shot.frame.width / region.mask.shape[1]
        row, column = (region.centre + 0.5) * scale - 0.5
        self.origin = to_world[:3, 3]
        self.direction = to_world[:3, :3] @ np.linalg.solve(intrinsics, (column, row, 1.0))
        self.width_per_m = np.sqrt(region.area_px) * scale / intrinsics[0, 0]
        known_m = depth_m[region.mask & (depth_m > 0)] if depth_m is not None else ()
        self.depth_m = float(np.median(known_m)) if len(known_m) else None


def _rays(shot: Shot) -> list[_Ray]:
    depth_m = None
    if shot.frame.depth_png_mm:
        height, width = shot.viewpoint.pixels.shape[:2]
        depth_mm = Image.open(io.BytesIO(shot.frame.depth_png_mm)).resize((width, height), Image.Resampling.NEAREST)
        depth_m = np.asarray(depth_mm) / 1000
    return [_Ray(each, shot, depth_m) for each in _things(shot)]


def _meet(a: _Ray, b: _Ray) -> bool:
    """Whether both could be looking at one object, of one size."""
    lengths = np.linalg.norm([a.direction, b.direction], axis=1)
    sine = np.linalg.norm(np.cross(a.direction, b.direction)) / lengths.prod()
    depths_m = np.linalg.lstsq(np.c_[a.direction, -b.direction], b.origin - a.origin)[0]
    gap_m = np.linalg.norm(a.origin + depths_m[0] * a.direction - b.origin - depths_m[1] * b.direction)
    narrow_m, wide_m = sorted(depths_m * (a.width_per_m, b.width_per_m))
    depth_gaps_m = [abs(ray.depth_m - met_m) for ray, met_m in zip((a, b), depths_m, strict=True) if ray.depth_m]
    return bool(
        sine >= MIN_RAY_SINE
        and 0 < wide_m <= MAX_WIDTH_RATIO * narrow_m
        and gap_m <= MAX_RAY_GAP * wide_m
        and max(depth_gaps_m, default=0) <= MAX_DEPTH_GAP * wide_m
    )


def _by_geometry(a: Shot, b: Shot) -> Iterator[Link]:
    ours, theirs, our_rays, their_rays = _things(a), _things(b), _rays(a), _rays(b)
    scores = likenesses(ours, theirs)
    for row, column in np.argwhere(scores >= SAME_LOOKS_LIKENESS - MIN_LEAD).tolist():
        scores[row, column] *= _meet(our_rays[row], their_rays[column])
    for one, other, score in clear_matches(ours, theirs, scores):
        yield Link(one.object_id, other.object_id, "geometry", score)

"""Following a carried object from frame to frame by its colours."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from groundmill.annotators.motion.fixed_camera import Clip
from groundmill.annotators.motion.regions import SmallSegment, centre_of, colour_bins, edges_reached, palette_of
from groundmill.annotators.motion.thumbnails import changed, grown
from groundmill.imaging.masks import Mask
from groundmill.records.labels import Frame, ImagePath
from groundmill.scoring.paths import even_points

MIN_SEEN_SHARE = 0.2  # of its area in the first frame
MAX_STEP_SHARE = 0.25  # of the image's longer side, between two frames that are looked at


def follow(moved: SmallSegment, rest: SmallSegment | None, clip: Clip) -> dict[int, Mask]:
    """Its pixels in each frame of the carry in which it is plain to see."""
    background = np.where(grown(moved.mask, 2)[..., None], clip.last, clip.usual)
    own = moved.palette
    if rest:
        background = np.where((grown(rest.mask, 2) & ~moved.mask)[..., None], clip.first, background)
        own = (own + rest.palette) / 2
    # The table counts against a colour too, or its shadows and reflections would be followed.
    is_own_colour = own > clip.robot_palette + palette_of(colour_bins(background).ravel())
    seen, centre, steps = {}, moved.centre, 0
    for index in clip.during(0, 1):
        pixels, steps = clip.pictures[index], steps + 1
        likely = changed(pixels, background) & is_own_colour[colour_bins(pixels)]
        likely &= ndimage.uniform_filter(likely.astype(np.float32), 3) > 0.5
        pieces = ndimage.label(grown(likely, 2))[0] * likely  # a finger may cut it in two
        sizes = np.bincount(pieces.ravel())
        reach_px = min(steps, 2) * MAX_STEP_SHARE * max(likely.shape)
        near = [
            mask
            for number in np.flatnonzero(sizes[1:] >= MIN_SEEN_SHARE * moved.area_px) + 1
            if np.linalg.norm(centre_of(mask := pieces == number) - centre) <= reach_px
        ]
        if len(near) == 1:
            seen[index], centre, steps = near[0], centre_of(near[0]), 0
    return seen


def is_unbroken(seen: dict[int, Mask], moved: SmallSegment, rest: SmallSegment, clip: Clip) -> bool:
    """Whether it was followed from its old place to its new one, and never lost for long nor cut off by the edge."""
    indices = clip.during(0, 1)
    found = np.array([index in seen and not edges_reached(seen[index]) for index in indices])
    if found.mean() < 0.8 or not (found[1:] | found[:-1]).all():
        return False
    ends = ((moved, seen[min(seen)]), (rest, seen[max(seen)]))
    return all(np.linalg.norm(centre_of(mask) - place.centre) <= np.sqrt(place.area_px) for place, mask in ends)


def paths_from(
    seen: dict[int, Mask], moved: SmallSegment, rest: SmallSegment, frames: Sequence[Frame]
) -> Iterator[ImagePath]:
    """While it is carried, the object's path stands for the gripper's."""
    centres = np.array([centre_of(mask) for mask in seen.values()])
    # The fingers hide one side of it, which pulls the centre of what is seen away from them.
    centres += np.linspace(moved.centre - centres[0], rest.centre - centres[-1], len(centres))
    for frame in (frame for frame in frames if frame.frame_index in seen):
        ahead = (centres[list(seen).index(frame.frame_index) :] + 0.5) / moved.mask.shape
        if points := even_points(ahead[:, ::-1] * frame.size, frame):
            yield ImagePath(frame.frame_id, "", "release", points)

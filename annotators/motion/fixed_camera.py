"""A hold, seen by a camera that stands still: the moved object waited for the gripper, and then its place was empty."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from groundmill.annotators.motion.grasps import Hold
from groundmill.annotators.motion.regions import (
    INSIDE_SHARE,
    Palette,
    SmallSegment,
    colour_bins,
    edges_reached,
    likeness,
    palette_of,
)
from groundmill.annotators.motion.thumbnails import Pixels, changed, edge_strength, grown
from groundmill.imaging.masks import Mask

TOUCH_PX = 3
MIN_GONE_SHARE = 0.6
MAX_OUTLINE_LEFT = 0.75  # of its contrast: what was only covered has the outline of its cover
MIN_WAITING_SHARE = 0.6
MIN_EXPLAINED_SHARE = 0.5  # of the emptied place; less, and the segment is only a part of what left
MIN_GRIPPER_SHARE = 0.02  # of the band around an object that it holds
# Likenesses of colour.
UNLIKE_THE_ROBOT, LIKE_THE_ROBOT = 0.35, 0.72
SAME_THING = 0.6
COMMON_COLOUR_SHARE, MAIN_COLOUR_SHARE = 0.005, 0.03  # of a palette, in one bin


@dataclass(frozen=True)
class Clip:
    """Frames from a keyframe before the grasp until after the release, all lined up with the first."""

    hold: Hold
    pictures: Mapping[int, Pixels]  # by frame index, in order

    @property
    def first(self) -> Pixels:
        return self.pictures[min(self.pictures)]

    @property
    def last(self) -> Pixels:
        return self.pictures[max(self.pictures)]

    def during(self, from_share: float, to_share: float) -> list[int]:
        """The frames of that part of the carry."""
        grasp, length = self.hold.grasp, self.hold.carry_end - self.hold.grasp
        return [index for index in self.pictures if from_share * length <= index - grasp <= to_share * length]

    @functools.cached_property
    def differs(self) -> dict[int, Mask]:
        """From the first frame."""
        return {index: changed(pixels, self.first) for index, pixels in self.pictures.items()}

    @functools.cached_property
    def usual(self) -> Pixels:
        return np.median(list(self.pictures.values())[::2], axis=0)

    @functools.cached_property
    def robot_palette(self) -> Palette:
        """Before the grasp little else passes through the image. The median leaves out an object that it pushes."""
        passing = [
            colour_bins(pixels)[self.differs[index] & changed(pixels, self.usual) & changed(pixels, self.last)]
            for index, pixels in self.pictures.items()
            if index <= self.hold.grasp
        ]
        most = max(map(len, passing))
        palette = np.quantile([palette_of(bins) for bins in passing if len(bins) >= most / 5], 0.35, axis=0)
        return palette / max(palette.sum(), 1e-9)

    @functools.cached_property
    def waiting(self) -> Mask:
        """What is still in place when the robot is well under way."""
        approach = [mask for index, mask in self.differs.items() if index <= self.hold.grasp]
        amounts = np.array([np.count_nonzero(mask) for mask in approach])
        return ~approach[int(np.argmax(amounts >= amounts.max() / 3))]

    @functools.cached_property
    def gone(self) -> Mask:
        """What is no longer in place from the middle of the carry on."""
        return np.mean([self.differs[index] for index in self.during(0.5, np.inf)], axis=0) >= 0.7


def find_moved(
    clip: Clip, regions: Sequence[SmallSegment], final: Sequence[SmallSegment]
) -> tuple[SmallSegment, float] | str:
    """With a confidence; or the reason for none. `regions` are the first frame's, and `final` a later keyframe's."""
    left = [each for each in regions if each.could_be_a_thing and _left_with_the_gripper(each, clip)]
    # An arm comes in over the image's edge, so an object that touches the edge must also be seen lying elsewhere.
    left = [each for each in left if not edges_reached(each.mask) or find_at_rest(each, clip, final)]
    waited = [each for each in left if each.share_in(clip.waiting) >= MIN_WAITING_SHARE]
    left = waited or [each for each in left if likeness(each.palette, clip.robot_palette) <= UNLIKE_THE_ROBOT]
    if not left:
        return "nothing_moved"
    whole_left = [each for each in left if not _is_part_of_any(each, left, clip)]
    moved = max(whole_left, key=lambda each: each.iou(_emptied_place(each, clip)))
    if any(not moved.overlaps(other) for other in left):
        return "several_moved"
    place = _emptied_place(moved, clip)
    if moved.mask[place].mean() < MIN_EXPLAINED_SHARE or _is_part_of_any(moved, regions, clip):
        return "only_a_part_is_segmented"
    return moved, (1 + moved.iou(place)) / 2


def _is_part_of_any(part: SmallSegment, regions: Sequence[SmallSegment], clip: Clip) -> bool:
    """Whether it lies in a much larger segment that has gone too, as a lid does in its can."""
    larger = (each for each in regions if each.area_px > 1.5 * part.area_px)
    return any(min(part.share_in(each.mask), each.share_in(clip.gone)) >= INSIDE_SHARE for each in larger)


def _emptied_place(region: SmallSegment, clip: Clip) -> Mask:
    """All that left together with it, but for a gripper that waited beside it, and table that was then covered."""
    bins = colour_bins(clip.first)
    is_other = (clip.robot_palette > MAIN_COLOUR_SHARE) | (palette_of(bins[~clip.gone]) > COMMON_COLOUR_SHARE)
    own = region.mask & clip.gone
    places = ndimage.label(own | ndimage.binary_opening(clip.gone & clip.waiting & ~is_other[bins], np.ones((2, 2))))[0]
    return np.isin(places, places[own])


def _left_with_the_gripper(region: SmallSegment, clip: Clip) -> bool:
    if region.share_in(clip.gone) < MIN_GONE_SHARE:
        return False
    contrast, contrast_after = (edge_strength(pixels)[region.outline].mean() for pixels in (clip.first, clip.last))
    early_changes = [region.share_in(clip.differs[index]) for index in clip.during(0, 0.5)]
    return bool(
        contrast_after <= MAX_OUTLINE_LEFT * contrast
        and clip.differs[clip.hold.grasp][grown(region.mask, TOUCH_PX)].mean() >= 0.1  # the gripper was at it
        and np.mean(early_changes) >= 0.4  # and it was not merely covered later
        and likeness(region.palette, clip.robot_palette) < LIKE_THE_ROBOT
        and _is_seen_empty(region, clip)
    )


def _is_seen_empty(region: SmallSegment, clip: Clip) -> bool:
    """After a failed grasp, the gripper may hover in front of the object to the end."""
    around = palette_of(colour_bins(clip.first)[grown(region.mask, 2 * TOUCH_PX) & ~grown(region.mask, 1)])
    for index in clip.during(0.5, np.inf):
        there = palette_of(colour_bins(clip.pictures[index])[region.mask])
        if likeness(there, around) > max(likeness(there, clip.robot_palette), likeness(there, region.palette)):
            return True
    return False


def resembles(region: SmallSegment, moved: SmallSegment, clip: Clip) -> bool:
    alike = likeness(region.palette, moved.palette)
    return region.is_sized_like(moved) and alike >= max(SAME_THING, likeness(region.palette, clip.robot_palette))


def find_at_rest(
    moved: SmallSegment, clip: Clip, final: Sequence[SmallSegment], let_go: Mask | None = None
) -> SmallSegment | None:
    """The one new object of its looks. One that has tumbled shows other colours, but lies where it was `let_go`."""
    if clip.hold.release is None:
        return None

    def has_tumbled(each: SmallSegment) -> bool:
        is_there = let_go is not None and each.share_in(grown(let_go, TOUCH_PX)) >= 0.5
        return is_there and each.is_sized_like(moved) and likeness(each.palette, clip.robot_palette) <= UNLIKE_THE_ROBOT

    arrived = [
        each
        for each in final
        if (resembles(each, moved, clip) or has_tumbled(each))
        and each.share_in(clip.differs[max(clip.pictures)]) >= MIN_GONE_SHARE
        and each.share_in(clip.differs[clip.hold.release]) >= MIN_GONE_SHARE / 2
    ]
    best = max(arrived, key=lambda each: likeness(each.palette, moved.palette), default=None)
    return best if best and all(best.overlaps(other) for other in arrived) else None


def was_put_down(rest: SmallSegment, clip: Clip) -> bool:
    """Whether the gripper was there when it opened. An object that slipped out on the way lies anywhere."""
    release = clip.hold.carry_end
    is_robot = clip.differs[release] & (clip.robot_palette > COMMON_COLOUR_SHARE)[colour_bins(clip.pictures[release])]
    return bool(is_robot[grown(rest.mask, 3 * TOUCH_PX) & ~grown(rest.mask, 1)].mean() >= MIN_GRIPPER_SHARE)


def robot_regions(clip: Clip, index: int, regions: Sequence[SmallSegment]) -> list[SmallSegment]:
    """Segments of the robot's colours that are in their place only in passing, and hang together with the edge."""
    pixels = clip.pictures[index]
    passing = changed(pixels, clip.usual)
    in_passing = (each for each in regions if each.share_in(passing) >= 0.5)
    found = [each for each in in_passing if likeness(each.palette, clip.robot_palette) >= LIKE_THE_ROBOT]
    bodies = ndimage.label(np.any([grown(passing, 1), *(each.mask for each in found)], axis=0))[0]
    return [each for each in found if edges_reached(np.isin(bodies, bodies[each.mask]))]

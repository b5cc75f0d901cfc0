"""A hold, seen by a camera on the arm: the held object stands still in the image while all else goes by."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import ndimage

from groundmill.annotators.motion.grasps import Hold, HoldObservation
from groundmill.annotators.motion.matching import SAME_LOOKS_LIKENESS, clear_matches, likenesses
from groundmill.annotators.motion.regions import Shot, SmallSegment, colour_bins, likeness, palette_of, supports_of
from groundmill.annotators.motion.thumbnails import Pixels, changed, grown
from groundmill.imaging.masks import Mask
from groundmill.records.labels import Link

LENIENCY = 1.5  # the light on a held object changes as the arm travels
MIN_HELD_SHARE = 0.01  # of the image
MIN_STILL_SHARE = 0.8  # of the frames of the carry
MAX_LIKENESS_TO_SURROUNDINGS = 0.5
MIN_PASSING_SHARE = 0.25  # of the rest of the image, or the camera has not travelled


def watch_from_the_wrist(hold: Hold, shots: Sequence[Shot], images: Mapping[int, Pixels]) -> HoldObservation:
    """`shots` run from before the grasp to after the release."""
    carry = [pixels for index, pixels in images.items() if hold.is_holding(index)]
    if len(held := _riding_along(carry, shots[0].viewpoint.pixels)) != 1:
        return HoldObservation("several_moved" if held else "nothing_moved")
    if not (found := _the_one_like(held[0], shots[0])):
        return HoldObservation("not_recognised_before_the_grasp")
    moved, score = found
    seen = HoldObservation(moved=moved, confidence=(1 + score) / 2)
    for shot in (shot for shot in shots if hold.is_holding(shot.frame.frame_index)):
        alike = (each for each in shot.regions if likeness(each.palette, held[0].palette) >= SAME_LOOKS_LIKENESS)
        best = max(alike, key=lambda each: each.iou(held[0].mask), default=None)
        if best and best.iou(held[0].mask) >= 0.5:
            seen.links.append(Link(moved.object_id, best.object_id, "carried", likeness(best.palette, held[0].palette)))
    final = shots[-1]
    if hold.release is not None and final.frame.frame_index > hold.release and (found := _the_one_like(moved, final)):
        rest, score = found
        seen.links.append(Link(moved.object_id, rest.object_id, "carried", score))
        others = [each for each in final.regions if each.iou(rest.mask) < 0.5]
        seen.supports = supports_of(rest.mask, others, final.viewpoint.pixels)
    return seen


def _riding_along(carry: Sequence[Pixels], before: Pixels) -> list[SmallSegment]:
    """Patches that keep their place through the carry. The fingers do too, but they were there before."""
    usual = np.median(carry, axis=0)
    differs = np.array([changed(pixels, usual) for pixels in carry])
    is_still = np.mean([~changed(pixels, usual, LENIENCY) for pixels in carry], axis=0) >= MIN_STILL_SHARE
    is_still &= changed(before, usual, LENIENCY)
    patches, count = ndimage.label(ndimage.binary_opening(is_still, np.ones((3, 3))))
    sizeable = [mask for number in range(count) if (mask := patches == number + 1).mean() >= MIN_HELD_SHARE]
    bins = [colour_bins(pixels) for pixels in carry]

    def stands_out(mask: Mask) -> bool:
        """A bare table also looks the same from everywhere, but it has no outline."""
        around = grown(mask, 12) & ~grown(mask, 6)
        alike = [likeness(palette_of(each[mask]), palette_of(each[around])) for each in bins]
        has_travelled = around.any() and differs[:, ~mask].mean(axis=1).max() >= MIN_PASSING_SHARE
        return bool(has_travelled and np.quantile(alike, MIN_STILL_SHARE) <= MAX_LIKENESS_TO_SURROUNDINGS)

    return [
        SmallSegment("", mask, palette_of(np.concatenate([b[mask] for b in bins])))
        for mask in filter(stands_out, sizeable)
    ]


def _the_one_like(wanted: SmallSegment, shot: Shot) -> tuple[SmallSegment, float] | None:
    """An object's parts have its colours too, so the largest that fits is taken."""
    things = [each for each in shot.regions if each.could_be_a_thing]
    scores = likenesses([wanted], things)
    for _, best, score in clear_matches([wanted], things, scores):
        wholes = [
            each for each, own in zip(things, scores[0], strict=True) if own >= score - 0.1 and each.overlaps(best)
        ]
        return max(wholes, key=lambda each: each.area_px), score
    return None

"""Which way a gripper's signal counts, by a fixed camera: it is closed while an object leaves its place."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from groundmill.annotators.keyframes.gripper_events import CLOSED_BELOW, OPEN_ABOVE
from groundmill.annotators.motion.thumbnails import Pixels, Viewpoint, changed, edge_strength, grown, shrink, small_size
from groundmill.errors import Unreadable
from groundmill.imaging.masks import Mask
from groundmill.records.recording import Recordings
from groundmill.sources.recordings.channels import scaled

MAX_LOOKS = 40
MIN_OBJECT_SHARE, MAX_OBJECT_SHARE = 0.001, 0.08  # of the image
MAX_CHANGED_SHARE = 0.4  # since the first frame, or the camera has moved
SAME_SHARE = 0.7  # of a place's pixels, for it to look as it did
# An object stands out from what is around it and has an outline. The place that it left has neither.
MIN_CONTRAST_RATIO, MIN_EDGE_RATIO = 2.0, 1.3
MIN_BARE_SHARE = 0.15  # of the episode. What changes only at its end is being put down, or covered by the arm.


def high_means_open_by_sight(source: Recordings, episode: str, camera: str, signal: NDArray[np.float64]) -> bool | None:
    """None unless an object is seen to go, and all that go do so at one level of the signal."""
    is_high = _levels(signal)
    stretch_of = np.r_[0, np.cumsum(is_high[1:] != is_high[:-1])]
    images = _lined_up(source, episode, camera, np.linspace(0, len(signal) - 1, MAX_LOOKS).round().astype(int))
    verdicts = set()
    for last_seen, first_gone in _departures(images):
        stretch = np.flatnonzero(stretch_of == stretch_of[first_gone])
        # It was there until about when the gripper changed: not long after, and not two changes ago.
        if stretch[0] and stretch_of[last_seen] >= stretch_of[first_gone] - 1 and last_seen <= np.median(stretch):
            verdicts.add(not is_high[first_gone])
    return verdicts.pop() if len(verdicts) == 1 else None


def _levels(signal: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Between the two thresholds, a frame stays as the one before it."""
    share = scaled(signal)
    is_clear = (share < CLOSED_BELOW) | (share > OPEN_ABOVE)
    return share[np.maximum.accumulate(np.where(is_clear, np.arange(len(share)), is_clear.argmax()))] > OPEN_ABOVE


def _lined_up(source: Recordings, episode: str, camera: str, indices: NDArray[np.int_]) -> dict[int, Pixels]:
    """Small images, as if from where the first was taken. Empty if the camera travels."""
    images: dict[int, Pixels] = {}
    first = None
    for index, image in sorted(source.pictures(episode, camera, np.unique(indices).tolist()).items()):
        if isinstance(image, Unreadable):
            return {}
        view = Viewpoint.of(shrink(image, small_size(image.size)))
        first = first or view
        if view.pixels.shape != first.pixels.shape:
            return {}
        # Against a bare background, the best match is that of the arm with itself.
        shift = first.shift_of(view) or (0, 0)
        choices = (
            first.lined_up(view.pixels, each) for each in {(0, 0), shift if max(map(abs, shift)) <= 4 else (0, 0)}
        )
        images[index] = min(choices, key=lambda each: changed(each, first.pixels).sum())
    return images if all(changed(each, images[0]).mean() <= MAX_CHANGED_SHARE for each in images.values()) else {}


def _departures(images: Mapping[int, Pixels]) -> Iterator[tuple[int, int]]:
    """For each object that is gone by the end: the last frame that shows it, and the first with its place bare."""
    if not images:
        return
    first, last = images[0], images[max(images)]
    since_first = {index: changed(pixels, first) for index, pixels in images.items()}
    until_last = {index: changed(pixels, last) for index, pixels in images.items()}
    differs = since_first[max(images)]
    # What reaches in from the edge of the image is the robot.
    rim = np.ones_like(differs)
    rim[2:-2, 2:-2] = False
    robot = ndimage.binary_propagation(differs & rim, mask=grown(differs, 1))
    patches, count = ndimage.label(ndimage.binary_opening(differs & ~robot, np.ones((3, 3))))
    for place in (patches == number + 1 for number in range(count)):
        if not _was_an_object(place, first, last, differs):
            continue
        gone = next(index for index in images if until_last[index][place].mean() <= 1 - SAME_SHARE)
        seen = [index for index in images if index < gone and since_first[index][place].mean() <= 1 - SAME_SHARE]
        has_waited = bool(seen) and len(seen) >= SAME_SHARE * sum(index <= seen[-1] for index in images)
        if not has_waited or gone > (1 - MIN_BARE_SHARE) * max(images):
            continue
        # The arm also leaves the place where it started, but nothing comes to fetch it.
        if since_first[seen[-1]][~grown(place, 3)].sum() >= 0.5 * place.sum():
            yield seen[-1], gone


def _was_an_object(place: Mask, first: Pixels, last: Pixels, differs: Mask) -> bool:
    around = grown(place, 5) & ~grown(place, 2) & ~differs
    if not (around.any() and MIN_OBJECT_SHARE <= place.mean() <= MAX_OBJECT_SHARE):
        return False
    before, after = (
        np.linalg.norm(each[place] - np.median(each[around], axis=0), axis=1).mean() for each in (first, last)
    )
    outline = grown(place, 1) & grown(~place, 1)
    was_sharper = edge_strength(first)[outline].mean() > MIN_EDGE_RATIO * edge_strength(last)[outline].mean()
    return bool(before > MIN_CONTRAST_RATIO * after and was_sharper)

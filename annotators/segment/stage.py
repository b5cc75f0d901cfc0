"""The `segment` stage: a mask for each box and, with a tracker, each object followed through its camera's keyframes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
from PIL import Image

from groundmill.annotators.decide.naming import kind_of
from groundmill.annotators.decide.overlaps import PART_SHARE
from groundmill.annotators.interfaces import Segmenter, Tracker
from groundmill.annotators.model_stage import ModelStage
from groundmill.annotators.motion.regions import Palette, colour_bins, likeness, palette_of, resized
from groundmill.annotators.motion.thumbnails import Viewpoint, changed, grown, shrink, small_size
from groundmill.imaging import masks
from groundmill.imaging.masks import Mask
from groundmill.records.geometry import Box, area, intersection
from groundmill.records.labels import Detection, EpisodeLabels, Frame, Rle, Segment
from groundmill.settings.schema import Profile
from groundmill.util.hashing import digest

SAME_OBJECT_IOU = 0.6  # of masks
# Following costs a pass of the model for each object and frame. A weaker box is carried only to where nothing changed.
MIN_SCORE_TO_FOLLOW = 0.2
MAX_IMAGE_SHARE = 0.3
MAX_CHANGED_SHARE = 0.04  # of the object and a thin band around it
# Once its object is hidden, a tracker may go on with the gripper or the table.
MIN_LIKENESS = 0.55
MAX_GROWTH = 3.0
MIN_ARRIVAL_SHARE = 0.2  # of its pixels at a new place that have changed


class Segmentation(ModelStage):
    name = "segment"
    reads = ("frames", "vocabulary", "detections")
    writes = ("segments",)
    default_backends: ClassVar[dict[Profile, str]] = {"cpu": "sam2", "gpu": "sam3-tracker"}
    gpu_seconds = 0.12

    def annotate(self, labels: EpisodeLabels) -> None:
        segment(labels, self.backend)


def segment(labels: EpisodeLabels, segmenter: Segmenter) -> None:
    labels.segments = []
    listed = {term.name for term in labels.vocabulary if term.source == "list"}
    for frames in labels.frames_by_camera().values():
        shots = [_Shot(frame, frame.decode_image()) for frame in frames]
        for shot in shots:
            if detections := labels.detections_in(shot.frame):
                results = segmenter.segment(shot.image, [each.box for each in detections])
                for each, (mask, score) in zip(detections, results, strict=True):
                    shot.segments[each.object_id] = _segment_of(each.object_id, each.box, mask, score, shot.image)
        if isinstance(segmenter, Tracker):
            boxed = [(each, place) for place, shot in enumerate(shots) for each in labels.detections_in(shot.frame)]
            for detection, place in sorted(boxed, key=lambda pair: -(pair[0].second_score or pair[0].score)):
                if shots[place].segments[detection.object_id].track_id is None:
                    is_thing = detection.name in listed or kind_of(detection.name) == "thing"
                    _start_track(detection, shots, place, segmenter, is_thing)
        labels.segments += [each for shot in shots for each in shot.segments.values()]


def _segment_of(object_id: str, box: Box, raw_mask: Mask, score: float, image: Image.Image) -> Segment:
    mask = masks.without_specks(raw_mask)
    if not mask.any() or not math.isfinite(score):
        return Segment(object_id, box, None, 0.0)
    rle = masks.encode(mask)
    left, top, right, bottom = map(int, tight := masks.bounding_box(rle))
    colours = np.asarray(image.crop((left, top, right, bottom)))[mask[top:bottom, left:right]]
    red, green, blue = (int(value) for value in np.median(colours, axis=0))
    return Segment(object_id, tight, rle, score, (red, green, blue))


@dataclass(eq=False)
class _Shot:
    frame: Frame
    image: Image.Image
    segments: dict[str, Segment] = field(default_factory=dict)
    _changes: dict[str, Mask | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.viewpoint = Viewpoint.of(shrink(self.image, small_size(self.image.size)))

    def changes_to(self, other: "_Shot") -> Mask | None:
        """In the small image. None if the camera has moved."""
        if other.frame.frame_id not in self._changes:
            is_still = self.image.size == other.image.size and self.viewpoint.shift_of(other.viewpoint) == (0, 0)
            ours, theirs = self.viewpoint.pixels, other.viewpoint.pixels
            found = changed(ours, self.viewpoint.lined_up(theirs, (0, 0))) if is_still else None
            self._changes[other.frame.frame_id] = found
        return self._changes[other.frame.frame_id]

    def palette(self, mask: Rle) -> Palette:
        patch = masks.patch_of(mask)
        return palette_of(colour_bins(np.asarray(self.image)[patch.window].astype(np.float32))[patch.pixels])

    def overlapping(self, this: Segment) -> list[Segment]:
        """The segments that are the same object, likeliest first."""
        overlaps = [
            (masks.iou(this.mask, other.mask), other)
            for other in self.segments.values()
            if this.mask and other.mask and other.object_id != this.object_id and intersection(this.box, other.box)
        ]
        return [other for overlap, other in sorted(overlaps, key=lambda pair: -pair[0]) if overlap >= SAME_OBJECT_IOU]


def _start_track(detection: Detection, shots: Sequence[_Shot], place: int, tracker: Tracker, is_thing: bool) -> None:
    """From the best box that no track has taken yet, forwards and backwards."""
    start = shots[place]
    seed = replace(start.segments[detection.object_id], frame_id=start.frame.frame_id, track_id=detection.object_id)
    start.segments[seed.object_id] = seed
    if not seed.mask or any(other.track_id for other in start.overlapping(seed)):
        return  # a second box on an object that has its track
    is_inside_another = any(
        other.track_id and other.mask and other is not seed and masks.share_inside(seed.mask, other.mask) >= PART_SHARE
        for other in start.segments.values()
    )
    is_fixture = area(seed.box) > MAX_IMAGE_SHARE * math.prod(start.image.size)
    is_worth_following = is_thing and detection.score >= MIN_SCORE_TO_FOLLOW and not (is_inside_another or is_fixture)
    around = grown(resized(masks.decode(seed.mask), small_size(start.image.size)), 1)
    for others in (shots[place + 1 :], shots[:place][::-1]):
        to_follow = []
        for shot in others:
            changes = start.changes_to(shot)
            if changes is not None and around.any() and changes[around].mean() <= MAX_CHANGED_SHARE:
                _join(seed, replace(seed, sighting="unchanged"), shot)
            elif is_worth_following:
                to_follow.append(shot)
            elif changes is not None and is_thing and not is_inside_another:
                _join(seed, _hidden(seed), shot)  # it is still a rival there
        if to_follow:
            results = tracker.follow(start.image, detection.box, [shot.image for shot in to_follow])
            for shot, (mask, score) in zip(to_follow, results, strict=True):
                found = _followed(seed, start, _segment_of("", seed.box, mask, score, shot.image), shot)
                # A moving camera has probably left it behind. If it comes back, the detector will find it.
                if _join(seed, found, shot) == "hidden" and start.changes_to(shot) is None:
                    break


def _followed(seed: Segment, start: _Shot, found: Segment, shot: _Shot) -> Segment:
    if seed.mask and found.mask:
        alike = likeness(start.palette(seed.mask), shot.palette(found.mask))
        if alike >= MIN_LIKENESS and not _is_something_else(seed.mask, found.mask, start.changes_to(shot)):
            return replace(found, sighting="followed", likeness=alike)
    return _hidden(seed)


def _is_something_else(was: Rle, now: Rle, changes: Mask | None) -> bool:
    """For a fixed camera: it has swollen, or is at a new place that looked the same while the object was at its old."""
    if changes is None:
        return False
    there = resized(masks.decode(now), (changes.shape[1], changes.shape[0]))
    was_there_before = there.any() and changes[there].mean() < MIN_ARRIVAL_SHARE and not masks.iou(was, now)
    return bool(was_there_before or masks.area_px(now) > MAX_GROWTH * masks.area_px(was))


def _hidden(seed: Segment) -> Segment:
    return Segment("", seed.box, None, 0.0, sighting="hidden")


def _join(seed: Segment, found: Segment, shot: _Shot) -> str | None:
    """Adds a sighting to the seed's track, and says of which kind: the detector's own segment there, if it has one."""
    same = shot.overlapping(found)
    if any(other.track_id for other in same):
        if found.sighting == "unchanged":
            return None
        found = _hidden(seed)  # the tracker has gone over to a look-alike
    elif same:
        found = replace(same[0], likeness=found.likeness)
    object_id = found.object_id if found.sighting == "detected" else digest(seed.object_id, shot.frame.frame_id)
    shot.segments[object_id] = replace(found, object_id=object_id, frame_id=shot.frame.frame_id, track_id=seed.track_id)
    return found.sighting

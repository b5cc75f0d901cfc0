"""Predicted boxes against the truth: right, wrong, or beyond what the truth can judge."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from groundmill import names
from groundmill.annotators.decide.confidence import detector_class, min_mask_score
from groundmill.annotators.decide.evidence import Evidence, Sighting
from groundmill.annotators.decide.naming import kind_of
from groundmill.names.lexicon import common_objects
from groundmill.quality.truth import FrameTruth, goes_by, plain
from groundmill.records.geometry import Box, iou, share_inside
from groundmill.records.labels import EpisodeLabels, Frame, SceneObject
from groundmill.settings.schema import DecideSettings

MATCH_IOU = 0.5
INSIDE_CROWD_SHARE = 0.5
STAGE_SCORE = 0.5  # what a stage would keep if it were the last, unless the detector has its own floor


@dataclass(frozen=True)
class Predicted:
    object_id: str
    name: str
    box: Box
    score: float


@dataclass(frozen=True)
class Matching:
    verdicts: dict[str, bool | None]  # by predicted id
    matched: dict[str, SceneObject]  # the true object of each right one


def match(predictions: Sequence[Predicted], truth: FrameTruth) -> Matching:
    """Best first, each to the unclaimed true object of its name that it overlaps most."""
    matching = Matching({}, {})
    for each in sorted(predictions, key=lambda each: -each.score):
        unclaimed = [t for t in truth.required if goes_by(t, each.name) and t not in matching.matched.values()]
        best = max(unclaimed, key=lambda true: iou(true.box, each.box), default=None)
        if best and iou(best.box, each.box) >= MATCH_IOU:
            matching.matched[each.object_id] = best
        matching.verdicts[each.object_id] = each.object_id in matching.matched or _leftover(each, truth)
    return matching


def _leftover(each: Predicted, truth: FrameTruth) -> bool | None:
    on = [true for true in truth.objects if true.kind != "part" and iou(true.box, each.box) >= MATCH_IOU]
    if any(true.origin == "review" and not true.kept and goes_by(true, each.name) for true in on):
        return False
    ignored = [true for true in truth.objects if not true.kept and true.origin != "review"]
    # By overlap, and by containment only under its own name: a table to ignore contains nearly everything.
    in_crowd = (goes_by(true, each.name) and share_inside(each.box, true.box) >= INSIDE_CROWD_SHARE for true in ignored)
    is_on_required = any(true in truth.required for true in on)
    if any(in_crowd) or (not is_on_required and any(true in ignored for true in on)):
        return None
    if any(common_objects().broader.get(plain(true.label or "")) == each.name for true in on):
        return None  # true, but not the name that the truth asks for
    if truth.state_of(each.name) or plain(each.name) in truth.covered_everywhere:
        return False
    # The truth has no word on that name, but may know this very object: twice boxed, or as something else.
    for true in (true for true in on if true in truth.required):
        if goes_by(true, each.name) or not names.may_be_called(true.label or "", each.name):
            return False
    return None


def kept_in(labels: EpisodeLabels, frame_id: str) -> list[Predicted]:
    kept = (each for each in labels.objects if each.frame_id == frame_id and each.kept)
    return [Predicted(each.object_id, each.label or "", each.box, each.score) for each in kept]


def after_each_stage(
    labels: EpisodeLabels, tracks: Sequence[Evidence], frame: Frame, settings: DecideSettings
) -> Iterator[tuple[str, list[Predicted]]]:
    """What the pipeline would give if it ended there, and took each model at its word. `labels` is decided."""
    seen = [(track, each) for track in tracks for each in track.sightings if each.frame.frame_id == frame.frame_id]

    def predicted(track: Evidence, sighting: Sighting, name: str | None, box: Box) -> Iterator[Predicted]:
        if name and (name in track.listed or kind_of(names.canonical(name)) == "thing"):
            yield Predicted(sighting.segment.object_id, name, box, track.detection.score)

    sure = [(t, e) for t, e in seen if t.detection.score >= (detector_class(t.detector).rival_floor or STAGE_SCORE)]
    yield "detect", [p for t, e in sure if e.detection for p in predicted(t, e, e.detection.name, e.detection.box)]
    outlined = [(t, e) for t, e in seen if e.segment.mask and e.segment.score >= min_mask_score(t, settings)]
    segmented = [p for t, e in outlined if (t, e) in sure for p in predicted(t, e, t.detection.name, e.segment.box)]
    yield "segment", segmented
    named = [
        (track, found)
        for track, each in outlined
        if (track, each) in sure or (not track.ranked_by and any(c.score >= STAGE_SCORE for c in each.concepts))
        for found in predicted(track, each, next(iter(track.candidate_names()), None), each.segment.box)
    ]
    yield "recognise", [found for _, found in named]
    verdicts = ((track.verdicts.get(found.name), found) for track, found in named)
    yield "verify", [found for verdict, found in verdicts if not verdict or (verdict.confidence or 0) >= STAGE_SCORE]
    yield "decide", kept_in(labels, frame.frame_id)

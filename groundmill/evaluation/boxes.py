"""Predicted boxes against the truth: right, wrong, or beyond what the truth can judge."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from groundmill import names
from groundmill.annotators.confidence import min_mask_score, regime_of
from groundmill.annotators.naming import best_concept
from groundmill.evaluation.truth import FrameTruth, goes_by, plain
from groundmill.geometry import Box, iou, share_inside
from groundmill.records import EpisodeLabels, Frame, SceneObject
from groundmill.settings.schema import DecideSettings

MATCH_IOU = 0.5
INSIDE_CROWD_SHARE = 0.5
STAGE_SCORE = 0.5  # what a stage would keep if it were the last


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
    labels: EpisodeLabels, frame: Frame, settings: DecideSettings
) -> Iterator[tuple[str, list[Predicted]]]:
    """What the pipeline would give if it ended there, and took each model at its word. `labels` is decided."""
    segmented, concepts = labels.segmented(frame), labels.concepts_in(frame)
    detected = {d.object_id: d for d, _ in segmented if d.name and d.score >= STAGE_SCORE}
    yield "detect", [Predicted(d.object_id, d.name or "", d.box, d.score) for d in detected.values()]
    outlined = [(d, s) for d, s in segmented if s.mask and s.score >= min_mask_score(regime_of(d), settings)]
    yield (
        "segment",
        [Predicted(d.object_id, d.name or "", s.box, d.score) for d, s in outlined if d.object_id in detected],
    )
    named = []
    for found, segment in outlined:
        if (concept := best_concept(segment.box, concepts)) and concept.score >= STAGE_SCORE:
            named.append(Predicted(found.object_id, concept.name, segment.box, concept.score))
        elif found.object_id in detected:
            named.append(Predicted(found.object_id, found.name or "", segment.box, found.score))
    yield "recognise", named
    refused = {(v.object_id, names.canonical(v.name)) for v in labels.verdicts if (v.confidence or 0) < STAGE_SCORE}
    yield "verify", [each for each in named if (each.object_id, names.canonical(each.name)) not in refused]
    yield "decide", kept_in(labels, frame.frame_id)

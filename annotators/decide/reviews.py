"""People's verdicts laid over labels. They are matched by frame and overlap, never by an object's id."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from groundmill import names
from groundmill.annotators.decide.consensus import SAME_BOX_IOU, SAME_OBJECT_IOU, Consensus, Finding, consensus
from groundmill.annotators.decide.naming import kind_of
from groundmill.imaging import masks
from groundmill.records.geometry import iou
from groundmill.records.labels import Coverage, EpisodeLabels, Frame, SceneObject
from groundmill.records.review import Review
from groundmill.util.hashing import digest

REJECTED = "rejected_in_review"
DISPUTED = "reviewers_disagree"


def reviewed_truth(frame: Frame, reviews: Sequence[Review]) -> tuple[list[SceneObject], list[Coverage]]:
    """Only what people established about the frame. What they dispute or left unanswered is not in it."""
    agreed = consensus([review for review in reviews if review.frame_id == frame.frame_id])
    objects = [_object_of(finding, frame.frame_id) for finding in agreed.findings if finding.state != "disputed"]
    return objects, _coverage_of(agreed, frame.frame_id)


def apply_reviews(labels: EpisodeLabels, reviews: Sequence[Review], things: Collection[str] = ()) -> None:
    """Corrects objects and coverage, and removes the roles, paths, tracks and contacts that rest on an error.

    `things` are a dataset's own names for objects. A person or a table may be one, which a model's never is.
    """
    by_frame = defaultdict(list)
    for review in reviews:
        by_frame[review.frame_id].append(review)
    for frame_id in (frame.frame_id for frame in labels.frames if frame.frame_id in by_frame):
        agreed = consensus(by_frame[frame_id])
        before = [each for each in labels.objects if each.frame_id == frame_id]
        after = _corrected(before, agreed, frame_id, things)
        labels.objects = [each for each in labels.objects if each.frame_id != frame_id] + after

        changed = {label for _, label in _kept(before) ^ _kept(after)}
        changed |= {name for name, state in agreed.names.items() if state == "doubted"}
        rows = (_standing(row, changed, agreed) if row.frame_id == frame_id else row for row in labels.coverage)
        labels.coverage = [row for row in rows if row.names] + _coverage_of(agreed, frame_id)

        undone = {old.object_id for old, new in zip(before, after, strict=False) if _is_undone(old, new)}
        if any(row.role == "moved" and row.object_id in undone for row in labels.roles):
            labels.image_paths = [path for path in labels.image_paths if path.frame_id != frame_id]
        labels.roles = [row for row in labels.roles if row.object_id not in undone]
        labels.tracks = [row for row in labels.tracks if row.object_id not in undone]
        labels.contacts = [row for row in labels.contacts if not {row.object_id, row.hand_id} & undone]
        labels.expressions = [row for row in labels.expressions if undone.isdisjoint(row.object_ids)]


def _kept(objects: Iterable[SceneObject]) -> set[tuple[str, str]]:
    return {(each.object_id, each.label) for each in objects if each.kept and each.label}


def _is_undone(old: SceneObject, new: SceneObject) -> bool:
    is_renamed = old.label and new.label and not names.interchangeable(old.label, new.label)
    return new.origin == "review" and bool(is_renamed or not new.kept)


def _object_of(finding: Finding, frame_id: str, things: Collection[str] = ()) -> SceneObject:
    kind = "thing" if finding.name in things else kind_of(finding.name)
    not_a_thing = {"thing": None, "ignore": "background"}.get(kind, "robot_or_hand")
    drop_reason = {"confirmed": not_a_thing, "rejected": REJECTED, "disputed": DISPUTED}[finding.state]
    return SceneObject(
        object_id=digest(frame_id, finding.name, finding.box, finding.state),
        frame_id=frame_id,
        label=finding.name,
        box=finding.box,
        mask=None,
        score={"confirmed": 1.0, "rejected": 0.0, "disputed": 0.5}[finding.state],
        kept=drop_reason is None,
        drop_reason=drop_reason,
        origin="review",
        kind=kind,
        point=finding.point,
    )


def _coverage_of(agreed: Consensus, frame_id: str) -> list[Coverage]:
    states = sorted(agreed.names.items())
    return [Coverage(frame_id, (name,), state, 1.0, "review") for name, state in states if state != "doubted"]


def _standing(row: Coverage, changed: set[str], agreed: Consensus) -> Coverage:
    """What is left of a model's row. Where it was wrong about an apple, it may be wrong about tomatoes too."""
    overlaps = names.related if row.state == "absent" else names.interchangeable
    standing = (
        name
        for name in row.names
        if name not in agreed.names
        and not any(name == other or overlaps(name, other) or names.confusable(name, other) for other in changed)
    )
    return replace(row, names=tuple(standing))


def _corrected(
    objects: Sequence[SceneObject], agreed: Consensus, frame_id: str, things: Collection[str]
) -> list[SceneObject]:
    """The same objects in the same order, and then those that people added."""
    confirmed = [finding for finding in agreed.findings if finding.state == "confirmed"]
    matches = _match(confirmed, objects)
    taken_over = {each.object_id: _taken_over(each, finding, things) for finding, each in matches.items()}
    added = [_object_of(finding, frame_id, things) for finding in confirmed if finding not in matches]
    corrected = [taken_over.get(each.object_id) or _judged(each, agreed) for each in objects]

    # The pieces and second sightings of what is no banana are no bananas either.
    lost = {old.object_id: old.label for old, new in zip(objects, corrected, strict=True) if new.label != old.label}
    corrected = [
        _not_a(name, each) if not each.kept and (name := lost.get(each.parent_id or "")) else each for each in corrected
    ]
    for finding in agreed.findings:  # a dispute stays as a rival, whether or not a model saw anything there
        if finding.state == "disputed" and not any(_is_at(finding, each) for each in corrected):
            added.append(_object_of(finding, frame_id, things))
    return corrected + added


def _is_at(finding: Finding, each: SceneObject) -> bool:
    return each.label == finding.name and iou(each.box, finding.box) >= SAME_OBJECT_IOU


def _match(findings: Sequence[Finding], objects: Sequence[SceneObject]) -> dict[Finding, SceneObject]:
    """One to one. Under another name it must be the very same box: a pancake covers most of its plate."""
    every_pair = itertools.product(findings, objects)
    pairs = [(f, each) for f, each in every_pair if _is_at(f, each) or iou(each.box, f.box) >= SAME_BOX_IOU]
    pairs.sort(key=lambda pair: (not _is_at(*pair), not pair[1].kept, -iou(pair[0].box, pair[1].box)))
    matches: dict[Finding, SceneObject] = {}
    for finding, each in pairs:
        if finding not in matches and each not in matches.values():
            matches[finding] = each
    return matches


def _taken_over(each: SceneObject, finding: Finding, things: Collection[str]) -> SceneObject:
    if each.origin == "dataset" and each.kept and (each.label, each.box) == (finding.name, finding.box):
        return each
    mask = None if each.drop_reason == "poor_mask" else each.mask
    fits = mask and iou(masks.bounding_box(mask), finding.box) >= SAME_BOX_IOU
    theirs = _object_of(finding, each.frame_id, things)
    return replace(theirs, object_id=each.object_id, mask=mask if fits else None, attributes=each.attributes)


def _judged(each: SceneObject, agreed: Consensus) -> SceneObject:
    """An object that nobody confirmed."""
    at = {finding.state for finding in agreed.findings if _is_at(finding, each)}
    if "disputed" in at:
        return replace(each, kept=False, drop_reason=DISPUTED, origin="review")
    ruled_out = {name for name, state in agreed.names.items() if state != "doubted"}
    # Where an object is confirmed, another object stands for it, and this one would be counted twice.
    here = (finding for finding in agreed.findings if iou(finding.box, each.box) >= SAME_OBJECT_IOU)
    ruled_out |= {finding.name for finding in here if finding.state != "disputed"}
    if each.label in ruled_out:
        reason = "duplicate" if "confirmed" in at else REJECTED
        each = replace(each, kept=False, drop_reason=reason, origin="review", score=0.0)
    for name in sorted(ruled_out):
        each = _not_a(name, each)
    return each


def _not_a(name: str, each: SceneObject) -> SceneObject:
    """No longer a rival for `name`, though still one for whatever else it was taken for."""
    if each.drop_reason == DISPUTED:
        return each
    label, hints = each.label, set(each.other_names)
    if label and not each.kept and (label == name or names.may_be_called(label, name) or names.confusable(name, label)):
        each = replace(each, label=None, note=f"predicted as {label}")
        hints.add(label)
    left = (hint for hint in hints if hint != name and not names.may_be_called(hint, name))
    return replace(each, other_names=tuple(sorted(left)))

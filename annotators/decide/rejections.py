"""Objects that a person rejected or blocked. Each stays as a rival, since something may well be there."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from groundmill import names
from groundmill.annotators.decide.consensus import SAME_BOX_IOU, SAME_OBJECT_IOU
from groundmill.records.geometry import iou
from groundmill.records.labels import Coverage, EpisodeLabels, SceneObject
from groundmill.records.review import REJECTED, Rejection


def identity_of(rejections: Sequence[Rejection]) -> Sequence[object]:
    """For a stage's key: all that changes the labels."""
    return sorted([each.rejected_id, each.frame_ids, each.label, each.box] for each in rejections)


def apply_rejections(labels: EpisodeLabels, rejections: Sequence[Rejection]) -> None:
    """A rejection does not say what is there. It may be one more of any look-alike, or something said to be absent."""
    rejected = [each for rejection in rejections for each in _meant_by(rejection, labels.objects)]
    for each in (each for each in rejected if each.kept and each.label):
        rows = (_unsure_of(each.label or "", row) if row.frame_id == each.frame_id else row for row in labels.coverage)
        labels.coverage = [row for row in rows if row.names]
    set_aside(labels, {each.object_id for each in rejected}, REJECTED)


def set_aside(labels: EpisodeLabels, object_ids: Collection[str], reason: str) -> None:
    """Roles and tracks stay. Without them another object could pass for the task's, or for the only one that moved."""
    dropped = [each for each in labels.objects if each.object_id in object_ids]
    # While it was kept, an object of an unknown name stopped every denial, since it could be anything.
    unsure = {each.frame_id for each in dropped if each.kept and each.kind == "thing" and not _is_known(each)}
    moved = {row.frame_id for row in labels.roles if row.role == "moved" and row.object_id in object_ids}
    labels.objects = [
        replace(each, kept=False, drop_reason=reason) if each.object_id in object_ids else each
        for each in labels.objects
    ]
    labels.coverage = [row for row in labels.coverage if not (row.state == "absent" and row.frame_id in unsure)]
    labels.image_paths = [path for path in labels.image_paths if path.frame_id not in moved]
    # What a hand holds stays, or the other of two things in it would seem the only one.
    labels.contacts = [row for row in labels.contacts if row.hand_id not in object_ids]


def _is_known(each: SceneObject) -> bool:
    return bool(each.label and names.is_known(each.label))


def _meant_by(rejection: Rejection, objects: Sequence[SceneObject]) -> list[SceneObject]:
    """The very object, while its id lasts; after that, every one that may be it."""
    alike = [each for each in objects if each.frame_id in rejection.frame_ids and _may_be(rejection, each)]
    return [each for each in alike if each.object_id == rejection.rejected_id] or alike


def _may_be(rejection: Rejection, each: SceneObject) -> bool:
    """Under another name it must be the very same box: a pancake covers most of its plate."""
    assert rejection.box
    is_named_alike = rejection.label and each.label and names.interchangeable(rejection.label, each.label)
    # A dataset's bare point has no area to overlap.
    is_there = iou(each.box, rejection.box) >= (SAME_OBJECT_IOU if is_named_alike else SAME_BOX_IOU)
    return is_there or each.box == rejection.box


def _unsure_of(label: str, row: Coverage) -> Coverage:
    def is_affected(name: str) -> bool:
        is_denial = row.state == "absent" and (row.origin != "review" or names.related(name, label))
        return is_denial or names.confusable(name, label)

    return replace(row, names=tuple(name for name in row.names if not is_affected(name)))

"""The objects that a name refers to, those that it might, and outlines that may hold several."""

import re
from collections.abc import Sequence

from groundmill import names
from groundmill.imaging import masks
from groundmill.names import affordances
from groundmill.records.labels import Rle, SceneObject
from groundmill.scoring.context import Matches, SceneView, cached_per_view

# A region that was dropped for one of these is not what its label says, though it may be one of its other names.
NO_RIVAL_REASONS = ("verifier_rejects", "unlikely")
MIN_PIECES_OF_A_HEAP = 3
# The one format's file name that is known outside its reader. A stored frame says where it came from only by its path,
# and a new column would change the version of every release.
_LOOSELY_OUTLINED_IMAGE = re.compile(r"(?<!\d)\d{12}\.jpg$")  # COCO's, in whichever dataset


def instances_of(name: str, objects: Sequence[SceneObject]) -> list[SceneObject]:
    return [each for each in objects if each.kept and each.kind == "thing" and each.label == name]


def rivals_of(name: str, objects: Sequence[SceneObject]) -> list[SceneObject]:
    """Regions, rejected ones included, that are not counted under `name` but may be one."""
    counted = {each.object_id for each in instances_of(name, objects)}
    return [
        each
        for each in objects
        if each.object_id not in counted and each.parent_id not in counted and _may_be(name, each, objects)
    ]


@cached_per_view
def named(name: str, view: SceneView) -> Matches:
    if not (instances := instances_of(name, view.objects)):
        return _without_instances(name, view)
    if rivals := rivals_of(name, view.objects):
        return Matches(tuple(instances), "possible_rival", rivals=tuple(rivals))
    return Matches(tuple(instances), None if view.coverage.get(name) == "complete" else "set_not_known_complete")


def _without_instances(name: str, view: SceneView) -> Matches:
    if view.coverage.get(name) != "absent":
        return Matches(doubt="not_known_to_be_absent")
    hints = {hint for each in view.objects for hint in hints_of(each)}
    if related := {hint for hint in (*hints, *view.scene.vocabulary) if names.related(name, hint)}:
        return Matches(doubt="possible_rival", rivals=hinting_at(related, view.objects))
    # A name that nothing is known about could be anything's synonym.
    involved = (name, *(each.label for each in view.kept_objects))
    is_unknown = view.vets_names and not all(n and names.is_known(n) for n in involved)
    return Matches(doubt="unknown_relatives" if is_unknown else None)


def hinting_at(hints: set[str], objects: Sequence[SceneObject]) -> tuple[SceneObject, ...]:
    return tuple(each for each in objects if not hints.isdisjoint(hints_of(each)))


def twins_of(each: SceneObject, objects: Sequence[SceneObject]) -> tuple[SceneObject, ...]:
    """The others that have its name, or may have."""
    label = each.label or ""
    return tuple(other for other in (*instances_of(label, objects), *rivals_of(label, objects)) if other is not each)


def hints_of(each: SceneObject) -> list[str]:
    """Every name that it could have, however unlikely, but for one that a trusted verifier ruled out."""
    label = None if each.drop_reason == "verifier_rejects" else each.label
    return [hint for hint in (label, *each.other_names) if hint]


def is_piece_of_its_parent(each: SceneObject, objects: Sequence[SceneObject]) -> bool:
    """A second box or a part named like the whole. Anything else inside a plate's mask may be lying on the plate."""
    parent = next((other for other in objects if other.object_id == each.parent_id), None)
    named_alike = bool(parent and parent.label and each.label and names.interchangeable(parent.label, each.label))
    return each.drop_reason == "duplicate" or named_alike


def _may_be(name: str, each: SceneObject, objects: Sequence[SceneObject]) -> bool:
    label = None if each.drop_reason in NO_RIVAL_REASONS else each.label
    if any(names.may_be_called(other, name) for other in (label, *each.other_names) if other):
        return True
    # A model's doubtful "tomato" may be one more apple. A confident one is not.
    is_doubtful = each.origin == "model" and not each.kept and not is_piece_of_its_parent(each, objects)
    return bool(is_doubtful and label and names.confusable(name, label))


def may_be_several(objects: Sequence[SceneObject], view: SceneView) -> bool:
    """Whether one of a dataset's outlines may hold several objects, or they may be only the top of a heap of fruit."""
    is_loose = bool(objects and _LOOSELY_OUTLINED_IMAGE.search(view.frame.source_path))

    def holds_several(each: SceneObject, mask: Rle) -> bool:
        if each.kind == "part":
            return masks.count_pieces(mask) > 1
        is_bunched = is_loose and affordances.is_one_of(each.label, affordances.table("bunched"))
        return is_bunched or (is_loose and masks.count_pieces(mask) >= MIN_PIECES_OF_A_HEAP)

    if any(holds_several(each, each.mask) for each in objects if each.origin == "dataset" and each.mask):
        return True
    is_many = is_loose and len(objects) > MIN_PIECES_OF_A_HEAP
    return is_many and affordances.is_one_of(objects[0].label, affordances.table("heaped"))

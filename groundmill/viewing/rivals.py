"""The other objects behind a reason: those for which an object was dropped, or a question was not asked."""

from collections.abc import Sequence

from groundmill import names
from groundmill.annotators.crops import crop_window
from groundmill.annotators.decide.overlaps import NEIGHBOUR_SHARE, PART_SHARE, mask_share_inside
from groundmill.records.geometry import share_inside
from groundmill.records.labels import SceneObject
from groundmill.scoring.ambiguity import named, twins_of
from groundmill.scoring.context import SceneView
from groundmill.scoring.queries import Query, Referent
from groundmill.scoring.referents import in_role, matches

# These are about the objects that have the name, of which none stands out.
_UNDECIDED = ("order_too_close", "sizes_too_close", "attribute_unclear", "too_few_instances", "may_be_several")
REASONS_WITH_RIVALS = ("possible_rival", "several_match", "reference_not_unique", *_UNDECIDED)


def dropped_for(each: SceneObject, objects: Sequence[SceneObject]) -> list[SceneObject]:
    """Of its frame's `objects`, those that it lost to. None, where the fault is its own."""
    others = [other for other in objects if other.object_id != each.object_id]
    if each.kept:
        return []
    if each.parent_id and each.kind != "part":
        return [other for other in others if other.object_id == each.parent_id]
    if each.drop_reason == "within_a_better_box":
        return [other for other in others if share_inside(each.box, other.box) >= PART_SHARE]
    alike = [other for other in others if each.label and other.label and names.interchangeable(each.label, other.label)]
    if each.drop_reason == "group":
        alike = [other for other in alike if mask_share_inside(other, each) >= PART_SHARE]
    elif each.drop_reason == "inside_another":
        alike = [other for other in alike if mask_share_inside(each, other) >= PART_SHARE]
    elif each.drop_reason == "named_after_neighbour":
        alike = [other for other in alike if _is_neighbour(each, other)]
    else:
        return []
    return [other for other in alike if other.kept] or alike  # the winner may have been dropped later


def _is_neighbour(each: SceneObject, other: SceneObject) -> bool:
    return max(share_inside(each.box, other.box), share_inside(other.box, crop_window(each.box))) >= NEIGHBOUR_SHARE


def unasked_for(query: Query, reason: str, view: SceneView) -> list[SceneObject]:
    """The objects that keep the query from having one sure answer."""
    found: list[SceneObject] = []
    if reason == "several_match":
        found += _several(query, view)
    elif reason == "reference_not_unique":
        for referent in query.referents()[1:]:
            found += _rivals(referent, view) or _several(referent, view)
    elif reason in _UNDECIDED and query.name:
        found += named(query.name, view).sure
    elif reason == "possible_rival":
        found += (each for referent in query.referents() for each in _rivals(referent, view))
    if not found and reason in ("possible_rival", "several_match"):
        found += _rivals_in_any_image(query, view)
    return list({each.object_id: each for each in found}.values())


def _several(referent: Referent, view: SceneView) -> Sequence[SceneObject]:
    sure = matches(referent, view).sure if referent.refers else ()
    return sure if len(sure) > 1 else ()


def _rivals(referent: Referent, view: SceneView) -> Sequence[SceneObject]:
    if not referent.refers:
        return ()
    found = named(referent.name, view) if referent.name and not referent.mark else matches(referent, view)
    # A function's objects are in doubt if their names are.
    return found.rivals or [
        each for sure in found.sure if referent.function for each in named(sure.label or "", view).rivals
    ]


def _rivals_in_any_image(query: Query, view: SceneView) -> list[SceneObject]:
    """Asks about a task or about time look beyond the query's own words: at the task's objects, and at twins."""
    found: list[SceneObject] = []
    for single in (SceneView(view.scene, (frame,), view.vets_names) for frame in view.frames):
        roles = [in_role(role, single) for role in ("moved", "receiver") if query.task]
        meant = [*roles, *(matches(each, view) for each in query.referents() if each.mark)]
        involved = [each for one in meant for each in (*one.sure, *one.references) if each in single.objects]
        found += (each for one in roles for each in one.rivals)
        found += (twin for each in involved for twin in twins_of(each, single.objects))
    return found

"""The objects that a description matches."""

from dataclasses import replace

from groundmill import names
from groundmill.names import affordances
from groundmill.names.instructions import parse_instruction
from groundmill.records.geometry import as_box, iou, to_answer_scale
from groundmill.records.labels import SceneObject
from groundmill.scoring import relations
from groundmill.scoring.ambiguity import hinting_at, hints_of, named, twins_of
from groundmill.scoring.attributes import colour_words, has_attribute
from groundmill.scoring.context import Matches, SceneView, Unknown
from groundmill.scoring.queries import MarkedBox, Part, Referent, Relation
from groundmill.scoring.relations import holds

MARK_IOU = 0.9
MAX_OTHER_MARK_IOU = 0.5


def matches(referent: Referent, view: SceneView) -> Matches:
    if referent.mark:
        return _marked(referent.mark, referent.name, view)
    if referent.name:
        return _narrowed(named(referent.name, view), referent, view)
    if referent.function:
        return _serving(referent.function, view)
    if referent.role:
        return in_role(referent.role, view)
    if referent.part:
        return _part(referent.part, view)
    if referent.touched_by:
        found = touched_by(referent.touched_by, view)
        return found if all(each.kept for each in found.sure) else Matches(doubt="no_evidence")
    return _described(referent.expression or "", view)


def _described(expression: str, view: SceneView) -> Matches:
    words = names.words_of(expression)
    rows = [row for row in view.scene.expressions if row.frame_id == view.frame.frame_id]
    # Two labellers may each write "man", and mean different ones.
    meanings = {frozenset(row.object_ids) for row in rows if words and names.words_of(row.text) == words}
    if len(meanings) != 1:
        rivals = tuple(each for each in view.objects if any(each.object_id in meant for meant in meanings))
        return Matches(doubt="possible_rival" if meanings else "no_evidence", rivals=rivals)
    (meant,) = meanings
    sure = tuple(each for each in view.objects if each.object_id in meant and each.kept)
    return Matches(sure, None if len(sure) == len(meant) else "no_evidence")


def references_of(relation: Relation, view: SceneView) -> tuple[SceneObject, ...] | Unknown:
    found = [matches(referent, view).the_one() for referent in relation.referents]
    if any(isinstance(each, Unknown) for each in found):
        return Unknown("reference_not_unique")
    return tuple(each.objects[0] for each in found if not isinstance(each, Unknown))


def _narrowed(found: Matches, referent: Referent, view: SceneView) -> Matches:
    relation, references = referent.relation, found.references
    if referent.attribute:
        verdicts = [has_attribute(each, referent.attribute, view) for each in found.sure]
        found = _filtered(found, verdicts, "attribute_unclear")
    if relation:
        if isinstance(resolved := references_of(relation, view), Unknown):
            return Matches(doubt=resolved.reason)
        references = resolved
        if relation.kind != "closest_to":
            verdicts = [holds(relation.kind, each, references, view) for each in found.sure]
            found = _filtered(found, verdicts, "relation_unclear")
    if referent.picks_one and (found.doubt or not found.sure):
        return Matches(doubt=found.doubt)
    if referent.position:
        found = relations.at_position(referent.position, found.sure, view)
    elif referent.size:
        found = relations.of_size(referent.size, found.sure, view)
    elif referent.picks_one:
        found = relations.closest_to(references[0], found.sure, view)
    return replace(found, references=(*references, *found.references))


def _filtered(found: Matches, verdicts: list[bool | None], doubt: str) -> Matches:
    sure = tuple(each for each, verdict in zip(found.sure, verdicts, strict=True) if verdict)
    return Matches(sure, found.doubt or (doubt if None in verdicts else None))


def mark_of(each: SceneObject, view: SceneView, image: int = 0) -> MarkedBox:
    x1, y1, x2, y2 = to_answer_scale(each.box, view.frames[image].size)
    return MarkedBox(box=(x1, y1, x2, y2), image=image)


def _marked(mark: MarkedBox, name: str | None, view: SceneView) -> Matches:
    """The object in the box; or, if the box is in an earlier image, that same object in the last."""
    if mark.image >= len(view.frames):
        return Matches(doubt="no_evidence")
    wholes = [each for each in SceneView(view.scene, (view.frames[mark.image],)).objects if each.parent_id is None]
    overlaps = [(iou(as_box(mark.box), as_box(mark_of(each, view, mark.image).box)), each) for each in wholes]
    near = [(overlap, each) for overlap, each in overlaps if overlap > MAX_OTHER_MARK_IOU]
    if len(near) != 1 or near[0][0] < MARK_IOU or not near[0][1].kept or name not in (None, near[0][1].label):
        return Matches(doubt="possible_rival", rivals=tuple(each for _, each in near))
    source = near[0][1]
    if source.frame_id == view.frame.frame_id:
        return Matches((source,))
    track_of = {track.object_id: track.track_id for track in view.scene.tracks}
    same = [each for each in view.kept_objects if track_of.get(each.object_id, "") == track_of.get(source.object_id)]
    if len(same) != 1:
        return Matches(doubt="not_matched_across_views")
    # Geometry may tell two oranges apart, but looks would not.
    twins = twins_of(same[0], view.objects) if same[0].label else ()
    return Matches((same[0],), "possible_rival" if twins else None, (source,), twins)


def _serving(key: str, view: SceneView) -> Matches:
    if not (function := affordances.table("functions").get(key)):
        return Matches(doubt="no_evidence")
    sure = tuple(each for each in view.kept_objects if affordances.is_plainly_one_of(each.label, function["names"]))
    own_ids = {each.object_id for each in sure}
    others = [each for each in view.objects if own_ids.isdisjoint((each.object_id, each.parent_id))]
    others = [each for each in others if each.drop_reason != "unlikely"]
    hints = {hint for each in others for hint in hints_of(each)}
    might = function["names"] + function.get("maybe", [])
    if fitting := {
        h for h in hints if affordances.is_one_of(h, might) or any(names.may_be_called(h, n) for n in might)
    }:
        return Matches(sure, "possible_rival", rivals=hinting_at(fitting, others))
    looked_for = {names.canonical(names.spoken(name)) for name in view.coverage}
    # A mug that is known to be the only one stands in for "cup", which a labeller would not also call absent.
    unknown = [
        name
        for name in function.get("known", function["names"])
        if name not in looked_for and not any(names.interchangeable(name, each.label or "") for each in sure)
    ]
    doubts = (named(each.label or "", view).doubt for each in sure)
    return Matches(sure, "set_not_known_complete" if unknown else next(filter(None, doubts), None))


def _part(part: Part, view: SceneView) -> Matches:
    if isinstance(found := matches(part.of, view).the_one(), Unknown):
        return Matches(doubt=found.reason)
    (whole,) = found.objects
    action = affordances.table("actions").get(part.action, {})
    if "of" in action and not affordances.is_one_of(whole.label, action["of"]):
        return Matches(doubt="no_evidence")
    wanted = [part.name] if part.name else action.get("parts", [])
    parts = [
        each
        for each in view.objects
        if each.kind == "part" and each.parent_id == whole.object_id and affordances.part_name(each.label) in wanted
    ]
    # A part that has no label may still be there.
    rivals = tuple(each for each in parts if not each.kept)
    doubt = "no_evidence" if not parts else "possible_rival" if rivals else None
    return Matches(tuple(each for each in parts if each.kept), doubt, (whole,), rivals)


def in_role(role: str, view: SceneView) -> Matches:
    """By the scene's stated roles, or else by the instruction's words."""
    task = parse_instruction(view.frame.instruction)
    phrase = task.moved if role == "moved" else task.receiver
    stated = [row for row in view.scene.roles if row.frame_id == view.frame.frame_id]
    wanted = {row.object_id for row in stated if (row.role == "moved") == (role == "moved")}
    if role == "receiver" and not phrase:  # a stated destination may be only a landmark
        return Matches(doubt="instruction_unclear")
    if not wanted:
        return _by_phrase(phrase, view) if phrase else Matches(doubt="instruction_unclear")
    found = [each for each in view.objects if each.object_id in wanted]
    if len(found) != 1 or found[0] not in view.kept_objects:
        return Matches(doubt="no_evidence")
    # The robot took one of two bananas, but the instruction would fit either.
    twins = twins_of(found[0], view.objects)
    return Matches((found[0],), "possible_rival" if twins else None, rivals=twins)


def _by_phrase(phrase: str, view: SceneView) -> Matches:
    noun, last_word = names.head(phrase), phrase.split()[-1]
    labels = {each.label for each in view.kept_objects if each.label and noun and names.head(each.label) == noun}
    is_plural = names.is_countable(noun or "") and names.is_plural(last_word)
    if len(labels) != 1 or is_plural:
        return Matches(doubt="instruction_unclear")
    found, colours = named(label := labels.pop(), view), colour_words(phrase.removesuffix(last_word))
    is_named_otherwise = colours and colour_words(label) - colours - {last_word}
    if is_named_otherwise or any(has_attribute(each, c, view) is False for each in found.sure for c in colours):
        return Matches(doubt="instruction_unclear")
    return found


def toucher_name(each: SceneObject) -> str:
    return "gripper" if each.kind == "robot" else names.spoken(each.label or "hand")


def touched_by(toucher: str, view: SceneView) -> Matches:
    hands = [each for each in view.objects if each.kind in ("hand", "robot") and toucher in toucher_name(each)]
    # A model cuts one robot into many regions, of which the contact names the one that holds.
    holding = {row.hand_id for row in view.scene.contacts}
    hands = [each for each in hands if (each.kind, each.origin) != ("robot", "model") or each.object_id in holding]
    if [toucher_name(each) for each in hands] != [toucher]:  # "the hand" could be the "left hand" too
        return Matches(doubt="possible_rival" if hands else "no_evidence", rivals=tuple(hands))
    touched = {row.object_id for row in view.scene.contacts if row.hand_id == hands[0].object_id}
    sure = tuple(each for each in view.objects if each.object_id in touched)
    return Matches(sure, None if sure and all(each.kept for each in sure) else "no_evidence", (hands[0],))

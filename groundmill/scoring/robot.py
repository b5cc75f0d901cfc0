"""Truths that come from a task and the robot's motion: roles, destinations, contacts and paths."""

from groundmill import names
from groundmill.imaging import masks
from groundmill.names.instructions import parse_instruction
from groundmill.records.geometry import share_inside
from groundmill.records.labels import SceneObject
from groundmill.scoring.ambiguity import instances_of, named, rivals_of
from groundmill.scoring.attributes import colour_words, has_attribute
from groundmill.scoring.context import Matches, SceneView, Truth, Unknown
from groundmill.scoring.pixels import visible_pixels

ALREADY_THERE_SHARE = 0.2  # of the moved object's box
MIN_FREE_SHARE = 0.4
CONTACT_BAND_SHARE = 0.015  # of the image's longer side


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
    label = found[0].label or ""
    has_twin = len(instances_of(label, view.objects)) > 1 or rivals_of(label, view.objects)
    return Matches((found[0],), "possible_rival" if has_twin else None)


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


def destination(view: SceneView) -> Truth | Unknown:
    """Where the moved object came to rest; or, if that was not seen, the free part of what it is to go in or on."""
    if isinstance(found := in_role("moved", view).the_one(), Unknown):
        return found
    (moved,) = found.objects
    rest = next((row.rest for row in view.scene.roles if row.object_id == moved.object_id and row.rest), None)
    if rest and not parse_instruction(view.frame.instruction).receiver:
        return Truth(references=(moved,), region=masks.decode(rest))
    if isinstance(found := in_role("receiver", view).the_one(), Unknown):
        return found
    (receiver,) = found.objects
    if share_inside(moved.box, receiver.box) > ALREADY_THERE_SHARE:
        return Unknown("already_there")
    if receiver.mask is None:
        return Unknown("no_safe_point")
    free = visible_pixels(receiver, view)
    wanted = masks.decode(rest or receiver.mask)
    # Behind the arm or under other objects, what is left to point at is only the rim.
    if (free & wanted).sum() < MIN_FREE_SHARE * wanted.sum():
        return Unknown("partly_hidden")
    return Truth(references=(receiver, moved), region=free & wanted)


def toucher_name(each: SceneObject) -> str:
    return "gripper" if each.kind == "robot" else names.spoken(each.label or "hand")


def touched_by(toucher: str, view: SceneView) -> Matches:
    hands = [each for each in view.objects if each.kind in ("hand", "robot") and toucher in toucher_name(each)]
    # A model cuts one robot into many regions, of which the contact names the one that holds.
    holding = {row.hand_id for row in view.scene.contacts}
    hands = [each for each in hands if (each.kind, each.origin) != ("robot", "model") or each.object_id in holding]
    if [toucher_name(each) for each in hands] != [toucher]:  # "the hand" could be the "left hand" too
        return Matches(doubt="possible_rival" if hands else "no_evidence")
    touched = {row.object_id for row in view.scene.contacts if row.hand_id == hands[0].object_id}
    sure = tuple(each for each in view.objects if each.object_id in touched)
    return Matches(sure, None if sure and all(each.kept for each in sure) else "no_evidence", (hands[0],))


def contact_point(toucher: str, view: SceneView) -> Truth | Unknown:
    if isinstance(found := touched_by(toucher, view).the_one(), Unknown):
        return found
    (held,), (hand,) = found.objects, found.references
    region = next(c.region for c in view.scene.contacts if (c.hand_id, c.object_id) == (hand.object_id, held.object_id))
    if region:
        return Truth(references=(held, hand), region=masks.decode(region))
    # A robot's mask is its whole arm, which borders on whatever it passes in front of.
    if hand.kind != "hand" or not (hand.mask and held.mask):
        return Unknown("no_evidence")
    off_hand_px = masks.depth_px(~masks.decode(hand.mask))
    band = (off_hand_px > 0) & (off_hand_px <= CONTACT_BAND_SHARE * max(view.frame.size))
    return Truth(references=(held, hand), region=band & masks.decode(held.mask))


def path(arm: str, until: str | None, view: SceneView, *, of_the_carried: bool) -> Truth | Unknown:
    paths = view.scene.carried_paths if of_the_carried else view.scene.paths
    rows = (row for row in paths if (row.frame_id, row.arm, row.until) == (view.frame.frame_id, arm, until))
    return next((Truth(path=row.points) for row in rows), Unknown("no_evidence"))

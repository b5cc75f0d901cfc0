"""Asks whose truth comes from a task and the robot's motion: destinations, contacts and paths."""

from groundmill.imaging import masks
from groundmill.names.instructions import parse_instruction
from groundmill.records.geometry import share_inside
from groundmill.scoring.asks.base import Ask
from groundmill.scoring.context import SceneView, Truth, Unknown
from groundmill.scoring.paths import POINTS_PER_PATH
from groundmill.scoring.pixels import visible_pixels
from groundmill.scoring.queries import Query
from groundmill.scoring.referents import in_role, touched_by

ALREADY_THERE_SHARE = 0.2  # of the moved object's box
MIN_FREE_SHARE = 0.4
CONTACT_BAND_SHARE = 0.015  # of the image's longer side


class Destination(Ask):
    """Where the moved object came to rest; or, if that was not seen, the free part of what it is to go in or on."""

    name, form, needs, truth_from = "destination", "point", ("task",), "receiver"

    def needs_every_instance(self, query: Query, truth: Truth) -> bool:
        return False

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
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


class ContactPoint(Ask):
    name, form = "contact_point", "point"

    def slots(self, query: Query) -> list[tuple[str, ...]]:
        return [("toucher",)]

    def needs_every_instance(self, query: Query, truth: Truth) -> bool:
        return False

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        if isinstance(found := touched_by(query.touched_by or "", view).the_one(), Unknown):
            return found
        (held,), (hand,) = found.objects, found.references
        pair = (hand.object_id, held.object_id)
        if region := next(row.region for row in view.scene.contacts if (row.hand_id, row.object_id) == pair):
            return Truth(references=(held, hand), region=masks.decode(region))
        # A robot's mask is its whole arm, which borders on whatever it passes in front of.
        if hand.kind != "hand" or not (hand.mask and held.mask):
            return Unknown("no_evidence")
        off_hand_px = masks.depth_px(~masks.decode(hand.mask))
        band = (off_hand_px > 0) & (off_hand_px <= CONTACT_BAND_SHARE * max(view.frame.size))
        return Truth(references=(held, hand), region=band & masks.decode(held.mask))


class PathOf(Ask):
    """The gripper's path or, with the role `moved`, that of the carried object until it is put down."""

    name, form, needs = "path", "path", ("task",)
    topic = "progress"  # its words say whether the gripper is closed

    def slots(self, query: Query) -> list[tuple[str, ...]]:
        return [("task",)] if query.role else super().slots(query)

    def assumes(self, query: Query) -> set[str]:
        if query.role:  # it was tracked in the images, and not projected from poses
            return set()
        return {"finger_position"} if query.until == "end" else {"finger_position", "frame_rate", "polarity"}

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        paths = view.scene.carried_paths if query.role == "moved" else view.scene.paths
        wanted = (view.frame.frame_id, query.arm or "", query.until)
        points = next((row.points for row in paths if (row.frame_id, row.arm, row.until) == wanted), ())
        return Truth(path=points) if len(points) == POINTS_PER_PATH else Unknown("no_evidence")

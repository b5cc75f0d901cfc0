"""Asks about one camera's frames at two instants."""

from groundmill.records.geometry import intersection
from groundmill.records.labels import Grasp, SceneObject
from groundmill.scoring import changes, gripper, progress
from groundmill.scoring.asks.robot_state import AboutProgress
from groundmill.scoring.context import SceneView, Truth, Unknown
from groundmill.scoring.progress import Stage
from groundmill.scoring.queries import Query
from groundmill.scoring.referents import matches

IMAGE_NAMES = ("the first image", "the second image")
MIN_STILL_OBJECTS = 2  # to show that nothing has moved


def runs_forwards(view: SceneView) -> bool:
    return view.frames[0].frame_index < view.frame.frame_index


def _grasps_meanwhile(view: SceneView) -> list[Grasp]:
    return gripper.grasps_between(view, view.frames[0].timestamp_s, view.frame.timestamp_s)


class LaterPoint(AboutProgress):
    """Only for an object that has moved, or the answer would be the question's own box."""

    name, form, needs = "later_point", "point", ("mark",)
    takes_referent = True

    def assumes(self, query: Query) -> set[str]:
        return set()  # it was followed in the images

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        found = matches(query, view)
        if not (runs_forwards(view) and found.sure and found.references):
            return Unknown(found.doubt or "no_evidence")
        (after,), (before,) = found.sure, found.references
        if before.label != after.label or _could_be_mixed_up(before, after, view):
            return Unknown("possible_rival")
        if not changes.has_moved(before, after):
            return Unknown("has_not_moved")
        # An object that no grasp explains is more likely a tracker's slip.
        is_carried = any(gripper.carried_in(each, view) == after for each in _grasps_meanwhile(view))
        return Truth((after,), (before,)) if is_carried or after.origin != "model" else Unknown("grasp_not_seen")


class LaterBox(LaterPoint):
    name, form = "later_box", "box"


def _could_be_mixed_up(before: SceneObject, after: SceneObject, view: SceneView) -> bool:
    """With a twin. One that a fixed camera sees in the same place both times is plainly not the one that moved."""
    earlier, later = progress.twins_of(before, view.first), progress.twins_of(after, view)
    if view.frame.camera_moves:
        return bool(earlier or later)
    return not all(any(changes.is_still(twin, each) for each in view.first.objects) for twin in later)


class Moved(AboutProgress):
    """The grasps in between vouch for the objects that have no label."""

    name, form = "moved", "point"

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        if not runs_forwards(view) or not view.scene.grasps:
            return Unknown("no_evidence")
        if any(frame.camera_moves for frame in view.frames):
            return Unknown("camera_moves")
        earlier, later = view.first.by_track, view.by_track
        pairs = [(earlier[track_id], later[track_id]) for track_id in sorted(earlier.keys() & later)]
        changed = [pair for pair in pairs if not changes.may_be_still(*pair)]
        if not changed:
            still = [after for before, after in pairs if changes.is_still(before, after)]
            carried = (gripper.carried_in(each, view) for each in view.scene.grasps)
            is_sure = len(still) >= MIN_STILL_OBJECTS and all(each in still for each in carried)
            return Truth() if self.may_decline and is_sure else Unknown("has_not_moved")
        if len(changed) != 1 or not changes.has_moved(*changed[0]):
            return Unknown("movement_unclear")
        (before, after), grasps = changed[0], _grasps_meanwhile(view)
        if not grasps or any(gripper.carried_in(each, view) != after for each in grasps):
            return Unknown("grasp_not_seen")
        # What lay in it or on it may have gone along.
        riders = (each for each in view.first.kept_objects if each != before and intersection(each.box, before.box))
        followed = {each for each, _ in pairs}
        return Truth((after,), (before,)) if followed.issuperset(riders) else Unknown("movement_unclear")


class MovedBox(Moved):
    name, form = "moved_box", "box"


class MovedOrNone(Moved):
    name, form = "moved_or_none", "point_or_none"


class FirstIsEarlier(AboutProgress):
    """A reach and a withdrawal look alike. So only the moved object, on its way to its receiver, shows the order."""

    name, form, needs = "first_is_earlier", "yes_no", ("task",)

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        if view.instants != 2 or view.frames[0].instruction != view.frame.instruction:
            return Unknown("no_evidence")
        earlier, later = (view.first, view) if runs_forwards(view) else (view, view.first)
        if isinstance(before := progress.state_of_task(earlier), Unknown):
            return before
        if isinstance(after := progress.state_of_task(later), Unknown):
            return after
        moved = before.objects[0], after.objects[0]
        if after.stage == Stage.CARRIED:  # it must be seen in the gripper, and well away from where it lay
            is_lifted = isinstance(gripper.held(later), Truth) and changes.has_moved(*moved)
            is_plain = before.stage == Stage.WAITING and is_lifted
        else:
            is_plain = before.stage < Stage.ARRIVING <= after.stage
        if not is_plain:
            return Unknown("order_unclear")
        return Truth(references=moved, text="yes" if runs_forwards(view) else "no")


class EarlierImage(FirstIsEarlier):
    name, form = "earlier_image", "choice"

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        found = super().resolve(query, view)
        if isinstance(found, Unknown):
            return found
        return Truth(references=found.references, text=IMAGE_NAMES[found.text == "no"])

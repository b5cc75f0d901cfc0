"""Asks about one camera's frames at two instants."""

from groundmill.records.geometry import intersection
from groundmill.scoring import changes, progress
from groundmill.scoring.ambiguity import instances_of, rivals_of
from groundmill.scoring.asks.base import Ask
from groundmill.scoring.asks.robot_state import AboutProgress
from groundmill.scoring.context import SceneView, Truth, Unknown
from groundmill.scoring.queries import Query
from groundmill.scoring.referents import matches

IMAGE_NAMES = ("the first image", "the second image")
MIN_STILL_OBJECTS = 2  # to show that nothing has moved


def runs_forwards(view: SceneView) -> bool:
    return view.frames[0].frame_index < view.frame.frame_index


class LaterPoint(Ask):
    """Only for an object that has moved, or the answer would be the question's own box."""

    name, form, needs = "later_point", "point", ("mark",)
    topic, truth_from = "progress", "episode"

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        if not runs_forwards(view):
            return Unknown("no_evidence")
        if isinstance(found := matches(query, view).the_one(), Unknown):
            return found
        if not found.references:  # the box is in the last image
            return Unknown("no_evidence")
        (after,), (before,) = found.objects, found.references
        label, earlier = before.label or "", view.first.objects
        if label != after.label or len(instances_of(label, earlier)) > 1 or rivals_of(label, earlier):
            return Unknown("possible_rival")
        if not changes.has_moved(before, after):
            return Unknown("has_not_moved")
        # Before a fixed camera, an object that no grasp explains is more likely a tracker's slip.
        grasps = progress.grasps_between(view, view.frames[0].timestamp_s, view.frame.timestamp_s)
        is_carried = any(progress.carried_in(each, view) == after for each in grasps)
        return found if is_carried or after.origin != "model" else Unknown("grasp_not_seen")


class LaterBox(LaterPoint):
    name, form = "later_box", "box"


class Moved(AboutProgress):
    """The grasps in between vouch for the objects that have no label."""

    name, form = "moved", "point"

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        if not runs_forwards(view) or not view.scene.grasps:
            return Unknown("no_evidence")
        if any(frame.camera_moves for frame in view.frames):
            return Unknown("camera_moves")
        if view.first.set_aside or view.set_aside:  # it may have moved too
            return Unknown("movement_unclear")
        earlier, later = view.first.by_track, view.by_track
        pairs = [(earlier[track_id], later[track_id]) for track_id in sorted(earlier.keys() & later)]
        changed = [pair for pair in pairs if not changes.may_be_still(*pair)]
        if not changed:
            still = [after for before, after in pairs if changes.is_still(before, after)]
            carried = (progress.carried_in(each, view) for each in view.scene.grasps)
            is_sure = len(still) >= MIN_STILL_OBJECTS and all(each in still for each in carried)
            return Truth() if self.may_decline and is_sure else Unknown("has_not_moved")
        if len(changed) != 1 or not changes.has_moved(*changed[0]):
            return Unknown("movement_unclear")
        before, after = changed[0]
        grasps = progress.grasps_between(view, view.frames[0].timestamp_s, view.frame.timestamp_s)
        if not grasps or any(progress.carried_in(each, view) != after for each in grasps):
            return Unknown("grasp_not_seen")
        # What lay in it or on it has gone along.
        riders = (each for each in view.first.kept_objects if each != before and intersection(each.box, before.box))
        stayed = {before for before, _ in pairs}
        return Truth((after,), (before,)) if stayed.issuperset(riders) else Unknown("movement_unclear")


class MovedBox(Moved):
    name, form = "moved_box", "box"


class MovedOrNone(Moved):
    name, form = "moved_or_none", "point_or_none"


class FirstIsEarlier(AboutProgress):
    """A reach and a withdrawal look alike. An object that is outside, carried to and in its receiver does not."""

    name, form, needs = "first_is_earlier", "yes_no", ("task",)

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        if view.instants != 2 or view.frames[0].instruction != view.frame.instruction:
            return Unknown("no_evidence")
        if isinstance(first := progress.stage_of_task(view.first), Unknown):
            return first
        if isinstance(second := progress.stage_of_task(view), Unknown):
            return second
        step, moved = second.stage - first.stage, (first.objects[0], second.objects[0])
        # Short of its receiver, it must be seen in the gripper, and well away from where it lay.
        holding = progress.held(view if step > 0 else view.first)
        is_lifted = isinstance(holding, Truth) and holding.objects and changes.has_moved(*moved)
        is_plain = progress.Stage.DONE in (first.stage, second.stage) or is_lifted
        if not (step and is_plain) or (step > 0) != runs_forwards(view):
            return Unknown("order_unclear")
        return Truth(references=moved, text="yes" if step > 0 else "no")


class EarlierImage(FirstIsEarlier):
    name, form = "earlier_image", "choice"

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        found = super().resolve(query, view)
        if isinstance(found, Unknown):
            return found
        return Truth(references=found.references, text=IMAGE_NAMES[found.text == "no"])

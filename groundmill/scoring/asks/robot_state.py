"""Asks about the robot in one frame. `scoring.gripper` and `scoring.progress` weigh the evidence."""

from groundmill.imaging import masks
from groundmill.records.labels import SceneObject
from groundmill.scoring import gripper, progress
from groundmill.scoring.asks.base import Ask
from groundmill.scoring.context import SceneView, Truth, Unknown
from groundmill.scoring.queries import Query


class AboutProgress(Ask):
    topic, truth_from, takes_referent = "progress", "episode", False

    def assumes(self, query: Query) -> set[str]:
        return {"polarity", "frame_rate"}

    def why_hard_to_see(self, truth: Truth, view: SceneView, min_side_px: int) -> str | None:
        """Between two frames, an object must be seen in both."""
        shown = Truth(references=(*truth.objects, *truth.references)) if view.instants == 2 else truth
        return super().why_hard_to_see(shown, view, min_side_px)

    def write(self, query: Query, truth: Truth, view: SceneView) -> str | Unknown:
        if self.shape == "box" and not all(has_plain_box(each, view) for each in truth.objects):
            return Unknown("partly_hidden")
        return super().write(query, truth, view)


def has_plain_box(each: SceneObject, view: SceneView) -> bool:
    """Fingers cut an object into pieces, of which a tracker may lose one, or add a neighbour's."""
    is_whole = each.mask is None or masks.count_pieces(each.mask) == 1
    return each.origin != "model" or (is_whole and not gripper.grasps_now(view))


class Held(AboutProgress):
    name, form = "held", "point_or_none"

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        return gripper.held(view)


class GripperIsOpen(AboutProgress):
    name, form = "gripper_open", "yes_no"

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        return gripper.openness(view)


class NextGrasp(AboutProgress):
    name, form, needs = "next_grasp", "point", ("task",)

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        state = progress.state_of_task(view)
        if self.may_decline and not isinstance(state, Unknown) and state.stage == progress.Stage.DONE:
            return Truth(references=state.objects)
        return progress.to_be_grasped(view)


class NextGraspBox(NextGrasp):
    name, form = "next_grasp_box", "box"


class NextGraspOrNone(NextGrasp):
    name, form = "next_grasp_or_none", "point_or_none"


class GoalHolds(AboutProgress):
    name, form, needs = "goal_holds", "yes_no", ("task",)

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        if isinstance(state := progress.state_of_task(view), Unknown):
            return state
        if state.stage == progress.Stage.ARRIVING:
            return Unknown("gripper_in_motion")
        return Truth(references=state.objects, text="yes" if state.stage == progress.Stage.DONE else "no")

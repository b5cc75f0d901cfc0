"""Asks about the robot in one frame. `scoring.progress` weighs the evidence."""

from groundmill.scoring import progress
from groundmill.scoring.asks.base import Ask
from groundmill.scoring.context import SceneView, Truth, Unknown
from groundmill.scoring.queries import Query

MIN_SIDE_FOR_FINGERS_PX = 240


class AboutProgress(Ask):
    topic, truth_from = "progress", "episode"

    def assumes(self, query: Query) -> set[str]:
        return {"polarity", "frame_rate"}


class Held(AboutProgress):
    name, form = "held", "point_or_none"

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        return progress.held(view)


class GripperIsOpen(AboutProgress):
    name, form = "gripper_open", "yes_no"

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        if (is_open := progress.is_open(view)) is None:
            return Unknown("gripper_in_motion" if view.scene.gripper_spans else "no_evidence")
        if min(view.frame.size) < MIN_SIDE_FOR_FINGERS_PX:
            return Unknown("too_small")
        # What it is seen to hold shows where its fingers are.
        if not is_open and isinstance(holding := progress.held(view), Truth) and holding.objects:
            return Truth(references=(*holding.references, *holding.objects), text="no")
        arm = progress.arm_in_view(view)
        return arm if isinstance(arm, Unknown) else Truth(references=(arm,), text="yes" if is_open else "no")


class NextGrasp(AboutProgress):
    name, form, needs = "next_grasp", "point", ("task",)

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        state = progress.stage_of_task(view)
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
        if isinstance(state := progress.stage_of_task(view), Unknown):
            return state
        return Truth(references=state.objects, text="yes" if state.stage == progress.Stage.DONE else "no")

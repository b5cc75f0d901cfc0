"""How far one frame's task has got: what the robot takes next, and whether that has reached its receiver."""

from dataclasses import dataclass
from enum import IntEnum

from groundmill import names
from groundmill.names.instructions import parse_instruction
from groundmill.records.geometry import centre, edges_touched, share_inside
from groundmill.records.labels import SceneObject
from groundmill.scoring.ambiguity import instances_of, rivals_of
from groundmill.scoring.changes import share_of_smaller
from groundmill.scoring.context import SceneView, Truth, Unknown
from groundmill.scoring.gripper import SETTLING_S, carried_in, grasps_now
from groundmill.scoring.referents import in_role

MIN_SHARE_OF_SECOND_BOX = 0.8  # these three are of one box that is inside another
MIN_SHARE_AT_RECEIVER, MAX_SHARE_AWAY_FROM_RECEIVER = 0.7, 0.1


class Stage(IntEnum):
    WAITING = 0
    CARRIED = 1  # and still away from its receiver
    ARRIVING = 2  # at its receiver, and being let go
    DONE = 3


@dataclass(frozen=True)
class TaskState:
    stage: Stage
    objects: tuple[SceneObject, ...]  # the moved one and, if it is in view, its receiver


def to_be_grasped(view: SceneView) -> Truth | Unknown:
    """The object that the instruction names, where the robot's next grasp did take it."""
    if isinstance(moved := _in_role("moved", view), Unknown):
        return moved
    if twins_of(moved, view):
        return Unknown("possible_rival")
    if grasps_now(view):
        return Unknown("gripper_in_motion")
    coming = next((each for each in view.scene.grasps if each.start_s > view.frame.timestamp_s), None)
    return Truth((moved,)) if coming and carried_in(coming, view) == moved else Unknown("grasp_not_seen")


def state_of_task(view: SceneView) -> TaskState | Unknown:
    """Of putting one object in or on another. Any other goal is a matter of viewpoint or of degree."""
    if not parse_instruction(view.frame.instruction).receiver:
        return Unknown("instruction_unclear")
    if isinstance(moved := _in_role("moved", view), Unknown):
        return moved
    own = [each for each in view.scene.grasps if carried_in(each, view) == moved]
    if len(own) != 1:
        return Unknown("grasp_not_seen")
    now_s, (grasp,) = view.frame.timestamp_s, own
    if isinstance(receiver := _in_role("receiver", view), Unknown):
        # It is yet to be taken there, and all that it lies on is in view.
        is_plain = now_s < grasp.start_s and not (edges_touched(moved.box, view.frame.size) or twins_of(moved, view))
        return TaskState(Stage.WAITING, (moved,)) if is_plain else receiver
    if grasp.end_s is not None and now_s > grasp.end_s - SETTLING_S:
        stage = Stage.ARRIVING if now_s < grasp.end_s + SETTLING_S else Stage.DONE
        return TaskState(stage, (moved, receiver)) if _is_at(moved, receiver) else Unknown("relation_unclear")
    # It may be on its way down, or only in front. Or another of its kind may be there already.
    for each in (moved, *twins_of(moved, view)):
        if each != receiver and share_of_smaller(each.box, receiver.box) > MAX_SHARE_AWAY_FROM_RECEIVER:
            return Unknown("relation_unclear")
    if any(_is_at(moved, other) for other in twins_of(receiver, view)):
        return Unknown("possible_rival")
    return TaskState(Stage.WAITING if now_s <= grasp.start_s else Stage.CARRIED, (moved, receiver))


def twins_of(each: SceneObject, view: SceneView) -> list[SceneObject]:
    """What else in sight may go by its name. The robot took this one, so a doubtful "cabbage" is no second potato."""
    label = each.label or ""

    def is_twin(other: SceneObject) -> bool:
        is_second_box = not other.kept and share_of_smaller(each.box, other.box) >= MIN_SHARE_OF_SECOND_BOX
        is_so_called = any(names.may_be_called(name, label) for name in (other.label, *other.other_names) if name)
        return is_so_called and not is_second_box and other.drop_reason not in ("hidden", "background")

    alike = (*instances_of(label, view.objects), *rivals_of(label, view.objects))
    return [other for other in alike if other != each and is_twin(other)]


def _in_role(role: str, view: SceneView) -> SceneObject | Unknown:
    """With or without twins, which matter to only some answers."""
    found = in_role(role, view)
    return found.sure[0] if len(found.sure) == 1 else Unknown(found.doubt or "several_match")


def _is_at(moved: SceneObject, receiver: SceneObject) -> bool:
    """Only its lower half counts, since a pot stands up above the cloth that it is on."""
    x1, _, x2, y2 = moved.box
    lower_half = (x1, centre(moved.box)[1], x2, y2)
    shares = share_inside(lower_half, receiver.box), share_of_smaller(moved.box, receiver.box)
    return moved != receiver and max(shares) >= MIN_SHARE_AT_RECEIVER

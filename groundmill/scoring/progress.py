"""How far the robot has got in one frame: what it holds, what it takes next, and whether its task is done.

A signal only says where to look. Each claim also needs the frame's own objects to bear it out.
"""

from dataclasses import dataclass
from enum import IntEnum

from groundmill.imaging import masks
from groundmill.names.instructions import parse_instruction
from groundmill.records.geometry import edges_touched, gap
from groundmill.records.labels import Grasp, SceneObject
from groundmill.scoring.ambiguity import instances_of, rivals_of
from groundmill.scoring.changes import share_of_smaller
from groundmill.scoring.context import SceneView, Truth, Unknown
from groundmill.scoring.referents import in_role

SETTLING_S = 0.35  # this near to a grasp or a release, the fingers may be anywhere between open and closed
MIN_ARM_SHARE = 0.015  # of the image; less may be a finger's tip, or a cable
MIN_SHARE_OF_SECOND_BOX = 0.8  # these three are of the smaller box that is inside the other
MIN_SHARE_IN_RECEIVER, MAX_SHARE_OUTSIDE_RECEIVER = 0.7, 0.1


class Stage(IntEnum):
    WAITING = 0
    CARRIED = 1
    DONE = 2


@dataclass(frozen=True)
class TaskState:
    stage: Stage
    objects: tuple[SceneObject, ...]  # the moved one and, if it is in view, its receiver


def arm_in_view(view: SceneView) -> SceneObject | Unknown:
    """The arm's largest region, if it seems to end inside the image. A camera on the arm may not see the fingers."""
    regions = [each for each in view.objects if each.object_id in view.scene.arm_ids and each.mask]
    # Where no camera made out what it carried, the fingers are too far off or too dark to be read.
    if view.frame.camera_moves or not regions or not any(grasp.track_ids for grasp in view.scene.grasps):
        return Unknown("gripper_not_in_view")
    largest, frame = max(regions, key=_area_px), view.frame
    is_large = _area_px(largest) >= MIN_ARM_SHARE * frame.width * frame.height
    # It comes in by one edge. At a second, its end may be outside.
    is_whole = all(edges_touched(each.box, frame.size) <= 1 for each in regions)
    return largest if is_large and is_whole else Unknown("gripper_not_in_view")


def is_open(view: SceneView) -> bool | None:
    """By the signal alone."""
    now_s = view.frame.timestamp_s
    return next((span.is_open for span in view.scene.gripper_spans if span.start_s <= now_s <= span.end_s), None)


def grasps_between(view: SceneView, start_s: float, end_s: float) -> list[Grasp]:
    """Those that are under way, beginning or ending in that time."""
    begun = (each for each in view.scene.grasps if each.start_s - SETTLING_S < end_s)
    return [each for each in begun if each.end_s is None or start_s < each.end_s + SETTLING_S]


def carried_in(grasp: Grasp, view: SceneView) -> SceneObject | None:
    found = [view.by_track[each] for each in grasp.track_ids if each in view.by_track]
    return found[0] if len(found) == 1 else None


def held(view: SceneView) -> Truth | Unknown:
    """The object in the gripper, or none, and then the arm."""
    now_s = view.frame.timestamp_s
    if not (grasps := grasps_between(view, now_s, now_s)):
        return _empty(view)
    grasp = grasps[0]
    is_firm = grasp.start_s + SETTLING_S <= now_s and (grasp.end_s is None or now_s < grasp.end_s)
    if len(grasps) > 1 or not is_firm:
        return Unknown("gripper_in_motion")
    if not (carried := carried_in(grasp, view)):
        return Unknown("grasp_not_seen")
    holders = (view.by_id(row.hand_id) for row in view.scene.contacts if row.object_id == carried.object_id)
    holder = next(holders, None)
    return Truth((carried,), (holder,)) if holder else Unknown("gripper_not_in_view")


def _empty(view: SceneView) -> Truth | Unknown:
    if isinstance(arm := arm_in_view(view), Unknown):
        return arm
    if is_open(view):
        return Truth(references=(arm,))
    # It may rest closed, or have no signal of its own. Then the object that it takes or has left must lie clear of it.
    now_s, grasps = view.frame.timestamp_s, view.scene.grasps
    nearest = min(grasps, key=lambda each: abs(each.start_s - now_s), default=None)
    if (lying := nearest and carried_in(nearest, view)) and gap(lying.box, arm.box):
        return Truth(references=(arm,))
    return Unknown("grasp_not_seen")


def to_be_grasped(view: SceneView) -> Truth | Unknown:
    """The object that the instruction names, where the robot's next grasp did take it."""
    now_s = view.frame.timestamp_s
    if isinstance(moved := _in_role("moved", view), Unknown):
        return moved
    if _twins_of(moved, view):
        return Unknown("possible_rival")
    if grasps_between(view, now_s, now_s):
        return Unknown("gripper_in_motion")
    coming = next((each for each in view.scene.grasps if each.start_s > now_s), None)
    return Truth((moved,)) if coming and carried_in(coming, view) == moved else Unknown("grasp_not_seen")


def stage_of_task(view: SceneView) -> TaskState | Unknown:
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
        is_plain = now_s < grasp.start_s and not (edges_touched(moved.box, view.frame.size) or _twins_of(moved, view))
        may_be_there = any(_overlap(moved, each) > MAX_SHARE_OUTSIDE_RECEIVER for each in view.set_aside)
        return TaskState(Stage.WAITING, (moved,)) if is_plain and not may_be_there else receiver
    if grasp.end_s is not None and now_s >= grasp.end_s:
        is_there = moved != receiver and _overlap(moved, receiver) >= MIN_SHARE_IN_RECEIVER
        if grasps_between(view, now_s, now_s):
            return Unknown("gripper_in_motion")
        return TaskState(Stage.DONE, (moved, receiver)) if is_there else Unknown("relation_unclear")
    # It may be on its way down, or only in front. Or another of its kind may be there already.
    if any(_overlap(each, receiver) > MAX_SHARE_OUTSIDE_RECEIVER for each in (moved, *_twins_of(moved, view))):
        return Unknown("relation_unclear")
    return TaskState(Stage.WAITING if now_s <= grasp.start_s else Stage.CARRIED, (moved, receiver))


def _in_role(role: str, view: SceneView) -> SceneObject | Unknown:
    """With or without twins, which matter to only some answers."""
    found = in_role(role, view)
    return found.sure[0] if len(found.sure) == 1 else Unknown(found.doubt or "several_match")


def _twins_of(each: SceneObject, view: SceneView) -> list[SceneObject]:
    """What else in sight the instruction could mean. Not a second box around the same object."""
    alike = (*instances_of(each.label or "", view.objects), *rivals_of(each.label or "", view.objects))
    in_sight = (other for other in alike if other != each and other.drop_reason not in ("hidden", "background"))
    return [o for o in in_sight if o.kept or o.is_set_aside or _overlap(each, o) < MIN_SHARE_OF_SECOND_BOX]


def _overlap(a: SceneObject, b: SceneObject) -> float:
    return share_of_smaller(a.box, b.box)


def _area_px(each: SceneObject) -> int:
    return masks.area_px(each.mask) if each.mask else 0

"""What one frame shows of the gripper. Its signal only says where to look: the frame's objects must bear it out."""

from groundmill.imaging import masks
from groundmill.records.geometry import edges_touched, gap
from groundmill.records.labels import Grasp, GripperSpan, SceneObject
from groundmill.scoring.context import SceneView, Truth, Unknown

SETTLING_S = 0.35  # this near to a grasp or a release, the fingers may be anywhere between open and closed
MIN_ARM_SHARE = 0.015  # of the image; less may be a finger's tip, or a cable
MIN_SIDE_FOR_FINGERS_PX = 240


def grasps_between(view: SceneView, start_s: float, end_s: float) -> list[Grasp]:
    """Those that are under way, beginning or ending in that time."""
    begun = (each for each in view.scene.grasps if each.start_s - SETTLING_S < end_s)
    return [each for each in begun if each.end_s is None or start_s < each.end_s + SETTLING_S]


def grasps_now(view: SceneView) -> list[Grasp]:
    return grasps_between(view, view.frame.timestamp_s, view.frame.timestamp_s)


def carried_in(grasp: Grasp, view: SceneView) -> SceneObject | None:
    found = [view.by_track[each] for each in grasp.track_ids if each in view.by_track]
    return found[0] if len(found) == 1 else None


def held(view: SceneView) -> Truth | Unknown:
    """The object in the gripper, or none, and then the arm."""
    if not (grasps := grasps_now(view)):
        return _empty(view)
    now_s, grasp = view.frame.timestamp_s, grasps[0]
    is_firm = grasp.start_s + SETTLING_S <= now_s and (grasp.end_s is None or now_s < grasp.end_s)
    if len(grasps) > 1 or not is_firm:
        return Unknown("gripper_in_motion")
    if not (carried := carried_in(grasp, view)):
        return Unknown("grasp_not_seen")
    holders = (view.by_id(row.hand_id) for row in view.scene.contacts if row.object_id == carried.object_id)
    # A wrist camera has no contacts, but its own fingers are always in front.
    fingers = (each for each in _arm_regions(view) if view.frame.camera_moves and not gap(each.box, carried.box))
    holder = next(holders, None) or next(fingers, None)
    return Truth((carried,), (holder,)) if holder else Unknown("gripper_not_in_view")


def openness(view: SceneView) -> Truth | Unknown:
    """`yes` if the gripper is open."""
    if not (span := _span_now(view)):
        return Unknown("gripper_in_motion" if view.scene.gripper_spans else "no_gripper_signal")
    # What it is seen to hold shows where its fingers are.
    if not span.is_open and isinstance(holding := held(view), Truth) and holding.objects:
        return Truth(references=(*holding.references, *holding.objects), text="no")
    if not (span.is_open or span.is_shut):  # it may have stopped half way, on nothing
        return Unknown("grasp_not_seen")
    if min(view.frame.size) < MIN_SIDE_FOR_FINGERS_PX and not view.frame.camera_moves:
        return Unknown("too_small")
    arm = _arm_in_view(view)
    return arm if isinstance(arm, Unknown) else Truth(references=(arm,), text="yes" if span.is_open else "no")


def _span_now(view: SceneView) -> GripperSpan | None:
    now_s = view.frame.timestamp_s
    return next((span for span in view.scene.gripper_spans if span.start_s <= now_s <= span.end_s), None)


def _empty(view: SceneView) -> Truth | Unknown:
    if isinstance(arm := _arm_in_view(view), Unknown):
        return arm
    # A closed gripper may hold something from before the episode began, which need not have a label.
    is_open = (span := _span_now(view)) and span.is_open
    return Truth(references=(arm,)) if is_open else Unknown("grasp_not_seen")


def _arm_in_view(view: SceneView) -> SceneObject | Unknown:
    """The arm's largest region, if it seems to end inside the image."""
    if not (regions := _arm_regions(view)):
        return Unknown("gripper_not_in_view")
    largest, frame = max(regions, key=_area_px), view.frame
    if frame.camera_moves:
        return largest
    # Where no camera made out what it carried, the fingers are too far off or too dark to be read.
    is_readable = any(grasp.track_ids for grasp in view.scene.grasps)
    is_large = _area_px(largest) >= MIN_ARM_SHARE * frame.width * frame.height
    # It comes in by one edge. At a second, its end may be outside.
    is_whole = all(edges_touched(each.box, frame.size) <= 1 for each in regions)
    return largest if is_readable and is_large and is_whole else Unknown("gripper_not_in_view")


def _arm_regions(view: SceneView) -> list[SceneObject]:
    return [each for each in view.objects if each.object_id in view.scene.arm_ids and each.mask]


def _area_px(each: SceneObject) -> int:
    return masks.area_px(each.mask) if each.mask else 0

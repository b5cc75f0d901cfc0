"""Whether an object has moved between two frames of one camera."""

from groundmill.records.geometry import Box, area, iou, share_inside
from groundmill.records.labels import SceneObject

MAX_MOVED_SHARE = 0.25  # of the smaller box that is inside the other
MIN_STILL_SHARE = 0.9
MIN_STILL_IOU = 0.85


def has_moved(before: SceneObject, after: SceneObject) -> bool:
    """Plainly, in the image. An arm that hides part of an object shrinks its box, but leaves it inside the old one."""
    return share_of_smaller(before.box, after.box) <= MAX_MOVED_SHARE


def may_be_still(before: SceneObject, after: SceneObject) -> bool:
    return share_of_smaller(before.box, after.box) >= MIN_STILL_SHARE


def is_still(before: SceneObject, after: SceneObject) -> bool:
    return iou(before.box, after.box) >= MIN_STILL_IOU


def share_of_smaller(a: Box, b: Box) -> float:
    """That is inside the other."""
    return share_inside(*sorted((a, b), key=area))

"""Whether an object has moved between two frames of one camera."""

from groundmill.records.geometry import area, iou, share_inside
from groundmill.records.labels import SceneObject

MAX_MOVED_SHARE = 0.25  # of the smaller box that is inside the other
MIN_STILL_SHARE = 0.9
MIN_STILL_IOU = 0.85


def has_moved(before: SceneObject, after: SceneObject) -> bool:
    """Plainly, in the image. An arm that hides part of an object shrinks its box, but leaves it inside the old one."""
    return _shared(before, after) <= MAX_MOVED_SHARE


def may_be_still(before: SceneObject, after: SceneObject) -> bool:
    return _shared(before, after) >= MIN_STILL_SHARE


def is_still(before: SceneObject, after: SceneObject) -> bool:
    return iou(before.box, after.box) >= MIN_STILL_IOU


def _shared(a: SceneObject, b: SceneObject) -> float:
    return share_inside(*sorted((a.box, b.box), key=area))

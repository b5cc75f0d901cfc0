"""Whether a model could see an object, in the image as the trainer scales it."""

import math

from groundmill.imaging import masks
from groundmill.records.geometry import Size, area, intersection
from groundmill.records.labels import SceneObject
from groundmill.scoring.context import SceneView
from groundmill.settings.training import TrainingRecipe

MIN_TARGET_PX = 32  # one token's side, and COCO's limit for a small object
MIN_VISIBLE_SHARE = 0.25  # of a square of that side
MIN_WIDTH_IF_CUT = 0.75  # of that side: how far an object that the edge cuts must reach into the image
EDGE_PX = 2
MIN_UNCOVERED_SHARE = 0.3  # of its mask, which may run on under other objects
MIN_FILL_IF_IN_PIECES = 0.2  # of its box
MAX_ENLARGEMENT = 2  # more shows no more detail
_PIXEL_RANGE = TrainingRecipe().pixels


def trainer_scale(size: Size) -> float:
    """By how much a side grows, with the default `min_pixels` and `max_pixels`."""
    pixels, (least, most) = size[0] * size[1], _PIXEL_RANGE
    return math.sqrt(min(max(pixels, least or 0), most or math.inf) / pixels)


def why_hard_to_see(each: SceneObject, view: SceneView, min_side_px: float = MIN_TARGET_PX) -> str | None:
    if not (min_side_px and area(each.box)):  # a dataset's bare point has no extent to judge by
        return None
    size = next(frame.size for frame in view.scene.frames if frame.frame_id == each.frame_id)
    side_px = min_side_px / min(trainer_scale(size), MAX_ENLARGEMENT)
    if area(each.box) < side_px**2 or (each.mask and masks.area_px(each.mask) < MIN_VISIBLE_SHARE * side_px**2):
        return "too_small"
    for low, high, length in zip(each.box[:2], each.box[2:], size, strict=True):
        if (low <= EDGE_PX or high >= length - EDGE_PX) and high - low < MIN_WIDTH_IF_CUT * side_px:
            return "too_hidden"
    return "too_hidden" if _is_mostly_covered(each, view) else None


def _is_mostly_covered(each: SceneObject, view: SceneView) -> bool:
    if not each.mask:
        return False
    area_px = masks.area_px(each.mask)
    if area_px < MIN_FILL_IF_IN_PIECES * area(each.box) and masks.count_pieces(each.mask) > 1:
        return True
    patch = masks.patch_of(each.mask)
    for other in view.kept_objects if each.kind == "thing" and each.frame_id == view.frame.frame_id else ():
        if other.mask and intersection(other.box, each.box) and masks.area_px(other.mask) < area_px:
            patch = patch.without(masks.patch_of(other.mask))
    return bool(patch.pixels.sum() < MIN_UNCOVERED_SHARE * area_px)

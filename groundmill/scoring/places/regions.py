"""What a frame's labelled regions say about its pixels."""

import functools
from collections.abc import Sequence

import cv2
import numpy as np

from groundmill.imaging import masks
from groundmill.imaging.masks import Mask
from groundmill.names import head, words_of
from groundmill.records import geometry
from groundmill.records.labels import Frame, SceneObject
from groundmill.records.review import REJECTED

SURFACE_NAMES = {"table": "table", "desk": "desk", "counter": "counter", "countertop": "counter"}
MAX_IMAGE_SHARE = 0.15  # in a close-up, the plate under an object passes for the table
BESIDE_TABLES = {"person", "chair", "bench", "couch"}
MIN_SHARE_OF_FOOT_ON_SURFACE = 0.5


def surface_name(each: SceneObject) -> str | None:
    """`table` for a dining table, whether kept or set aside as background; None for a table lamp or a doubtful one."""
    words = words_of((each.label or "").lower().replace("_", " "))
    is_background = each.kind == "ignore" and each.drop_reason != REJECTED
    return SURFACE_NAMES.get(words[-1]) if words and (each.kept or is_background) else None


def grown(mask: Mask, margin_px: int) -> Mask:
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * margin_px + 1,) * 2, np.uint8)).view(bool)


def shrunk(mask: Mask, margin_px: int) -> Mask:
    return ~grown(~mask, margin_px)


def occupied(frame: Frame, objects: Sequence[SceneObject], surface: Mask) -> Mask:
    """The pixels of every region, rejected ones included, that is not itself a sighting of the surface."""
    taken = np.zeros((frame.height, frame.width), bool)
    for each in objects:
        if surface_name(each):
            continue
        if each.mask is None:
            x1, y1, x2, y2 = map(round, geometry.clip(geometry.grow(each.box, 2), frame.size))
            taken[y1:y2, x1:x2] = True
            continue
        mask = masks.decode(each.mask)
        # A segmenter proposes the table itself, often several times and without a name.
        if each.kept or each.label or (mask & surface).sum() < 0.7 * surface.sum():
            taken |= mask
    return taken


@functools.lru_cache(maxsize=32)
def under_foot(each: SceneObject) -> Mask:
    """A thin band below the lower part of an object's outline: the image shows there what it stands on."""
    assert each.mask
    mask = masks.decode(each.mask)
    x1, y1, x2, y2 = each.box
    columns = np.flatnonzero(mask.any(axis=0))
    lowest = len(mask) - 1 - mask[::-1, columns].argmax(axis=0)
    is_low = lowest >= y2 - min(x2 - x1, y2 - y1) / 2
    rows = lowest[is_low, None] + np.arange(6, 16)
    band = np.zeros((len(mask) + 16, mask.shape[1]), bool)
    band[rows, columns[is_low, None]] = True
    return band[: len(mask)]


def stands_in_image(each: SceneObject, surface: Mask) -> bool:
    """Without depth. An apple on a plate has plate below it; a chair has table below it, but none beside it."""
    if surface_name(each) or head(each.label or "") in BESIDE_TABLES:
        return False
    if each.mask is None or masks.area_px(each.mask) > MAX_IMAGE_SHARE * surface.size:
        return False
    band = under_foot(each)
    if band.sum() == 0 or surface[band].mean() < MIN_SHARE_OF_FOOT_ON_SURFACE:
        return False
    x1, y1, x2, y2 = each.box
    size = min(x2 - x1, y2 - y1)
    beside = surface[max(0, int(y2 - size / 3))]
    return all(beside[max(0, int(x - size / 2)) : int(x + size / 2)].any() for x in (x1, x2))

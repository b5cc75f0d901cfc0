"""Run-length masks, and points that lie well inside them."""

import functools
import warnings

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask
from scipy import ndimage

from groundmill.geometry import Box, Point, as_box
from groundmill.records import Rle

Mask = NDArray[np.bool_]  # height x width


def _coco(rle: Rle) -> dict:
    return {"size": list(rle.size), "counts": rle.counts}


def encode(mask: Mask) -> Rle:
    encoded = coco_mask.encode(np.asfortranarray(mask, dtype=np.uint8))
    return Rle((mask.shape[0], mask.shape[1]), encoded["counts"].decode())


def decode(rle: Rle) -> Mask:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # pycocotools predates NumPy 2
        return coco_mask.decode(_coco(rle)).astype(bool)


def area_px(rle: Rle) -> int:
    return int(coco_mask.area(_coco(rle)))


def bounding_box(rle: Rle) -> Box:
    x, y, width, height = coco_mask.toBbox(_coco(rle))
    return as_box((x, y, x + width, y + height))


def share_inside(inner: Rle, outer: Rle) -> float:
    """The fraction of `inner`'s pixels that `outer` covers."""
    # Against a "crowd", COCO divides the overlap by the first mask's area instead of the union.
    return float(coco_mask.iou([_coco(inner)], [_coco(outer)], [1])[0, 0])


def without_specks(mask: Mask, min_share: float = 0.1) -> Mask:
    """Drops pieces under `min_share` of the largest: one stray pixel would stretch the box across the picture."""
    pieces, count = ndimage.label(mask)
    if count <= 1:
        return mask
    sizes = np.bincount(pieces.ravel())
    sizes[0] = 0
    return (sizes >= min_share * sizes.max())[pieces]


@functools.lru_cache(maxsize=256)  # several questions about a frame ask it of the same object
def count_pieces(rle: Rle) -> int:
    """Not counting specks."""
    x1, y1, x2, y2 = map(int, bounding_box(rle))
    return int(ndimage.label(without_specks(decode(rle)[y1:y2, x1:x2]), structure=np.ones((3, 3)))[1])


def contains(mask: Mask, point: Point, margin_px: int = 0) -> bool:
    """Whether the point's pixel, and all within `margin_px` of it, are in the mask."""
    column, row = int(np.floor(point[0])), int(np.floor(point[1]))
    if not (margin_px <= row < mask.shape[0] - margin_px and margin_px <= column < mask.shape[1] - margin_px):
        return False
    return bool(mask[row - margin_px : row + margin_px + 1, column - margin_px : column + margin_px + 1].all())


def deepest_point(mask: Mask) -> tuple[Point, float] | None:
    """The pixel centre furthest from the mask's edge, and that distance. A banana's centroid is not on the banana."""
    if not mask.any():
        return None
    rows, columns = ndimage.find_objects(mask.astype(np.uint8))[0]
    depth_px = ndimage.distance_transform_edt(np.pad(mask[rows, columns], 1))[1:-1, 1:-1]
    # A long object has a ridge of equally deep pixels: take the one nearest its middle.
    ridge = np.argwhere(depth_px >= 0.95 * depth_px.max())
    row, column = ridge[np.argmin(((ridge - ridge.mean(axis=0)) ** 2).sum(axis=1))]
    return (float(columns.start + column) + 0.5, float(rows.start + row) + 0.5), float(depth_px[row, column])

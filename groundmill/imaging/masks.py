"""Run-length masks, and points that lie well inside them."""

import functools
import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask
from scipy import ndimage

from groundmill.records.geometry import Box, Point, as_box
from groundmill.records.labels import Rle

Mask = NDArray[np.bool_]  # height x width


def _coco(rle: Rle) -> dict:
    return {"size": list(rle.size), "counts": rle.counts}


def encode(mask: Mask) -> Rle:
    encoded = coco_mask.encode(np.asfortranarray(mask, dtype=np.uint8))
    return Rle((mask.shape[0], mask.shape[1]), encoded["counts"].decode())


def decode(rle: Rle) -> Mask:
    return patch_of(rle).seen_in(np.s_[0 : rle.size[0], 0 : rle.size[1]])


@functools.lru_cache(maxsize=256)  # several questions about a frame ask it of the same object
def area_px(rle: Rle) -> int:
    return int(coco_mask.area(_coco(rle)))


def bounding_box(rle: Rle) -> Box:
    x, y, width, height = coco_mask.toBbox(_coco(rle))
    return as_box((x, y, x + width, y + height))


def share_inside(inner: Rle, outer: Rle) -> float:
    """The fraction of `inner`'s pixels that `outer` covers."""
    # Against a "crowd", COCO divides the overlap by the first mask's area instead of the union.
    return float(coco_mask.iou([_coco(inner)], [_coco(outer)], [1])[0, 0])


def iou(a: Rle, b: Rle) -> float:
    return float(coco_mask.iou([_coco(a)], [_coco(b)], [0])[0, 0])


def without_specks(mask: Mask, min_share: float = 0.1) -> Mask:
    """Drops pieces under `min_share` of the largest: one stray pixel would stretch the box across the image."""
    own = Patch(0, 0, np.ascontiguousarray(mask, bool)).trimmed()
    pieces, count = ndimage.label(own.pixels)
    if count <= 1:
        return mask
    sizes = np.bincount(pieces.ravel())
    sizes[0] = 0
    whole = np.s_[0 : mask.shape[0], 0 : mask.shape[1]]
    return Patch(own.top, own.left, (sizes >= min_share * sizes.max())[pieces]).seen_in(whole)


@functools.lru_cache(maxsize=256)
def count_pieces(rle: Rle) -> int:
    """Not counting specks."""
    return int(ndimage.label(without_specks(patch_of(rle).pixels), structure=np.ones((3, 3)))[1])


def contains(mask: Mask, point: Point, margin_px: int = 0) -> bool:
    """Whether the point's pixel, and all within `margin_px` of it, are in the mask."""
    return Patch(0, 0, mask).contains(point, margin_px)


def depth_px(mask: Mask) -> NDArray[np.float64]:
    """From each pixel to the nearest that is not in the mask. There must be one."""
    rough = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    # Each is the root of a whole number. Restored, it is the same on every machine.
    return np.sqrt(np.rint(np.square(rough, dtype=np.float64)))


def deepest_point(mask: Mask) -> tuple[Point, float] | None:
    return Patch(0, 0, mask).deepest_point()


@dataclass(frozen=True, eq=False)
class Patch:
    """A window of a mask, outside which it is empty. Most objects cover a few hundredths of their image."""

    top: int
    left: int
    pixels: Mask

    @property
    def window(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.pixels.shape[0]), slice(self.left, self.left + self.pixels.shape[1])

    def seen_in(self, window: tuple[slice, slice]) -> Mask:
        """A new mask of that window's size."""
        seen = np.zeros([side.stop - side.start for side in window], bool)
        (rows, columns), (own_rows, own_columns) = window, self.window
        top, left = max(rows.start, self.top), max(columns.start, self.left)
        bottom, right = min(rows.stop, own_rows.stop), min(columns.stop, own_columns.stop)
        if top < bottom and left < right:
            shared = self.pixels[top - self.top : bottom - self.top, left - self.left : right - self.left]
            seen[top - rows.start : bottom - rows.start, left - columns.start : right - columns.start] = shared
        return seen

    def without(self, other: "Patch") -> "Patch":
        return Patch(self.top, self.left, self.pixels & ~other.seen_in(self.window))

    def trimmed(self) -> "Patch":
        x, y, width, height = cv2.boundingRect(self.pixels.view(np.uint8)) if self.pixels.size else (0, 0, 0, 0)
        return Patch(self.top + y, self.left + x, self.pixels[y : y + height, x : x + width])

    def contains(self, point: Point, margin_px: int = 0) -> bool:
        if not all(map(math.isfinite, point)):
            return False
        top, left = math.floor(point[1]) - self.top - margin_px, math.floor(point[0]) - self.left - margin_px
        side_px, (height, width) = 2 * margin_px + 1, self.pixels.shape
        if not (0 <= top <= height - side_px and 0 <= left <= width - side_px):
            return False
        return bool(self.pixels[top : top + side_px, left : left + side_px].all())

    def deepest_point(self) -> tuple[Point, float] | None:
        """The pixel centre furthest from the edge, and that distance. A banana's centroid is not on the banana."""
        if not (own := self.trimmed()).pixels.size:
            return None
        padded = np.zeros(np.add(own.pixels.shape, 2), bool)
        padded[1:-1, 1:-1] = own.pixels
        depths_px = depth_px(padded)[1:-1, 1:-1]
        # A long object has a ridge of equally deep pixels: take the one nearest its middle.
        ridge = np.argwhere(depths_px >= 0.95 * depths_px.max())
        row, column = ridge[np.argmin(((ridge - ridge.mean(axis=0)) ** 2).sum(axis=1))]
        return (float(own.left + column) + 0.5, float(own.top + row) + 0.5), float(depths_px[row, column])


@functools.lru_cache(maxsize=64)
def patch_of(rle: Rle) -> Patch:
    """pycocotools would fill in the whole image, which takes several times as long."""
    height, width = rle.size
    ends = unpacked_runs(rle.counts).cumsum()
    if len(ends) and ends[-1] > height * width:
        raise ValueError("a mask's runs are longer than its image")
    edges = ends[: len(ends) // 2 * 2]  # where each run of the mask's own pixels starts and stops, down the columns
    if not len(edges):
        return Patch(0, 0, np.zeros((0, 0), bool))
    left, right = int(edges[0]) // height, -(-int(edges[-1]) // height)
    lengths = np.diff(np.concatenate([[left * height], edges, [right * height]]))
    columns = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(-1, height)
    rows = np.flatnonzero(columns.any(axis=0))
    top, bottom = (int(rows[0]), int(rows[-1]) + 1) if len(rows) else (0, 0)
    pixels = columns[:, top:bottom].T.copy()
    pixels.flags.writeable = False
    return Patch(top, left, pixels)


def unpacked_runs(counts: str) -> NDArray[np.int64]:
    """A character holds five bits and a flag that more follow. From the fourth on, a run is relative to two before."""
    if not counts:
        return np.zeros(0, np.int64)
    codes = np.frombuffer(counts.encode(), np.uint8).astype(np.int64) - 48
    lasts = np.flatnonzero(codes & 32 == 0)
    firsts = np.concatenate([[0], lasts[:-1] + 1])
    shifts = 5 * (np.arange(len(codes)) - np.repeat(firsts, lasts - firsts + 1))
    runs = np.add.reduceat((codes & 31) << shifts, firsts) - ((codes[lasts] & 16) << (shifts[lasts] + 1))
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs

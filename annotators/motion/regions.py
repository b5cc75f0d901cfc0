"""A keyframe's segments at the small images' scale, with their colours."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from groundmill.annotators.motion.thumbnails import Pixels, Shift, Viewpoint, grown, shifted, shrink, small_size
from groundmill.imaging import masks
from groundmill.imaging.masks import Mask
from groundmill.records.labels import EpisodeLabels, Frame

Palette = NDArray[np.float64]  # the share of pixels in each colour bin

MIN_AREA_PX = 12
MAX_THING_SHARE = 0.25  # of the image
MAX_AREA_RATIO = 3.0  # between two views of one object
INSIDE_SHARE = 0.8
_BINS = (20, 20, 7)  # red against green, yellow against blue, lightness


@dataclass(frozen=True, eq=False)
class SmallSegment:
    object_id: str
    mask: Mask
    palette: Palette

    @functools.cached_property
    def area_px(self) -> int:
        return int(np.count_nonzero(self.mask))

    @functools.cached_property
    def centre(self) -> NDArray[np.float64]:
        return centre_of(self.mask)

    @functools.cached_property
    def outline(self) -> Mask:
        return grown(self.mask, 1) & grown(~self.mask, 1)

    @property
    def could_be_a_thing(self) -> bool:
        """Walls and tables are large, or run from one edge of the image to another."""
        return self.area_px <= MAX_THING_SHARE * self.mask.size and edges_reached(self.mask) <= 1

    def share_in(self, mask: Mask) -> float:
        return int(np.count_nonzero(self.mask & mask)) / max(1, self.area_px)

    def overlaps(self, other: "SmallSegment") -> bool:
        """Whether they are one object, or an object and its part."""
        return max(self.share_in(other.mask), other.share_in(self.mask)) >= 0.5

    def is_sized_like(self, other: "SmallSegment") -> bool:
        return max(self.area_px, other.area_px) <= MAX_AREA_RATIO * min(self.area_px, other.area_px)

    def iou(self, mask: Mask) -> float:
        return int(np.count_nonzero(self.mask & mask)) / max(1, int(np.count_nonzero(self.mask | mask)))


@dataclass(frozen=True, eq=False)
class Shot:
    frame: Frame
    viewpoint: Viewpoint
    regions: Sequence[SmallSegment]

    def regions_moved_by(self, shift: Shift) -> list[SmallSegment]:
        return [replace(each, mask=shifted(each.mask, shift)) if any(shift) else each for each in self.regions]


def shot_of(frame: Frame, labels: EpisodeLabels) -> Shot:
    size = small_size(frame.size)
    pixels = shrink(frame.decode_image(), size)
    bins, regions = colour_bins(pixels), []
    for _, segment in labels.segmented(frame):
        if segment.mask and (mask := resized(masks.decode(segment.mask), size)).sum() >= MIN_AREA_PX:
            regions.append(SmallSegment(segment.object_id, mask, palette_of(bins[mask])))
    return Shot(frame, Viewpoint.of(pixels), regions)


def resized(mask: Mask, size: tuple[int, int]) -> Mask:
    return np.asarray(Image.fromarray(mask.view(np.uint8)).resize(size, Image.Resampling.NEAREST), dtype=bool)


def centre_of(mask: Mask) -> NDArray[np.float64]:
    """Row and column."""
    return np.argwhere(mask).mean(axis=0)


def edges_reached(mask: Mask) -> int:
    return sum(bool(edge.any()) for edge in (mask[:2], mask[-2:], mask[:, :2], mask[:, -2:]))


def colour_bins(pixels: Pixels) -> NDArray[np.intp]:
    red, green, blue = np.moveaxis(pixels, 2, 0)
    total = red + green + blue + 60  # the offset keeps the noise in dark pixels from being a hue
    axes = ((red - green) / total / 1.4 + 0.5, ((red + green) / 2 - blue) / total / 1.1 + 0.5, np.sqrt(total / 825))
    indices = [(axis * count).astype(np.intp) for axis, count in zip(axes, _BINS, strict=True)]
    return np.asarray(np.ravel_multi_index(indices, _BINS, mode="clip"))


def palette_of(bins: NDArray[np.intp]) -> Palette:
    counts = np.bincount(bins, minlength=math.prod(_BINS)).reshape(_BINS).astype(float)
    return ndimage.gaussian_filter(counts, 0.6, truncate=2).ravel() / max(1, len(bins))


def likeness(a: Palette, b: Palette) -> float:
    """From 0 to 1: the Bhattacharyya coefficient."""
    return float(np.sqrt(a * b).sum())


MIN_SUPPORTED_SHARE = 0.6
MAX_LIKENESS_TO_SURROUNDINGS = 0.8  # above this it is a patch of the table


def supports_of(rest: Mask, regions: Sequence[SmallSegment], pixels: Pixels) -> list[SmallSegment]:
    """Smallest first. Seen from the side, only an object's lower half is over what it stands on."""
    rows = np.flatnonzero(rest.any(axis=1))
    base = rest & (np.arange(len(rest)) >= rows.mean())[:, None]
    bins = colour_bins(pixels)

    def is_support(each: SmallSegment) -> bool:
        filled = ndimage.binary_fill_holes(each.mask)
        if not each.could_be_a_thing or filled[base].mean() < MIN_SUPPORTED_SHARE:
            return False
        around = grown(filled, 5) & ~grown(filled, 1)
        return likeness(each.palette, palette_of(bins[around])) <= MAX_LIKENESS_TO_SURROUNDINGS

    near = [each for each in regions if each.mask[grown(rest, 2)].any()]
    return sorted(filter(is_support, near), key=lambda each: each.area_px)

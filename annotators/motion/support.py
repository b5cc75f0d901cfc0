"""What a thing came to rest in or on."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from groundmill.annotators.motion.regions import Region, colour_bins, likeness, palette_of
from groundmill.annotators.motion.thumbnails import Pixels, grown
from groundmill.imaging.masks import Mask

MIN_SUPPORTED_SHARE = 0.6
MAX_LIKENESS_TO_SURROUNDINGS = 0.8  # above this it is a patch of the table


def supports_of(rest: Mask, regions: Sequence[Region], pixels: Pixels) -> list[Region]:
    """Smallest first. Seen from the side, only a thing's lower half is over what it stands on."""
    rows = np.flatnonzero(rest.any(axis=1))
    base = rest & (np.arange(len(rest)) >= rows.mean())[:, None]
    bins = colour_bins(pixels)

    def is_support(each: Region) -> bool:
        filled = ndimage.binary_fill_holes(each.mask)
        if not each.could_be_a_thing or filled[base].mean() < MIN_SUPPORTED_SHARE:
            return False
        around = grown(filled, 5) & ~grown(filled, 1)
        return likeness(each.palette, palette_of(bins[around])) <= MAX_LIKENESS_TO_SURROUNDINGS

    near = [each for each in regions if each.mask[grown(rest, 2)].any()]
    return sorted(filter(is_support, near), key=lambda each: each.area_px)

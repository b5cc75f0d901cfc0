"""The close-up of one object that a VLM is shown."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageStat
from scipy import ndimage
from scipy.spatial import ConvexHull

from groundmill.imaging import masks
from groundmill.imaging.masks import Mask
from groundmill.records.geometry import Box, centre, clip, share_inside
from groundmill.records.labels import Detection, Segment

# A little context helps a small VLM. Fading the background out made it worse.
CONTEXT = 1.25
# A square around a long strip would show half the table, and be named for whatever lies there.
MAX_CONTEXT = 2.5
# An object that lies on another also casts a shadow on it.
SHADOW_SHARE = 0.08
# Smoothing costs the square of the radius, so large crops are painted from a coarser copy.
_PAINT_SIDE_PX = 128


def crop_of(
    image: Image.Image, segment: Segment, neighbours: Sequence[tuple[Detection | None, Segment]]
) -> Image.Image:
    """A square around the object, with whatever lies on it painted out: a plate under a banana is called a banana."""
    crop = _uncovered_crop(image, segment, neighbours)
    # Padded, because a model's own preprocessing would stretch it.
    square = Image.new("RGB", (max(crop.size),) * 2, tuple(map(int, ImageStat.Stat(crop).median)))
    square.paste(crop, ((square.width - crop.width) // 2, (square.height - crop.height) // 2))
    return square


def _uncovered_crop(
    image: Image.Image, segment: Segment, neighbours: Sequence[tuple[Detection | None, Segment]]
) -> Image.Image:
    left, top, right, bottom = (round(value) for value in clip(crop_window(segment.box), image.size))
    crop = image.crop((left, top, right, bottom))
    inner = [
        (detection is None or detection.name is not None, other.mask)
        for detection, other in neighbours
        if other.mask and other.object_id != segment.object_id and share_inside(other.box, segment.box) > 0.6
    ]
    if segment.mask is None or not inner:
        return crop
    own = masks.decode(segment.mask)[top:bottom, left:right]
    outline = _convex_outline(own)
    holes, bays, covered = ndimage.binary_fill_holes(own) & ~own, outline & ~own, np.zeros_like(own)
    for is_named, rle in inner:
        other = masks.decode(rle)[top:bottom, left:right]
        # A nameless region in a bay, and not in a hole, is usually the table seen inside a curve.
        if (other & (bays if is_named else holes)).sum() > 0.4 * other.sum() > (other & own).sum():
            covered |= other
    return _paint_out(crop, covered, own, outline) if covered.any() else crop


def crop_window(box: Box) -> Box:
    """The part of the image that a box's crop shows."""
    extents = (box[2] - box[0], box[3] - box[1])
    half_width, half_height = (min(max(extents) * CONTEXT, extent * MAX_CONTEXT) / 2 + 4 for extent in extents)
    x, y = centre(box)
    return x - half_width, y - half_height, x + half_width, y + half_height


def _convex_outline(mask: Mask) -> Mask:
    edge = np.argwhere(mask & ~ndimage.binary_erosion(mask))[:, ::-1]
    corners = np.concatenate([edge + offset for offset in ((0, 0), (0.5, 0), (0, 0.5))])  # never all on one line
    canvas = Image.new("1", mask.shape[::-1])
    ImageDraw.Draw(canvas).polygon([tuple(corner) for corner in corners[ConvexHull(corners).vertices]], fill=1)
    return np.asarray(canvas) | mask


def _paint_out(crop: Image.Image, covered: Mask, own: Mask, outline: Mask) -> Image.Image:
    """Continues the object inside its outline, and the background outside it."""
    reach_px = SHADOW_SHARE * max(crop.size)
    # 1 over the hidden part and its shadow, fading to 0, so that the patch has no edge to be named.
    blend = np.clip(2 - 2 * ndimage.distance_transform_edt(~covered) / reach_px, 0, 1)
    pixels = np.asarray(crop, dtype=float)
    inside, outside = (_smooth_from(pixels, side & (blend < 1), reach_px) for side in (own, ~outline))
    patch = np.where(outline[..., None], inside, outside)
    return Image.fromarray((pixels + (patch - pixels) * blend[..., None]).round().astype(np.uint8))


def _smooth_from(pixels: NDArray[np.float64], known: Mask, reach_px: float) -> NDArray[np.float64]:
    """Every pixel as a weighted mean of the known ones near it. Unchanged if none is known."""
    step = max(1, max(known.shape) // _PAINT_SIDE_PX)
    weights, sigma = known[::step, ::step, None].astype(float), reach_px / step
    if not weights.any():
        return pixels
    total, weight = (
        ndimage.gaussian_filter(values, sigma, axes=(0, 1), radius=max(weights.shape))
        for values in (pixels[::step, ::step] * weights, weights)
    )
    return (total / weight).repeat(step, axis=0).repeat(step, axis=1)[: known.shape[0], : known.shape[1]]

"""The close-up of one object that a VLM is shown."""

import functools
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageStat
from scipy import ndimage
from scipy.spatial import ConvexHull

from groundmill.annotators.decide.evidence import Sighting
from groundmill.annotators.interfaces import Region
from groundmill.imaging import masks
from groundmill.imaging.masks import Mask
from groundmill.models.vlm import Request, Response
from groundmill.records.geometry import Box, centre, clip, iou, share_inside
from groundmill.records.labels import Detection, EpisodeLabels, Frame, Segment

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


SAME_PLACE_IOU = 0.9
THUMBNAIL_SIDE_PX = 24
# In levels of 255. A finger that enters the crop changes a few cells a lot, and a change of light all of them a little.
MAX_MEAN_CHANGE = 4
CHANGED_LEVELS, MAX_CHANGED_SHARE = 32, 0.01


class FirstSightings:
    """For one episode."""

    def __init__(self) -> None:
        self._seen: dict[str, list[tuple[Region, NDArray[np.int16]]]] = defaultdict(list)

    def of(self, region: Region, camera: str) -> Region:
        """The region with the very crop of its first sighting, if it is still there and looks the same."""
        thumbnail = np.asarray(region.crop.resize((THUMBNAIL_SIDE_PX,) * 2, Image.Resampling.BOX), np.int16)
        for first, looked in self._seen[camera]:
            if iou(first.box, region.box) >= SAME_PLACE_IOU:
                change = np.abs(thumbnail - looked).max(axis=2)
                if change.mean() <= MAX_MEAN_CHANGE and (change > CHANGED_LEVELS).mean() <= MAX_CHANGED_SHARE:
                    return replace(region, crop=first.crop)
        self._seen[camera].append((region, thumbnail))
        return region


class AskingOnce:
    """Puts each question about a crop to the VLM once, for as long as that crop exists: within its episode."""

    def __init__(self, ask: Callable[[Sequence[Request]], list[Response]]) -> None:
        self._ask = ask
        self._replies: dict[int, dict[str, Response]] = {}  # by the crop's identity

    def __call__(self, requests: Sequence[Request]) -> list[Response]:
        keys = [(id(each.images[0]), each.text) for each in requests]
        for (crop, _), each in zip(keys, requests, strict=True):
            if crop not in self._replies:
                self._replies[crop] = {}
                weakref.finalize(each.images[0], self._replies.pop, crop)
        new = {key: each for key, each in zip(keys, requests, strict=True) if each.text not in self._replies[key[0]]}
        for (crop, text), reply in zip(new, self._ask(list(new.values())), strict=True):
            self._replies[crop][text] = reply
        return [self._replies[crop][text] for crop, text in keys]


def crops_of(labels: EpisodeLabels, views: Iterable[Sighting]) -> dict[str, Image.Image]:
    """By object id. As a stage's `prepare` returns them, for its `CropCache`."""
    cache = CropCache(labels)
    in_order = sorted((view for view in views if view.segment.mask), key=lambda view: view.frame.frame_id)
    return {view.segment.object_id: cache.crop(view.frame, view.segment) for view in in_order}


class CropCache:
    """Makes each once, and gives an object that lies still the very crop of its first sighting."""

    def __init__(self, labels: EpisodeLabels) -> None:
        self._first_sightings = FirstSightings()
        self._images: dict[str, Image.Image] = {}
        self._segmented = functools.cache(labels.segmented)
        self._regions: dict[str, Region] = {}
        self._prepared: dict[str, Image.Image] = labels.prepared or {}

    def image(self, frame: Frame) -> Image.Image:
        if frame.frame_id not in self._images:
            self._images = {frame.frame_id: frame.decode_image()}
        return self._images[frame.frame_id]

    def crop(self, frame: Frame, segment: Segment) -> Image.Image:
        return self._prepared.get(segment.object_id) or crop_of(self.image(frame), segment, self._segmented(frame))

    def of(self, frame: Frame, segment: Segment) -> Region:
        if segment.object_id not in self._regions:
            crop = self.crop(frame, segment)
            self._regions[segment.object_id] = self._first_sightings.of(Region(segment.box, crop), frame.camera)
        return self._regions[segment.object_id]

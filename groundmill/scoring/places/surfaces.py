"""Finds where a supporting surface is bare. A table's label also covers whatever lies unlabelled on it."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import ndimage

from groundmill.imaging import masks
from groundmill.imaging.frame_encoding import shared_image
from groundmill.imaging.masks import Mask
from groundmill.records.labels import Frame, SceneObject, Surface
from groundmill.scoring.places import depth, regions
from groundmill.scoring.places.supports import supports_of

# Colours are logarithms, so that a shadow changes the light and leaves the tint alone.
MAX_EDGE = 0.03  # for each pixel
MAX_TINT_GAP = 0.16
LIGHT_RANGE = (-0.5, 0.3)  # shadows are darker than the surface; napkins and plates are mostly lighter
MIN_TABLE_SHARE = 0.04  # of the image
MIN_RIM_SHARE = 0.55
MIN_TINT_OF_A_LIGHT_TABLE = 0.2
DARK = float(np.log(150))


def find_surfaces(frame: Frame, objects: Sequence[SceneObject]) -> list[Surface]:
    """Needs the frame's image. With depth the planes decide, and without it the labels."""
    objects = tuple(each for each in objects if each.frame_id == frame.frame_id)
    found: list[tuple[str, Mask]] = []
    if depth.has_depth(frame):
        for support in supports_of(frame, objects):
            found.append((support.name or "surface", _without_flat_things(_colours(frame, 3), support.bare)))
    elif tables := [each for each in objects if regions.surface_name(each) and _is_large(frame, each)]:
        table = max(tables, key=lambda each: masks.area_px(each.mask) if each.mask else 0)
        found.append((regions.surface_name(table) or "surface", _bare_part(frame, objects, table)))
    return [Surface(frame.frame_id, name, masks.encode(bare)) for name, bare in found if bare.any()]


def _is_large(frame: Frame, each: SceneObject) -> bool:
    return each.mask is not None and masks.area_px(each.mask) >= MIN_TABLE_SHARE * frame.width * frame.height


def _colours(frame: Frame, blur_px: float) -> np.ndarray:
    """The offset keeps the noise of dark pixels from counting as colour."""
    image, side_px = np.asarray(shared_image(frame.image), np.float32), 2 * int(2.5 * blur_px + 0.5) + 1
    return np.log(cv2.GaussianBlur(image, (side_px, side_px), blur_px, borderType=cv2.BORDER_REFLECT) + 40)


def _alike(colours: np.ndarray, own: np.ndarray, slack: float = 1.0) -> Mask:
    gaps = [colours[..., channel] - own[..., channel] for channel in range(3)]  # far quicker than along the last axis
    light = (gaps[0] + gaps[1] + gaps[2]) / 3
    is_same_tint = sum((gap - light) ** 2 for gap in gaps) < (slack * MAX_TINT_GAP) ** 2
    return is_same_tint & (light > slack * LIGHT_RANGE[0]) & (light < slack * LIGHT_RANGE[1])


def _commonest(colours: np.ndarray) -> np.ndarray:
    sample = colours[:: 1 + len(colours) // 400]
    alike = _alike(sample[None], sample[:, None])
    return np.median(sample[alike[alike.sum(axis=1).argmax()]], axis=0)


def _without_flat_things(colours: np.ndarray, bare: Mask) -> Mask:
    """Depth does not show a sheet of paper. It has vouched for the rest, so only a clear difference counts."""
    if not bare.any():
        return bare
    differs = ~_alike(colours, _commonest(colours[bare]), slack=2.0)
    return bare & ~regions.grown(regions.shrunk(differs, 4), 5)


def _bare_part(frame: Frame, objects: Sequence[SceneObject], table: SceneObject) -> Mask:
    assert table.mask
    outline = masks.decode(table.mask)
    nothing = np.zeros_like(outline)
    colours = _colours(frame, 2.5)
    edges = np.any([sum(slope**2 for slope in np.gradient(each)) > MAX_EDGE**2 for each in cv2.split(colours)], axis=0)
    unlabelled = regions.shrunk(outline, 3) & ~regions.grown(regions.occupied(frame, objects, outline), 2)
    plain = unlabelled & ~edges
    # Dishes stand in the middle, so the table's own colour is the one along its rim.
    whole = np.pad(ndimage.binary_fill_holes(outline), 1)
    rim = unlabelled & ~regions.shrunk(whole, max(6, round(0.06 * np.sqrt(whole.sum()))))[1:-1, 1:-1]
    if not (rim & plain).any():
        return nothing
    own = _commonest(colours[rim & plain])
    # A segmenter's mask follows what it sees. A drawn outline does not, and then white may as well be china or paper.
    is_whitish = own.mean() > DARK and np.linalg.norm(own - own.mean()) < MIN_TINT_OF_A_LIGHT_TABLE
    if is_whitish and table.origin != "model":
        return nothing
    alike = plain & _alike(colours, own)
    pieces, count = ndimage.label(regions.grown(regions.shrunk(alike, 3), 3))
    bare = (np.bincount(pieces[rim], minlength=count + 1) > 0)[pieces] & (pieces > 0)
    bare = masks.without_specks(bare)
    return bare if bare[rim].mean() >= MIN_RIM_SHARE else nothing

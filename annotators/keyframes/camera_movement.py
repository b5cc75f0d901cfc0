"""Whether a camera moves during an episode, from the keyframes that it has anyway.

Two keyframes are compared cell by cell. To a fixed camera much of the scene keeps its place, however busy the rest is.
To one on the arm, only the fingers do.
"""

import io
import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from groundmill.records.labels import EpisodeLabels, Frame

MAX_VIEWS = 12
COLUMNS, ROWS, CELL_PX = 8, 6, 12
MAX_SWAY_PX = 2  # of the thumbnail: a head that sways this little is lined up later, like a fixed camera
MIN_TEXTURE_LEVELS = 0.8  # of 255. A plainer cell looks the same from anywhere, and so is no evidence.
MIN_CHANGED_LEVELS = 4  # or the noise in a plain cell would count as a change
KEPT_CORRELATION, CHANGED_CORRELATION = 0.7, 0.4
# Two views are from different places if this many cells changed, and few kept their place.
MIN_CHANGED_CELLS = 16
MAX_KEPT_TO_CHANGED = 0.4
MIN_KEPT_CELLS = ROWS * COLUMNS // 2  # for a camera to be surely fixed: more than any gripper's fingers fill


def with_measured_movement(labels: EpisodeLabels) -> list[Frame]:
    """The episode's frames. Where they do not show whether their camera moves, what they say already stays."""
    measured = measure_movement(labels)
    return [replace(frame, camera_moves=measured.get(frame.camera, frame.camera_moves)) for frame in labels.frames]


def measure_movement(labels: EpisodeLabels) -> dict[str, bool]:
    """By camera, whether it moves, for those whose frames show it."""
    measured = {}
    for camera in dict.fromkeys(frame.camera for frame in labels.frames):
        images = [frame.image for frame in labels.frames if frame.camera == camera]
        if len(images) == 1:  # a still scene's other keyframes were dropped as repeats of this one
            images *= 1 + any((d.camera, d.reason) == (camera, "near_identical") for d in labels.dropped_frames)
        if len(images) > 1 and (moves := _moves(images)) is not None:
            measured[camera] = moves
    return measured


def _moves(images: Sequence[bytes]) -> bool | None:
    chosen = np.linspace(0, len(images) - 1, min(len(images), MAX_VIEWS)).round().astype(int)
    is_kept, is_changed = _compare(np.array([_thumbnail(images[index]) for index in chosen]))
    kept, changed = is_kept[:-COLUMNS].sum(axis=0), is_changed.sum(axis=0)  # fingers may fill the bottom row
    is_elsewhere = (changed >= MIN_CHANGED_CELLS) & (kept <= MAX_KEPT_TO_CHANGED * changed)
    is_elsewhere &= is_elsewhere.T
    # Three places, since two may be one knock to the stand, or one frame in which the arm blocks the view.
    if ((is_elsewhere @ is_elsewhere) & is_elsewhere).any():
        return True
    return False if is_kept.sum(axis=0).min() >= MIN_KEPT_CELLS else None


def _thumbnail(encoded: bytes) -> NDArray[np.float32]:
    size = (COLUMNS * CELL_PX + 2 * MAX_SWAY_PX, ROWS * CELL_PX + 2 * MAX_SWAY_PX)
    image = Image.open(io.BytesIO(encoded))
    image.draft("L", (2 * size[0], 2 * size[1]))
    return np.asarray(image.convert("L").resize(size, Image.Resampling.BILINEAR), np.float32)


def _compare(views: NDArray[np.float32]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Cells x views x views: which kept their place and which changed, at the sway that keeps most of a pair."""
    blurred = ndimage.gaussian_filter(views, 2.4, axes=(1, 2))
    detail = ndimage.gaussian_filter(views, 0.7, axes=(1, 2)) - blurred
    own, texture = _patterns(_cells(detail))
    is_textured = texture >= MIN_TEXTURE_LEVELS
    sways = itertools.product(sorted(range(-MAX_SWAY_PX, MAX_SWAY_PX + 1), key=abs), repeat=2)  # none comes first
    correlations = np.array([own @ _patterns(_cells(detail, *sway))[0].swapaxes(1, 2) for sway in sways])
    are_kept = (correlations >= KEPT_CORRELATION) & is_textured[:, :, None]
    best = are_kept.sum(axis=1, keepdims=True).argmax(axis=0, keepdims=True)
    is_unlike = np.take_along_axis(correlations, best, axis=0)[0] < CHANGED_CORRELATION
    shade = _cells(blurred - blurred.mean(axis=(1, 2), keepdims=True))
    differs = np.abs(shade[:, :, None] - shade[:, None]).mean(axis=3) >= MIN_CHANGED_LEVELS
    is_changed = is_unlike & differs & (is_textured[:, :, None] | is_textured[:, None])
    return np.take_along_axis(are_kept, best, axis=0)[0], is_changed


def _cells(views: NDArray[np.float32], down_px: int = 0, right_px: int = 0) -> NDArray[np.float32]:
    """Cells x views x pixels."""
    top, left = MAX_SWAY_PX + down_px, MAX_SWAY_PX + right_px
    window = views[:, top : top + ROWS * CELL_PX, left : left + COLUMNS * CELL_PX]
    by_cell = window.reshape(len(views), ROWS, CELL_PX, COLUMNS, CELL_PX).transpose(1, 3, 0, 2, 4)
    return by_cell.reshape(ROWS * COLUMNS, len(views), -1)


def _patterns(cells: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Each cell at unit length, so that exposure makes no difference, and its contrast in grey levels."""
    centred = cells - cells.mean(axis=2, keepdims=True)
    lengths = np.linalg.norm(centred, axis=2, keepdims=True)
    return centred / (lengths + 1e-6), lengths[..., 0] / CELL_PX

"""Soft shadows and highlights, computed from depth.

TinyRenderer's own shadows are faint and start five centimetres from an object, which then seems to float.
"""

import numpy as np
from scipy.ndimage import gaussian_filter

from groundmill.simulator.cameras import Camera, look_at

TOWARDS_LAMP = np.array([0.36, -0.3, 0.88]) / np.linalg.norm([0.36, -0.3, 0.88])
_LAMP_DISTANCE_M = 3.0
_LIT_WIDTH_M = 1.3
_NUM_TAPS = 14
_GOLDEN_ANGLE_RAD = np.pi * (3 - np.sqrt(5))


def lamp(size_px: int) -> Camera:
    """The lamp as a camera: what it cannot see is in shadow."""
    target_m = (0.4, 0.0, 0.0)
    eye_m = target_m + _LAMP_DISTANCE_M * TOWARDS_LAMP
    return look_at(tuple(eye_m), target_m, size_px * _LAMP_DISTANCE_M / _LIT_WIDTH_M, size_px, size_px)


def shadow(points_m: np.ndarray, lamp: Camera, lamp_depth_m: np.ndarray) -> np.ndarray:
    """The share of light that each point (height, width, 3) loses."""
    xy_px, depth_m = lamp.project(points_m)
    # A border that blocks nothing, for points beyond the lamp's image.
    margin = lamp.width // 20 + 2
    blockers_m = np.pad(lamp_depth_m, 2 * margin, constant_values=np.inf).astype(np.float32)
    x_px, y_px = np.moveaxis(np.rint(xy_px).clip(-margin, lamp.width + margin).astype(np.int32) + 2 * margin, -1, 0)
    index = y_px * len(blockers_m) + x_px
    pixel_m = _LIT_WIDTH_M / lamp.width
    blocked = np.zeros_like(depth_m)
    for tap in range(_NUM_TAPS):
        radius_m, angle = 0.016 * (tap + 1) / _NUM_TAPS, tap * _GOLDEN_ANGLE_RAD
        dx, dy = (round(radius_m / pixel_m * step) for step in (np.cos(angle), np.sin(angle)))
        # The allowance keeps a sloping surface from shading itself.
        gap_m = depth_m - blockers_m.take(index + dy * len(blockers_m) + dx) - (pixel_m + 0.7 * radius_m)
        # Distant blockers count less, so that the arm does not darken half of the table.
        blocked += (gap_m / 0.008).clip(0, 1) / (1 + (gap_m.clip(0, None) / 0.16) ** 2)
    return 0.45 * gaussian_filter(blocked / _NUM_TAPS, 1.2)


def highlight(points_m: np.ndarray, camera: Camera) -> np.ndarray:
    """How squarely each point (height, width, 3) mirrors the lamp into the camera, 0 to 1."""
    down, right = np.gradient(gaussian_filter(points_m, (1.5, 1.5, 0)), axis=(0, 1))
    normals = np.cross(down, right)
    halfway = TOWARDS_LAMP - camera.world_to_camera[2, :3]
    halfway = (halfway / np.linalg.norm(halfway)).astype(np.float32)
    facing = normals @ halfway / np.maximum(np.linalg.norm(normals, axis=-1), 1e-12)
    return facing.clip(0.7, 1) ** 50

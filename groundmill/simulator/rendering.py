"""Images of a world, each with the instance and the depth at every pixel's centre.

Shadows and highlights are computed from depth: TinyRenderer's own shadows are faint and start five centimetres from an
object, which then seems to float.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pybullet
from scipy.ndimage import gaussian_filter

from groundmill.simulator.cameras import Camera, look_at
from groundmill.simulator.world import World

NEAR_M, FAR_M = 0.1, 5.0
TOWARDS_LAMP = np.array([0.36, -0.3, 0.88]) / np.linalg.norm([0.36, -0.3, 0.88])
_LAMP_DISTANCE_M = 3.0
_LIT_WIDTH_M = 1.3
_NUM_TAPS = 14
_GOLDEN_ANGLE_RAD = np.pi * (3 - np.sqrt(5))


@dataclass(frozen=True, eq=False)
class View:
    rgb: np.ndarray  # uint8 (height, width, 3)
    instance_ids: np.ndarray  # uint8 (height, width); 0 in empty space
    depth_mm: np.ndarray  # uint16 (height, width), along the optical axis; 0 in empty space


def render(world: World, cameras: Mapping[str, Camera]) -> dict[str, View]:
    """The world as it stands, from each camera."""
    lamp = _lamp(size_px=max(camera.height for camera in cameras.values()))
    _, _, lamp_depth_m = _rasterise(world, lamp)
    gloss = np.array([world.gloss.get(instance, 0.0) for instance in range(256)], np.float32)
    views = {}
    for key, camera in cameras.items():
        fine_rgb, fine_ids, fine_depth_m = _rasterise(world, _doubled(camera))
        instance_ids, depth_m = fine_ids[1::2, 1::2].copy(), fine_depth_m[1::2, 1::2]
        points_m = camera.back_project(depth_m).astype(np.float32)
        lit = 1 - _shadow(points_m, lamp, lamp_depth_m)
        glint = _highlight(points_m, camera) * gloss[instance_ids] * lit**4
        rgb = _halved(fine_rgb) * lit[..., None]
        rgb += (255 - rgb) * glint[..., None]
        depth_mm = np.where(instance_ids > 0, np.rint(depth_m * 1000), 0).astype(np.uint16)
        views[key] = View(np.rint(rgb).clip(0, 255).astype(np.uint8), instance_ids, depth_mm)
    return views


def _doubled(camera: Camera) -> Camera:
    """A camera whose odd pixels are this one's centres, and whose even pixels lie on the borders between them."""
    intrinsics = np.array([[2, 0, 1], [0, 2, 1], [0, 0, 1]]) @ camera.intrinsics
    return Camera(2 * camera.width + 1, 2 * camera.height + 1, intrinsics, camera.world_to_camera)


def _halved(fine_rgb: np.ndarray) -> np.ndarray:
    """Average each centre with its borders. The weights are symmetric, so colour stays aligned with the masks."""
    fine = fine_rgb.astype(np.uint16)
    rows = fine[:-2:2] + 2 * fine[1::2] + fine[2::2]
    return (rows[:, :-2:2] + 2 * rows[:, 1::2] + rows[:, 2::2]).astype(np.float32) / 16


def _rasterise(world: World, camera: Camera) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Colour without shadows, instance ids, and depth in metres."""
    width, height = camera.width, camera.height
    (fx, _, cx), (_, fy, cy), _ = camera.intrinsics
    # TinyRenderer samples each pixel at its lower left corner, not at its centre as OpenGL does.
    projection = np.array(
        [
            [2 * fx / width, 0, 1 - 2 * cx / width, 0],
            [0, 2 * fy / height, 2 * (cy + 1) / height - 1, 0],
            [0, 0, (FAR_M + NEAR_M) / (NEAR_M - FAR_M), 2 * FAR_M * NEAR_M / (NEAR_M - FAR_M)],
            [0, 0, -1, 0],
        ]
    )
    view = np.diag([1, -1, -1, 1]) @ camera.world_to_camera
    _, _, rgba, z_buffer, bodies = world.bullet.getCameraImage(
        width,
        height,
        view.ravel(order="F").tolist(),
        projection.ravel(order="F").tolist(),
        lightDirection=TOWARDS_LAMP.tolist(),
        lightAmbientCoeff=0.56,
        lightDiffuseCoeff=0.5,
        lightSpecularCoeff=0.0,
        shadow=0,
        renderer=pybullet.ER_TINY_RENDERER,
    )
    depth_m = FAR_M * NEAR_M / (FAR_M - (FAR_M - NEAR_M) * np.reshape(z_buffer, (height, width)))
    instance_ids = (np.reshape(bodies, (height, width)) + 1).astype(np.uint8)
    return np.reshape(rgba, (height, width, 4))[..., :3], instance_ids, depth_m


def _lamp(size_px: int) -> Camera:
    """The lamp as a camera: what it cannot see is in shadow."""
    target_m = (0.4, 0.0, 0.0)
    eye_m = target_m + _LAMP_DISTANCE_M * TOWARDS_LAMP
    return look_at(tuple(eye_m), target_m, size_px * _LAMP_DISTANCE_M / _LIT_WIDTH_M, size_px, size_px)


def _shadow(points_m: np.ndarray, lamp: Camera, lamp_depth_m: np.ndarray) -> np.ndarray:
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


def _highlight(points_m: np.ndarray, camera: Camera) -> np.ndarray:
    """How squarely each point (height, width, 3) mirrors the lamp into the camera, 0 to 1."""
    down, right = np.gradient(gaussian_filter(points_m, (1.5, 1.5, 0)), axis=(0, 1))
    normals = np.cross(down, right)
    halfway = TOWARDS_LAMP - camera.world_to_camera[2, :3]
    halfway = (halfway / np.linalg.norm(halfway)).astype(np.float32)
    facing = normals @ halfway / np.maximum(np.linalg.norm(normals, axis=-1), 1e-12)
    return facing.clip(0.7, 1) ** 50

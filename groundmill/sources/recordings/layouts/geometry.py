"""Depth, calibration and end-effector poses, in groundmill's own conventions."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from groundmill.errors import Unreadable
from groundmill.records.recording import CameraGeometry
from groundmill.settings.layout import CameraLayout, PoseLayout
from groundmill.sources.recordings.layouts.cameras import open_camera
from groundmill.sources.recordings.layouts.episode_files import EpisodeFiles, Rows
from groundmill.sources.recordings.signals import as_signal

INTRINSICS_SHAPES = ((3, 3), (9,), (4,))  # the last is fx, fy, cx, cy
EXTRINSICS_SHAPES = ((4, 4), (3, 4), (16,))


def read_pose(episode: EpisodeFiles, pose: PoseLayout, length: int) -> NDArray[np.float64]:
    """x, y, z and a quaternion xyzw for each frame."""
    convention, place = pose.rotation
    position = _table(episode.rows(pose.position), length, 3)
    rows = episode.rows(place)
    values = _table(rows, length, 4 if convention.startswith("quaternion") else 3)
    if convention == "roll_pitch_yaw":
        rotation = Rotation.from_euler("xyz", values)
    elif convention == "axis_angle":
        rotation = Rotation.from_rotvec(values)
    else:
        # Trackers write zeros while they have no fix.
        values = as_signal(np.where(values.any(axis=1, keepdims=True), values, np.nan), length, rows.name)
        if not values.any():
            raise Unreadable(f"{rows.name} holds no rotation")
        rotation = Rotation.from_quat(values, scalar_first=convention == "quaternion_wxyz")
    return np.hstack([position, rotation.as_quat()])


def read_geometry(episode: EpisodeFiles, camera: CameraLayout, index: int, length: int) -> CameraGeometry:
    """Whatever cannot be read is left out: the image is still worth having."""
    depth_m = intrinsics = world_to_camera = None
    if camera.depth:
        with suppress(Unreadable):
            depth_m = _depth_m(open_camera(episode, camera.depth).stored_values(index, length), camera)
    if camera.intrinsics:
        with suppress(Unreadable):
            intrinsics = read_intrinsics(episode.rows(camera.intrinsics), index)
    if place := camera.world_to_camera or camera.camera_to_world:
        with suppress(Unreadable):
            transform = read_extrinsics(episode.rows(place), index)
            world_to_camera = transform if camera.world_to_camera else np.linalg.inv(transform)
    return CameraGeometry(depth_m, intrinsics, world_to_camera)


def read_intrinsics(rows: Rows, index: int) -> NDArray[np.float64]:
    values = _at_frame(rows, index, INTRINSICS_SHAPES)
    if values.size == 4:
        fx, fy, cx, cy = values
        values = np.array([fx, 0, cx, 0, fy, cy, 0, 0, 1])
    if min(values[0], values[4]) <= 0:
        raise Unreadable(f"{rows.name} has no focal length")
    return values.reshape(3, 3)


def read_extrinsics(rows: Rows, index: int) -> NDArray[np.float64]:
    transform = np.vstack([_at_frame(rows, index, EXTRINSICS_SHAPES)[:12].reshape(3, 4), [0, 0, 0, 1]])
    if not np.allclose(transform[:3, :3] @ transform[:3, :3].T, np.eye(3), atol=0.02):
        raise Unreadable(f"{rows.name} is not a rotation and a translation")
    return transform


def _at_frame(rows: Rows, index: int, shapes: tuple[tuple[int, ...], ...]) -> NDArray[np.float64]:
    """Flattened. Calibration is given once, or for each frame."""
    if rows.shape in shapes:
        values = rows.numbers()
    elif rows.shape[1:] in shapes and len(rows):
        row = min(index, len(rows) - 1)
        values = rows.numbers(row, row + 1)
    else:
        raise Unreadable(f"{rows.name} has shape {rows.shape}, and not {shapes[0]}")
    if not np.isfinite(values).all():
        raise Unreadable(f"{rows.name} has gaps")
    return values.ravel()


def _table(rows: Rows, length: int, width: int) -> NDArray[np.float64]:
    values = as_signal(rows.numbers(), length, rows.name)
    if values.shape[1] != width:
        raise Unreadable(f"{rows.name} has {values.shape[1]} values in a row, where a pose needs {width}")
    return values


def _depth_m(stored: NDArray, camera: CameraLayout) -> NDArray[np.float32] | None:
    if stored.ndim != 2:
        return None
    unit_m = camera.depth_unit_m or (1.0 if stored.dtype.kind == "f" else 0.001)
    return (stored[::-1] if camera.upside_down else stored).astype(np.float32) * np.float32(unit_m)

"""Where on a simulated thing a point in the world lies: on which part, and how near the fingers."""

from functools import cache

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.transform import Rotation

from groundmill.simulator.cameras import Camera
from groundmill.simulator.objects import build_model
from groundmill.simulator.truth import Instance

PART_NAMES = {"cup": "handle", "bottle": "cap"}  # of the model's second mesh
_PAD_HALF_SIDE_M = 0.01  # of a fingertip
_TOUCH_RADIUS_M = 0.022  # the finger itself hides the first centimetre around a touch
_REFINEMENT = 6  # a cup's rings are 2 cm apart, and its handle is 1 cm thick


def outline_area_px(thing: Instance, pose: np.ndarray, camera: Camera) -> float:
    """Of its convex outline, were nothing in front of it and the image endless."""
    points_m = _to_world(build_model(thing.name, thing.colour).points_m, pose)
    return float(ConvexHull(camera.project(points_m)[0]).volume)


def is_on_part(points_m: np.ndarray, thing: Instance, pose: np.ndarray) -> np.ndarray:
    """For points (n, 3) on a thing in `PART_NAMES`."""
    body, part = (mesh.query(_to_local(points_m, pose))[0] for mesh in _meshes(thing.name, thing.colour))
    return part < body


def is_at_fingers(points_m: np.ndarray, thing: Instance, pose: np.ndarray, gripper_pose: np.ndarray) -> np.ndarray:
    """For points (n, 3) on a thing that is held. The fingers close along the gripper's y axis."""
    surface_m = _to_local(_to_world(_meshes(thing.name, thing.colour)[0].data, pose), gripper_pose)
    between_m = surface_m[(np.abs(surface_m[:, [0, 2]]) <= _PAD_HALF_SIDE_M).all(axis=1)]
    if not len(between_m):
        return np.zeros(len(points_m), bool)
    touches_m = between_m[[between_m[:, 1].argmin(), between_m[:, 1].argmax()]]
    return KDTree(touches_m).query(_to_local(points_m, gripper_pose))[0] <= _TOUCH_RADIUS_M


@cache
def _meshes(name: str, colour: str) -> list[KDTree]:
    grids_m = (part.grid_m for part in build_model(name, colour).parts)
    return [
        KDTree(ndimage.zoom(grid_m, (_REFINEMENT, _REFINEMENT, 1), order=1, mode="nearest").reshape(-1, 3))
        for grid_m in grids_m
    ]


def _to_world(points_m: np.ndarray, pose: np.ndarray) -> np.ndarray:
    return points_m @ Rotation.from_quat(pose[3:]).as_matrix().T + pose[:3]


def _to_local(points_m: np.ndarray, pose: np.ndarray) -> np.ndarray:
    return (points_m - pose[:3]) @ Rotation.from_quat(pose[3:]).as_matrix()

"""A physical test of putting an object down on one of the simulator's crowded tables."""

import numpy as np
from scipy.spatial.transform import Rotation

from groundmill.records.geometry import Point
from groundmill.simulator.clutter import SETTLE_S, Clutter
from groundmill.simulator.objects import TABLE_HEIGHT_M, build_model

MAX_DRIFT_M = 0.01
MAX_ROLL_DEG = 10


def on_table_m(clutter: Clutter, point_px: Point) -> np.ndarray:
    """Where the ray through a point of the image meets the table's plane: x, y."""
    in_camera = np.linalg.solve(clutter.camera.intrinsics, (point_px[0] - 0.5, point_px[1] - 0.5, 1))
    ray, eye_m = clutter.camera.world_to_camera[:3, :3].T @ in_camera, clutter.camera.position_m
    return (eye_m + ray * (TABLE_HEIGHT_M - eye_m[2]) / ray[2])[:2]


def _points_m(clutter: Clutter, thing_id: int) -> np.ndarray:
    instance, pose = clutter.world.instances[thing_id], clutter.world.pose(thing_id)
    points_m = build_model(instance.name, instance.colour).points_m
    return Rotation.from_quat(pose[3:]).apply(points_m) + pose[:3]


def outline_m(clutter: Clutter, thing_id: int) -> np.ndarray:
    """Points (n, 2) all over a thing as it stands, seen from above."""
    return _points_m(clutter, thing_id)[:, :2]


def centre_m(clutter: Clutter, thing_id: int) -> np.ndarray:
    """Of the upright box around the whole of it."""
    points_m = _points_m(clutter, thing_id)
    return (points_m.min(axis=0) + points_m.max(axis=0)) / 2


def middle_m(clutter: Clutter, thing_id: int) -> np.ndarray:
    """The centre of the box around its footprint."""
    points_m = outline_m(clutter, thing_id)
    return (points_m.min(axis=0) + points_m.max(axis=0)) / 2


def is_touching_more_than_the_table(clutter: Clutter, thing_id: int) -> bool:
    others = (each for each in clutter.world.instances.values() if each.instance_id != thing_id)
    return any(each.name != "table" and clutter.world.touching(thing_id, each.instance_id) for each in others)


def poses_at(clutter: Clutter, thing_id: int, positions_m: np.ndarray, turn_deg: float) -> np.ndarray:
    """The poses (n, 7) that put the middle of a thing's footprint at positions (n, 2), turned about z."""
    start, turn = clutter.world.pose(thing_id), Rotation.from_euler("z", turn_deg, degrees=True)
    offset_m = turn.apply(start[:3] - np.r_[middle_m(clutter, thing_id), 0])
    orientation = (turn * Rotation.from_quat(start[3:])).as_quat()
    return np.pad(positions_m, ((0, 0), (0, 5))) + np.r_[offset_m, orientation]


def try_putting(clutter: Clutter, thing_id: int, point_px: Point, turn_deg: float = 0.0) -> str:
    """Puts a thing down at a point of the image, and then back. It `rests`, `touches` or `moves`."""
    world = clutter.world
    saved = world.bullet.saveState()
    (pose,) = poses_at(clutter, thing_id, on_table_m(clutter, point_px)[None], turn_deg)
    try:
        world.set_pose(thing_id, pose)
        if is_touching_more_than_the_table(clutter, thing_id):
            return "touches"
        world.step(SETTLE_S)
        if is_touching_more_than_the_table(clutter, thing_id):
            return "touches"
        end = world.pose(thing_id)
        roll_deg = np.degrees((Rotation.from_quat(end[3:]) * Rotation.from_quat(pose[3:]).inv()).magnitude())
        return "rests" if np.linalg.norm(end[:3] - pose[:3]) < MAX_DRIFT_M and roll_deg < MAX_ROLL_DEG else "moves"
    finally:
        world.bullet.restoreState(saved)
        world.bullet.removeState(saved)

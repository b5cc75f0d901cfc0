"""Paths in the image: a gripper's from calibration and poses, and the points that stand for any path."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from groundmill.records.geometry import Point
from groundmill.records.labels import ArmPath, EpisodeLabels, Frame, GripperEvent, ImagePath

POINTS_PER_PATH = 8
MIN_TRAVEL_SHARE = 0.08  # of the image's longer side, from the start to the furthest point
MIN_DEPTH_M = 0.05


def projected_paths(labels: EpisodeLabels, frame: Frame) -> Iterator[ImagePath]:
    """Only paths that stay in the image from start to end."""
    if frame.intrinsics is None or frame.world_to_camera is None:
        return
    projection = np.reshape(frame.intrinsics, (3, 3)) @ np.reshape(frame.world_to_camera, (4, 4))[:3]
    for arm_path in labels.arm_paths:
        side = _side_of(arm_path.arm) if len(labels.arm_paths) > 1 else ""
        events = [event for event in labels.gripper_events if not side or _side_of(event.arm) == side]
        # With several unnamed grippers, whose grasp is next is unknown.
        if side is None or len({event.arm for event in events}) > 1:
            continue
        for until, end_s in (legs := legs_after(frame, events)):
            scaled = _between(arm_path, frame.timestamp_s, end_s) @ projection[:, :3].T + projection[:, 3]
            # Calibration puts pixel centres at whole numbers, and answers at halves.
            is_in_front = len(scaled) > 1 and (scaled[:, 2] >= MIN_DEPTH_M).all()
            turn_at = len(_between(arm_path, frame.timestamp_s, legs[0][1])) - 1
            if is_in_front and (points := even_points(scaled[:, :2] / scaled[:, 2:] + 0.5, frame, turn_at)):
                yield ImagePath(frame.frame_id, side, until, points)


def legs_after(frame: Frame, events: Sequence[GripperEvent]) -> list[tuple[Literal["grasp", "release", "end"], float]]:
    """When one arm's paths end: at its next grasp, and at the next release. After the last it only withdraws."""
    if not events:
        return [("end", np.inf)]
    coming = sorted((event for event in events if event.timestamp_s > frame.timestamp_s), key=lambda e: e.timestamp_s)
    kinds = [event.kind for event in coming[:2]]
    return [(event.kind, event.timestamp_s) for event in coming[: 2 if kinds == ["grasp", "release"] else 1]]


def _side_of(arm: str) -> str | None:
    return next((side for side in ("left", "right") if side in arm.lower()), None)


def _between(arm_path: ArmPath, start_s: float, end_s: float) -> NDArray[np.float64]:
    times_s = np.array(arm_path.timestamps_s)
    return np.reshape(arm_path.poses, (-1, 7))[(times_s >= start_s - 1e-6) & (times_s <= end_s + 1e-6), :3]


def even_points(points_px: NDArray[np.float64], frame: Frame, turn_at: int = 0) -> tuple[Point, ...]:
    """Evenly spaced along the path, but for one on point `turn_at`. None if it leaves the image or hardly moves."""
    is_inside = ((points_px >= 0) & (points_px <= frame.size)).all()
    if not is_inside or np.hypot(*(points_px - points_px[0]).T).max() < MIN_TRAVEL_SHARE * max(frame.size):
        return ()
    travelled_px = np.r_[0, np.hypot(*np.diff(points_px, axis=0).T).cumsum()]
    stops_px = np.linspace(0, travelled_px[-1], POINTS_PER_PATH)
    # Or a path through a grasp would cut the corner, and never reach the object.
    if 0 < (nearest := int(np.abs(stops_px - travelled_px[turn_at]).argmin())) < POINTS_PER_PATH - 1:
        stops_px[nearest] = travelled_px[turn_at]
    xs, ys = (np.interp(stops_px, travelled_px, values).round(2).tolist() for values in points_px.T)
    return tuple(zip(xs, ys, strict=True))

"""Turned shapes. Every annotation tool counts degrees clockwise on the screen, but each about its own pivot."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from groundmill.records.geometry import Point


def turned(points: NDArray[np.float64], pivot: Point, degrees: float) -> NDArray[np.float64]:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return (points - pivot) @ np.array([[cos, sin], [-sin, cos]]) + pivot


def bbox_around(points: NDArray[np.float64]) -> list[float]:
    """As x, y, width and height."""
    return [*points.min(axis=0).tolist(), *np.ptp(points, axis=0).tolist()]


def around_turned_box(xywh: Sequence[float], degrees: float, pivot: Point | None = None) -> list[float]:
    """The upright box around one that is turned about `pivot`, or else about its centre."""
    x, y, width, height = xywh
    if not degrees or min(width, height) <= 0:
        return list(xywh)
    corners = np.array([[x, y], [x + width, y], [x + width, y + height], [x, y + height]])
    return bbox_around(turned(corners, pivot or (x + width / 2, y + height / 2), degrees))

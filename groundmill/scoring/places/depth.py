"""A depth image as points in the camera's axes, and the large planes among them."""

import functools
import io
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from groundmill.imaging import masks
from groundmill.records.labels import Frame, SceneObject
from groundmill.scoring.places.regions import grown, shrunk

MIN_POINTS = 30
MIN_SHARE_WITH_DEPTH = 0.6
MAX_PLANES = 4
MIN_PLANE_SHARE = 0.05  # of the image
FIT_TOLERANCE_M = 0.006
TOLERANCE_RANGE_M = (0.003, 0.010)


@dataclass(frozen=True, eq=False)
class Plane:
    """Its own axes are x to the viewer's right, y away from the viewer, and z up. The camera is above the origin."""

    axes: np.ndarray  # (3, 3): one of its own axes in each row
    camera_height_m: float
    tolerance_m: float  # how far noise takes a point from it

    @property
    def normal(self) -> np.ndarray:
        return self.axes[2]

    def from_camera(self, points_m: np.ndarray) -> np.ndarray:
        return points_m @ self.axes.T + np.array([0, 0, self.camera_height_m], np.float32)

    def to_camera(self, points_m: np.ndarray) -> np.ndarray:
        return (points_m - np.array([0, 0, self.camera_height_m], np.float32)) @ self.axes


def has_depth(frame: Frame) -> bool:
    return bool(frame.depth_png_mm and frame.intrinsics and frame.intrinsics[0] > 0 and frame.intrinsics[4] > 0)


@functools.lru_cache(maxsize=4)
def points_of(frame: Frame) -> np.ndarray:
    """Metres (height, width, 3); NaN where depth is missing."""
    assert frame.depth_png_mm and frame.intrinsics
    depth_m = np.asarray(Image.open(io.BytesIO(frame.depth_png_mm)), np.float32) / 1000
    depth_m[depth_m == 0] = np.nan
    fx, _, cx, _, fy, cy, *_ = frame.intrinsics
    x = (np.arange(frame.width, dtype=np.float32) - cx) / fx
    y = (np.arange(frame.height, dtype=np.float32)[:, None] - cy) / fy
    return np.stack([x * depth_m, y * depth_m, depth_m], axis=-1)


def pixels_of(frame: Frame, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's index in the flattened image, and whether it is in the image at all."""
    assert frame.intrinsics
    fx, _, cx, _, fy, cy, *_ = frame.intrinsics
    depth_m = np.maximum(points_m[..., 2], 0.001)
    column = np.rint(fx * points_m[..., 0] / depth_m + cx).astype(np.int64)
    row = np.rint(fy * points_m[..., 1] / depth_m + cy).astype(np.int64)
    inside = (points_m[..., 2] > 0) & (column >= 0) & (column < frame.width) & (row >= 0) & (row < frame.height)
    return np.where(inside, row * frame.width + column, 0), inside


@functools.lru_cache(maxsize=32)
def object_points(frame: Frame, each: SceneObject, *, may_be_sparse: bool = False) -> np.ndarray | None:
    """The points (n, 3) of an object's visible side; None where its depth is mostly missing or inconsistent.

    Depth that was aligned to a finer colour image is a grid with gaps. That will do for a centre, if not a footprint.
    """
    if not has_depth(frame) or each.mask is None:
        return None
    mask = masks.decode(each.mask)
    if not mask.any():
        return None
    window = ndimage.find_objects(mask.astype(np.uint8))[0]
    # Along an outline, mask and depth disagree about what a pixel shows.
    inside = shrunk(np.pad(mask[window], 1), 1)[1:-1, 1:-1]
    is_measured = inside & np.isfinite(points_of(frame)[window][..., 2])
    points_m = points_of(frame)[window][is_measured]
    covered = inside & grown(is_measured, 1) if may_be_sparse else is_measured
    if len(points_m) < MIN_POINTS or covered.sum() < MIN_SHARE_WITH_DEPTH * inside.sum():
        return None
    assert frame.intrinsics
    middle_m = np.median(points_m[:, 2])
    size_m = max(part.stop - part.start for part in window) * middle_m / frame.intrinsics[0]
    is_near = np.abs(points_m[:, 2] - middle_m) < 1.5 * size_m
    return points_m[is_near] if is_near.mean() >= 0.9 else None


def centre_m(frame: Frame, each: SceneObject) -> tuple[float, float, float] | None:
    """The median of an object's visible side, in the camera's axes."""
    if (points_m := object_points(frame, each, may_be_sparse=True)) is None:
        return None
    x, y, z = (round(float(value), 4) for value in np.median(points_m, axis=0))
    return x, y, z


def large_planes(frame: Frame) -> list[Plane]:
    """Largest first, by seeded RANSAC."""
    step = max(1, round(np.sqrt(frame.width * frame.height / 5000)))
    sample_m = points_of(frame)[::step, ::step].reshape(-1, 3)
    min_points = max(MIN_POINTS, MIN_PLANE_SHARE * len(sample_m))
    left_m = sample_m[np.isfinite(sample_m[:, 2])].astype(float)
    rng = np.random.default_rng(0)
    planes: list[Plane] = []
    while len(planes) < MAX_PLANES and len(left_m) >= min_points:
        a, b, c = left_m[rng.integers(len(left_m), size=(3, 200))]
        normals = np.cross(b - a, c - a)
        lengths = np.linalg.norm(normals, axis=1)
        normals /= np.maximum(lengths, 1e-12)[:, None]
        is_on = (np.abs(left_m @ normals.T - (normals * a).sum(axis=1)) < FIT_TOLERANCE_M) & (lengths > 1e-9)
        best = is_on[:, is_on.sum(axis=0).argmax()]
        if best.sum() < min_points:
            break
        planes.append(plane := _refined(left_m, best))
        left_m = left_m[np.abs(plane.from_camera(left_m)[:, 2]) > 2 * FIT_TOLERANCE_M]
    return planes


def _refined(points_m: np.ndarray, is_on: np.ndarray) -> Plane:
    for _ in range(4):
        middle_m = points_m[is_on].mean(axis=0)
        normal = np.linalg.eigh(np.cov(points_m[is_on].T))[1][:, 0]
        distances_m = np.abs((points_m - middle_m) @ normal)
        noise_m = 1.48 * np.median(distances_m[is_on])  # the standard deviation, robustly
        tolerance_m = float(np.clip(3 * noise_m, *TOLERANCE_RANGE_M))
        is_on = distances_m < tolerance_m
    up = -normal if normal @ middle_m > 0 else normal
    right = np.array([1.0, 0, 0]) - up[0] * up
    right /= max(float(np.linalg.norm(right)), 1e-9)
    return Plane(np.array([right, np.cross(up, right), up], np.float32), float(-up @ middle_m), tolerance_m)

"""Surfaces as grids of points (rings, points around a ring, 3), their Wavefront OBJ text, and their textures."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.ndimage import gaussian_filter

POINTS_AROUND = 37  # the last repeats the first, so that a texture can wrap
# A texture is float RGB (rows, columns, 3) from 0 to 255. Rows follow a surface's rings.
Rgb = tuple[int, int, int]
SIZE_PX = 192


def smooth(knots: Sequence[Sequence[float]] | np.ndarray, num_points: int) -> np.ndarray:
    """A curve through the knots that never overshoots them, with the same number of points between each two."""
    return PchipInterpolator(np.linspace(0, 1, len(knots)), knots)(np.linspace(0, 1, num_points))


def revolve(profile_m: Sequence[tuple[float, float]], num_rings: int = 40) -> np.ndarray:
    """Turn (radius, height) knots about the z axis. They run up the outside, then down any inside."""
    radius, height = smooth(profile_m, num_rings).T[:, :, None]
    angle = np.linspace(0, 2 * np.pi, POINTS_AROUND)
    return np.stack(np.broadcast_arrays(radius * np.cos(angle), radius * np.sin(angle), height), axis=-1)


def sweep(spine_m: np.ndarray, radius_m: np.ndarray | float, ridges: int = 0) -> np.ndarray:
    """A tube along a spine (rings, 3) that is nowhere parallel to the y axis, with optional ridges along it."""
    tangent = _unit(np.gradient(spine_m, axis=0))
    across = _unit(np.cross((0, 1, 0), tangent))
    angle = np.linspace(0, 2 * np.pi, POINTS_AROUND)[:, None]
    section = across[:, None] * np.cos(angle) + np.cross(tangent, across)[:, None] * np.sin(angle)
    if ridges:
        section *= 1.05 - 0.09 * np.abs(np.sin(ridges * angle / 2))
    return spine_m[:, None] + np.reshape(radius_m, (-1, 1, 1)) * section


def sheet(corner_m: Sequence[float], along_m: Sequence[float], across_m: Sequence[float]) -> np.ndarray:
    """A flat rectangle, seen from the side that `along_m` x `across_m` points to."""
    steps = np.linspace(0, 1, 13)  # the renderer clips small triangles more precisely than one huge one
    return np.asarray(corner_m) + steps[None, :, None] * along_m + steps[:, None, None] * across_m


def surface_obj(grid_m: np.ndarray, material: str) -> str:
    """A textured mesh with smooth normals. The texture's top row lies on the first ring."""
    num_rings, num_around, _ = grid_m.shape
    around = np.gradient(grid_m, axis=1)
    if np.allclose(grid_m[:, 0], grid_m[:, -1]):
        around[:, 0] = around[:, -1] = around[:, 0] + around[:, -1]  # no crease at the seam
    normals = np.cross(around, np.gradient(grid_m, axis=0))
    for pole, neighbour in ((0, 1), (-1, -2)):
        if np.abs(normals[pole]).max() < 1e-12:
            normals[pole] = normals[neighbour].mean(axis=0)
    # Texture coordinates stop short of 0 and 1, where the renderer wraps around.
    uv = np.stack(np.meshgrid(np.linspace(0.001, 0.999, num_around), np.linspace(0.999, 0.001, num_rings)), axis=-1)
    index = 1 + np.arange(num_rings * num_around).reshape(num_rings, num_around)
    quads = np.stack([index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]], axis=-1).reshape(-1, 4)
    faces = ["f " + " ".join(f"{i}/{i}/{i}" for i in face) for face in quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)]
    header = [f"mtllib {material}.mtl", f"usemtl {material}"]
    return "\n".join([*header, *_rows("v", grid_m), *_rows("vt", uv), *_rows("vn", _unit(normals)), *faces, ""])


def hull_obj(points_m: np.ndarray) -> str:
    """Points for Bullet to take the convex hull of. It ignores points that no face uses, so any faces will do."""
    points_m = np.unique(points_m.reshape(-1, 3).round(5), axis=0)
    faces = [f"f {i} {i + 1} {i + 2}" for i in range(1, len(points_m) - 1)]
    return "\n".join([*_rows("v", points_m), *faces, ""])


def _rows(tag: str, values: np.ndarray) -> list[str]:
    return [tag + "".join(f" {value:.5f}" for value in row) for row in values.reshape(-1, values.shape[-1]).tolist()]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-15)


def noise(blur_px: float | tuple[float, float], size_px: int = SIZE_PX) -> np.ndarray:
    """Tileable noise (rows, columns, 1) of unit spread. Unequal blurs along rows and columns give streaks."""
    field = gaussian_filter(np.random.default_rng(0).normal(size=(size_px, size_px)), blur_px, mode="wrap")
    return ((field - field.mean()) / field.std())[..., None]


def bands(stops: Mapping[float, Rgb]) -> np.ndarray:
    """Colours blended from the first ring (0) to the last (1)."""
    rows = np.linspace(0, 1, SIZE_PX)
    column = np.stack([np.interp(rows, list(stops), channel) for channel in np.transpose(list(stops.values()))], -1)
    return np.repeat(column[:, None], SIZE_PX, axis=1)


def plain(colour: Rgb) -> np.ndarray:
    return bands({0: colour})


def blend(texture: np.ndarray, colour: Rgb, weight: np.ndarray) -> np.ndarray:
    return texture + np.clip(weight, 0, 1) * (np.array(colour) - texture)

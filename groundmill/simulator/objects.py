"""The things on the table, and the room. Each is built here from curves and noise."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise

import numpy as np

from groundmill.simulator.shapes import POINTS_AROUND, Rgb, bands, blend, noise, plain, revolve, sheet, smooth, sweep

TABLE_HEIGHT_M = 0.0  # the world's origin is the arm's base, which stands on the table
PAINTS: dict[str, Rgb] = {
    "white": (240, 240, 236),
    "blue": (52, 104, 196),
    "red": (200, 40, 40),
    "green": (44, 140, 72),
}
STALK_RGB = (74, 50, 26)


@dataclass(frozen=True, eq=False)
class Mesh:
    grid_m: np.ndarray  # (rings, points around, 3)
    texture: np.ndarray


@dataclass(frozen=True, eq=False)
class ObjectModel:
    """A rigid body at rest, with z up and its centre of mass at the origin."""

    parts: list[Mesh]
    hulls_m: list[np.ndarray] = field(default_factory=list)  # the collision shape, as convex pieces
    mass_kg: float = 0.0  # 0 fixes it in place
    gloss: float = 0.0  # brightness of its highlight, 0 to 1

    @property
    def points_m(self) -> np.ndarray:
        return np.concatenate([part.grid_m[::2, ::3].reshape(-1, 3) for part in self.parts])

    @property
    def rest_height_m(self) -> float:
        return -min(float(hull[..., 2].min()) for hull in self.hulls_m)


def _solid(grid_m: np.ndarray) -> list[np.ndarray]:
    return [grid_m[2::3, ::3]]  # leaving out the pole gives round fruit a foot to stand on


def _segments(tube_m: np.ndarray, rings_each: int) -> list[np.ndarray]:
    return [tube_m[ring : ring + rings_each + 1 : 2, ::3] for ring in range(0, len(tube_m) - 2, rings_each)]


def _hollow(grid_m: np.ndarray, wall_rings: list[tuple[int, int]], floor_rings: list[int]) -> list[np.ndarray]:
    """A floor, and staves between each (outer, inner) pair of rings and the next, so that things can go inside."""
    staves = [
        grid_m[[*low, *high], start : start + 4 : 3]
        for low, high in pairwise(wall_rings)
        for start in range(0, POINTS_AROUND - 1, 3)
    ]
    return [grid_m[floor_rings, ::3], *staves]


def _vessel(
    outside_mm: list[tuple[float, float]], inside_mm: list[tuple[float, float]]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Surface and hulls from two equally long (radius, height) profiles, each from the floor's edge to the lip."""
    lip_mm = np.mean([outside_mm[-1], inside_mm[-1]], axis=0) + np.array([0, 1.5])
    knots_mm = [(0, outside_mm[0][1]), *outside_mm, tuple(lip_mm), *inside_mm[::-1], (0, inside_mm[0][1])]
    rings_per_knot = 4
    last = rings_per_knot * (len(knots_mm) - 1)
    grid_m = revolve(knots_mm, last + 1) / 1000
    walls = [(ring, last - ring) for ring in range(rings_per_knot, last // 2, rings_per_knot)]
    return grid_m, _hollow(grid_m, walls, list(walls[0]))


def _banana(_: str) -> ObjectModel:
    angle = np.linspace(-0.85, 1.0, 61)
    spine_m = 0.105 * np.stack([np.sin(angle), 1 - np.cos(angle), 0 * angle], axis=-1)
    spine_m -= (0.002, 0.009, 0)  # a curved thing balances inside its bend
    radius_mm = [0, 4.5, 11, 16, 18, 18.5, 18, 16.5, 12, 6, 5, 5.5, 0]
    stations = [0, 0.01, 0.06, 0.16, 0.3, 0.45, 0.6, 0.72, 0.82, 0.89, 0.94, 0.985, 1]
    radius_m = np.interp(np.linspace(0, 1, len(angle)), *smooth(np.column_stack([stations, radius_mm]), 200).T) / 1000
    grid_m = sweep(spine_m, radius_m, ridges=5)
    ripe, unripe = (250, 212, 58), (186, 186, 52)
    skin = bands({0.02: (40, 28, 16), 0.05: (214, 190, 50), 0.2: ripe, 0.74: ripe, 0.9: unripe, 0.975: STALK_RGB})
    ridge = np.abs(np.sin(5 * np.linspace(0, np.pi, len(skin))))[None, :, None] < 0.16
    skin = blend(skin, (140, 100, 30), ridge * (0.3 + 0.15 * noise(5)))
    skin = blend(skin, (110, 66, 24), 0.7 * (noise((0.7, 1.4)) - 2.3))
    return ObjectModel([Mesh(grid_m, skin)], _segments(grid_m, 10), mass_kg=0.12, gloss=0.1)


def _apple(colour: str) -> ObjectModel:
    profile_mm = [(0, -27), (8, -30), (16, -32), (25, -25), (32, -11), (35, 5), (33, 19), (26, 29), (17, 32), (8, 29)]
    grid_m = revolve([*profile_mm, (0, 22)]) / 1000
    grid_m[..., 2] *= 1 + 0.03 * np.cos(3 * np.linspace(0, 2 * np.pi, POINTS_AROUND))
    peel, streak = {"red": ((190, 24, 30), (226, 110, 56)), "green": ((140, 186, 50), (196, 212, 92))}[colour]
    skin = bands({0: STALK_RGB, 0.15: peel, 0.8: peel, 0.93: (196, 176, 64), 1: STALK_RGB})
    skin = blend(skin, streak, 0.1 + 0.05 * noise((10, 0.9)) + 0.14 * noise(16))
    skin = blend(skin, (240, 214, 160), 0.6 * (noise(0.6) - 2.4))
    stalk_m = sweep(smooth([(0, 0, 0.021), (0.001, 0, 0.036), (0.006, 0, 0.048)], 8), np.r_[[0.0018] * 6, 0.0024, 0])
    return ObjectModel([Mesh(grid_m, skin), Mesh(stalk_m, plain(STALK_RGB))], _solid(grid_m), mass_kg=0.15, gloss=0.5)


def _orange(_: str) -> ObjectModel:
    latitude = np.linspace(-np.pi / 2, np.pi / 2, 15)
    grid_m = revolve(list(zip(0.036 * np.cos(latitude), 0.034 * np.sin(latitude), strict=True)))
    peel = (252, 140, 16)
    skin = bands({0.85: peel, 0.955: (236, 140, 24), 0.972: (96, 104, 36)})
    skin = blend(skin * (1 + 0.035 * noise((0.8, 0.5))), (255, 176, 36), 0.15 + 0.12 * noise(12))
    return ObjectModel([Mesh(grid_m, skin)], _solid(grid_m), mass_kg=0.16, gloss=0.25)


def _cup(colour: str) -> ObjectModel:
    grid_m, hulls_m = _vessel([(30, -42), (38, -34), (41, 42)], [(28, -36), (34, -30), (37, 42)])
    angle = np.linspace(-np.pi / 2, np.pi / 2, 19)
    handle_m = sweep(np.stack([0.038 + 0.031 * np.cos(angle), 0 * angle, 0.003 + 0.026 * np.sin(angle)], -1), 0.0055)
    glaze = bands({0.46: PAINTS[colour], 0.48: PAINTS["white"], 0.6: PAINTS["white"], 0.8: (170, 168, 162)})
    parts = [Mesh(grid_m, glaze), Mesh(handle_m, plain(PAINTS[colour]))]
    return ObjectModel(parts, hulls_m + _segments(handle_m, 6), mass_kg=0.25, gloss=0.5)


def _bottle(colour: str) -> ObjectModel:
    body_mm = [(0, -65), (24, -65), (28, -60), (28, -40), (28, -10), (28, 15), (24, 32), (14, 50), (11, 66), (11, 82)]
    grid_m = revolve(body_mm, 46) / 1000
    cap_m = revolve([(0, 80), (12, 80), (13, 82), (13, 92), (12, 94), (0, 94)], 16) / 1000
    glass = {"green": (30, 104, 52), "blue": (44, 100, 180)}[colour]
    paper, ink = (240, 234, 214), (176, 44, 36)
    skin = bands(
        {0.31: glass, 0.315: paper, 0.4: paper, 0.405: ink, 0.44: ink, 0.445: paper, 0.53: paper, 0.535: glass}
    )
    hulls_m = [grid_m[5:36:5, ::3], np.concatenate([grid_m[35:36, ::3], cap_m[12:13, ::3]])]
    return ObjectModel([Mesh(grid_m, skin), Mesh(cap_m, plain((214, 190, 110)))], hulls_m, mass_kg=0.3, gloss=0.7)


def _plate(colour: str) -> ObjectModel:
    grid_m, hulls_m = _vessel([(60, -6), (74, 1), (94, 5)], [(60, -2), (72, 4.5), (93, 8)])
    china, line = PAINTS[colour], (60, 90, 160)
    glaze = bands({0.645: china, 0.65: line, 0.665: line, 0.67: china, 0.76: china, 0.85: (214, 214, 212), 0.9: china})
    return ObjectModel([Mesh(grid_m, glaze)], hulls_m, mass_kg=0.4, gloss=0.2)


def _bowl(colour: str) -> ObjectModel:
    grid_m, hulls_m = _vessel([(34, -24), (56, -10), (71, 10), (78, 30)], [(28, -19), (52, -7), (67, 11), (74, 30)])
    paint = PAINTS[colour]
    glaze = bands({0.45: paint, 0.48: PAINTS["white"], 0.54: PAINTS["white"], 0.58: paint})
    shaded = glaze * bands({0.6: (255, 255, 255), 0.9: (205, 205, 205)}) / 255
    return ObjectModel([Mesh(grid_m, shaded)], hulls_m, mass_kg=0.35, gloss=0.5)


def _table(_: str) -> ObjectModel:
    top_m = sheet((-0.3, 0.9, TABLE_HEIGHT_M), (0, -1.8, 0), (1.4, 0, 0))
    corners_m = top_m[::12, ::12] - (0, 0, 0.001)  # Bullet pads every hull by a millimetre
    wood = np.array((158, 124, 94)) * (1 + (0.022 * noise((0.8, 30), 1024) + 0.022 * noise((4, 90), 1024)))
    return ObjectModel([Mesh(top_m, wood)], [np.concatenate([corners_m, corners_m - (0, 0, 0.05)])])


def _wall(_: str) -> ObjectModel:
    behind_m = sheet((-0.3, -0.9, TABLE_HEIGHT_M), (0, 1.8, 0), (0, 0, 1))
    beside_m = sheet((1.1, -0.9, TABLE_HEIGHT_M), (-1.4, 0, 0), (0, 0, 1))
    return ObjectModel([Mesh(grid_m, plain(PAINTS["white"])) for grid_m in (behind_m, beside_m)])


_BUILDERS: dict[str, Callable[[str], ObjectModel]] = {
    "apple": _apple,
    "banana": _banana,
    "bottle": _bottle,
    "bowl": _bowl,
    "cup": _cup,
    "orange": _orange,
    "plate": _plate,
    "table": _table,
    "wall": _wall,
}
THING_COLOURS = {
    "apple": ("red", "green"),
    "banana": ("yellow",),
    "bottle": ("green", "blue"),
    "bowl": ("blue", "white", "green"),
    "cup": ("red", "blue", "green"),
    "orange": ("orange",),
    "plate": ("white",),
}


@cache
def build_model(name: str, colour: str) -> ObjectModel:
    return _BUILDERS[name](colour)

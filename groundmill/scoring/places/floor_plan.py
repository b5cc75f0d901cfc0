"""A support seen from straight above, as a grid: where it is known to be clear, and where known to be blocked."""

import functools
from collections.abc import Sequence

import numpy as np
from scipy import ndimage, signal

from groundmill.imaging import masks
from groundmill.imaging.masks import Mask
from groundmill.records.labels import SceneObject, Surface
from groundmill.scoring.places import depth, regions
from groundmill.scoring.places.supports import HEADINGS, Footprint, Support

CELL_M = 0.005
MAX_CELLS = 400  # along each side
BORDER_M = 0.35  # around the objects that stand on it
LAYER_M = 0.015
MAX_HOLE_PX = 8  # a sensor's shadow along an outline
MARGIN_M = 0.008
HIDDEN_SIDE_SHARE = 0.1  # of its height, along the line of sight
OWN_RIM_M = 0.015  # where depth spills past a mask
MAX_OBSTACLE_FOOT_M = 0.08  # anything higher only hangs over the way
CORE_SHARE = 0.85  # of the half width


class FloorPlan:
    def __init__(self, support: Support, surfaces: tuple[Surface, ...]) -> None:
        self.support = support
        standing = filter(None, (support.footprint(each) for each in support.objects if each.kept))
        centres_m = np.array([each.centre_m for each in standing])
        middle_m, limit_m = np.median(centres_m, axis=0), MAX_CELLS * CELL_M / 2
        self._corner_m = np.maximum(centres_m.min(axis=0) - BORDER_M, middle_m - limit_m)
        end_m = np.minimum(centres_m.max(axis=0) + BORDER_M, middle_m + limit_m)
        x_m, y_m = (np.arange(start, end, CELL_M) for start, end in zip(self._corner_m, end_m, strict=True))
        self.xy_m = np.stack(np.meshgrid(x_m, y_m, indexing="ij"), axis=-1).astype(np.float32)
        self._in_camera_m = support.plane.to_camera(np.pad(self.xy_m, ((0, 0), (0, 0), (0, 1))))
        self._pixel, self._in_view = depth.pixels_of(support.frame, self._in_camera_m)
        self._cell = self._cells_of(support.points_m)
        self._bare = support.bare
        if surfaces:  # they also leave out what is too flat for depth to show
            self._bare = self._bare & np.any([masks.decode(each.bare) for each in surfaces], axis=0)
        self._distances_m: dict[Footprint, np.ndarray] = {}
        self._free: dict[Footprint, Mask] = {}
        self._not_blocked: dict[Footprint, Mask] = {}
        self._clear_by_layer = [self._bare.ravel()[self._pixel] & self._in_view]

    def in_image(self, cells: Mask) -> Mask:
        """The bare pixels that show these cells."""
        return np.append(cells.ravel(), False)[self._cell] & self._bare

    def certainly_free(self, moved: Footprint) -> Mask:
        """Where an upright prism around the object, unturned, stands on bare surface and is seen to be empty."""
        if moved not in self._free:
            self._free[moved] = self._room_for(moved)
        return self._free[moved]

    def _room_for(self, moved: Footprint) -> Mask:
        height_m = moved.height_m + MARGIN_M
        clear = self._clear_up_to(int(np.ceil(height_m / LAYER_M)))
        # Something thin can slip between the layers and the cells, but not out of the image.
        clear = clear & ~self._holding(2 * self.support.plane.tolerance_m, height_m)
        away = moved.centre_m / max(float(np.linalg.norm(moved.centre_m)), 1e-6)
        needed_m = moved.half_widths_m + HIDDEN_SIDE_SHARE * moved.height_m * np.abs(away @ HEADINGS) + MARGIN_M
        steps = int(np.ceil(needed_m.max() / CELL_M))
        offsets_m = np.moveaxis(np.mgrid[-steps : steps + 1, -steps : steps + 1], 0, -1) * CELL_M
        shape = (np.abs(offsets_m @ HEADINGS) <= needed_m + CELL_M / 2).all(axis=-1)
        return signal.fftconvolve(clear.astype(float), shape.astype(float), mode="same") > shape.sum() - 0.5

    def possibly_free(self, each: SceneObject, moved: Footprint) -> Mask:
        """Everywhere but where the object's core would meet something seen, or its centre be over a seen drop."""
        if moved not in self._not_blocked:
            self._not_blocked[moved] = self._no_obstacle_for(each, moved)
        return self._not_blocked[moved]

    def _no_obstacle_for(self, each: SceneObject, moved: Footprint) -> Mask:
        assert each.mask
        tolerance_m = self.support.plane.tolerance_m
        core_m = CORE_SHARE * moved.half_widths_m.min()
        # A bowl is wide only at its rim, which can pass over a plate.
        is_wide = np.linalg.norm(moved.points_m[:, :2] - moved.centre_m, axis=1) >= core_m
        low_m, high_m = np.percentile(moved.points_m[is_wide, 2], (5, 95)) if is_wide.any() else (0, 0)
        own = regions.grown(masks.decode(each.mask), 3)  # its present spot is free once it is lifted
        blocked = self._holding(max(low_m, 2 * tolerance_m), high_m + LAYER_M, ~own)
        drop = regions.shrunk(self.support.points_m[..., 2] < -5 * tolerance_m, 3).ravel()[self._pixel] & self._in_view
        return ~drop & (ndimage.distance_transform_edt(~blocked) * CELL_M > core_m - CELL_M if blocked.any() else True)

    def in_line_with(self, reference: Footprint, cells: Mask, apart_from: Sequence[Footprint]) -> Mask:
        """Those of the cells that have nothing between them and the reference."""
        blocked = self._obstacles_but(apart_from)
        # In the image an object is also in the way of a line that passes behind it.
        blocked = blocked | (np.append(blocked.ravel(), False)[self._cell.ravel()[self._pixel]] & self._in_view)
        return self._not_across(regions.grown(blocked, 1), reference, cells)

    def possibly_in_line_with(self, reference: Footprint, cells: Mask, apart_from: Sequence[Footprint]) -> Mask:
        """All but those of the cells that something is seen to part from the reference."""
        return self._not_across(self._obstacles_but(apart_from), reference, cells)

    def _obstacles_but(self, footprints: Sequence[Footprint]) -> Mask:
        return np.all([self._obstacles, *(self.distance_to_m(each) > OWN_RIM_M for each in footprints)], axis=0)

    def _not_across(self, blocked: Mask, reference: Footprint, cells: Mask) -> Mask:
        shares = np.linspace(0, 1, 60)[:, None, None]
        along = self._cells_of(reference.centre_m * shares + self.xy_m[cells] * (1 - shares))
        in_line = np.zeros_like(cells)
        in_line[cells] = ~np.append(blocked.ravel(), False)[along].any(axis=0)
        return in_line

    def holds(self, cells: Mask) -> bool:
        """Whether an area ends inside the grid."""
        return not (cells[[0, -1]].any() or cells[:, [0, -1]].any())

    def distance_to_m(self, footprint: Footprint) -> np.ndarray:
        """From each cell to the nearest point of an object."""
        if footprint not in self._distances_m:
            cells = self._marked(self._cells_of(footprint.points_m))
            steps = ndimage.distance_transform_edt(~cells) if cells.any() else np.full(cells.shape, np.inf)
            self._distances_m[footprint] = steps * CELL_M
        return self._distances_m[footprint]

    def _cells_of(self, points_m: np.ndarray) -> np.ndarray:
        """Indices in the flattened grid; -1 outside it."""
        i, j = (np.rint((points_m[..., axis] - self._corner_m[axis]) / CELL_M) for axis in (0, 1))
        num_i, num_j = self.xy_m.shape[:2]
        return np.where((i >= 0) & (i < num_i) & (j >= 0) & (j < num_j), i * num_j + j, -1).astype(np.int32)

    def _marked(self, indices: np.ndarray) -> Mask:
        cells = np.zeros(self.xy_m.shape[:2], bool)
        cells.flat[indices[indices >= 0]] = True
        return cells

    def _holding(self, low_m: float, high_m: float, among: Mask | bool = True) -> Mask:
        """The cells with a measured point between two heights."""
        heights_m = self.support.points_m[..., 2]
        return self._marked(self._cell[(heights_m > low_m) & (heights_m < high_m) & among])

    def _clear_up_to(self, layer: int) -> Mask:
        while len(self._clear_by_layer) <= layer:
            clear = self._clear_by_layer[-1].copy()
            raised_m = self._in_camera_m[clear] + len(self._clear_by_layer) * LAYER_M * self.support.plane.normal
            pixel, in_view = depth.pixels_of(self.support.frame, raised_m)
            clear[clear.copy()] = in_view & (self._sight_m[pixel] > raised_m[:, 2])
            self._clear_by_layer.append(clear)
        return self._clear_by_layer[layer]

    @functools.cached_property
    def _obstacles(self) -> Mask:
        return self._holding(2 * self.support.plane.tolerance_m, MAX_OBSTACLE_FOOT_M)

    @functools.cached_property
    def _sight_m(self) -> np.ndarray:
        """How far each pixel sees. A narrow hole sees as far as the nearest object around it, a wide one not at all."""
        depth_m = np.nan_to_num(depth.points_of(self.support.frame)[..., 2], nan=np.inf)
        if np.isinf(depth_m).any():
            depth_m = np.where(np.isinf(depth_m), ndimage.minimum_filter(depth_m, 2 * MAX_HOLE_PX + 1), depth_m)
        return np.where(np.isinf(depth_m), 0, depth_m).ravel()


plan_of = functools.lru_cache(maxsize=4)(FloorPlan)

"""Which planes objects stand on, and the room that each object takes there."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from groundmill.imaging import masks
from groundmill.imaging.masks import Mask
from groundmill.records.labels import Frame, SceneObject
from groundmill.scoring.places import depth, regions
from groundmill.scoring.places.depth import Plane

MAX_PITCH_DEG = 70  # seen more squarely than this, a table looks like a wall
MAX_ROLL_DEG = 30
PARALLEL = np.cos(np.radians(3))
MAX_FOOT_HEIGHT_M = 0.02
OCCLUDER_GAP_M = 0.012
_ANGLES_RAD = np.linspace(0, np.pi, 18, endpoint=False)
HEADINGS = np.stack([np.cos(_ANGLES_RAD), np.sin(_ANGLES_RAD)])


@dataclass(frozen=True, eq=False)
class Footprint:
    """An object's visible side, seen from straight above its support."""

    points_m: np.ndarray  # (n, 3), in the plane's axes
    centre_m: np.ndarray  # (2,)
    half_widths_m: np.ndarray  # from the centre to the further side, along each of HEADINGS
    height_m: float
    hidden_share: float  # of its outline: behind something else, or at the image's edge

    @property
    def radius_m(self) -> float:
        return float(self.half_widths_m.max())

    def encloses(self, xy_m: np.ndarray) -> np.ndarray:
        """Which of the places (n, 2) are within the convex outline of what is seen of it."""
        low_m, high_m = np.percentile(self.points_m[:, :2] @ HEADINGS, (1, 99), axis=0)
        return ((xy_m @ HEADINGS >= low_m) & (xy_m @ HEADINGS <= high_m)).all(axis=-1)


class Support:
    """A plane of one frame, which may be one that objects stand on."""

    def __init__(self, frame: Frame, objects: tuple[SceneObject, ...], plane: Plane, unclaimed: Mask) -> None:
        self.frame, self.objects, self.plane = frame, objects, plane
        self.points_m = plane.from_camera(depth.points_of(frame))
        self.level: Mask = (np.abs(self.points_m[..., 2]) < plane.tolerance_m) & unclaimed
        self._footprints: dict[SceneObject, Footprint | None] = {}

    @functools.cached_property
    def name(self) -> str | None:
        """What a label calls it."""
        for each in self.objects:
            name = regions.surface_name(each)
            if name and each.mask and (masks.decode(each.mask) & self.level).sum() > self.level.sum() / 2:
                return name
        return None

    @property
    def faces_up(self) -> bool:
        """To an upright camera that looks level or down, the normal of a wall never points up the image."""
        x, y, _ = self.plane.normal
        return bool(-y > np.cos(np.radians(MAX_PITCH_DEG)) and abs(x) < -y * np.tan(np.radians(MAX_ROLL_DEG)))

    @functools.cached_property
    def bare(self) -> Mask:
        """The pixels that show the plane itself."""
        level = ndimage.uniform_filter(self.level.astype(np.float32), 3) > 0.75  # one noisy pixel is not an object
        bare = regions.shrunk(level & ~regions.occupied(self.frame, self.objects, self.level), 1)
        # An island may be the floor of an unlabelled dish, or a strip of wall at the same height.
        return masks.without_specks(bare, 0.2)

    @functools.cached_property
    def num_standing(self) -> int:
        return sum(self.carries(each) for each in self.objects if each.kept and each.kind == "thing")

    def carries(self, each: SceneObject) -> bool:
        if (points_m := depth.object_points(self.frame, each)) is None or regions.surface_name(each):
            return False
        foot_m, top_m = np.percentile(self.plane.from_camera(points_m)[:, 2], (2, 98))
        sine_of_pitch = min(1.0, self.plane.camera_height_m / float(np.linalg.norm(points_m[0])))
        hidden_m = top_m / 2 * (1 - np.sqrt(1 - sine_of_pitch**2))  # from above, a ball hides its lowest part
        is_low = -2 * self.plane.tolerance_m < foot_m < MAX_FOOT_HEIGHT_M + hidden_m
        # What shows below it is the plane, and not a plate. Anything much higher only stands in front.
        band = regions.under_foot(each)
        is_telling = self.points_m[band, 2] < foot_m + MAX_FOOT_HEIGHT_M
        needed = max(regions.MIN_SHARE_OF_FOOT_ON_SURFACE * is_telling.sum(), 0.2 * len(is_telling))
        return bool(is_low and self.bare[band].sum() > needed)

    def footprint(self, each: SceneObject) -> Footprint | None:
        """None unless the object stands here."""
        if each not in self._footprints:
            self._footprints[each] = self._measure(each) if self.carries(each) else None
        return self._footprints[each]

    def _measure(self, each: SceneObject) -> Footprint:
        in_camera_m = depth.object_points(self.frame, each)
        assert in_camera_m is not None
        points_m = self.plane.from_camera(in_camera_m[:: 1 + len(in_camera_m) // 4000])
        is_raised = points_m[:, 2] > self.plane.tolerance_m
        if is_raised.mean() > 0.8:  # the rest is table, where the mask spills over
            points_m = points_m[is_raised]
        low, high = np.percentile(points_m[:, :2] @ HEADINGS, (0.3, 99.7), axis=0)
        centre_m = np.linalg.lstsq(HEADINGS.T, (low + high) / 2)[0]
        half_widths_m = np.maximum(high - centre_m @ HEADINGS, centre_m @ HEADINGS - low)
        height_m = np.percentile(points_m[:, 2], 99.7)
        return Footprint(points_m, centre_m, half_widths_m, float(height_m), self._hidden_share(each))

    def _hidden_share(self, each: SceneObject) -> float:
        assert each.mask
        pad = 4
        mask = np.pad(masks.decode(each.mask), pad)
        rows, columns = ndimage.find_objects(mask.astype(np.uint8))[0]
        window = np.s_[rows.start - pad : rows.stop + pad, columns.start - pad : columns.stop + pad]
        mask = ndimage.binary_fill_holes(mask[window])
        # Beyond the image's edge, all counts as something near and tall.
        depth_m = np.pad(depth.points_of(self.frame)[..., 2], pad)[window]
        height_m = np.pad(self.points_m[..., 2], pad, constant_values=1)[window]
        own_m = ndimage.minimum_filter(np.where(mask & (depth_m > 0), depth_m, np.inf), 2 * pad + 3)
        outline = regions.grown(mask, 3) & ~regions.grown(mask, 2) & np.isfinite(own_m)
        hides = (depth_m < own_m - OCCLUDER_GAP_M) & (height_m > self.plane.tolerance_m)
        return float((hides & outline).sum() / max(outline.sum(), 1))


@functools.lru_cache(maxsize=4)
def supports_of(frame: Frame, objects: tuple[SceneObject, ...]) -> list[Support]:
    """The frame's level planes that carry something, largest first."""
    if not depth.has_depth(frame):
        return []
    planes: list[Support] = []
    unclaimed = np.ones((frame.height, frame.width), bool)
    for plane in depth.large_planes(frame):
        planes.append(Support(frame, objects, plane, unclaimed))
        unclaimed &= ~planes[-1].level  # the plane of a sloping keyboard cuts through the desk
    if not planes:
        return []
    # With the camera upside down a wall faces up the image, but the table is still where most objects stand.
    main = max(planes, key=lambda each: (each.name is not None, each.num_standing))
    if not (main.faces_up or (main.name and -main.plane.normal[2] > np.sin(np.radians(MAX_PITCH_DEG)))):
        return []
    return [each for each in planes if each.plane.normal @ main.plane.normal > PARALLEL and each.num_standing]

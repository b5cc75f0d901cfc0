"""Chooses what is on the table, and where."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from groundmill.simulator.cameras import Camera, fixed_cameras
from groundmill.simulator.objects import TABLE_HEIGHT_M, THING_COLOURS, build_model

REACH_X_M = (0.36, 0.70)
REACH_Y_M = (-0.27, 0.27)
# Pixel distances refer to the default 640 x 480 cameras, so that a layout does not depend on the recording's size.
GAP_PX = 12
TWIN_GAP_PX = 110  # along x, so that "the leftmost" is beyond doubt
GAP_M = 0.045  # room for a finger


@dataclass(frozen=True)
class Placement:
    name: str  # a key of THING_COLOURS
    colour: str
    x_m: float
    y_m: float
    yaw_rad: float = 0.0

    def __post_init__(self) -> None:
        if self.colour not in THING_COLOURS.get(self.name, ()):
            raise ValueError(f"there is no {self.colour} {self.name}; choose from {THING_COLOURS}")

    @property
    def position_m(self) -> np.ndarray:
        return np.array([self.x_m, self.y_m, TABLE_HEIGHT_M + build_model(self.name, self.colour).rest_height_m])


@dataclass(frozen=True)
class Task:
    moved: str
    preposition: str
    destination: str

    @property
    def instruction(self) -> str:
        return f"put the {self.moved} {self.preposition} the {self.destination}"


TASKS = (
    Task("banana", "on", "plate"),
    Task("apple", "in", "bowl"),
    Task("orange", "on", "plate"),
    Task("apple", "on", "plate"),
    Task("orange", "in", "bowl"),
)


def choose_things(task: Task, with_twins: bool, rng: np.random.Generator) -> list[str]:
    """Five names: the moved thing, its destination, and three that the instruction cannot be taken to mean."""
    others = [name for name in ("apple", "banana", "bottle", "cup", "orange") if name != task.moved]
    rng.shuffle(others)
    if with_twins:
        twin = next(name for name in others if name != "banana")
        others = [twin, twin, *(name for name in others if name != twin)]
    return [task.moved, task.destination, *others[:3]]


def spread_out(names: Sequence[str], rng: np.random.Generator) -> list[Placement]:
    """Place things at random, each whole and clear of the others in both cameras."""
    cameras = list(fixed_cameras().values())
    colours = [str(rng.choice(THING_COLOURS[name])) for name in names]
    for _ in range(300):
        placed: list[_Footprint] = []
        for name, colour in zip(names, colours, strict=True):
            candidates = (_Footprint(_random_placement(name, colour, rng), cameras) for _ in range(60))
            found = next((new for new in candidates if new.in_view and all(map(new.is_clear_of, placed))), None)
            if found is None:
                break
            placed.append(found)
        else:
            return [footprint.placement for footprint in placed]
    raise ValueError(f"no room to keep these apart in both cameras: {', '.join(names)}")


def _random_placement(name: str, colour: str, rng: np.random.Generator) -> Placement:
    # Near these two headings both cameras see a cup's handle and a banana's curve.
    yaw_rad = np.radians(rng.choice([-65, 115]) + rng.uniform(-20, 20))
    return Placement(name, colour, rng.uniform(*REACH_X_M), rng.uniform(*REACH_Y_M), float(yaw_rad))


class _Footprint:
    """The room that a placement takes, on the table and in each image."""

    def __init__(self, placement: Placement, cameras: Iterable[Camera]) -> None:
        self.placement = placement
        points_m = build_model(placement.name, placement.colour).points_m
        points_m = Rotation.from_euler("z", placement.yaw_rad).apply(points_m) + placement.position_m
        self.box_m = _bounds(points_m[:, :2])
        boxes_px = [(_bounds(camera.project(points_m)[0]), (camera.width, camera.height)) for camera in cameras]
        self.boxes_px = [box for box, _ in boxes_px]
        self.in_view = all((box[0] > GAP_PX).all() and (box[1] + GAP_PX < size).all() for box, size in boxes_px)

    def is_clear_of(self, other: "_Footprint") -> bool:
        pairs = list(zip(self.boxes_px, other.boxes_px, strict=True))
        is_twin = self.placement.name == other.placement.name
        if is_twin and any(abs(a[:, 0].mean() - b[:, 0].mean()) < TWIN_GAP_PX for a, b in pairs):
            return False
        return _gap(self.box_m, other.box_m) > GAP_M and all(_gap(a, b) > GAP_PX for a, b in pairs)


def _bounds(points: np.ndarray) -> np.ndarray:
    return np.stack([points.min(axis=0), points.max(axis=0)])


def _gap(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.maximum(a[0] - b[1], b[0] - a[1]).max())

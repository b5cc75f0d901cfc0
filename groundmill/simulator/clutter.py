"""Crowded tables seen by one RGB-D camera."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from groundmill.imaging import masks
from groundmill.imaging.frame_encoding import make_frame
from groundmill.records.labels import Coverage, EpisodeLabels, Keyframe, ObjectKind, Scene, SceneObject
from groundmill.records.recording import CameraGeometry
from groundmill.simulator.arm import OPEN_M
from groundmill.simulator.cameras import Camera, look_at
from groundmill.simulator.layout import Placement
from groundmill.simulator.objects import THING_COLOURS, build_model
from groundmill.simulator.rendering import render
from groundmill.simulator.world import World, body_id

WIDTH_PX, HEIGHT_PX = 640, 480
TABLE_END_X_M = 1.1
MIN_GAP_M = 0.012
SETTLE_S = 0.5
_KINDS: dict[str, ObjectKind] = {"thing": "thing", "robot": "robot", "surface": "ignore"}


@dataclass(frozen=True, eq=False)
class Clutter:
    world: World
    camera: Camera
    scene: Scene
    instance_ids: dict[str, int]  # by object id
    instance_image: np.ndarray  # which instance each pixel shows, labelled or not


@contextmanager
def cluttered_table(seed: int) -> Iterator[Clutter]:
    """Seven to twelve things, some unlabelled, from under the arm to the table's edge. Odd seeds have noisy depth."""
    rng = np.random.default_rng(seed)
    middle_m = np.array([rng.uniform(0.5, 0.9), rng.uniform(-0.2, 0.2)])
    # Most names occur once, so that a question can refer to them. The first is the one that nobody labelled.
    names = [str(name) for name in rng.permutation(list(THING_COLOURS))]
    names += map(str, rng.choice(names[:2], rng.integers(6)))
    with World(_crowd(names, middle_m, rng)) as world:
        _hover(world, middle_m, rng)
        world.step(SETTLE_S)
        yield _photographed(world, _camera(middle_m, rng), seed, names[0], rng)


def _crowd(names: list[str], middle_m: np.ndarray, rng: np.random.Generator) -> list[Placement]:
    placements: list[Placement] = []
    taken_m = np.zeros((1, 2))
    for name in names:
        colour = str(rng.choice(THING_COLOURS[name]))
        taken = cKDTree(taken_m)
        for attempt in range(1000):
            x_m, y_m = middle_m + rng.uniform(-1, 1, 2) * (0.2 + attempt / 1000)
            yaw_rad = rng.uniform(0, 2 * np.pi)
            outline_m = Rotation.from_euler("z", yaw_rad).apply(build_model(name, colour).points_m)[:, :2] + (x_m, y_m)
            is_on_table = outline_m[:, 0].min() > 0.25 and outline_m[:, 0].max() < TABLE_END_X_M
            # The points of a plate's floor are sparse, but never so sparse that a thing fits between them.
            if is_on_table and taken.query(outline_m, distance_upper_bound=MIN_GAP_M)[0].min() > MIN_GAP_M:
                placements.append(Placement(name, colour, float(x_m), float(y_m), float(yaw_rad)))
                taken_m = np.concatenate([taken_m, outline_m])
                break
    return placements


def _hover(world: World, middle_m: np.ndarray, rng: np.random.Generator) -> None:
    """Hangs the gripper low over the clutter, if it can reach there without touching anything."""
    home = world.arm.state()
    for _ in range(10):
        target_m = np.r_[middle_m + rng.uniform(-0.2, 0.2, 2), rng.uniform(0.04, 0.2)]
        if np.linalg.norm(target_m) > 0.7:
            continue
        world.arm.set_state(world.arm.solve(target_m, 0.0, OPEN_M))
        if not any(world.bullet.getClosestPoints(world.arm.body, body_id(each), 0.01) for each in world.thing_ids):
            break
        world.arm.set_state(home)
    world.arm.command(world.arm.state())


def _camera(middle_m: np.ndarray, rng: np.random.Generator) -> Camera:
    heading, pitch = np.radians(rng.uniform(-60, 90)), np.radians(rng.uniform(25, 65))
    towards_eye = np.array([np.cos(heading) * np.cos(pitch), np.sin(heading) * np.cos(pitch), np.sin(pitch)])
    target_m = np.r_[middle_m, 0.03]
    eye_m = target_m + rng.uniform(0.75, 1.1) * towards_eye
    return look_at(tuple(eye_m), tuple(target_m), rng.uniform(0.85, 1.15) * WIDTH_PX, WIDTH_PX, HEIGHT_PX)


def _photographed(world: World, camera: Camera, seed: int, unlabelled: str, rng: np.random.Generator) -> Clutter:
    view = render(world, {"camera": camera})["camera"]
    depth_m = view.depth_mm / 1000
    if seed % 2:  # a structured-light sensor's: it grows with distance, and has holes along outlines
        is_outline = np.hypot(*np.gradient(depth_m)) > 0.01
        depth_m = np.where(is_outline, 0, depth_m + 0.0015 * depth_m**2 * rng.normal(size=depth_m.shape))
    labels = EpisodeLabels("clutter", str(seed))
    geometry = CameraGeometry(depth_m, camera.intrinsics)
    frame = make_frame(labels, "camera", Keyframe(0, 0.0, "start", ""), Image.fromarray(view.rgb), "", geometry)
    objects, instance_ids = [], {}
    for instance in world.instances.values():
        mask = view.instance_ids == instance.instance_id
        # Half of the time the table and the arm have no label either, as in most RGB-D datasets.
        if not mask.any() or instance.name == unlabelled or (instance.kind != "thing" and rng.random() < 0.5):
            continue
        object_id, rle, kind = f"{frame.frame_id}-{instance.instance_id}", masks.encode(mask), _KINDS[instance.kind]
        name, box, kept = instance.name, masks.bounding_box(rle), kind != "ignore"
        objects.append(SceneObject(object_id, frame.frame_id, name, box, rle, 1.0, kept, None, "dataset", kind))
        instance_ids[object_id] = instance.instance_id
    complete = tuple(sorted({each.label for each in objects if each.label and each.kind == "thing"}))
    coverage = (Coverage(frame.frame_id, complete, "complete", 1.0, "dataset"),)
    scene = Scene(frame.frame_id, "clutter", str(seed), (frame,), tuple(objects), coverage)
    return Clutter(world, camera, scene, instance_ids, view.instance_ids)

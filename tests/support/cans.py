"""Ray-traced tables of upright cylinders, with depth."""

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from groundmill.imaging import masks
from groundmill.imaging.frame_encoding import make_frame
from groundmill.records.labels import Coverage, EpisodeLabels, Keyframe, Scene, SceneObject
from groundmill.records.recording import CameraGeometry
from groundmill.scoring.context import SceneView
from groundmill.scoring.scene_features import with_measurements
from groundmill.simulator.cameras import look_at

# The viewer looks along y, so x is to the right.
CAMERA = look_at((0, -0.65, 0.6), (0, 0, 0.02), 330, 320, 240)
TABLE_HALF_M = 0.33


@dataclass(frozen=True)
class Can:
    x: float
    y: float
    radius: float = 0.03
    top: float = 0.07
    bottom: float = 0.0
    label: str | None = "can"


def rays_of(camera):
    return camera.back_project(np.ones((camera.height, camera.width))) - camera.position_m


def on_table(region, camera=CAMERA):
    rays, eye = rays_of(camera)[region], camera.position_m
    return (eye - rays * eye[2] / rays[:, 2:])[:, :2]


def scene_of(cans, camera=CAMERA, *, wall_y=None, holes=None, paper=None, table_label=None, with_depth=True):
    """With its image, and an object for each labelled can. `holes` and `paper` are discs on the table."""
    rays, eye = rays_of(camera), camera.position_m
    with np.errstate(all="ignore"):

        def level(z, x, y, inside):
            depth = (z - eye[2]) / rays[..., 2]
            offsets = eye[:2] + depth[..., None] * rays[..., :2] - (x, y)
            return np.where(inside(offsets) & (depth > 0), depth, np.inf)

        def disc(z, x, y, radius):
            return level(z, x, y, lambda offsets: np.linalg.norm(offsets, axis=-1) < radius)

        layers = [level(0, 0, 0, lambda offsets: np.abs(offsets).max(axis=-1) < TABLE_HALF_M), disc(-0.7, 0, 0, 9)]
        layers.append(np.full(rays.shape[:2], np.inf) if wall_y is None else (wall_y - eye[1]) / rays[..., 1])
        for can in cans:
            start = eye[:2] - (can.x, can.y)
            a, b = (rays[..., :2] ** 2).sum(axis=-1), rays[..., :2] @ start
            side = (-b - np.sqrt(b * b - a * (start @ start - can.radius**2))) / a
            z = eye[2] + side * rays[..., 2]
            side = np.where((z > can.bottom) & (z < can.top), side, np.inf)
            layers.append(np.minimum(side, disc(can.top, can.x, can.y, can.radius)))
        shown, depth = np.argmin(layers, axis=0), np.min(layers, axis=0)
        rgb = np.where((shown == 0)[..., None], (130, 90, 50), (40, 70, 200)).astype(np.uint8)
        if holes:
            depth[np.isfinite(disc(0, *holes))] = 0
        if paper:
            rgb[np.isfinite(disc(0, *paper)) & (shown == 0)] = 245
    geometry = CameraGeometry(depth if with_depth else None, camera.intrinsics)
    frame = make_frame(
        EpisodeLabels("set", "0"), "camera", Keyframe(0, 0, "start", ""), Image.fromarray(rgb), "", geometry
    )

    def labelled(name, label, mask):
        rle = masks.encode(mask)
        return SceneObject(name, frame.frame_id, label, masks.bounding_box(rle), rle, 1.0, True, origin="dataset")

    things = [labelled(str(i), can.label, shown == i + 3) for i, can in enumerate(cans) if can.label]
    tables = [labelled("table", table_label, shown == 0)] if table_label else []
    complete = Coverage(frame.frame_id, tuple(sorted({each.label for each in things})), "complete", 1.0)
    return with_measurements(Scene("scene", "set", "0", (frame,), (*things, *tables), (complete,))), things


def view_of(*arguments, **options):
    """As an audit gets it: without the image."""
    scene, things = scene_of(*arguments, **options)
    frames = (replace(scene.frames[0], image=b""),)
    return SceneView(replace(scene, frames=frames), frames), things

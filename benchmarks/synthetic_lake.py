"""A workspace whose lake holds made-up 640 x 480 scenes, written in waves as `annotate` writes them.

Every image and mask is drawn afresh, but for the depth scenes, which repeat a few simulated tables under new names.
"""

import functools
import json
import random
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from pycocotools import mask as coco_mask

from groundmill.imaging import masks
from groundmill.lake.commits import Lake
from groundmill.lake.labels import LabelWriter
from groundmill.lake.tables import PlannedEpisode, StageResult
from groundmill.records.labels import (
    ArmPath,
    Contact,
    ConversationTurn,
    Coverage,
    EpisodeLabels,
    Expression,
    Frame,
    Rle,
    Role,
    Scene,
    SceneObject,
    Track,
)
from groundmill.simulator.clutter import cluttered_table
from groundmill.tasks.planning.waves import Budget, waves_of
from groundmill.util.hashing import digest, frame_id_of

WIDTH, HEIGHT = 640, 480
CAMERAS, KEYFRAMES = ("front", "side"), 3
# Of the frames. `tables` have a labelled surface, and so free space; `depth` has placement too.
SHARES = {"robot": 0.6, "photos": 0.389, "tables": 0.01, "depth": 0.001}
NAMES = "cup bowl plate banana apple knife spoon sponge bottle book hammer pot screwdriver lemon box brush".split()
COLOURS_BGR = [(30, 30, 210), (40, 170, 40), (200, 80, 20), (30, 210, 225), (170, 40, 130)]
SIMULATED_TABLES = 6
_ANGLES_RAD = np.linspace(0, 2 * np.pi, 24, endpoint=False)


def write_workspace(folder: Path, frames: int) -> None:
    episodes = {name: max(1, round(frames * share)) for name, share in SHARES.items()}
    episodes["robot"] //= len(CAMERAS) * KEYFRAMES
    plan = [_planned(dataset, str(number)) for dataset, count in episodes.items() for number in range(count)]
    folder.mkdir(parents=True)
    listed = [{"name": name, "path": name, "domain": {"robot": "robot", "depth": "3d"}.get(name)} for name in SHARES]
    Lake(folder / "lake").adopt_plan(plan)
    _simulated_tables()  # once, for the processes to inherit
    with ProcessPoolExecutor() as pool:
        list(pool.map(functools.partial(_write_wave, folder / "lake"), waves_of(plan, lambda _: False, Budget())))
    (folder / "groundmill.yaml").write_text(json.dumps({"profile": "cpu", "datasets": listed}), encoding="utf-8")


def _planned(dataset: str, episode: str) -> PlannedEpisode:
    key, task = digest(dataset, episode), None
    if dataset == "robot":
        task = f"put the {random.Random(key).choice(NAMES[3:8])} in the bowl"
    return PlannedEpisode(dataset, episode, dataset, key, key, task, 1, None, {"import": key})


def _write_wave(lake_folder: Path, wave: Sequence[PlannedEpisode]) -> None:
    cv2.setNumThreads(1)
    with LabelWriter(Lake(lake_folder)) as writer:
        for planned in wave:
            labels, key = EpisodeLabels(planned.dataset, planned.episode), planned.stage_keys["import"]
            fill = {"robot": _robot_episode, "depth": _depth_scene}.get(planned.dataset, _photo)
            fill(labels, random.Random(key), planned.instruction or "")
            writer.add(StageResult(planned.dataset, planned.episode, "import", key, "done"), labels)
            writer.commit_if_due()


@functools.cache
def _background(number: int, is_plain: bool) -> np.ndarray:
    rng = np.random.default_rng(number)
    mottling = cv2.resize(rng.normal(0, 2 if is_plain else 14, (12, 16)), (WIDTH, HEIGHT)) + rng.normal(
        0, 2, (HEIGHT, WIDTH)
    )
    return np.clip(np.array([110, 135, 160] if is_plain else [150, 150, 150]) + mottling[..., None], 0, 255).astype(
        np.uint8
    )


def _rle(outline: np.ndarray) -> Rle:
    return Rle((HEIGHT, WIDTH), coco_mask.frPyObjects([outline.ravel().tolist()], HEIGHT, WIDTH)[0]["counts"].decode())


def _blob(x: float, y: float, radius_px: float, rng: random.Random) -> np.ndarray:
    radii = radius_px * (
        1 + 0.2 * np.sin(2 * _ANGLES_RAD + rng.uniform(0, 6)) + 0.1 * np.sin(3 * _ANGLES_RAD + rng.uniform(0, 6))
    )
    return np.c_[x + radii * np.cos(_ANGLES_RAD), y + radii * np.sin(_ANGLES_RAD)].round().astype(np.int32)


def _add_frame(
    labels: EpisodeLabels, camera: str, index: int, task: str, things: Sequence[tuple[str, int]], rng: random.Random
) -> list[SceneObject]:
    """Returns the objects of `things`, which are names and colours. A rejected, nameless region comes with them."""
    is_table = labels.dataset == "tables"
    pixels = _background(rng.randrange(16), is_table).copy()
    cells = rng.sample(
        [(80 + 160 * column, 80 + 160 * row) for column in range(4) for row in range(3)], len(things) + 1
    )
    outlines = [_blob(x + rng.uniform(-14, 14), y + rng.uniform(-14, 14), rng.uniform(22, 50), rng) for x, y in cells]
    for outline, (_, colour) in zip(outlines, things, strict=False):
        cv2.fillPoly(pixels, [outline], COLOURS_BGR[colour])
    image = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
    frame_id = frame_id_of(labels.dataset, labels.episode, camera, index, image)
    labels.frames.append(Frame(frame_id, camera, index, index, "middle", task, WIDTH, HEIGHT, labels.episode, image))

    def region(number: int, label: str | None, outline: np.ndarray, **fields: object) -> SceneObject:
        rle = _rle(outline)
        return replace(
            SceneObject(digest(frame_id, number), frame_id, label, masks.bounding_box(rle), rle, 0.9, True), **fields
        )

    objects = [region(n, name, outlines[n], origin="dataset") for n, (name, _) in enumerate(things)]
    labels.objects += [*objects, region(-1, None, outlines[-1], kept=False, drop_reason="no_name", origin="dataset")]
    if is_table:
        whole = np.array([[0, 0], [WIDTH, 0], [WIDTH, HEIGHT], [0, HEIGHT]])
        labels.objects.append(region(-2, "table", whole, kind="ignore", kept=False, origin="dataset"))
    present = sorted({name for name, _ in things})
    labels.coverage.append(Coverage(frame_id, tuple(present), "complete", 1.0, "dataset"))
    labels.coverage.append(Coverage(frame_id, tuple(sorted(set(NAMES) - set(present))), "absent", 1.0, "dataset"))
    return objects


def _things(names: Sequence[str], rng: random.Random) -> list[tuple[str, int]]:
    """The last name comes two or three times."""
    return [(name, rng.randrange(len(COLOURS_BGR))) for name in (*names, *names[-1:] * rng.choice((1, 2)))]


def _piece_of(whole: SceneObject, rng: random.Random) -> Rle:
    x1, y1, x2, y2 = whole.box
    return _rle(_blob((x1 + x2) / 2, (y1 + y2) / 2, min(x2 - x1, y2 - y1) / 4, rng))


def _robot_episode(labels: EpisodeLabels, rng: random.Random, task: str) -> None:
    # An imported episode's paths come from poses. This camera sees one metre as one image's width.
    times_s = np.linspace(0, KEYFRAMES, 30)
    sweep_m = np.c_[rng.uniform(0.05, 0.3) + 0.2 * times_s, 0.35 + 0.25 * np.sin(times_s + rng.uniform(0, 6))]
    labels.arm_paths = [
        ArmPath("arm", tuple(times_s.tolist()), tuple((x, y, 1, 0, 0, 0, 1) for x, y in sweep_m.tolist()))
    ]
    calibration = {
        "intrinsics": (WIDTH, 0, 0, 0, WIDTH, 0, 0, 0, 1),
        "world_to_camera": tuple(np.eye(4).ravel().tolist()),
    }
    things = _things([task.split()[2], "bowl", *rng.sample(NAMES[8:11] + NAMES[12:], 2)], rng)
    for index, camera in ((index, camera) for index in range(KEYFRAMES) for camera in CAMERAS):
        objects = _add_frame(labels, camera, index, task, things, rng)
        labels.frames[-1] = replace(labels.frames[-1], **calibration)
        moved, bowl, frame_id = objects[0], objects[1], objects[0].frame_id
        labels.tracks += [Track(frame_id, each.object_id, str(number)) for number, each in enumerate(objects)]
        labels.roles += [Role(frame_id, moved.object_id, "moved"), Role(frame_id, bowl.object_id, "destination")]
        labels.objects[-1] = gripper = replace(labels.objects[-1], label="robot", kind="robot")
        if index == 1:
            labels.contacts.append(Contact(frame_id, gripper.object_id, moved.object_id, _piece_of(moved, rng)))


def _photo(labels: EpisodeLabels, rng: random.Random, task: str) -> None:
    objects = _add_frame(labels, "image", 0, task, _things(rng.sample(NAMES, 4), rng), rng)
    whole, frame_id = objects[0], objects[0].frame_id
    if whole.label in ("cup", "knife", "spoon", "hammer", "pot"):
        rle = _piece_of(whole, rng)
        part = replace(
            whole, object_id=digest(frame_id, "part"), label="handle", kind="part", parent_id=whole.object_id
        )
        labels.objects.append(replace(part, mask=rle, box=masks.bounding_box(rle)))
    if rng.random() < 0.2:
        for meant in rng.sample([(whole.object_id,), ()], 2):
            text = f"the {rng.choice(NAMES)} near the {rng.choice(NAMES)}"
            labels.expressions.append(Expression(frame_id, text, meant))
    if rng.random() < 0.2:
        labels.conversations.append(
            ConversationTurn((frame_id,), 0, 0, "What is there?", f"A {whole.label}, and more.")
        )


@functools.cache
def _simulated_tables() -> list[Scene]:
    scenes = []
    for seed in range(SIMULATED_TABLES):
        with cluttered_table(seed) as clutter:
            scenes.append(clutter.scene)
    return scenes


def _depth_scene(labels: EpisodeLabels, rng: random.Random, task: str) -> None:
    scene = rng.choice(_simulated_tables())
    image = scene.frames[0].image + labels.episode.encode()  # after the JPEG's end
    frame_id = frame_id_of(labels.dataset, labels.episode, scene.frames[0].camera, 0, image)
    labels.frames.append(replace(scene.frames[0], frame_id=frame_id, image=image))
    renamed = dict(zip(scene.coverage[0].names, rng.sample(NAMES, len(NAMES)), strict=False))
    labels.coverage.append(replace(scene.coverage[0], frame_id=frame_id, names=tuple(sorted(renamed.values()))))
    labels.objects += [
        replace(each, object_id=digest(frame_id, number), frame_id=frame_id, label=renamed.get(each.label, each.label))
        for number, each in enumerate(scene.objects)
    ]

"""Seeded scenes together with what is really in them, which the labels tell only in part.

A collage is flat shapes, perhaps laid out again for a second camera. A table top is ray-cast cuboids, with depth.
The labels never lie outright, but they are as careless as real ones: "no cup" beside a mug, "complete" beside a crowd.
"""

import io
import itertools
import math
import random
from dataclasses import dataclass, field, replace

import numpy as np
from PIL import Image

from groundmill.imaging import masks
from groundmill.qa_templates.base import NameCounts
from groundmill.records.labels import (
    Contact,
    ConversationTurn,
    Coverage,
    Expression,
    ImagePath,
    Role,
    Scene,
    SceneObject,
    Track,
)
from groundmill.records.turns import Turn
from groundmill.release.generate.questions import questions_about
from groundmill.release.recipe import Recipe
from groundmill.scoring.scene_features import with_measurements
from tests.support.builders import frame

PAINTS = {
    "red": (205, 25, 30),
    "green": (35, 160, 55),
    "blue": (30, 70, 205),
    "yellow": (240, 220, 35),
    "black": (14, 14, 14),
    "white": (248, 248, 248),
}
WALL, WOOD, SKIN = (128, 128, 128), (140, 105, 75), (215, 160, 130)
# Every label, and what else somebody might call such a thing.
ALSO_CALLED = {
    "cup": {"mug"},
    "mug": {"cup"},
    "banana": {"fruit"},
    "apple": {"fruit"},
    "fruit": {"banana", "apple"},
    "knife": {"butter_knife"},
    "butter_knife": {"knife"},
    "pot": {"pan"},
    "pan": {"pot"},
    **{name: set() for name in ("scissors", "bowl", "plate", "sponge", "towel", "fork", "hammer", "Eraser")},
}
NAMES = sorted(ALSO_CALLED)
PARTS = {"cup": ("handle", "body"), "mug": ("handle", "body"), "knife": ("handle", "blade")}
MATERIALS = ("wooden", "plastic")
TABLE_M = (-0.42, -0.3, 0.42, 0.34)  # x is the viewer's right, and y is away from the viewer


@dataclass(eq=False)
class Thing:
    name: str
    paints: tuple[str, ...] = ()  # of its two halves, if they differ
    kind: str = "thing"  # a record's kind; "ignore" is a crowd of several
    fate: str = "kept"  # or "rejected", "misnamed", "nameless", "box_only", "missed"
    material: str | None = None
    identity: int = -1  # the same in every camera
    outline: np.ndarray | None = None  # hidden pixels included
    pixels: np.ndarray | None = None  # those that show it
    box: tuple[int, int, int, int] | None = None  # as labelled
    object_id: str = ""
    part_of: "Thing | None" = None
    lies_in: "Thing | None" = None
    footprint_m: tuple[float, float, float, float] | None = None
    height_m: float = 0.0


@dataclass
class Camera:
    position_m: np.ndarray
    axes: np.ndarray  # rows: right, down, forward
    focal_px: float
    size: tuple[int, int]

    def rays(self, x, y):
        """Each advances one metre along the line of sight."""
        offsets = [(x - self.size[0] / 2) / self.focal_px, (y - self.size[1] / 2) / self.focal_px, np.ones_like(x)]
        return np.stack(offsets, axis=-1) @ self.axes


@dataclass
class Picture:
    """The truth about one frame."""

    frame_id: str
    size: tuple[int, int]
    things: list[Thing]
    table: np.ndarray | None = None  # the pixels that show bare table
    camera: Camera | None = None
    instruction: str = ""
    moved: Thing | None = None
    receiver: Thing | None = None  # none where the task names only a landmark
    rest: np.ndarray | None = None
    touches: list = field(default_factory=list)  # hand, thing, pixels of the touch
    expressions: dict = field(default_factory=dict)  # text: things
    paths: dict = field(default_factory=dict)  # (arm, until): points
    carried: tuple = ()  # the moved thing's path
    conversation: dict = field(default_factory=dict)  # question: answer


@dataclass
class World:
    scene: Scene
    pictures: dict[str, Picture]


def box_of(mask):
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    return int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1


def _shape(kind, size, x, y, radius):
    rows, columns = np.ogrid[: size[1], : size[0]]
    dx, dy = (columns - x) / radius, (rows - y) / radius
    disc = dx**2 + dy**2 < 1
    if kind == "ring":
        return disc & (dx**2 + dy**2 > 0.3)
    if kind == "crescent":
        return disc & ((dx - 0.45) ** 2 + (dy + 0.2) ** 2 > 0.7)
    return (abs(dx) < 1) & (abs(dy) < 0.55) if kind == "bar" else disc


def _cast(rng):
    """A few names, some of them several times."""
    names = rng.sample(NAMES, rng.randint(2, 4))
    names += [names[0]] * rng.choice([0, 1, 1, 2, 2, 3]) + ["bowl"] * (rng.random() < 0.3)
    fates = ["kept"] * 45 + ["rejected", "misnamed", "nameless", "box_only", "missed"]
    things = [
        Thing(name, tuple(rng.sample(sorted(PAINTS), rng.choice([1] * 7 + [2]))), fate=rng.choice(fates))
        for name in names
    ]
    for identity, thing in enumerate(things):
        thing.identity, thing.material = identity, rng.choice(MATERIALS)
    if rng.random() < 0.12:
        things.append(Thing(rng.choice(names), ("red", "blue"), kind="ignore"))
    return things


def _lay_out(rng, things, size, top):
    """Apart, but for what lies in a bowl, in front of one, or on a plate."""
    placed, spots = [], []
    for thing in sorted(things, key=lambda each: each.name not in ("bowl", "plate")):
        is_dish = thing.name in ("bowl", "plate") and thing.kind == "thing"
        dishes = [spot for spot in spots if spot[0].name in ("bowl", "plate") and spot[0].kind == "thing" and spot[4]]
        if dishes and not is_dish and rng.random() < 0.6:
            dish, x, y, radius, _ = spot = rng.choice(dishes)
            spot[4], is_in = False, rng.random() < 0.7
            thing.outline = _shape("disc", size, x, y + (-0.1 if is_in else 0.95) * radius, radius * 0.4)
            thing.lies_in = dish if is_in and dish.name == "bowl" else None
            placed += [thing] * bool(thing.outline.any())
            continue
        radius = rng.uniform(24, 34) if is_dish else rng.choice([3, 7, 10, 10, 12, 12, 14, 14, 14, 18, 18, 24])
        for _ in range(30):
            x, y = rng.uniform(8, size[0] - 8), rng.uniform(top + radius, size[1] - 8)
            if all(math.hypot(x - u, y - v) > 1.2 * (radius + r) + 0.3 * max(r, radius) for _, u, v, r, _ in spots):
                shape = "disc" if is_dish else rng.choice(["disc", "ring", "crescent", "bar"])
                thing.outline = _shape(shape, size, x, y, radius)
                spots.append([thing, x, y, radius, True])
                placed.append(thing)
                break
    return placed


def _paint(canvas, thing):
    canvas[thing.pixels] = PAINTS[thing.paints[0]] if thing.paints else SKIN
    if len(thing.paints) == 2:
        rows, columns = np.nonzero(thing.pixels)
        canvas[rows[len(rows) // 2 :], columns[len(rows) // 2 :]] = PAINTS[thing.paints[1]]


def _add_hands(rng, picture):
    kept = [each for each in picture.things if each.fate == "kept" and each.kind == "thing"]
    for _ in range(rng.choice([0, 0, 1, 1, 2]) if kept else 0):
        name = rng.choice(["left hand", "right hand", "gripper"])
        held = rng.choice(kept)
        rows, columns = np.nonzero(held.outline)
        x, y = columns[columns.argmin()], rows[columns.argmin()]
        outline = _shape("disc", picture.size, x - 9, y, 10)
        for thing in picture.things:
            outline &= ~thing.outline
        if outline.any():
            hand = Thing(name, kind="robot" if name == "gripper" else "hand", outline=outline)
            picture.things.append(hand)
            picture.touches.append((hand, held, held.outline & _shape("disc", picture.size, x, y, 9)))
            if rng.random() < 0.15:
                picture.touches.append((hand, rng.choice(kept), None))


def _add_parts(rng, picture):
    for whole in [each for each in picture.things if each.name in PARTS and each.kind == "thing"]:
        if whole.fate == "kept" and rng.random() < 0.8:
            is_left = np.arange(picture.size[0]) < 0.6 * whole.box[0] + 0.4 * whole.box[2]
            for name, pixels in zip(PARTS[whole.name], (whole.pixels & is_left, whole.pixels & ~is_left), strict=True):
                if pixels.any():
                    picture.things.append(Thing(name, kind="part", pixels=pixels, box=box_of(pixels), part_of=whole))


def _add_task(rng, picture):
    kept = [each for each in picture.things if each.fate == "kept" and each.identity >= 0]
    if len({each.name for each in kept}) < 2 or rng.random() < 0.4:
        return []
    moved = rng.choice(kept)
    goal = rng.choice([each for each in kept if each.name != moved.name])
    is_onto = goal.name in ("bowl", "plate", "pot", "pan", "towel")
    word = ("on" if goal.name in ("plate", "towel") else "in") if is_onto else "next to"
    picture.instruction = f"put the {moved.name} {word} the {goal.name}".replace("_", " ")
    picture.moved, picture.receiver = moved, goal if is_onto else None
    x, y = (goal.box[0] + goal.box[2]) / 2, (goal.box[1] + goal.box[3]) / 2
    picture.rest = _shape("disc", picture.size, x if is_onto else goal.box[0] - 14, y, 9)
    for arm in rng.choice([[""], [""], ["left", "right"]]):
        start = rng.uniform(0, picture.size[0]), rng.uniform(0, picture.size[1])
        points = np.linspace(start, moved.box[:2], rng.choice([8] * 6 + [3, 20])).tolist()
        picture.paths[arm, rng.choice(["grasp", "release", "end"])] = tuple(map(tuple, points))
    picture.carried = tuple((x + 3, y + 3) for x, y in points[::-1])
    rest = masks.encode(picture.rest) if picture.rest.any() else None
    return [
        Role(picture.frame_id, moved.object_id, "moved", rest),
        Role(picture.frame_id, goal.object_id, "destination"),
    ]


def _label(rng, picture, thing, mask):
    fields = {"label": thing.name, "mask": masks.encode(mask), "score": 0.9, "kept": True, "kind": thing.kind}
    rejected = {"kept": False, "score": 0.3, "drop_reason": "low_confidence"}
    fields |= {
        "rejected": rejected,
        "misnamed": rejected | {"label": "toy", "other_names": (thing.name,)},
        "nameless": rejected | {"label": None, "other_names": (thing.name,)},
        "box_only": {"mask": None},
    }.get(thing.fate, {})
    if thing.kind == "ignore":
        fields |= {"kept": False, "drop_reason": "crowd"}
    if thing.part_of:
        fields["parent_id"] = thing.part_of.object_id
    if thing.material and rng.random() < 0.4:
        fields["attributes"] = (thing.material,)
    return SceneObject(thing.object_id, picture.frame_id, box=thing.box, **fields)


def _coverage(rng, picture):
    """Silent about whatever was missed, and about a few names besides."""
    missed = {each.name for each in picture.things if each.fate == "missed"}
    unsure = missed.union(*(ALSO_CALLED[name] for name in missed), rng.sample(NAMES, 2))
    kept = {each.name for each in picture.things if each.fate in ("kept", "box_only") and each.kind != "ignore"}
    others = {"spoon", "bottle", "wine glass", "glass", "napkin", "orange", "pen", "pencil"}
    return [
        Coverage(picture.frame_id, tuple(sorted(kept - unsure)), "complete", 0.9),
        Coverage(picture.frame_id, tuple(sorted({*NAMES, *others} - kept - unsure)), "absent", 0.9),
    ]


def _records(rng, picture, canvas, is_amodal=False):
    """Paints the things, and labels them. An amodal mask also covers what lies on its object, as COCO's do."""
    picture.things = [each for each in picture.things if each.pixels.any()]
    unlabelled = np.zeros(picture.size[::-1], dtype=bool)
    for thing in picture.things:
        _paint(canvas, thing)
        unlabelled |= thing.pixels & (thing.fate == "missed")
    outlines = {
        each: (each.outline & ~unlabelled) | each.pixels if is_amodal else each.pixels for each in picture.things
    }
    for thing, outline in outlines.items():
        thing.box = box_of(outline)
    _add_parts(rng, picture)
    for number, thing in enumerate(picture.things):
        thing.object_id = f"{picture.frame_id}-{number}"
    labelled = [each for each in picture.things if each.fate != "missed"]
    objects = [_label(rng, picture, each, outlines.get(each, each.pixels)) for each in labelled]
    if picture.table is not None and (not picture.camera or rng.random() < 0.5):
        top = picture.table | np.any([each.pixels for each in picture.things], axis=0)
        top[: box_of(picture.table)[1]] = False
        objects.append(
            SceneObject(
                f"{picture.frame_id}-table", picture.frame_id, "table", box_of(top), masks.encode(top), 0.9, True
            )
        )
        picture.things.append(Thing("table", ("brown",), pixels=picture.table, box=box_of(top)))
        picture.things[-1].object_id = objects[-1].object_id
    roles = [] if picture.camera else _add_task(rng, picture)
    return {
        "frames": [frame(picture.frame_id, picture.frame_id, Image.fromarray(canvas), picture.instruction)],
        "objects": objects,
        "coverage": _coverage(rng, picture),
        "roles": roles,
    }


def _collage_frame(rng, frame_id, cast):
    size = rng.choice([(320, 200), (210, 300), (336, 224)])
    canvas = np.full((size[1], size[0], 3), WALL, dtype=np.uint8)
    top = size[1] // 2 - 20 if rng.random() < 0.3 else 0
    picture = Picture(frame_id, size, _lay_out(rng, [replace(each) for each in cast], size, top))
    _add_hands(rng, picture)
    covered = np.zeros(size[::-1], dtype=bool)
    for thing in reversed(picture.things):
        thing.pixels = thing.outline & ~covered
        covered |= thing.outline
    if top:
        canvas[top:] = WOOD
        picture.table = ~covered & (np.arange(size[1]) >= top)[:, None]
    rows = _records(rng, picture, canvas, is_amodal=rng.random() < 0.5)

    kept = [each for each in picture.things if each.fate == "kept" and each.identity >= 0]
    if kept and rng.random() < 0.4:
        picture.expressions = {
            'the one that says "{name}"': [rng.choice(kept)],
            "these two": kept[:2],
            "the <image> on the ceiling": [],
        }
    if rng.random() < 0.15:
        picture.conversation = {"What does {this} show?": "Some shapes.", "And is it raining?": "no"}
    return picture, rows | {
        "contacts": [
            Contact(frame_id, hand.object_id, held.object_id, None if touch is None else masks.encode(touch))
            for hand, held, touch in picture.touches
        ],
        "expressions": [
            Expression(frame_id, text, tuple(each.object_id for each in meant))
            for text, meant in picture.expressions.items()
        ],
        "conversations": [
            ConversationTurn((frame_id,), 0, turn, *said) for turn, said in enumerate(picture.conversation.items())
        ],
        "paths": [ImagePath(frame_id, arm, until, points) for (arm, until), points in picture.paths.items()],
        "carried_paths": [ImagePath(frame_id, "", "release", picture.carried)] if picture.carried else [],
        "tracks": [Track(frame_id, each.object_id, f"t{each.identity}") for each in kept],
    }


def _world(name, made):
    tables = {key: tuple(itertools.chain(*(rows[key] for _, rows in made))) for key in made[0][1]}
    return World(Scene(name, "random", name, **tables), {picture.frame_id: picture for picture, _ in made})


def collage(seed):
    rng = random.Random(f"collage {seed}")
    cast, cameras = _cast(rng), ["a", "b"] if rng.random() < 0.25 else ["a"]
    return _world(f"collage{seed}", [_collage_frame(rng, f"collage{seed}{camera}", cast) for camera in cameras])


def _stand_cuboids(rng):
    things = []
    names = rng.sample(["sponge", "Eraser", "apple", "cup", "hammer", "towel", "pot", "fork"], 5)
    for name in [*names, names[0], names[0]][: rng.randint(5, 7)]:
        for _ in range(60):
            width, length = rng.choice([(0.05, 0.05), (0.06, 0.04), (0.08, 0.07), (0.12, 0.1), (0.15, 0.13)])
            x, y = rng.uniform(-0.3, 0.3), rng.uniform(-0.2, 0.26)
            if things and rng.random() < 0.4:  # hard by another, so that there is no room between them
                other = rng.choice(things).footprint_m
                x, y = other[2] + rng.uniform(0.015, 0.04) + width / 2, (other[1] + other[3]) / 2
            footprint = (x - width / 2, y - length / 2, x + width / 2, y + length / 2)
            if footprint[2] < 0.36 and all(gap_m(footprint, each.footprint_m) > 0.012 for each in things):
                paints, fate = (rng.choice(sorted(PAINTS)),), "missed" if rng.random() < 0.08 else "kept"
                things.append(Thing(name, paints, fate=fate, footprint_m=footprint, height_m=rng.uniform(0.03, 0.07)))
                break
    return things


def _stand_a_narrow_gap(rng):
    """Two things with a gap between them, and a third that is far too wide for it."""
    x, y, gap = rng.uniform(-0.1, 0.1), rng.uniform(0.05, 0.12), rng.uniform(0.03, 0.05)
    footprints = [(x - gap - 0.1, y, x - gap, y + 0.12), (x, y, x + 0.1, y + 0.12), (-0.07, -0.2, 0.08, -0.06)]
    return [
        Thing(name, (rng.choice(sorted(PAINTS)),), footprint_m=footprint, height_m=rng.uniform(0.03, 0.05))
        for name, footprint in zip(("sponge", "apple", "pot"), footprints, strict=True)
    ]


def gap_m(one, other):
    """Between two footprints; 0 if they meet."""
    return math.hypot(*(max(one[axis] - other[axis + 2], other[axis] - one[axis + 2], 0) for axis in (0, 1)))


def table_top(seed):
    rng = random.Random(f"table {seed}")
    size, pitch = (320, 220), math.radians(rng.uniform(42, 60))
    forward = np.array([0, math.cos(pitch), -math.sin(pitch)])
    camera = Camera(-0.8 * forward, np.array([[1, 0, 0], np.cross(forward, [1, 0, 0]), forward]), 290.0, size)
    rays = camera.rays(*np.meshgrid(np.arange(size[0]) + 0.5, np.arange(size[1]) + 0.5))
    things = _stand_a_narrow_gap(rng) if seed % 3 == 2 else _stand_cuboids(rng)
    depths = [(-0.7 - camera.position_m[2]) / rays[..., 2]]  # the floor
    for (x1, y1, x2, y2), bottom, top in [(TABLE_M, -0.03, 0), *((t.footprint_m, 0, t.height_m) for t in things)]:
        low, high = ((np.array(corner) - camera.position_m) / rays for corner in ((x1, y1, bottom), (x2, y2, top)))
        enters, leaves = np.minimum(low, high).max(-1), np.maximum(low, high).min(-1)
        depths.append(np.where(enters < leaves, enters, np.inf))
    nearest = np.argmin(depths, axis=0)
    for number, thing in enumerate(things, start=2):
        thing.pixels = nearest == number
    picture = Picture(f"table{seed}", size, things, table=nearest == 1, camera=camera)
    rows = _records(rng, picture, np.where(picture.table[..., None], WOOD, WALL).astype(np.uint8))
    depth_png = io.BytesIO()
    Image.fromarray((np.min(depths, axis=0) * 1000).round().astype(np.uint16)).save(depth_png, "PNG")
    intrinsics = (camera.focal_px, 0, size[0] / 2, 0, camera.focal_px, size[1] / 2, 0, 0, 1)
    rows["frames"] = [replace(rows["frames"][0], depth_png_mm=depth_png.getvalue(), intrinsics=intrinsics)]
    return _world(f"table{seed}", [(picture, rows)])


NAME_COUNTS = NameCounts(dict.fromkeys(NAMES, 200), dict.fromkeys(itertools.permutations(NAMES, 2), 10))


def turns_about(world, seed, **options):
    rows = questions_about(with_measurements(world.scene), Recipe(seed=seed), NAME_COUNTS, **options)
    return [row for row in rows if isinstance(row, Turn)]

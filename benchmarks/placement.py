"""Tries `placement_3d`, `free_space` and `depth` answers in the simulator. Needs the `simulator` extra.

python -m benchmarks.placement --first-seed 1000 --scenes 80, in the repository's root.
"""

import argparse
import random
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from groundmill.qa_templates.base import NameCounts
from groundmill.records import geometry
from groundmill.records.labels import Scene
from groundmill.records.turns import Turn
from groundmill.release.generate.questions import questions_about
from groundmill.release.recipe import Recipe
from groundmill.scoring.judge import LENGTH_TOLERANCE, length_cm, parse_coordinates
from groundmill.scoring.places import zones
from groundmill.scoring.queries import Query
from groundmill.scoring.scene_features import with_measurements
from groundmill.simulator.clutter import TABLE_END_X_M, Clutter, cluttered_table
from tests.support.putting_down import (
    centre_m,
    is_touching_more_than_the_table,
    middle_m,
    outline_m,
    poses_at,
    try_putting,
)

TRIED_PER_SCENE = {"placement_3d": 6, "free_space": 20, "nearer": 10, "distance": 10}
TRIED_PER_SCENE |= {f"fits {where}: {answer}": 2 for where in ("beside", "between") for answer in ("yes", "no")}
TURNED = "placement_3d, turned at random"  # more than the answer promises
SEARCH_STEP_M = 0.01
SEARCH_YAWS_DEG = range(0, 360, 45)


@dataclass(frozen=True)
class Answer:
    kind: str  # a key of TRIED_PER_SCENE
    object_ids: tuple[str, ...]  # the moved thing, if there is one, and then the references
    direction: str
    point: tuple[int, ...] = ()  # 0 to 1000
    distance_m: float = 0.0


def answers_about(scene: Scene) -> Iterator[Answer]:
    """As a release writes them, before it selects among them."""
    recipe = Recipe(families=("placement_3d", "free_space", "depth"))
    for turn in questions_about(with_measurements(scene), recipe, NameCounts()):
        if not isinstance(turn, Turn):
            continue
        query = Query.model_validate_json(turn.query)
        if query.ask == "distance":
            yield Answer("distance", turn.object_ids, query.ask, distance_m=length_cm(turn.answer) / 100)
        elif query.options:
            yield Answer("nearer", turn.object_ids, query.ask)
        elif where := query.where:
            if points := parse_coordinates(turn.answer, "point"):
                yield from (Answer(turn.family, turn.object_ids, where.kind, tuple(point)) for point in points)
            else:
                kind = f"fits {'between' if where.other else 'beside'}: {turn.answer}"
                yield Answer(kind, turn.object_ids, where.kind)


def has_room(clutter: Clutter, moved: int, direction: str, references: list[int]) -> bool:
    """Tries every position and yaw in the zone, measured on the true shapes, against the true collision shapes."""
    world = clutter.world
    start = world.pose(moved)
    radius_m = np.linalg.norm(outline_m(clutter, moved) - middle_m(clutter, moved), axis=1).max()
    positions_m = _zone(clutter, direction, references, radius_m)
    try:
        for pose in np.concatenate([poses_at(clutter, moved, positions_m, yaw_deg) for yaw_deg in SEARCH_YAWS_DEG]):
            world.set_pose(moved, pose)
            if not is_touching_more_than_the_table(clutter, moved):
                return True
        return False
    finally:
        world.set_pose(moved, start)


def _zone(clutter: Clutter, direction: str, references: list[int], radius_m: float) -> np.ndarray:
    first_m, last_m = middle_m(clutter, references[0]), middle_m(clutter, references[-1])
    steps_m = np.arange(-0.6, 0.6, SEARCH_STEP_M)
    offsets_m = np.stack(np.meshgrid(steps_m, steps_m), axis=-1).reshape(-1, 2)
    if direction == "between":
        length_m = np.linalg.norm(last_m - first_m)
        x, y = (last_m - first_m) / length_m
        along_m, across_m = offsets_m @ (x, y), np.abs(offsets_m @ (-y, x))
        inside = (along_m > 0) & (along_m < length_m) & (across_m < length_m / 5)
    else:
        x, y = clutter.camera.world_to_camera[0, :2]  # the viewer's right
        heading = np.array(zones.HEADINGS[direction]) @ [[x, y], [-y, x]]
        inside = offsets_m @ heading > np.linalg.norm(offsets_m, axis=1) * np.cos(np.radians(zones.CONE_DEG))
        gaps_m = cKDTree(outline_m(clutter, references[0])).query(first_m + offsets_m[inside])[0] - radius_m
        inside[inside.copy()] = gaps_m <= zones.REACH_M
    positions_m = first_m + offsets_m[inside]
    return positions_m[positions_m[:, 0] < TABLE_END_X_M - 0.03]


def _agrees_with_true_centres(clutter: Clutter, answer: Answer, thing_ids: list[int]) -> bool:
    centres_m = np.array([centre_m(clutter, each) for each in thing_ids])
    if answer.kind == "distance":  # a reply of the true distance must be scored as right
        true_m = np.linalg.norm(centres_m[0] - centres_m[1])
        return bool(abs(true_m - answer.distance_m) <= LENGTH_TOLERANCE * answer.distance_m)
    ranges_m = np.linalg.norm(centres_m - clutter.camera.position_m, axis=1)
    return (ranges_m.argmin() if answer.direction == "nearest" else ranges_m.argmax()) == 0


def outcome_of(clutter: Clutter, answer: Answer, turn_deg: float = 0.0) -> str:
    first, *others = (clutter.instance_ids[each] for each in answer.object_ids)
    if answer.kind in ("nearer", "distance"):
        return "right" if _agrees_with_true_centres(clutter, answer, [first, *others]) else "wrong"
    if not answer.point:
        return "right" if has_room(clutter, first, answer.direction, others) == answer.kind.endswith("yes") else "wrong"
    x_px, y_px = geometry.from_answer_scale(answer.point, clutter.scene.frames[0].size)
    if answer.kind == "free_space":  # it promises a bare surface, and no room
        shown = clutter.world.instances[clutter.instance_image[int(y_px), int(x_px)]].name
        return "right" if shown == "table" else "wrong"
    return try_putting(clutter, first, (x_px, y_px), turn_deg)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--scenes", type=int, default=80)
    arguments = parser.parse_args()
    outcomes: dict[str, Counter[str]] = defaultdict(Counter)
    scenes_with: Counter[str] = Counter()
    asking_s = 0.0
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.scenes):
        rng = random.Random(seed)
        with cluttered_table(seed) as clutter:
            started_s = time.process_time()
            answers = list(answers_about(clutter.scene))
            asking_s += time.process_time() - started_s
            for kind, limit in TRIED_PER_SCENE.items():
                given = [each for each in answers if each.kind == kind]
                scenes_with[kind] += bool(given)
                for answer in rng.sample(given, min(limit, len(given))):
                    outcome = outcome_of(clutter, answer)
                    outcomes[kind][outcome] += 1
                    if kind == "placement_3d":
                        outcomes[TURNED][outcome_of(clutter, answer, rng.uniform(0, 360))] += 1
                    if outcome not in ("rests", "right"):
                        labels = [clutter.world.instances[clutter.instance_ids[i]].name for i in answer.object_ids]
                        print(
                            f"seed {seed}: {kind}, {outcome}: {labels[0]} {answer.direction} {labels[1:]}", flush=True
                        )
    for kind, counts in outcomes.items():
        passed = counts["rests"] + counts["right"]
        print(
            f"{kind}: {passed} of {counts.total()} pass ({passed / counts.total():.1%}) {dict(counts)}; "
            f"{scenes_with[kind.partition(',')[0]]} of {arguments.scenes} scenes gave one"
        )
    print(f"{asking_s / arguments.scenes:.2f} s of CPU a scene to ask; {time.process_time():.0f} s in all")


if __name__ == "__main__":
    main()

"""An episode whose story is known, and the questions about the robot and time that any episode gives."""

from dataclasses import dataclass, replace

from PIL import Image

from groundmill.imaging import masks
from groundmill.lake.scenes import scenes_of
from groundmill.qa_templates.base import NameCounts
from groundmill.records.labels import (
    Contact,
    EpisodeLabels,
    GripperEvent,
    GripperSpan,
    Movement,
    RobotRegion,
    SceneObject,
    Track,
)
from groundmill.records.turns import Turn
from groundmill.release.generate.questions import questions_about
from groundmill.release.generate.views import scene_pairs
from groundmill.release.recipe import Recipe
from groundmill.scoring.context import SceneView
from tests.support.builders import box_mask, frame

EPISODE_FAMILIES = ("held_object", "gripper_state", "next_grasp", "goal", "tracking", "movement", "order")


@dataclass(frozen=True)
class Asked:
    turn: Turn
    view: SceneView


def scenes_and_pairs(labels):
    scenes = list(scenes_of(labels))
    return [*scenes, *scene_pairs(scenes)]


def asked_about(labels, seed=0, names=EPISODE_FAMILIES, **options):
    recipe = Recipe(seed=seed, families=names)
    return [
        Asked(turn, SceneView.of(scene, turn.frame_ids))
        for scene in scenes_and_pairs(labels)
        for turn in questions_about(scene, recipe, NameCounts(), **options)
        if isinstance(turn, Turn)
    ]


SIZE, TASK = (480, 360), "put the banana on the plate"
START, GRASP, CARRY, RELEASE, END = 0, 2, 3, 5, 7  # frame indices, and seconds
PLATE, CUP, BOWL = (320, 220, 440, 310), (200, 270, 250, 330), (20, 280, 90, 340)
LYING, LIFTED, PLACED = (60, 200, 130, 240), (170, 110, 240, 150), (345, 240, 415, 280)
BANANA = {START: LYING, GRASP: LYING, CARRY: LIFTED, RELEASE: PLACED, END: PLACED}
ARM = {START: (70, 0, 120, 130), GRASP: (70, 0, 120, 200), CARRY: (180, 0, 230, 110), RELEASE: (355, 0, 405, 240)}
ARM[END] = (355, 0, 405, 130)


def pick_and_place(task=TASK, size=SIZE, camera_moves=False, **boxes):
    """A model's labels of one episode. `boxes` adds or replaces objects: a box, or one for each frame that shows it.

    Each is its own track, and is labelled by its keyword less any digit. An object's id is like `banana 3`.
    """
    boxes = {"banana": BANANA, "plate": PLATE, "cup": CUP, "bowl": BOWL, "robot": ARM} | boxes
    labels = EpisodeLabels("story", "0")
    for index in BANANA:
        shown = frame(f"f{index}", image=Image.new("RGB", size, "grey"), instruction=task, frame_index=index)
        labels.frames.append(replace(shown, timestamp_s=float(index), camera_moves=camera_moves))
        for key, where in boxes.items():
            if box := where.get(index) if isinstance(where, dict) else where:
                object_id, is_thing, mask = f"{key} {index}", key != "robot", masks.encode(box_mask(box, size))
                each = SceneObject(object_id, shown.frame_id, key.rstrip("0123456789"), box, mask, 0.9, is_thing)
                labels.objects.append(each if is_thing else replace(each, kind="robot"))
                labels.tracks += [Track(shown.frame_id, object_id, key)] * is_thing
                labels.robot_regions += [RobotRegion(object_id)] * (not is_thing)
    labels.gripper_events = [GripperEvent("", "grasp", GRASP, GRASP), GripperEvent("", "release", RELEASE, RELEASE)]
    labels.gripper_spans = (
        GripperSpan(True, 0, 1.8),
        GripperSpan(False, 2.4, 4.8, is_shut=True),
        GripperSpan(True, 5.4, 7),
    )
    labels.movements = [Movement("front", "", GRASP, RELEASE, object_id="banana 0")]
    labels.contacts = [Contact(f"f{index}", f"robot {index}", f"banana {index}") for index in (GRASP, CARRY)]
    return labels

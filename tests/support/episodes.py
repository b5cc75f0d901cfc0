"""The questions about the robot and time that an episode's labels give."""

from dataclasses import dataclass

from groundmill.lake.scenes import scenes_of
from groundmill.qa_templates.base import NameCounts
from groundmill.records.labels import Turn
from groundmill.release.generate.questions import questions_about
from groundmill.release.generate.views import scene_pairs
from groundmill.release.recipe import Recipe
from groundmill.scoring.context import SceneView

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

"""Whichever object is rejected, each answer that is left was one before, and the same."""

import random
from dataclasses import fields, replace

import pytest

from groundmill.annotators.decide.rejections import apply_rejections
from groundmill.lake.scenes import scenes_of
from groundmill.qa_templates.registry import FAMILIES
from groundmill.records.labels import Coverage, EpisodeLabels, Scene, Track
from groundmill.records.review import Rejection
from groundmill.records.turns import Turn
from groundmill.release.generate.questions import questions_about
from groundmill.release.recipe import Recipe
from groundmill.scoring.asks import ask_of
from groundmill.scoring.context import SceneView, Unknown
from groundmill.scoring.queries import Query, query_from
from groundmill.scoring.scene_features import with_measurements
from tests.scoring.test_robot_and_time_simulated import true_labels
from tests.support.builders import frame, thing
from tests.support.episodes import EPISODE_FAMILIES, asked_about
from tests.support.random_scenes import NAME_COUNTS, collage, table_top
from tests.support.reviews import LEFT, RIGHT


def without(labels, *objects):
    after, said = replace(labels), {"reviewer": "ann", "reason": "", "rejected_at": ""}
    rows = [Rejection(o.object_id, "object", "", "", (o.frame_id,), **said, label=o.label, box=o.box) for o in objects]
    apply_rejections(after, rows)
    return after


def fault_in(turn, before, rejected):
    """`before` is a scene of the labels as they were."""
    ask, view = ask_of(query := query_from(turn.query)), SceneView.of(before, turn.frame_ids)
    if any(each.object_id in turn.object_ids for each in rejected):
        return "it cites the object"
    if isinstance(truth := ask.truth(query, view), Unknown):
        return f"it was not asked before: {truth.reason}"
    return ask.check(turn.answer, query, truth, view)


def test_in_random_scenes():
    shared = {each.name for each in fields(Scene)} & {each.name for each in fields(EpisodeLabels)}
    recipe, faults, families = Recipe(caps={"questions_per_family": 99}), [], set()
    for seed, world in enumerate([*map(collage, range(30)), table_top(0)]):
        labels = EpisodeLabels(**{name: getattr(world.scene, name) for name in shared - {"vocabulary"}})
        if not (kept := [each for each in labels.objects if each.kept]):
            continue
        rejected = [random.Random(seed).choice(kept)]
        before, after = (with_measurements(next(scenes_of(each))) for each in (labels, without(labels, *rejected)))
        turns = [each for each in questions_about(after, recipe, NAME_COUNTS) if isinstance(each, Turn)]
        faults += [(fault, turn) for turn in turns if (fault := fault_in(turn, before, rejected))]
        families |= {turn.family for turn in turns}
    assert faults == []
    assert len(families) > len(FAMILIES.keys() - EPISODE_FAMILIES) * 0.7


def in_role(labels, role):
    object_ids = {row.object_id for row in labels.roles if row.role == role}
    return [each for each in labels.objects if each.object_id in object_ids]


def faults_in_episode(labels, rejected):
    (whole, *_), asked = scenes_of(labels), asked_about(without(labels, *rejected))
    tables = {name: tuple(getattr(labels, name)) for name in ("frames", "objects", "coverage", "contacts", "roles")}
    arm_ids = tuple(each for scene in scenes_of(labels) for each in scene.arm_ids)
    before = replace(whole, **tables, tracks=tuple(labels.tracks), arm_ids=arm_ids)
    assert asked
    return {(each.turn.template, fault) for each in asked if (fault := fault_in(each.turn, before, rejected))}


@pytest.mark.parametrize("role", ["moved", "destination", "robot"])
def test_in_every_other_frame_of_an_episode(role):
    labels = true_labels(0)
    objects = [each for each in labels.objects if each.kind == "robot"] if role == "robot" else in_role(labels, role)
    assert objects and not faults_in_episode(labels, objects[::2])


def test_an_object_that_may_lie_in_its_receiver_is_not_said_to_be_outside():
    labels = true_labels(0)
    boxes, receivers = {each.frame_id: each.box for each in in_role(labels, "moved")}, in_role(labels, "destination")
    objects = [replace(o, box=boxes.get(o.frame_id, o.box)) if o in receivers else o for o in labels.objects]
    labels = replace(labels, objects=objects)
    assert not faults_in_episode(labels, in_role(labels, "destination"))


@pytest.mark.parametrize("is_twin", [False, True])
def test_what_lay_on_the_moved_object_may_still_have_gone_along(is_twin):
    labels = true_labels(0)
    riders = [
        replace(each, object_id=f"on {each.object_id}", label=each.label if is_twin else "coin")
        for each in in_role(labels, "moved")
    ]
    assert not faults_in_episode(replace(labels, objects=[*labels.objects, *riders]), riders)


def test_another_object_that_moved_too_is_not_forgotten():
    labels = true_labels(0)
    pushed = [
        replace(o, object_id=f"2 {o.object_id}", label="coin", box=beside(o.box)) for o in in_role(labels, "moved")
    ]
    tracks = [*labels.tracks, *(Track(each.frame_id, each.object_id, "coin") for each in pushed)]
    assert not faults_in_episode(replace(labels, objects=[*labels.objects, *pushed], tracks=tracks), pushed)


def beside(box):
    return box[0] + 200, box[1], box[2] + 200, box[3]


def test_an_instruction_that_fitted_two_objects_does_not_come_to_fit_one():
    instruction = "pick up the ball"
    objects = [thing("rubber ball", LEFT), thing("glass ball", RIGHT)]
    complete = Coverage("f", ("rubber ball", "glass ball"), "complete", 1)
    labels = EpisodeLabels("data", "0", [frame(instruction=instruction)], objects=objects, coverage=[complete])
    (scene,) = scenes_of(without(labels, objects[0]))
    query = Query(ask="point", role="moved", task=instruction)
    assert isinstance(ask_of(query).truth(query, SceneView.of(scene, ["f"])), Unknown)

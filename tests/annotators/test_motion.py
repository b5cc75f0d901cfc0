"""The witness on the simulator's episodes, where the truth is exact."""

import functools
from dataclasses import replace

import numpy as np
import pytest

from groundmill.annotators.decide.stage import Decide
from groundmill.annotators.motion.stage import find_motion
from groundmill.annotators.motion.tracks import agreement
from groundmill.errors import Unreadable
from groundmill.imaging import masks
from groundmill.lake.labels import StageCache
from groundmill.lake.scenes import read_scenes, scenes_of
from groundmill.qa_templates.base import NameCounts
from groundmill.records.labels import GripperEvent
from groundmill.records.turns import Turn
from groundmill.release.generate.questions import questions_about
from groundmill.release.recipe import Recipe
from groundmill.scoring.paths import even_points
from groundmill.scoring.scene_features import with_measurements
from groundmill.settings.workspace import Workspace
from groundmill.tasks.executors.stage_loop import StageLoop
from groundmill.tasks.planning.plan import stored_plan
from tests.support.lerobot_writer import write_lerobot
from tests.support.motion_fixtures import FRONT, SIDE, Episode
from tests.support.workspaces import WorkspaceDriver, stages_of

GRASP, RELEASE = 12, 28


@functools.cache
def seen(episode=0):
    """0 puts the banana on the plate, beside two oranges and a cup. 1 puts the apple in the bowl."""
    return Episode(episode, (FRONT, SIDE)).witnessed()


def true_name(instance, frame):
    return instance.name


def roles(episode, labels):
    named = {each.object_id: each.label for each in labels.objects if each.kept}
    return {(row.role, episode.instance_of[row.object_id].name, named[row.object_id]) for row in labels.roles}


def tracked_together(episode, labels):
    """The true things in each track that spans both cameras."""
    tracks = {}
    for row in labels.tracks:
        tracks.setdefault(row.track_id, []).append(row.object_id)
    spanning = [ids for ids in tracks.values() if len({each.split()[0] for each in ids}) == 2]
    return sorted(sorted(each.name for each in {episode.instance_of[i] for i in ids}) for ids in spanning)


@pytest.mark.parametrize(("number", "moved", "receiver"), [(0, "banana", "plate"), (1, "apple", "bowl")])
def test_the_instruction_names_what_moved_and_where_it_went_with_no_model(number, moved, receiver):
    episode = seen(number)
    labels = episode.decided()
    assert roles(episode, labels) == {("moved", moved, moved), ("destination", receiver, receiver)}
    rests = {row.object_id.split()[0]: masks.decode(row.rest) for row in labels.roles if row.rest}
    for camera in (FRONT, SIDE):
        truly = episode.ids(camera, -1) == episode.truth.moved_id
        assert (rests[camera] & truly).sum() / (rests[camera] | truly).sum() > 0.8
    touching = {(episode.instance_of[c.hand_id].kind, episode.instance_of[c.object_id].name) for c in labels.contacts}
    assert touching == {("robot", moved)}
    assert all(GRASP <= int(each.object_id.split()[1]) < RELEASE for each in labels.contacts)
    assert {episode.instance_of[each.object_id].kind for each in labels.objects if each.kind == "robot"} == {"robot"}


@pytest.mark.parametrize("number", [0, 1])
def test_a_followed_path_is_near_the_end_effectors(number):
    episode = seen(number)
    frames, paths = {each.frame_id: each for each in episode.labels.frames}, episode.decided().image_paths
    assert len(paths) >= 2
    for path in paths:
        frame = frames[path.frame_id]
        camera = episode.truth.cameras[frame.camera]
        projection = camera.intrinsics @ camera.world_to_camera[:3]
        scaled = episode.truth.end_effector_poses[frame.frame_index : RELEASE + 1, :3] @ projection[:, :3].T
        scaled += projection[:, 3]
        errors_px = np.linalg.norm(np.subtract(path.points, even_points(scaled[:, :2] / scaled[:, 2:], frame)), axis=1)
        assert errors_px.mean() < 0.04 * frame.width


def test_the_evidence_reaches_the_questions():
    scenes = [with_measurements(each) for each in scenes_of(seen().decided())]
    recipe = Recipe(families=["task_role", "destination", "contact", "trajectory", "cross_view"])
    turns = [each for scene in scenes for each in questions_about(scene, recipe, NameCounts())]
    assert {each.family for each in turns if isinstance(each, Turn)} == set(recipe.families)


def test_a_camera_that_is_knocked_still_finds_it_but_draws_no_path():
    episode = Episode(nudge_px=lambda index: 0 if index < 20 else 24).witnessed()
    labels = episode.decided()
    assert roles(episode, labels) == {("moved", "banana", "banana"), ("destination", "plate", "plate")}
    (rest,) = [masks.decode(row.rest) for row in labels.roles if row.rest]
    truly = seen().ids(FRONT, -1) == episode.truth.moved_id
    assert (rest & truly).sum() / (rest | truly).sum() > 0.7
    assert not labels.image_paths


@pytest.mark.parametrize("back_to", [0, GRASP - 1])
@pytest.mark.parametrize("number", [0, 1])
def test_after_a_failed_grasp_nothing_is_said(number, back_to):
    """The arm comes down and goes back empty: all the way, or only to hover over the thing."""
    episode = Episode(number, shown=lambda index: index if index <= GRASP else max(back_to, 2 * GRASP - index))
    labels = episode.witnessed().decided()
    assert [each.reason for each in labels.movements] == ["nothing_moved"]
    assert not (labels.roles or labels.contacts or labels.image_paths or any(each.kept for each in labels.objects))


def test_a_second_try_after_a_failed_grasp_counts():
    episode = Episode(shown=lambda index: (0, 4, 8, 10, 8, 4, 4, 6)[index] if index < 8 else index)
    failed = [GripperEvent("arm", "grasp", 3, 0.3), GripperEvent("arm", "release", 6, 0.6)]
    episode.labels.gripper_events = failed + episode.labels.gripper_events
    labels = episode.witnessed().decided()
    assert [each.reason for each in labels.movements] == ["nothing_moved", None]
    assert ("moved", "banana", "banana") in roles(episode, labels)


def test_a_thing_that_slips_out_on_the_way_has_no_destination():
    """It lies on the plate, and the arm is far away, long before the gripper opens."""
    episode = Episode(shown=lambda index: index if index <= GRASP else min(37, GRASP + 2 * (index - GRASP)))
    labels = episode.witnessed().decided()
    assert roles(episode, labels) == {("moved", "banana", "banana")}
    assert not (labels.image_paths or any(row.rest for row in labels.roles))


def only(*known):
    return lambda instance, frame: instance.name if instance.name in known else None


@pytest.mark.parametrize(
    ("instruction", "name_of"),
    [
        ("put the spoon on the plate", only("banana")),  # the models know better
        ("put the cup on the plate", only("cup")),  # it never moved
        ("put the banana in the cup", only("cup")),
        ("put the banana in the bowl", only("plate")),
        ("put the blue block on the plate", only()),
        ("put the bananas on the plate", only()),
        ("tidy up", only()),
    ],
)
def test_an_instruction_that_does_not_fit_names_nothing(instruction, name_of):
    episode = seen()
    labels = episode.decided(name_of, instruction)
    assert not (labels.roles or labels.image_paths)
    assert all(each.label == episode.instance_of[each.object_id].name for each in labels.objects if each.kept)


def test_picking_up_says_nothing_of_where_it_goes():
    labels = seen().decided(instruction="pick up the banana")
    assert roles(seen(), labels) == {("moved", "banana", "banana")}
    assert not (labels.image_paths or any(row.rest for row in labels.roles))


@pytest.mark.parametrize(
    ("said", "labelled"),
    [
        ({0: "cup", 28: "cup", 37: "apple"}, {"cup": 5}),
        ({0: "cup", 37: "apple"}, {}),
        ({0: "cup"}, {"cup": 1}),  # one opinion is no vote
    ],
)
def test_a_thing_is_named_once_by_vote(said, labelled):
    def name_of(instance, frame):
        return said.get(frame.frame_index) if (instance.name, frame.camera) == ("cup", SIDE) else None

    kept = [each.label for each in seen().decided(name_of, "tidy up").objects if each.kept]
    assert {name: kept.count(name) for name in kept} == labelled


def test_a_newly_named_thing_makes_its_twin_a_rival():
    episode = seen()
    first = min(each for each, instance in episode.instance_of.items() if instance.name == "orange")

    def name_of(instance, frame):
        return "orange" if instance is episode.instance_of[first] and frame.frame_index > 0 else None

    at_start = [e for e in episode.decided(name_of).objects if e.object_id.startswith(f"{FRONT} 0 ")]
    oranges = [each for each in at_start if episode.instance_of[each.object_id].name == "orange"]
    assert sorted((each.kept, each.other_names) for each in oranges) == [(False, ("orange",)), (True, ())]


def test_only_geometry_tells_two_oranges_apart_across_cameras():
    assert tracked_together(seen(), seen().decided(true_name)) == [["banana"], ["cup"], ["plate"]]
    episode = Episode(0, (FRONT, SIDE))
    episode.labels.gripper_events = []
    labels = episode.calibrated().witnessed().decided(true_name)
    assert ["orange"] in (together := tracked_together(episode, labels))
    assert together.count(["orange"]) == 2
    assert all(len(things) == 1 for things in together)


def test_looks_without_a_shared_name_match_nothing_across_cameras():
    def name_of(instance, frame):
        return {FRONT: "cup", SIDE: "apple"}[frame.camera] if instance.name == "cup" else None

    assert tracked_together(seen(), seen().decided(name_of, "tidy up")) == []


def test_agreement_counts_keyframes_and_cameras_apart():
    episode = seen()
    cups = {each: "cup" for each, instance in episode.instance_of.items() if instance.name == "cup"}
    side_0, side_37, front_0 = (
        next(e for e in cups if e.startswith(at)) for at in (f"{SIDE} 0", f"{SIDE} 37", f"{FRONT} 0")
    )
    assert agreement(episode.labels, cups)[side_0] == (1.0, 1.0)
    assert agreement(episode.labels, cups | {side_37: "apple", front_0: "apple"})[side_0] == (0.75, 0.0)
    assert agreement(replace(episode.labels, links=[]), cups) == {}


def test_a_damaged_video_costs_only_the_movement():
    class Damaged:
        def pictures(self, episode, camera, indices):
            return dict.fromkeys(indices, Unreadable("it is cut short"))

    labels = Episode().labels
    find_motion(Damaged(), labels)
    assert [each.reason for each in labels.movements] == ["unreadable"]
    assert labels.links


def test_a_lake_from_before_the_stage_is_decided_without_it_and_catches_up(tmp_path):
    mill = WorkspaceDriver(tmp_path / "workspace", write_lerobot(tmp_path / "discs"))
    job = mill.annotate_in_process(until="verify")
    older = [{stage: key for stage, key in each.stage_keys.items() if stage != "witness"} for each in job.plan]
    job.lake.adopt_plan([replace(each, stage_keys=keys) for each, keys in zip(job.plan, older, strict=True)])

    plan = stored_plan(job.lake, Workspace.open(mill.folder).settings)
    job.lake.adopt_plan(plan)
    StageLoop(job.lake).run_group([Decide(job.settings)], plan)
    scenes = list(read_scenes(StageCache(job.lake, plan), plan, images=False))
    assert all(scene.objects and not scene.tracks for scene in scenes) and scenes

    job.lake.adopt_plan(job.plan)
    assert {StageCache(job.lake, job.plan).stages_to_do(each) for each in job.plan} == {
        frozenset({"witness", "decide"})
    }
    StageLoop(job.lake).run_group(stages_of(job, "witness"), job.plan)
    StageLoop(job.lake).run_group([job.decide], job.plan)
    assert all(scene.tracks for scene in read_scenes(StageCache(job.lake, job.plan), job.plan, images=False))

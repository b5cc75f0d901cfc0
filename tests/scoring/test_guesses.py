"""No question rests on an unconfirmed guess, and the reason names the setting that brings it back."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from groundmill.annotators.keyframes.gripper_events import gripper_events
from groundmill.lake.scenes import scenes_of
from groundmill.qa_templates.base import NameCounts
from groundmill.records.labels import ArmPath, Contact, EpisodeLabels, GripperEvent, Guess, ImagePath, Looks, Role
from groundmill.records.turns import Turn, Unasked
from groundmill.release.generate.questions import questions_about
from groundmill.release.manifest import read_manifest
from groundmill.release.recipe import Recipe
from groundmill.release.report.funnel import EXPLANATIONS
from groundmill.scoring.asks import ask_of, resolve
from groundmill.scoring.context import SceneView, Truth, Unknown
from groundmill.scoring.guesses import why_unconfirmed
from groundmill.scoring.queries import Query, Referent, Relation
from tests.support.builders import frame, scene, thing
from tests.support.labelled_sets import opened
from tests.support.layout_writers import IS_OPEN, LENGTH, actions, each_frame, frames, write_aloha, write_hdf5
from tests.support.motion_fixtures import Episode
from tests.support.releases import build
from tests.support.workspaces import WorkspaceDriver

TASK = "put the cup on the plate"
CAMERA = {"intrinsics": (200.0, 0, 200, 0, 200, 100, 0, 0, 1), "world_to_camera": tuple(np.eye(4).ravel())}
ONE_HOLD = [GripperEvent("arm", "grasp", 3, 3.0), GripperEvent("arm", "release", 6, 6.0)]
TWO_HOLDS = [*ONE_HOLD, GripperEvent("arm", "grasp", 10, 10.0), GripperEvent("arm", "release", 14, 14.0)]


def episode(*guesses, at=0, events=TWO_HOLDS, **tables):
    """The arm goes from left to right, a metre from a calibrated camera."""
    poses = tuple((x, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0) for x in np.linspace(-0.9, 0.9, 16).tolist())
    seen = replace(frame(instruction=TASK, frame_index=at), timestamp_s=float(at), **CAMERA)
    arm_paths = [ArmPath("arm", tuple(map(float, range(16))), poses)]
    guessed = tuple(map(Guess, guesses))
    return EpisodeLabels("data", "0", [seen], gripper_events=events, arm_paths=arm_paths, guesses=guessed, **tables)


def outcomes(labels, family):
    rows = [row for each in scenes_of(labels) for row in questions_about(each, Recipe(families=[family]), NameCounts())]
    return {row.reason if isinstance(row, Unasked) else "asked" for row in rows}


@pytest.mark.parametrize(
    ("labels", "outcome"),
    [
        (episode(), "asked"),
        (episode("finger_position"), "finger_position_guessed"),
        (episode("polarity"), "polarity_guessed"),
        (episode("polarity", "frame_rate", events=[]), "asked"),  # a path to the end needs no grasp
        (episode("polarity", events=ONE_HOLD), "polarity_guessed"),
        (episode("polarity", events=ONE_HOLD, roles=[Role("f", "o", "moved")]), "asked"),
        (episode("polarity", roles=[Role("f", "o", "moved")]), "polarity_guessed"),
        (episode("polarity", image_paths=[ImagePath("later", "", "release", ())]), "asked"),
        (episode("frame_rate"), "asked"),
        (episode("frame_rate", at=6), "frame_rate_guessed"),
        (episode("colour_order", "depth_unit", at=6), "asked"),
    ],
)
def test_a_grippers_path(labels, outcome):
    assert outcomes(labels, "trajectory") == {outcome}


def test_the_first_hold_is_the_same_at_any_rate_and_a_later_one_is_not(tmp_path):
    closed_twice = np.r_[IS_OPEN[:-3], 0, 0, 0]
    write_hdf5(tmp_path / "0.h5", {"action": actions(gripper=closed_twice), "rgb": frames(0)})
    found = [gripper_events(opened(tmp_path, fps=fps).read("0")) for fps in (1, 100)]
    assert [[event.frame_index for event in events] for events in found] == [[6, 14, 17], [6, 14]]


def test_a_contact_needs_a_polarity_that_was_seen():
    robot, cup = thing("robot", (0, 0, 50, 50), kind="robot", kept=False), thing("cup", (60, 60, 100, 100))
    held = {"objects": [robot, cup], "contacts": [Contact("f", robot.object_id, cup.object_id)]}
    assert outcomes(episode("polarity", **held), "contact") == {"polarity_guessed", "no_evidence"}
    assert outcomes(episode("polarity", events=ONE_HOLD, **held), "contact") == {"asked", "no_evidence"}


def asked_of_the_simulator(events=None):
    filmed = Episode()
    filmed.labels.gripper_events = events or filmed.labels.gripper_events
    labels = replace(filmed.witnessed().decided(), guesses=(Guess("polarity"),))
    recipe = Recipe(families=["task_role", "destination", "contact", "trajectory"])
    rows = [row for each in scenes_of(labels) for row in questions_about(each, recipe, NameCounts())]
    return [row for row in rows if isinstance(row, Turn)]


def test_the_witness_confirms_a_right_polarity_and_its_path_is_asked_of_the_object():
    turns = asked_of_the_simulator()
    assert {each.family for each in turns} == {"task_role", "destination", "contact", "trajectory"}
    for turn in (each for each in turns if each.family == "trajectory"):
        assert turn.template == "trajectory.carried"
        assert "centre" in turn.question and "object" in turn.question


def test_a_polarity_the_wrong_way_round_gives_no_contact_or_path():
    grasp, release = Episode().labels.gripper_events
    closes_at_the_release = [replace(release, kind="grasp")]
    opens_on_the_way = [GripperEvent(grasp.arm, "grasp", grasp.frame_index - 3, 1.0), replace(grasp, kind="release")]
    for events in (closes_at_the_release, [*opens_on_the_way, *closes_at_the_release]):
        assert {each.family for each in asked_of_the_simulator(events)}.isdisjoint({"contact", "trajectory"})


def test_the_carried_things_path_is_no_answer_about_the_gripper():
    carried = ImagePath("f", "", "release", tuple((10.0 * step, 50.0) for step in range(8)))
    (found,) = scenes_of(EpisodeLabels("data", "0", [frame(instruction=TASK)], image_paths=[carried]))
    view, asked = SceneView(found, found.frames), {"ask": "path", "task": TASK, "until": "release"}
    assert resolve(Query(**asked), view) == Unknown("no_evidence")
    assert resolve(Query(**asked, role="moved"), view).path == carried.points


def coloured(*things, instruction="", camera="front"):
    objects = [thing(name, (60 * n, 0, 60 * n + 50, 50)) for n, (name, _) in enumerate(things)]
    looks = tuple(Looks(each.object_id, colour, (colour,)) for each, (_, colour) in zip(objects, things, strict=True))
    guessed = {"looks": looks, "guesses": (Guess("colour_order", camera),)}
    found = replace(scene(*objects), frames=(frame(instruction=instruction),), **guessed)
    return SceneView(found, found.frames)


@pytest.mark.parametrize(
    ("view", "is_asked"),
    [
        (coloured(("cup", "red")), False),
        (coloured(("cup", "red"), camera="wrist"), True),
        (coloured(("cup", "red"), ("banana", "yellow")), True),
        (coloured(("cup", "red"), ("banana", "blue")), False),
        (coloured(("cup", "red"), ("banana", "yellow"), ("carrot", "blue")), False),
        (coloured(("cup", "red"), instruction="pick up the red cup"), True),
        (coloured(("cup", "red"), instruction="pick up the blue cup"), False),
        (coloured(("cup", "red"), ("cup", "blue"), instruction="pick up the red cup"), False),
    ],
)
def test_a_colour_is_asked_where_the_image_confirms_the_order(view, is_asked):
    found = resolve(Query(ask="box", name="cup", attribute="red"), view)
    assert isinstance(found, Truth) if is_asked else found == Unknown("colour_order_guessed")


def test_what_a_swap_would_not_change_is_asked():
    view = coloured(("cup", "white"), ("orange", "blue"), ("red block", "red"))
    for referent in ({"name": "cup", "attribute": "white"}, {"name": "orange"}):
        assert isinstance(resolve(Query(ask="box", **referent), view), Truth)
    assert resolve(Query(ask="box", name="red block"), view) == Unknown("colour_order_guessed")


@pytest.mark.parametrize(
    ("name", "depth_m", "reason"),
    [
        ("cup", 0.5, None),
        ("cup", 2.0, "depth_unit_guessed"),
        ("cup", 0.05, "depth_unit_guessed"),
        ("toy", 0.5, "depth_unit_guessed"),
    ],
)
def test_a_place_is_asked_where_a_things_size_confirms_the_unit_of_depth(name, depth_m, reason):
    shown = thing(name, (100, 80, 140, 120))  # 10 cm across at half a metre
    Image.new("I;16", (400, 200)).save(depth := io.BytesIO(), "PNG")
    found = replace(
        scene(shown),
        frames=(replace(frame(), depth_png_mm=depth.getvalue(), **CAMERA),),
        looks=(Looks(shown.object_id, centre_m=(0, 0, depth_m)),),
        guesses=(Guess("depth_unit", "front"),),
    )
    view, beside = SceneView(found, found.frames), Relation(kind="left_of", reference=Referent(name=name))
    spot, nearest = Query(ask="free_spot", where=beside), Query(ask="box", name=name, position={"side": "near"})
    assert why_unconfirmed(spot, Truth(references=(shown,)), view, ask_of(spot).assumes(spot)) == reason
    assert why_unconfirmed(nearest, Truth((shown,)), view, ask_of(nearest).assumes(nearest)) is None


LAYOUT = {
    "episodes": "*.h5",
    "cameras": {"top": {"pictures": "top", "depth": "depth"}},
    "signals": ["action"],
    "poses": {"arm": {"position": "pose[0:3]", "quaternion_xyzw": "pose[3:7]"}},
}
WITH_UNIT = LAYOUT | {"cameras": {"top": {"pictures": "top", "depth": "depth", "depth_unit_m": 0.001}}}


def write_bare_arrays(folder):
    pixels = frames(0)
    arrays = {"top": pixels, "depth": np.ones(pixels.shape[:3], np.uint16), "pose": each_frame([0, 0, 1, 0, 0, 0, 1])}
    write_hdf5(folder / "0.h5", arrays | {"action": actions()})
    return folder


@pytest.mark.parametrize(
    ("about", "name", "setting"),
    [
        ("polarity", "high_means_open", {"high_means_open": True}),
        ("frame_rate", "fps", {"fps": 10}),
        ("colour_order", "bgr_cameras", {"bgr_cameras": []}),
        ("finger_position", "wrist_to_fingers_m", {"wrist_to_fingers_m": [0, 0, 0]}),
        ("depth_unit", "depth_unit_m", {"layout": WITH_UNIT}),
    ],
)
def test_the_one_setting_that_a_reason_names_settles_its_guess(tmp_path, about, name, setting):
    guessing, told = (
        opened(write_bare_arrays(tmp_path / str(len(s))), **{"layout": LAYOUT} | s) for s in ({}, setting)
    )
    assert len(guessing.guesses) == 5
    assert [each.about for each in guessing.guesses if each not in told.guesses] == [about]
    assert f"`{name}`" in EXPLANATIONS[f"{about}_guessed"]
    assert (told.identity == guessing.identity) or about == "frame_rate"  # so nothing is annotated again


def test_the_setting_moves_poses_to_the_fingers(tmp_path):
    source = opened(write_bare_arrays(tmp_path), layout=LAYOUT, wrist_to_fingers_m=[0, 0, 0.2])
    assert source.read("0").poses["arm"][0, :3].tolist() == [0, 0, 1.2]


@pytest.mark.parametrize(("storage", "cameras"), [("raw", set()), ("padded", {"cam_high", "cam_left_wrist"})])
def test_a_swap_that_only_the_family_suggests_is_a_guess(tmp_path, storage, cameras):
    write_aloha(tmp_path / "episode_0.hdf5", 0, storage)
    assert set(opened(tmp_path).guesses) == {Guess("colour_order", camera) for camera in cameras}


def test_a_drafted_polarity_is_not_saved_as_if_the_user_had_set_it(tmp_path):
    joints = {f"arm_j{number}": np.linspace(0, 1, LENGTH) for number in range(1, 6)} | {"arm_j6": 1 - IS_OPEN}
    write_hdf5(tmp_path / "0.h5", joints | {"rgb": frames(0)})
    added = opened(tmp_path, **opened(tmp_path).reader.drafted_settings)
    assert [each.high_means_open for each in added.grippers] == [True]
    assert Guess("polarity") in added.guesses


def test_a_releases_funnel_names_the_setting_and_the_setting_brings_the_questions_back(tmp_path):
    write_hdf5(tmp_path / "data/0.h5", {"top": frames(0), "action": actions()})
    listed = {"name": "arrays", "path": str(tmp_path / "data")}
    mill = WorkspaceDriver(
        tmp_path / "workspace", datasets=[listed], keyframes={"budget": 1}, decide={"rename": {"banana": "toy"}}
    )
    before = mill.annotate_in_process().plan
    funnel = read_manifest(build(mill, families=["attribute", "attribute_existence"])).funnel.questions
    (drop,) = [each for each in funnel.drops if each.reason == "colour_order_guessed"]
    assert "`bgr_cameras`" in drop.detail

    mill.configure(datasets=[listed | {"bgr_cameras": []}])
    job = mill.scanned_job()
    assert [each.stage_keys for each in job.plan] == [each.stage_keys for each in before]
    job.lake.adopt_plan(job.plan)
    after = read_manifest(build(mill, families=["attribute", "attribute_existence"])).funnel.questions
    assert "colour_order_guessed" not in {each.reason for each in after.drops}
    assert after.total == funnel.total


@pytest.mark.parametrize(
    ("name", "guessed"),
    [
        ("bridge-640-mp4-json", {"finger_position"}),  # which costs nothing, as these three have no calibration
        ("droid-3view-mp4-json", {"finger_position"}),
        ("lerobot-v30-droid", {"finger_position"}),
        ("lerobot-v21-g1-inspire", set()),
        ("dualarm-3view-table-cleanup", set()),
        ("lerobot-v21-cr5-banana", {"polarity"}),
    ],
)
def test_what_is_guessed_about_the_real_recordings(shared_data, name, guessed):
    assert {each.about for each in opened(shared_data / "robot" / name).guesses} == guessed

"""Questions about the robot and time on an episode whose story is known, and each doubt that stops one."""

from dataclasses import replace

import pytest

from groundmill.imaging import masks
from groundmill.lake.scenes import scenes_of
from groundmill.records.labels import Grasp, GripperEvent, GripperSpan, Guess
from groundmill.release.generate.views import pair_of, scene_pairs
from groundmill.scoring.asks import ask_of
from groundmill.scoring.context import SceneView, Unknown
from groundmill.scoring.queries import Query
from groundmill.scoring.referents import mark_of
from tests.support.builders import box_mask
from tests.support.episodes import (
    ARM,
    BANANA,
    CARRY,
    CUP,
    END,
    GRASP,
    LYING,
    PLACED,
    PLATE,
    RELEASE,
    SIZE,
    START,
    asked_about,
    pick_and_place,
)

ELSEWHERE = (130, 300, 190, 340)
BUSY = "gripper_in_motion"


def answer(labels, name, *indices, marked="banana"):
    """The id of the answer's object, its words, or the reason for not asking."""
    views = [SceneView(scene, scene.frames) for scene in scenes_of(labels) if scene.frames[0].frame_index in indices]
    view = SceneView.of(pair_of(*views) if len(views) == 2 else views[0].scene, [f"f{index}" for index in indices])
    fields = {"task": view.frame.instruction} if name.startswith(("next", "goal", "first")) else {}
    if name.startswith("later"):
        fields = {"mark": mark_of(view.first.by_track[marked], view)}
    ask = ask_of(query := Query(ask=name, **fields))
    truth = ask.truth(query, view)
    written = truth if isinstance(truth, Unknown) else ask.write(query, truth, view)
    if isinstance(written, Unknown):
        return written.reason
    return truth.objects[0].object_id if written.startswith("[") else written


def changed(labels, object_id, **fields):
    objects = [replace(each, **fields) if each.object_id == object_id else each for each in labels.objects]
    return replace(labels, objects=objects)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("held", ["none", BUSY, "banana 3", BUSY, "none"]),
        ("gripper_open", ["yes", BUSY, "no", BUSY, "yes"]),
        ("next_grasp", ["banana 0", BUSY, BUSY, BUSY, "grasp_not_seen"]),
        ("next_grasp_or_none", ["banana 0", BUSY, BUSY, BUSY, "none"]),
        ("goal_holds", ["no", "no", "no", BUSY, "yes"]),
    ],
)
def test_each_keyframe(name, expected):
    assert [answer(pick_and_place(), name, index) for index in BANANA] == expected


@pytest.mark.parametrize(
    ("indices", "later_point", "moved_or_none", "first_is_earlier"),
    [
        ((START, GRASP), "has_not_moved", "none", "order_unclear"),
        ((START, CARRY), "banana 3", "banana 3", "yes"),
        ((START, END), "banana 7", "banana 7", "yes"),
        ((CARRY, RELEASE), "banana 5", "banana 5", "yes"),
        ((RELEASE, END), "has_not_moved", "none", "order_unclear"),
        ((END, START), "no_evidence", "no_evidence", "no"),
        ((CARRY, GRASP), "no_evidence", "no_evidence", "no"),
    ],
)
def test_each_pair(indices, later_point, moved_or_none, first_is_earlier):
    found = [answer(pick_and_place(), name, *indices) for name in ("later_point", "moved_or_none", "first_is_earlier")]
    assert found == [later_point, moved_or_none, first_is_earlier]


SECOND_GRASP = [GripperEvent("", "grasp", 6, 6.0)]


@pytest.mark.parametrize(
    ("story", "question", "expected"),
    [
        # The gripper must be in view.
        ({"robot": {}}, ("held", START), "gripper_not_in_view"),
        ({"robot": {}}, ("held", CARRY), "gripper_not_in_view"),
        ({"robot": ARM | {START: (70, 0, 120, 20)}}, ("gripper_open", START), "gripper_not_in_view"),
        ({"robot": ARM | {START: (0, 0, 120, 130)}}, ("gripper_open", START), "gripper_not_in_view"),
        ({"camera_moves": True}, ("held", START), "gripper_not_in_view"),
        ({"banana": BANANA | {CARRY: None}}, ("held", CARRY), "grasp_not_seen"),
        # The instruction must name the one object that was taken.
        ({"task": "put the cup on the plate"}, ("next_grasp", START), "grasp_not_seen"),
        ({"task": "put the cup on the plate"}, ("goal_holds", END), "grasp_not_seen"),
        ({"task": "tidy up"}, ("next_grasp", START), "instruction_unclear"),
        ({"task": "pick up the banana"}, ("next_grasp", START), "banana 0"),
        ({"banana2": ELSEWHERE}, ("next_grasp", START), "set_not_known_complete"),
        # A goal must be seen to hold, or not to.
        ({"task": "put the banana next to the plate"}, ("goal_holds", END), "instruction_unclear"),
        ({"task": "put the banana in the bowl"}, ("goal_holds", END), "relation_unclear"),
        ({"banana": BANANA | {END: ELSEWHERE}}, ("goal_holds", END), "relation_unclear"),
        ({"banana": BANANA | {END: ELSEWHERE}}, ("first_is_earlier", START, END), "relation_unclear"),
        ({"banana": BANANA | {END: (345, 170, 415, 270)}}, ("goal_holds", END), "yes"),  # it stands up above the plate
        ({"banana": BANANA | {CARRY: PLACED}}, ("goal_holds", CARRY), "relation_unclear"),
        ({"plate": {START: PLATE}}, ("goal_holds", END), "instruction_unclear"),
        ({"banana": BANANA | {CARRY: LYING}}, ("first_is_earlier", START, CARRY), "order_unclear"),
        # Exactly one object has moved, and a grasp explains it.
        ({"camera_moves": True}, ("moved", START, END), "camera_moves"),
        ({"cup": {START: CUP, END: ELSEWHERE}}, ("moved", START, END), "movement_unclear"),
        ({"cup": {START: CUP, GRASP: ELSEWHERE}}, ("moved_or_none", START, GRASP), "grasp_not_seen"),
        ({"banana": BANANA | {END: (90, 200, 160, 240)}}, ("moved_or_none", START, END), "movement_unclear"),
        ({"banana": BANANA | {END: None}}, ("moved_or_none", START, END), "has_not_moved"),
        ({"grape": {START: (70, 205, 110, 235)}}, ("moved", START, END), "movement_unclear"),
        # A twin matters unless it is seen to stay where it is.
        ({"banana2": ELSEWHERE}, ("later_point", START, END), "banana 7"),
        ({"banana2": {END: ELSEWHERE}}, ("later_point", START, END), "possible_rival"),
        ({"banana2": ELSEWHERE, "camera_moves": True}, ("later_point", START, END), "possible_rival"),
        # Fingers hide part of a box.
        ({}, ("later_box", START, END), "banana 7"),
        ({}, ("later_box", START, CARRY), "partly_hidden"),
        ({}, ("moved_box", START, RELEASE), "partly_hidden"),
    ],
)
def test_another_story(story, question, expected):
    assert answer(pick_and_place(**story), *question) == expected


def test_a_tracker_that_slips_to_another_object_is_not_believed():
    slipped = pick_and_place(cup={START: CUP, END: ELSEWHERE})
    assert answer(slipped, "later_point", START, END, marked="cup") == "grasp_not_seen"


def test_a_mask_with_a_stray_piece_gives_a_point_but_no_box():
    stray = masks.encode(box_mask(PLACED, SIZE) | box_mask((420, 285, 445, 305), SIZE))
    labels = changed(pick_and_place(), "banana 7", mask=stray, box=masks.bounding_box(stray))
    assert [answer(labels, name, START, END) for name in ("moved", "moved_box")] == ["banana 7", "partly_hidden"]


@pytest.mark.parametrize(("label", "expected"), [("banana", "possible_rival"), ("lemon", "banana 0")])
def test_a_doubtful_region_is_a_twin_only_if_it_may_go_by_the_name(label, expected):
    labels = changed(pick_and_place(), "bowl 0", label=label, kept=False, drop_reason="low_confidence")
    assert answer(labels, "next_grasp", START) == expected


def test_a_grasp_that_nobody_saw_may_have_moved_anything():
    labels = pick_and_place()
    labels.gripper_events += SECOND_GRASP
    assert next(scenes_of(labels)).grasps == (Grasp("", 2, 5, ("banana",)), Grasp("", 6, None, ()))
    assert answer(labels, "moved", START, END) == "grasp_not_seen"
    assert answer(labels, "moved_or_none", RELEASE, END) == "has_not_moved"


def test_a_gripper_that_starts_closed_is_not_taken_to_be_empty():
    labels = replace(pick_and_place(), gripper_spans=(GripperSpan(False, 0, 0.5, is_shut=True),))
    assert [answer(labels, name, START) for name in ("gripper_open", "held")] == ["no", "grasp_not_seen"]


def test_a_gripper_that_stops_half_way_is_closed_only_if_it_is_seen_to_grip():
    labels = replace(pick_and_place(), gripper_spans=(GripperSpan(False, 0, 4),))
    assert [answer(labels, "gripper_open", index) for index in (START, CARRY)] == ["grasp_not_seen", "no"]


def test_nothing_rests_on_a_guess_about_which_way_the_gripper_opens():
    labels = replace(pick_and_place(), guesses=(Guess("polarity"),), contacts=[])
    assert {each.turn.family for each in asked_about(labels)} == {"tracking"}


def test_a_box_is_given_in_the_first_image_and_answered_in_the_second():
    asked = [each.turn for seed in range(4) for each in asked_about(pick_and_place(), seed, ["tracking"])]
    turn = next(each for each in asked if each.template == "tracking.box" and each.frame_ids == ("f3", "f7"))
    assert "[354, 306, 500, 417]" in turn.question
    assert turn.answer == "[719, 667, 865, 778]"


def test_only_frames_of_one_camera_are_paired():
    labels = pick_and_place()
    labels.frames = [replace(each, camera="side") if each.frame_index == CARRY else each for each in labels.frames]
    pairs = {tuple(frame.frame_index for frame in scene.frames) for scene in scene_pairs(list(scenes_of(labels)))}
    assert pairs == {(0, 2), (0, 5), (0, 7), (2, 5), (2, 7), (5, 7)}


def test_an_ask_that_would_ignore_a_name_refuses_it():
    with pytest.raises(ValueError, match="held takes no description"):
        ask_of(Query(ask="held", name="cup"))


@pytest.mark.parametrize(
    ("shown_in", "expected"),
    [(BANANA, ["yes", "no", "none", "banana 3"]), ((START, CARRY), ["gripper_not_in_view"] * 4)],
    ids=["its own fingers", "something that passes by"],
)
def test_a_wrist_camera_must_see_fingers_wherever_it_goes(shown_in, expected):
    labels = replace(pick_and_place(camera_moves=True, robot=dict.fromkeys(shown_in, ARM[CARRY])), contacts=[])
    labels.objects = [replace(each, label="gripper") if each.kind == "robot" else each for each in labels.objects]
    assert [answer(labels, name, index) for name in ("gripper_open", "held") for index in (START, CARRY)] == expected


def test_an_object_that_stays_put_was_not_carried():
    assert answer(pick_and_place(banana=LYING), "held", CARRY) == "grasp_not_seen"


def test_an_object_must_be_large_enough_to_see_in_both_frames():
    asked = asked_about(pick_and_place(banana=BANANA | {CARRY: (170, 110, 185, 125)}), names=["tracking", "movement"])
    assert {frame_id for each in asked for frame_id in each.turn.frame_ids} == {"f0", "f2", "f5", "f7"}

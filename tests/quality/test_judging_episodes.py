"""Answers about the robot and time against labelled keyframes."""

from collections import defaultdict
from dataclasses import replace

import pytest

from groundmill.quality.judge_episode_answers import judge_episode_turn
from groundmill.quality.truth import FrameTruth
from tests.support.episodes import BANANA, CUP, END, EPISODE_FAMILIES, LYING, asked_about, pick_and_place

GRIPPER = dict(zip(BANANA, ("open", "holding", "holding", "open", "open"), strict=True))


def truths_of(story, **fields):
    return {
        frame.frame_id: replace(
            FrameTruth(
                objects=[each for each in story.objects if each.frame_id == frame.frame_id and each.kept],
                coverage=[],
                covered_everywhere=frozenset({"banana"}),
                gripper=GRIPPER[frame.frame_index],
                held_ids=(f"banana {frame.frame_index}",) * (GRIPPER[frame.frame_index] == "holding"),
                task_done=frame.frame_index == END,
            ),
            **fields,
        )
        for frame in story.frames
    }


@pytest.fixture(scope="module")
def asked():
    return [each for seed in range(3) for each in asked_about(pick_and_place(), seed)]


def verdicts(asked, truths):
    found = defaultdict(set)
    for each in asked:
        found[each.turn.family].add(judge_episode_turn(each.turn, each.view, [truths[f] for f in each.turn.frame_ids]))
    return dict(found)


def test_true_answers_are_right(asked):
    assert verdicts(asked, truths_of(pick_and_place())) == {family: {True} for family in EPISODE_FAMILIES}


def test_any_other_answer_is_wrong(asked):
    def wrong(turn):
        opposite = {"yes": "no", "no": "yes", "none": "[[470, 830]]", "A": "B"}.get(turn.answer)
        return opposite or {"choice": "A", "box": "[417, 750, 521, 917]", "point": "[[470, 830]]"}[turn.answer_form]

    spoiled = [replace(each, turn=replace(each.turn, answer=wrong(each.turn))) for each in asked]
    assert verdicts(spoiled, truths_of(pick_and_place())) == {family: {False} for family in EPISODE_FAMILIES}


def test_boxes_alone_do_not_judge_the_gripper_or_the_goal(asked):
    found = verdicts(asked, truths_of(pick_and_place(), gripper=None, held_ids=(), task_done=None))
    assert [family for family in EPISODE_FAMILIES if found[family] == {None}] == [
        "held_object",
        "gripper_state",
        "goal",
    ]
    assert not any(False in each for each in found.values())


def test_it_is_wrong_to_ask_about_a_movement_that_never_happened(asked):
    of_a_change = [each for each in asked if each.turn.answer != "none"]
    found = verdicts(of_a_change, truths_of(pick_and_place(banana=LYING)))
    assert [found[family] for family in ("tracking", "movement", "order")] == [{False}] * 3


def test_it_is_wrong_to_name_one_of_two_that_moved(asked):
    truths = truths_of(pick_and_place(cup=dict.fromkeys(BANANA, CUP) | {END: (130, 300, 190, 340)}))
    assert verdicts([each for each in asked if each.view.frame.frame_index == END], truths)["movement"] == {False}

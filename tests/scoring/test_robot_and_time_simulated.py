"""Questions about the robot and time, judged by the simulator's own masks and poses."""

import functools
import json
from collections import defaultdict

import numpy as np
import pytest

from groundmill.evaluation.own_questions import score_reply, truth_of
from groundmill.qa_templates.registry import FAMILIES, wordings_of
from groundmill.records.labels import EpisodeLabels
from groundmill.scoring.judge import EVAL
from groundmill.settings.schema import DatasetSettings
from groundmill.simulator.truth import DEMO_DATASET, load_truth
from groundmill.sources import open_source
from tests.support.episodes import EPISODE_FAMILIES, asked_about

TEMPLATES = list(wordings_of(FAMILIES[name] for name in EPISODE_FAMILIES))


@functools.cache
def true_labels(episode):
    labels = EpisodeLabels("sim", str(episode))
    open_source(DatasetSettings(name="sim", path=str(DEMO_DATASET), format="simulator")).import_into(labels)
    return labels


@functools.cache
def instance_ids(episode, camera):
    return load_truth()[episode].read_masks(camera)


@pytest.fixture(scope="module")
def asked():
    return [each for episode in (0, 1) for seed in range(3) for each in asked_about(true_labels(episode), seed)]


def instance_at(numbers, episode, frame):
    """Under a point, or with just that box. None for a box that fits nothing."""
    ids = instance_ids(episode, frame.camera)[frame.frame_index]
    pixels = np.array(numbers).ravel().reshape(-1, 2) * frame.size / 1000
    if len(pixels) == 1:
        return ids[int(pixels[0, 1]), int(pixels[0, 0])]
    extents = {number: np.argwhere(ids == number)[:, ::-1] for number in np.unique(ids)}
    return next((n for n, at in extents.items() if np.abs([at.min(0), at.max(0) + 1] - pixels).max() <= 1), None)


def said_and_true(turn, view):
    episode, query = int(view.scene.episode), json.loads(turn.query)
    truth, first, last = load_truth()[episode], view.frames[0].frame_index, view.frame.frame_index
    said = turn.answer
    if "options" in query:
        (said,) = query["options"]["ABCDEF".index(said)].values()
    elif said.startswith("["):
        said = instance_at(json.loads(said), episode, view.frame)
    is_held, moved = truth.grasp_frame <= last < truth.release_frame, truth.instances[truth.moved_id]
    travel_m = {number: np.linalg.norm(at[last, :3] - at[first, :3]) for number, at in truth.object_poses.items()}
    match turn.family, "options" in query:
        case "held_object", True:
            return said, moved.name if is_held else "nothing"
        case "held_object", False:
            return said, truth.moved_id if is_held else "none"
        case "gripper_state", _:
            return said, "no" if is_held else "yes"
        case "next_grasp", _:
            return said, truth.moved_id if last < truth.grasp_frame else "none" if not is_held else "not to be asked"
        case "goal", _:
            return said, "yes" if last >= truth.release_frame else "no"
        case "tracking", _:
            return said, instance_at(query["mark"]["box"], episode, view.frames[0])
        case "movement", _:
            (elsewhere,) = [number for number, length_m in travel_m.items() if length_m > 0.02] or ["none"]
            return said, elsewhere
    assert travel_m[truth.moved_id] > 0.05, "the images do not show their order"
    in_order = ("yes", "the first image") if first < last else ("no", "the second image")
    return said, in_order["options" in query]


@pytest.mark.parametrize("template", TEMPLATES)
def test_the_simulator_agrees(template, asked):
    verdicts = [(*said_and_true(each.turn, each.view), each.turn) for each in asked if each.turn.template == template]
    assert verdicts
    assert [each for each in verdicts if each[0] != each[1]] == []


def test_a_question_with_two_answers_gets_both_in_the_same_words(asked):
    answers = defaultdict(set)
    for each in asked:
        if each.turn.template.endswith(("yes_no", "_or_none")) and each.view.scene.episode == "0":
            answers[each.turn.template, each.turn.query].add(each.turn.answer in ("no", "none"))
    assert len(answers) == 6
    assert [question for question, sides in answers.items() if len(sides) < 2] == []


def test_an_answer_passes_the_audit_and_scores_and_no_other_does(asked):
    for each in asked[::5]:
        (ask, query, truth), answer = truth_of(each.turn, each.view), each.turn.answer
        opposite = {"yes": "no", "no": "yes", "none": "[[500, 500]]", "A": "B", "B": "A", "C": "A", "D": "A"}
        wrong = opposite.get(answer) or ("[1, 1, 30, 30]" if ask.form == "box" else "[[5, 5]]")
        key = ask.key(query, truth, each.view, EVAL)
        assert [score_reply(key, reply).metrics["score"] for reply in (answer, wrong)] == [1, 0], each.turn
        assert [not ask.check(reply, query, truth, each.view) for reply in (answer, wrong)] == [True, False]

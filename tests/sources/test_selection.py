"""Weights, caps and shares, on made-up questions."""

from collections import Counter

import pytest

from groundmill.records.labels import Turn
from groundmill.release.recipe import Recipe
from groundmill.release.select.questions import select_turns
from groundmill.util.hashing import digest


def question(number, family="category", answer="[[1, 1]]", form="point", dataset="a", lot=0, ask="point", name="cup"):
    frame_id, query = f"{dataset}{number}", f'{{"name": "{name}", "ask": "{ask}"}}'
    about = (digest(frame_id, lot), 0, "train", dataset, frame_id, (frame_id,), family, f"{family}.x")
    return str(number // 10), Turn(*about, "?", answer, form, (), query)


def select(questions, **recipe):
    turns, unasked = select_turns(questions, Recipe(**recipe))
    assert len(turns) + len(unasked) == len(questions)
    return turns, Counter(each.reason for each in unasked)


def test_weights_shape_a_release_only_when_the_target_binds():
    questions = [question(n, family, dataset=d) for d in "ab" for n in range(2000) for family in ("part", "relation")]
    weights = {"families": {"part": 3}, "datasets": {"b": 0.5}}
    assert len(select(questions, weights=weights)[0]) == len(questions)
    turns, _ = select(questions, weights=weights, target_samples=1500)
    kept = Counter((turn.dataset, turn.family) for turn in turns)
    assert len({turn.sample_id for turn in turns}) == 1500
    assert kept["a", "part"] / kept["a", "relation"] == pytest.approx(3, rel=0.15)
    assert kept["a", "part"] / kept["b", "part"] == pytest.approx(2, rel=0.15)


def test_caps_on_episodes_and_datasets():
    questions = [question(n, dataset="a") for n in range(100)] + [question(n, dataset="b") for n in range(20)]
    turns, reasons = select(questions, caps={"samples_per_episode": 4, "samples_per_dataset": 30})
    assert Counter(turn.dataset for turn in turns) == {"a": 30, "b": 8}
    assert reasons == {"episode_cap": 72, "dataset_cap": 10}


def test_each_query_is_as_often_negative_as_positive():
    answers = [("cup", "yes")] * 9 + [("cup", "no")] * 2 + [("fork", "no")] * 7
    questions = [
        question(n, "existence", a, "categorical", ask="exists", name=name) for n, (name, a) in enumerate(answers)
    ]
    turns, reasons = select(questions)
    assert (Counter(turn.answer for turn in turns), reasons) == ({"yes": 2, "no": 2}, {"unpaired": 14})


def test_one_is_at_most_half_of_the_counts():
    questions = [question(n, "count", "1" if n < 500 else "2", "count", ask="count") for n in range(650)]
    assert Counter(turn.answer for turn in select(questions)[0]) == {"1": 150, "2": 150}


def test_vqa_is_a_small_share_of_whole_conversations():
    conversations = [question(n, "vqa", str(t), "text", dataset="v", ask="text") for n in range(100) for t in range(5)]
    turns, _ = select([question(n) for n in range(380)] + conversations)
    passed = [turn for turn in turns if turn.family == "vqa"]
    assert [(turn.turn, turn.answer) for turn in passed] == [(t, str(t)) for t in range(5)] * 20
    assert len(select(conversations, families=["vqa"])[0]) == 500

"""Every template's questions about random scenes, judged by brute force."""

import json
import re
from collections import Counter
from dataclasses import replace

import pytest

from groundmill.qa_templates.registry import FAMILIES, wordings_of
from tests.support.brute_force import fault_in
from tests.support.episodes import EPISODE_FAMILIES
from tests.support.random_scenes import collage, table_top, turns_about

SHIPPED_WORDINGS = wordings_of(family for name, family in FAMILIES.items() if name not in EPISODE_FAMILIES)
COLLAGE_SEEDS, TABLE_SEEDS = range(70), (*range(9), 21, 22)  # the last two have a nearest of three


@pytest.fixture(scope="module")
def asked():
    worlds = [*map(collage, COLLAGE_SEEDS), *map(table_top, TABLE_SEEDS)]
    return [(turn, world) for seed, world in enumerate(worlds) for turn in turns_about(world, seed)]


def some_of(template, asked):
    found = [pair for pair in asked if pair[0].template == template and '"table"' not in pair[0].query]
    return found[:: max(1, len(found) // 25)]


@pytest.mark.parametrize("template", SHIPPED_WORDINGS)
def test_brute_force_agrees(template, asked):
    verdicts = [(fault_in(turn, world), turn) for turn, world in asked if turn.template == template]
    assert len(verdicts) >= 5
    assert [each for each in verdicts if each[0]] == []


def test_the_scenes_give_both_answers_and_every_way_to_pick_an_object(asked):
    negatives = Counter(turn.template for turn, _ in asked if turn.answer in ("no", "none"))
    all_turns = Counter(turn.template for turn, _ in asked)
    for template in SHIPPED_WORDINGS:
        assert not template.endswith(("yes_no", "_or_none", "fits")) or 0 < negatives[template] < all_turns[template]
    words = {word for turn, _ in asked for word in re.findall(r'"(?:kind|side|size)":"(\w+)"', turn.query)}
    assert words == {
        *("left", "right", "top", "bottom", "near", "far", "largest", "smallest", "left_of", "right_of", "above"),
        *("below", "between", "inside", "closest_to", "nearer_than", "further_than", "in_front_of", "behind"),
    }


def wrong_answers(turn):
    if turn.answer_form == "choice":
        return {"other": "B" if turn.answer == "A" else "A"}
    if turn.answer_form == "length":
        return {"half as far again": f"{round(1.5 * int(turn.answer[:-3]))} cm", "no unit": turn.answer[:-3]}
    if turn.answer == "[]":
        return {"one more": "[[500, 500]]"}
    if turn.answer[0] != "[":
        opposite = {"yes": "no", "no": "yes", "none": "[1, 1, 9, 9]" if "box" in turn.template else "[[500, 500]]"}
        return {"other": str(int(turn.answer) + 1) if turn.answer.isdigit() else opposite.get(turn.answer, "?")}
    numbers = json.loads(turn.answer)
    if turn.answer_form == "box":
        x1, y1, x2, y2 = numbers
        wrong = {"swapped": [y1, x1, y2, x2], "moved": [x1 + 5, y1, x2, y2], "width and height": [x1, y1, x2 - x1, y2]}
    else:
        wrong = {
            "swapped": [[y, x] if abs(x - y) > 250 else [x, y] for x, y in numbers],
            "moved": [[(x + 400) % 1000, y] for x, y in numbers],
            "one more": [*numbers, numbers[0]],
            "one fewer": numbers[:1] if turn.template == "free_space.points" else numbers[1:],
        }
    return {"denied": "none"} | {kind: json.dumps(each) for kind, each in wrong.items() if each != numbers}


@pytest.mark.parametrize("template", SHIPPED_WORDINGS)
def test_brute_force_catches_wrong_answers(template, asked):
    tried, caught = Counter(), Counter()
    for turn, world in some_of(template, asked):
        for kind, answer in wrong_answers(turn).items():
            tried[kind] += 1
            caught[kind] += fault_in(replace(turn, answer=answer), world) is not None
    # A point can land on another right spot, and a fit can depend on how far "just left of" goes.
    leeway = {"swapped": 0.8, "moved": 0.8, "other": 0.8 if template.endswith("fits") else 1}
    assert tried
    assert {
        kind: caught[kind] / count for kind, count in tried.items() if caught[kind] < leeway.get(kind, 1) * count
    } == {}


@pytest.mark.parametrize(
    ("said", "instead"), [("left", "right"), ("cup", "mug"), ("red", "blue"), ("one box", "one point")]
)
def test_brute_force_catches_a_question_that_asks_something_else(said, instead, asked):
    changed = [
        (replace(turn, question=re.sub(rf"\b{said}", instead, turn.question)), world)
        for turn, world in asked
        if re.search(rf"\b{said}", turn.question)
    ]
    assert len(changed) > 20
    assert [turn for turn, world in changed if not fault_in(turn, world)] == []


def test_a_seed_gives_the_same_questions_and_another_seed_others():
    assert turns_about(collage(1), 0) == turns_about(collage(1), 0) != turns_about(collage(1), 1)

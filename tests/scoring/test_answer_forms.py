"""Multiple choice, counts of zero, empty lists, and questions that go without a format sentence."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from groundmill.evaluation.own_questions import prompt_for, score_reply, truth_of
from groundmill.qa_templates.base import NameCounts, Subject
from groundmill.qa_templates.options import box_options, in_drawn_order, name_options
from groundmill.qa_templates.registry import FAMILIES
from groundmill.qa_templates.wording import split_format_sentence
from groundmill.records.turns import Turn
from groundmill.release.generate.questions import questions_about
from groundmill.release.recipe import Recipe
from groundmill.release.report.page import draw_turn
from groundmill.scoring.asks import ask_of, resolve
from groundmill.scoring.asks.choice import NOTHING
from groundmill.scoring.context import SceneView, Unknown
from groundmill.scoring.judge import EVAL
from groundmill.scoring.queries import Option, Query, query_from
from groundmill.scoring.referents import mark_of
from tests.support.builders import frame, scene, thing

CUP, BANANA = thing("cup", (20, 20, 70, 70)), thing("banana", (170, 20, 230, 70))
SPONGE = thing("sponge", (300, 120, 360, 170))
COUNTS = NameCounts.of({(a, b): 1 for a in ("cup", "fork") for b in ("cup", "fork")})


def view_of(*objects, absent=("fork",)):
    evidence = scene(*objects, absent=absent)
    return SceneView(evidence, evidence.frames)


def turns_of(view, *families):
    return [row for row in questions_about(view.scene, Recipe(families=families), COUNTS) if isinstance(row, Turn)]


def key_of(query, view):
    return ask_of(query).key(query, resolve(query, view), view, EVAL)


def name_of_the_cup(*names):
    return Query(ask="box", mark=mark_of(CUP, view_of(CUP)), options=[Option(name=name) for name in names])


@pytest.mark.parametrize(
    ("names", "others", "expected"),
    [
        (("banana", "cup", "fork"), [], "B"),
        (("banana", "fork"), [], "none_match"),
        pytest.param(("cup", "hammer"), [], "option_unclear", id="never looked for"),
        pytest.param(("cup", "mug"), [thing("mug", SPONGE.box)], "option_unclear", id="another word for it"),
        pytest.param(("cup", "sponge"), [thing("sponge", (30, 30, 60, 60))], "option_unclear", id="in the same box"),
        pytest.param(("cup", "cup"), [], "option_unclear", id="twice"),
    ],
)
def test_one_name_must_be_right_and_each_other_surely_wrong(names, others, expected):
    truth = resolve(name_of_the_cup(*names), view_of(CUP, BANANA, *others))
    assert (truth.reason if isinstance(truth, Unknown) else truth.text) == expected


def test_any_ask_takes_options():
    view = view_of(CUP, BANANA)
    boxes, numbers = [Option(mark=mark_of(each, view)) for each in (CUP, BANANA)], [Option(text=n) for n in "210"]
    queries = [
        *(Query(ask="point_or_none", name=name, options=[*boxes, NOTHING]) for name in ("cup", "banana", "fork")),
        *(Query(ask="count", name=name, options=numbers) for name in ("cup", "fork")),
    ]
    assert [resolve(query, view).text for query in queries] == list("ABCBC")


def test_distractors_are_in_the_image_and_namesakes_come_first():
    cups = [thing("cup", (x, 120, x + 50, 170)) for x in (20, 90, 160)]
    subject = Subject(view := view_of(CUP, BANANA, SPONGE, *cups), COUNTS, "seed")
    assert {each.mark for each in box_options(subject, CUP)} == {mark_of(each, view) for each in (CUP, *cups)}
    assert [each.name for each in name_options(subject, CUP)][::3] == [
        "cup",
        "fork",
    ]  # absent, and so last
    assert name_options(Subject(view_of(CUP), COUNTS, "seed"), CUP) == ()


def test_each_position_is_right_as_often_however_the_options_were_listed():
    query, places = name_of_the_cup("cup", "banana", "fork", "sponge"), Counter()
    backwards = query.model_copy(update={"options": query.options[::-1]})
    evidence = scene(CUP)
    for number in range(1000):
        view = SceneView(evidence, (replace(evidence.frames[0], frame_id=str(number)),))
        drawn = in_drawn_order(query, view)
        assert drawn == in_drawn_order(backwards, view)
        places[drawn.options.index(Option(name="cup"))] += 1
    assert len(places) == 4 and max(places.values()) < 290  # three standard deviations


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        *((right, 1) for right in ("B", "b.", "(B) cup", "The answer is B.", "a cup", "<think>A</think>B")),
        *((wrong, 0) for wrong in ("A", "A or B", "B, C", "A. banana\nB. cup\nC. fork", "D", "")),
    ],
)
def test_a_reply_must_choose_the_one_option(reply, score):
    key = key_of(name_of_the_cup("banana", "cup", "fork"), view_of(CUP, BANANA))
    assert score_reply(key, reply).metrics["score"] == score


def test_the_report_draws_each_option_and_the_chosen_one_in_the_answers_colour():
    view = view_of(CUP, BANANA, SPONGE)
    turn = next(each for each in turns_of(view, "category") if each.template == "category.choice")
    pixels = np.asarray(draw_turn(turn, [frame().image]))
    for each in view.objects:
        x, y = (round(value * 512 / 400) - 1 for value in each.box[2:])
        assert tuple(pixels[y, x]) == ((255, 0, 200) if each.label == query_from(turn.query).name else (0, 229, 255))


def test_zero_and_the_empty_list_come_from_absent_names_and_empty_sides():
    view = view_of(CUP, thing("cup", (90, 20, 140, 70)), thing("banana", (250, 20, 310, 70)))
    answers = {}
    for turn in turns_of(view, "count", "every_instance"):
        query = query_from(turn.query)
        answers.setdefault((query.name, query.relation and query.relation.kind), set()).add(turn.answer)
    assert answers["fork", None] == answers["cup", "right_of"] == {"0", "[]"}
    assert answers["cup", "left_of"] == answers["cup", None] > {"2"}


def test_a_name_that_was_not_looked_for_is_never_counted_as_zero():
    assert resolve(Query(ask="count", name="hammer"), view_of(CUP)) == Unknown("not_known_to_be_absent")


@pytest.mark.parametrize(
    ("name", "reply", "score"),
    [("fork", "[]", 1), ("fork", "None.", 1), ("fork", "[[9, 9]]", 0), ("fork", "", 0), ("cup", "[]", 0)],
)
def test_an_empty_list_must_be_said(name, reply, score):
    assert score_reply(key_of(Query(ask="points", name=name), view_of(CUP)), reply).metrics["score"] == score


def test_only_a_wording_that_implies_its_form_goes_without_the_sentence():
    wordings = FAMILIES["category"].templates["category.point"].wordings
    bare = [each for each in wordings if not split_format_sentence(each)[1]]
    assert "Point to {target}." in bare and all("point" in each.lower() for each in bare)
    assert 0.2 < len(bare) / len(wordings) < 0.5


def test_eval_adds_a_missing_sentence_and_converts_it_and_the_options():
    view = view_of(CUP, BANANA, SPONGE)
    key = key_of(Query(ask="point", name="cup"), view)
    own, in_pixels = (prompt_for("Point to the cup.", key, each) for each in ("xy_1000", "xy_pixel"))
    assert own == "Point to the cup. Answer with one point, [[x, y]], in 0-1000 coordinates."
    assert "pixels" in in_pixels and "1000" not in in_pixels
    assert prompt_for(own, key, "xy_1000") == own
    turn = next(each for each in turns_of(view, "category") if each.template == "category.choice")
    prompt = prompt_for(turn.question, key_of(truth_of(turn, view)[1], view), "xy_pixel")
    assert all(f". {list(each.box)}\n" in prompt for each in view.objects) and "letter" in prompt

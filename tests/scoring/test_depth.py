"""Which object is nearer and how far apart two are, on cylinders whose places are known."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

from groundmill.evaluation.own_questions import score_reply
from groundmill.qa_templates.base import NameCounts
from groundmill.records.labels import Guess
from groundmill.release.generate.questions import questions_about
from groundmill.release.recipe import Recipe
from groundmill.scoring.asks import ask_of, resolve
from groundmill.scoring.context import SceneView, Truth, Unknown
from groundmill.scoring.judge import EVAL, length_cm
from groundmill.scoring.queries import Option, Query, Referent
from tests.support.cans import Can, view_of

NAMES = ("can", "candle", "sponge")
DISTANCE = Query(ask="distance", name="can", other=Referent(name="candle"))


def table(*places, **options):
    return view_of([Can(*place, label=name) for place, name in zip(places, NAMES, strict=False)], **options)[0]


def among(ask, *names):
    return Query(ask=ask, options=[Option(name=name) for name in names])


def test_the_nearest_and_the_furthest_have_their_letters_in_any_order():
    view = table((0.1, -0.2), (-0.1, 0), (0.05, 0.25))
    for names in itertools.permutations(NAMES):
        for ask, right in (("nearest", "can"), ("furthest", "sponge")):
            assert resolve(among(ask, *names), view).text == "ABC"[names.index(right)]


@pytest.mark.parametrize(
    "places",
    [
        pytest.param([(-0.1, 0), (0.1, 0.03)], id="nearly level"),
        pytest.param([(0.1, -0.05, 0.02, 0.03), (-0.1, 0.1, 0.17, 0.03)], id="a tray that reaches about as near"),
    ],
)
def test_a_close_call_is_not_asked(places):
    assert resolve(among("nearest", "can", "candle"), table(*places)) == Unknown("order_too_close")


def test_without_depth_nothing_is_nearer_or_apart():
    view = table((0.1, -0.2), (-0.1, 0), with_depth=False)
    assert {resolve(query, view) for query in (DISTANCE, among("nearest", "can", "candle"))} == {Unknown("no_depth")}


def test_distances_are_within_a_tenth_of_the_true_ones():
    rng, errors = np.random.default_rng(0), []
    for _ in range(12):
        cans = [(*rng.uniform(-0.22, 0.22, 2), rng.uniform(0.02, 0.05), rng.uniform(0.04, 0.12)) for _ in range(2)]
        if isinstance(truth := resolve(DISTANCE, table(*cans)), Truth):
            true_cm = 100 * math.dist(*((x, y, top / 2) for x, y, _, top in cans))
            errors.append(abs(length_cm(truth.text) / true_cm - 1))
    assert len(errors) >= 8 and max(errors) < 0.1


@pytest.mark.parametrize(
    ("places", "reason"),
    [
        ([(0, 0), (0.07, 0)], "too_close_to_measure"),
        pytest.param([(0, 0), (0.33, -0.25)], "centre_unsure", id="cut by the image's edge"),
        pytest.param([(0.05, -0.05, 0.05, 0.12), (0.08, 0.07, 0.04)], "centre_unsure", id="half behind the other"),
    ],
)
def test_a_distance_that_the_image_does_not_settle_is_not_asked(places, reason):
    assert resolve(DISTANCE, table(*places)) == Unknown(reason)


def test_a_guessed_unit_of_depth_stops_a_distance_but_not_an_order():
    view = view_of([Can(0.1, -0.2, label="candle"), Can(-0.1, 0.1, label="jar")])[0]
    view = SceneView(replace(view.scene, guesses=(Guess(about="depth_unit"),)), view.frames)
    assert resolve(DISTANCE.model_copy(update={"name": "jar"}), view) == Unknown("depth_unit_guessed")
    assert resolve(among("nearest", "jar", "candle"), view).text == "B"


@pytest.mark.parametrize(("label", "is_asked"), [("can", False), ("obj_000001", True)])
def test_which_box_is_nearer_is_asked_only_of_objects_without_names(label, is_asked):
    view, _ = view_of([Can(0.1, -0.2, label=label), Can(-0.1, 0.1, label=label)])
    rows = questions_about(view.scene, Recipe(families=("depth",)), NameCounts())
    assert {row.answer_form for row in rows} == {"length", *["choice"] * is_asked}


@pytest.fixture(scope="module")
def thirty_cm_apart():
    view = table((-0.153, 0), (0.153, 0))
    return DISTANCE, resolve(DISTANCE, view), view


def test_the_audit_allows_no_tolerance(thirty_cm_apart):
    faults = [ask_of(DISTANCE).check(answer, *thirty_cm_apart) for answer in ("30 cm", "31 cm", "30")]
    assert [fault is None for fault in faults] == [True, False, False]


@pytest.mark.parametrize(
    ("reply", "score", "is_readable"),
    [
        *((right, 1, True) for right in ("30 cm", "24", "About 36 centimetres.", "0.3 m", "300mm", "12 inches")),
        ("<think>5 cm?</think>The 2 cans are 28 cm apart.", 1, True),
        *((wrong, 0, True) for wrong in ("23 cm", "37", "30 m", "-30 cm", "0.3")),
        *((unread, 0, False) for unread in ("", "close", "10 cm, 30 cm or 50 cm", "10 or 30")),
    ],
)
def test_a_reply_is_right_within_a_fifth_in_any_unit(thirty_cm_apart, reply, score, is_readable):
    scored = score_reply(ask_of(DISTANCE).key(*thirty_cm_apart, EVAL), reply)
    assert (scored.metrics["score"], scored.parsed) == (score, is_readable)

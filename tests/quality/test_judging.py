"""Boxes and answers against a truth, on cases whose verdicts are known."""

import random
from dataclasses import replace

import pytest

from groundmill.quality.judge_answers import judge_turn
from groundmill.quality.match_boxes import Predicted, match
from groundmill.quality.truth import FrameTruth
from groundmill.records.geometry import grow
from groundmill.records.labels import Coverage
from groundmill.records.turns import Turn
from groundmill.scoring.asks import ask_of, resolve
from groundmill.scoring.context import SceneView
from groundmill.scoring.queries import MarkedBox, Option, Position, Query, Referent, Relation
from groundmill.scoring.referents import mark_of
from groundmill.util.proportions import rate_of
from tests.support.builders import scene, thing
from tests.support.cans import Can, scene_of

LEFT, MIDDLE, RIGHT, ALL = (20, 20, 60, 60), (180, 20, 220, 60), (340, 20, 380, 60), (0, 0, 400, 200)


def true(label, box, **fields):
    return thing(label, box, origin="dataset", **fields)


def ignored(label, box):
    return true(label, box, kept=False, kind="ignore")


def truth_of(*objects, absent=("fork",)):
    complete = {each.label for each in objects} - {each.label for each in objects if not each.kept}
    return FrameTruth(
        list(objects), [Coverage("f", tuple(complete), "complete", 1), Coverage("f", absent, "absent", 1)]
    )


@pytest.mark.parametrize(
    ("name", "box", "others", "verdict"),
    [
        pytest.param("sofa", LEFT, [], True, id="another word for it"),
        pytest.param("sofa", (45, 20, 85, 60), [], False, id="too little overlap"),
        pytest.param("mug", RIGHT, [true("cup", RIGHT, other_names=("mug",))], True, id="the set's synonym"),
        pytest.param("fork", RIGHT, [], False, id="known to be absent"),
        pytest.param("plate", RIGHT, [], None, id="a name that the truth does not cover"),
        pytest.param("plate", LEFT, [], False, id="uncovered, but on something else"),
        pytest.param("mug", RIGHT, [true("cup", RIGHT)], None, id="uncovered, and perhaps right"),
        pytest.param("apple", RIGHT, [ignored("apple", ALL)], None, id="in a crowd of its name"),
        pytest.param("fork", RIGHT, [ignored("table", ALL)], False, id="only inside something to ignore"),
        pytest.param("fork", RIGHT, [ignored("robot", RIGHT)], None, id="on something to ignore"),
        pytest.param("pen", RIGHT, [thing("pen", RIGHT, kept=False, origin="review")], False, id="rejected in review"),
    ],
)
def test_a_box(name, box, others, verdict):
    assert match([Predicted("p", name, box, 0.9)], truth_of(true("couch", LEFT), *others)).verdicts == {"p": verdict}


def test_a_second_box_on_one_object_is_wrong():
    boxes = [Predicted("weaker", "cup", LEFT, 0.8), Predicted("stronger", "cup", (22, 20, 60, 60), 0.9)]
    assert match(boxes, truth_of(true("cup", LEFT))).verdicts == {"stronger": True, "weaker": False}


def verdict_on(query, predicted, truth):
    evidence = scene(*predicted, absent=["fork", "spoon"])
    view = SceneView(evidence, evidence.frames)
    ask, found = ask_of(query), resolve(query, view)
    answer, ids = ask.write(query, found, view), [each.object_id for each in (*found.objects, *found.references)]
    turn = Turn("s", 0, "train", "d", "s", ("f",), "", "", "?", answer, ask.answer_form(found), ids, query.to_json())
    boxes = [Predicted(each.object_id, each.label, each.box, each.score) for each in predicted]
    return judge_turn(turn, view, truth, match(boxes, truth))


CUP = {"name": "cup"}
LEFTMOST = CUP | {"position": Position(side="left")}
BY_BANANA = CUP | {"relation": Relation(kind="left_of", reference=Referent(name="banana"))}


@pytest.mark.parametrize(
    ("ask", "referent", "seen", "there", "verdict"),
    [
        ("point", CUP, [LEFT], [true("cup", LEFT), true("wine glass", RIGHT)], True),
        ("point", CUP, [LEFT], [true("cup", RIGHT)], False),
        pytest.param("point", CUP, [LEFT], [true("cup", LEFT), true("cup", RIGHT)], False, id="ambiguous after all"),
        ("box", CUP, [LEFT], [true("cup", (20, 20, 60, 120))], False),
        ("count", CUP, [LEFT, RIGHT], [true("cup", LEFT), true("cup", RIGHT)], True),
        ("count", CUP, [LEFT, RIGHT], [true("cup", LEFT), true("cup", MIDDLE), true("cup", RIGHT)], False),
        ("count", CUP, [LEFT], [true("cup", LEFT), ignored("cup", RIGHT)], None),
        ("count", CUP, [LEFT], [true("cup", LEFT), true("cup", MIDDLE), ignored("cup", RIGHT)], False),
        ("exists", {"name": "spoon"}, [LEFT], [ignored("spoon", RIGHT)], False),
        ("points", CUP, [LEFT, RIGHT], [true("cup", LEFT), true("cup", MIDDLE)], False),
        ("point", LEFTMOST, [MIDDLE, RIGHT], [true("cup", LEFT), true("cup", MIDDLE), true("cup", RIGHT)], False),
        ("point", LEFTMOST, [LEFT, RIGHT], [true("cup", LEFT), true("cup", MIDDLE), true("cup", RIGHT)], True),
        ("point", LEFTMOST, [LEFT, RIGHT], [true("cup", LEFT), true("cup", (22, 90, 62, 130))], False),
        ("exists", CUP, [LEFT], [true("banana", LEFT)], False),
        ("exists", {"name": "fork"}, [LEFT], [true("cup", LEFT)], True),
        ("exists", {"name": "spoon"}, [LEFT], [true("spoon", RIGHT)], False),
        ("exists", {"name": "spoon"}, [LEFT], [true("cup", LEFT)], None),
        ("point_or_none", {"name": "spoon"}, [LEFT], [true("spoon", RIGHT), true("spoon", MIDDLE)], False),
    ],
)
def test_an_answer(ask, referent, seen, there, verdict):
    assert verdict_on(Query(ask=ask, **referent), [thing("cup", box) for box in seen], truth_of(*there)) is verdict


@pytest.mark.parametrize("ask", ["count", "points"])
def test_a_count_of_zero_and_an_empty_list_are_wrong_where_the_truth_has_one(ask):
    seen, query = [thing("cup", LEFT)], Query(ask=ask, name="spoon")
    truths = [truth_of(absent=("spoon",)), truth_of(true("spoon", RIGHT)), truth_of(ignored("spoon", ALL)), truth_of()]
    assert [verdict_on(query, seen, truth) for truth in truths] == [True, False, False, None]


def test_a_choice_is_as_right_as_the_label_behind_it():
    seen = [thing("cup", LEFT), thing("banana", RIGHT)]
    left, right = MarkedBox(box=(50, 100, 150, 300)), MarkedBox(box=(850, 100, 950, 300))
    which_name = Query(ask="box", mark=left, options=[Option(name="banana"), Option(name="cup")])
    which_box = Query(ask="box", name="cup", options=[Option(mark=left), Option(mark=right)])
    as_seen, swapped = (truth_of(true("cup", a), true("banana", b)) for a, b in ((LEFT, RIGHT), (RIGHT, LEFT)))
    for query in (which_name, which_box):
        assert [verdict_on(query, seen, truth) for truth in (as_seen, swapped, truth_of())] == [True, False, None]


def test_a_distance_between_given_boxes_is_judged_by_the_true_outlines():
    table, cans = scene_of([Can(-0.15, 0), Can(0.15, 0)])
    view = SceneView(table, table.frames)
    query = Query(ask="distance", mark=mark_of(cans[0], view), other=Referent(mark=mark_of(cans[1], view)))
    truth = truth_of(*(replace(each, box=grow(each.box, 2), origin="dataset") for each in cans))
    matching = match([Predicted(each.object_id, each.label, each.box, 0.9) for each in cans], truth)
    turn = Turn("s", 0, "train", "d", "s", view.frame_ids, "", "", "?", "", "length", ("0", "1"), query.to_json())
    turns = (replace(turn, answer=answer) for answer in ("30 cm", "34 cm", "40 cm"))
    assert [judge_turn(each, view, truth, matching) for each in turns] == [True, True, False]


def test_a_reference_that_is_not_unique_makes_the_answer_wrong():
    seen = [thing("cup", LEFT), thing("cup", RIGHT), thing("banana", MIDDLE)]
    there = [replace(each, origin="dataset") for each in seen]
    assert verdict_on(Query(ask="box", **BY_BANANA), seen, truth_of(*there)) is True
    assert verdict_on(Query(ask="box", **BY_BANANA), seen, truth_of(*there, true("banana", (0, 90, 15, 130)))) is False


def test_a_spatial_claim_is_judged_only_if_both_names_are_known():
    seen = [thing("cup", LEFT), thing("banana", RIGHT)]
    query = Query(ask="holds", name="cup", where=Relation(kind="left_of", reference=Referent(name="banana")))
    there = (
        [true("cup", LEFT)],
        [true("cup", LEFT), true("banana", RIGHT)],
        [true("cup", RIGHT), true("banana", LEFT)],
    )
    assert [verdict_on(query, seen, truth_of(*objects)) for objects in there] == [None, True, False]


def test_a_colour_that_the_truth_cannot_confirm_is_unjudged():
    seen, query = [thing("cup", LEFT, attributes=("red",))], Query(ask="box", name="cup", attribute="red")
    verdicts = [verdict_on(query, seen, truth_of(true("cup", LEFT, attributes=a))) for a in ((), ("red",), ("blue",))]
    assert verdicts == [None, True, False]


def test_the_interval_holds_the_true_rate_though_errors_come_in_bunches():
    rng, held = random.Random(0), 0
    for _ in range(300):
        # One wrong label spoils all eight answers about its image.
        low, high = rate_of((str(n), ok) for n in range(60) for ok in [rng.random() < 0.9] * 8).interval
        held += low <= 0.9 <= high
    assert 0.92 <= held / 300 < 1
    assert rate_of([("a", True)] * 50 + [("a", None)]).interval[0] < 0.3

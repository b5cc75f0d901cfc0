"""Answers about small scenes that are laid out by hand."""

import json
from dataclasses import replace

import pytest
from PIL import Image

from groundmill.imaging.masks import Patch
from groundmill.qa_templates.base import NameCounts
from groundmill.records.labels import Contact, ConversationTurn, Expression, ImagePath, Role
from groundmill.records.turns import Turn
from groundmill.release.generate.questions import questions_about
from groundmill.release.recipe import Recipe
from groundmill.scoring.asks import ask_of, resolve
from groundmill.scoring.attributes import Palette
from groundmill.scoring.context import SceneView, Unknown
from groundmill.scoring.queries import Query
from groundmill.scoring.scene_features import with_measurements
from tests.support.builders import HEIGHT, WIDTH, box_mask, frame, scene, thing

LEFT, MIDDLE, RIGHT = (20, 20, 60, 60), (180, 120, 220, 160), (340, 24, 380, 64)


def answer(evidence, ask, name=None, side=None, rank=1, **fields):
    query = Query(ask=ask, name=name, position={"side": side, "rank": rank} if side else None, **fields)
    view = SceneView(evidence, evidence.frames)
    truth = resolve(query, view)
    text = truth if isinstance(truth, Unknown) else ask_of(query).write(query, truth, view)
    return text.reason if isinstance(text, Unknown) else text


def turns_about(evidence, *families):
    rows = questions_about(with_measurements(evidence), Recipe(families=families), NameCounts())
    return [row for row in rows if isinstance(row, Turn)]


def test_answers_about_three_cups_and_a_banana():
    cups = scene(
        *(thing("cup", box) for box in (RIGHT, LEFT, MIDDLE)), thing("banana", (100, 80, 141, 101)), absent=["fork"]
    )
    assert answer(cups, "box", "banana") == "[250, 400, 352, 505]"
    assert answer(cups, "point", "banana") == "[[301, 452]]"
    assert answer(cups, "point", "cup") == "several_match"
    assert answer(cups, "count", "cup") == "3"
    assert answer(cups, "box", "cup", "right") == "[850, 120, 950, 320]"
    assert answer(cups, "box", "cup", "left", 2) == answer(cups, "box", "cup", "bottom") == "[450, 600, 550, 800]"
    assert answer(cups, "box", "cup", "top") == "order_too_close"
    assert (answer(cups, "exists", "cup"), answer(cups, "exists", "fork")) == ("yes", "no")
    assert answer(cups, "point_or_none", "fork") == "none"
    assert answer(cups, "exists", "spoon") == "not_known_to_be_absent"


@pytest.mark.parametrize("ask", ["point", "box", "points", "count", "point_or_none"])
def test_doubt_stops_a_question(ask):
    cup = thing("cup", LEFT)
    assert answer(scene(cup, complete=[]), ask, "cup") == "set_not_known_complete"
    for rival in (
        thing("mug", RIGHT),
        thing("cup", RIGHT, kept=False),
        thing(None, RIGHT, kept=False, other_names=("cup",)),
    ):
        assert answer(scene(cup, rival), ask, "cup") == "possible_rival"


def test_a_negative_is_refused_beside_a_weak_synonym_whatever_the_coverage_says():
    assert answer(scene(thing("mug", LEFT, kept=False), absent=["cup"]), "exists", "cup") == "possible_rival"


def test_a_point_on_the_plate_is_not_on_the_banana_that_its_mask_covers():
    plate, banana = thing("plate", (100, 50, 300, 150)), thing("banana", (150, 70, 250, 130))
    ((x, y),) = json.loads(answer(scene(plate, banana), "point", "plate"))
    assert (box_mask(plate.box) & ~box_mask(banana.box))[y * HEIGHT // 1000, x * WIDTH // 1000]


def test_a_sliver_gets_no_point():
    assert answer(scene(thing("pen", (20, 20, 200, 23))), "point", "pen") == "no_safe_point"


@pytest.mark.parametrize(
    ("text", "is_right"),
    [
        ("[[100, 200], [900, 220]]", True),
        ("[[900, 220], [100, 200]]", True),
        ("[[100, 200], [101, 201]]", False),
        ("[[200, 100], [220, 900]]", False),
        ("[[100, 200]]", False),
        ("[[100.0, 200], [900, 220]]", False),
        ("[100, 200, 900, 220]", False),
        ("none", False),
        ("[]", False),
        pytest.param("[" * 100_000, False, id="brackets"),
    ],
)
def test_each_point_must_hit_an_object_of_its_own(text, is_right):
    cups, query = scene(thing("cup", LEFT), thing("cup", RIGHT)), Query(ask="points", name="cup")
    view = SceneView(cups, cups.frames)
    assert (ask_of(query).check(text, query, resolve(query, view), view) is None) == is_right


def test_a_point_on_the_plate_is_not_in_the_box_of_a_banana_that_has_no_mask():
    plate, banana = thing("plate", (100, 50, 300, 150)), replace(thing("banana", (150, 70, 250, 130)), mask=None)
    ((x, y),) = json.loads(answer(scene(plate, banana), "point", "plate"))
    assert (box_mask(plate.box) & ~box_mask(banana.box))[y * HEIGHT // 1000, x * WIDTH // 1000]


@pytest.mark.parametrize(
    ("label", "function", "serves"),
    [
        ("025_mug", "drink", True),
        ("small red cup", "drink", True),
        ("wine_glass", "drink", True),
        ("metal pot", "cook", True),
        ("couch", "sit", True),
        ("folding_chair", "sit", True),
        ("egg cup", "drink", False),
        ("trophy_cup", "drink", False),
        ("microwave_oven", "bake", False),
        ("mouse_(animal_rodent)", "move_cursor", False),
        ("magnifying glass", "drink", False),
        ("coffee pot", "cook", False),
        ("tuning fork", "spear_food", False),
        ("dog bed", "sleep", False),
    ],
)
def test_a_compound_name_does_not_serve_the_function_of_its_last_word(label, function, serves):
    looked_for = ["cup", "bottle", "pot", "pan", "kettle", "chair", "sofa", "bench", "fork", "bed"]
    expected = "[50, 100, 150, 300]" if serves else "possible_rival"
    assert answer(scene(thing(label, LEFT), absent=looked_for), "box", function=function) == expected


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("bowl", "yes"),
        ("blue bowl", "yes"),
        ("003_cracker_box", "relation_unclear"),
        ("coffee pot", "relation_unclear"),
    ],
)
def test_what_lies_on_a_closed_container_is_not_in_it(label, expected):
    both = scene(thing(label, (100, 50, 300, 150)), thing("apple", (180, 70, 220, 110)))
    assert answer(both, "holds", "apple", where={"kind": "inside", "reference": {"name": label}}) == expected


def test_an_expression_must_mean_one_usable_object():
    one, other, crowd = thing("person", LEFT), thing("person", RIGHT), thing("person", MIDDLE, kept=False)
    meant = [
        *[("Man.", one.object_id), ("man", other.object_id), ("tall man", one.object_id), ("Tall man", one.object_id)],
        *[("the crowd", crowd.object_id), ("the lost one", "gone"), ("", one.object_id)],
    ]
    people = replace(scene(one, other, crowd), expressions=tuple(Expression("f", text, (id,)) for text, id in meant))
    assert {json.loads(turn.query)["expression"] for turn in turns_about(people, "expression")} == {
        "tall man",
        "Tall man",
    }


@pytest.mark.parametrize(("kept", "expected"), [(True, "[50, 100, 150, 300]"), (False, "no_evidence")])
def test_a_rejected_region_is_not_the_object_touched(kept, expected):
    held, hand = thing("cup", LEFT, kept=kept), thing("hand", (60, 20, 90, 60), kind="hand")
    touching = replace(scene(held, hand), contacts=(Contact("f", hand.object_id, held.object_id),))
    assert answer(touching, "box", touched_by="hand") == expected


def test_parts_are_not_counted():
    pot = thing("pot", (100, 50, 300, 150))
    parts = scene(pot, thing("handle", (100, 50, 130, 80), kind="part", parent_id=pot.object_id))
    handle = {"of": {"name": "pot"}, "name": "handle"}
    assert answer(parts, "box", part=handle) == "[250, 250, 325, 400]"
    assert answer(parts, "count", part=handle) == "set_not_known_complete"


@pytest.mark.parametrize(("name", "is_asked"), [("book", False), ("cup", True)])
def test_cocos_rows_of_books_are_not_ranked(name, is_asked):
    rows = scene(*(thing(name, box, origin="dataset") for box in (LEFT, MIDDLE, RIGHT)))
    rows = replace(rows, frames=(replace(frame(), source_path="val2017/000000000139.jpg"),))
    assert (answer(rows, "point", name, "left", 2) != "may_be_several") == is_asked


def with_task(instruction, points=8):
    cup = thing("cup", LEFT)
    path = ImagePath("f", "", "grasp", tuple((10.0 * step, 50.0) for step in range(points)))
    roles = (Role("f", cup.object_id, "moved"),)
    return replace(scene(cup), frames=(frame(instruction=instruction),), roles=roles, paths=(path,))


@pytest.mark.parametrize(("instruction", "count"), [("tidy up", 3), ("", 0), (" ", 0), ("...", 0)])
def test_an_instruction_with_no_words_sets_no_task(instruction, count):
    assert len(turns_about(with_task(instruction), "task_role", "trajectory", "destination")) == count


@pytest.mark.parametrize("points", [3, 20])
def test_a_path_has_as_many_points_as_its_question_asks_for(points):
    assert turns_about(with_task("tidy up", points), "trajectory") == []


def test_a_blank_turn_of_a_conversation_is_left_out():
    said = [("", "yes"), ("Why?", " "), ("what is {this}?", "a cup")]
    talk = replace(scene(), conversations=tuple(ConversationTurn(("f",), 0, n, *each) for n, each in enumerate(said)))
    assert [(turn.question, turn.answer) for turn in turns_about(talk, "vqa")] == said[2:]


def painted(rgb, background=(128, 128, 128), box=MIDDLE):
    image = Image.new("RGB", (WIDTH, HEIGHT), background)
    image.paste((200, 30, 30), (0, 0, 40, 40))  # so that it is a colour photograph
    image.paste(rgb, box)
    return image


@pytest.mark.parametrize("label", ["red cup", "gray cup"])
def test_a_name_that_gives_a_colour_takes_no_other(label):
    def asked_about(name):
        evidence = replace(scene(thing(name, MIDDLE)), frames=(frame(image=painted((30, 70, 205))),))
        return turns_about(evidence, "attribute", "attribute_existence")

    assert asked_about("cup")
    assert asked_about(label) == []


@pytest.mark.parametrize(
    ("rgb", "sure", "possible", "impossible"),
    [
        ((200, 20, 25), "red", "red", "green blue white black"),
        ((245, 130, 20), "orange", "orange", "blue green black"),
        ((240, 220, 40), "yellow", "yellow", "red blue black"),
        ((40, 160, 60), "green", "green", "red yellow white"),
        ((30, 70, 200), "blue", "blue", "red green white"),
        ((120, 40, 170), "purple", "purple", "green yellow"),
        ((250, 130, 190), "pink", "pink", "green blue black"),
        ((15, 15, 15), "black", "black", "red white"),
        ((245, 245, 245), "white", "white", "red black"),
        ((0, 140, 140), None, "green blue", "red"),  # teal
        ((235, 70, 25), None, "red orange", "blue"),
        ((190, 215, 40), None, "yellow green", "blue"),
        ((120, 70, 30), None, "brown", "blue"),
        ((165, 165, 165), None, "grey white", "red"),  # or white in the shade
    ],
)
def test_colours(rgb, sure, possible, impossible):
    measured, could_be = Palette(painted(rgb)).colours_of(Patch(0, 0, box_mask(MIDDLE)))
    assert measured == sure
    assert set(possible.split()) <= set(could_be)
    assert set(impossible.split()).isdisjoint(could_be)


@pytest.mark.parametrize(
    ("image", "box"),
    [
        pytest.param(painted((240, 210, 70), background=(200, 170, 60)), MIDDLE, id="yellow lamp"),
        pytest.param(painted((15, 15, 15), background=(40, 40, 40)), MIDDLE, id="dark room"),
        pytest.param(painted((245, 245, 245)).convert("L").convert("RGB"), MIDDLE, id="monochrome"),
        pytest.param(painted((30, 70, 200)), (180, 120, 192, 132), id="speck"),
    ],
)
def test_no_colour_is_claimed_or_denied_where_it_cannot_be_seen(image, box):
    assert Palette(image).colours_of(Patch(0, 0, box_mask(box))) == (None, ())

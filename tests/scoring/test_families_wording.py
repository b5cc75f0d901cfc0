"""Queries put into words, and instructions read from them."""

import pytest

from groundmill.names import affordances
from groundmill.names.instructions import parse_instruction
from groundmill.qa_templates.registry import FAMILIES, wordings_of
from groundmill.qa_templates.wording import SHIPPED_PHRASES, VARIANTS, Wording
from groundmill.scoring.queries import Query

SHIPPED_WORDINGS = wordings_of(FAMILIES.values())
IS_THERE, COUNT, FIND = "{is} there {a_name}?", "Count the {plural}.", "Find {target}."
LEFT_OF_PLATE = {"kind": "left_of", "reference": {"name": "plate"}}


@pytest.mark.parametrize(
    ("wording", "fields", "expected"),
    [
        (IS_THERE, {"name": "orange"}, "Is there an orange?"),
        (IS_THERE, {"name": "orange_(fruit)"}, "Is there an orange?"),
        (IS_THERE, {"name": "hourglass"}, "Is there an hourglass?"),
        (IS_THERE, {"name": "unicycle"}, "Is there a unicycle?"),
        (IS_THERE, {"name": "scissors"}, "Are there any scissors?"),
        (IS_THERE, {"name": "skis"}, "Are there any skis?"),
        (IS_THERE, {"name": "bus"}, "Is there a bus?"),
        (IS_THERE, {"name": "milk"}, "Is there any milk?"),
        (IS_THERE, {"name": "apple", "attribute": "red"}, "Is there a red apple?"),
        (IS_THERE, {"name": "cup", "attribute": "orange"}, "Is there an orange cup?"),
        (IS_THERE, {"name": "belt", "attribute": "leather"}, "Is there a leather belt?"),
        (IS_THERE, {"name": "scissors", "attribute": "blue"}, "Are there any blue scissors?"),
        (COUNT, {"name": "butter knife"}, "Count the butter knives."),
        (COUNT, {"name": "005_soup_can"}, "Count the soup cans."),
        (COUNT, {"name": "person"}, "Count the people."),
        (COUNT, {"name": "sheep"}, "Count the sheep."),
        (COUNT, {"name": "wine glass"}, "Count the wine glasses."),
        (
            COUNT,
            {"name": "cup", "attribute": "red", "relation": LEFT_OF_PLATE},
            "Count the red cups to the left of the plate.",
        ),
        ("Where {is} {target}?", {"name": "scissors"}, "Where are the scissors?"),
        (
            "Where {is} {target}?",
            {"part": {"of": {"name": "scissors"}, "name": "blade"}},
            "Where is the blade of the scissors?",
        ),
        # Releases of format 1 are audited with these two.
        (FIND, {"name": "cup", "position": {"side": "left"}}, "Find the leftmost cup."),
        (FIND, {"name": "cup", "position": {"side": "top", "rank": 2}}, "Find the second cup from the top."),
    ],
)
def test_wordings(wording, fields, expected):
    assert Wording(Query(ask="point", **fields)).fill(wording) == expected


@pytest.mark.parametrize("text", ["{name}", "{0} {", "50% }", 'say "hi"', "it's", "<image>", "<b>x</b>", "\\1", "杯子"])
def test_a_users_text_stays_text(text):
    for variant in range(VARIANTS):
        for fields in (
            {"name": text},
            {"name": text, "position": {"side": "left", "rank": 2}},
            {"name": "cup", "relation": {"kind": "between", "reference": {"name": "pot"}, "other": {"name": text}}},
            {"part": {"of": {"name": text}, "action": "hold"}},
            {"expression": text},
            {"touched_by": text},
        ):
            assert text in Wording(Query(ask="point", **fields), variant).fill(FIND)
    for wording in SHIPPED_WORDINGS["task_role.point"]:
        assert f'"{text}"' in Wording(Query(ask="point", role="moved", task=text)).fill(wording)
    assert Wording(Query(ask="text", said=text)).fill("{said}") == text


def test_scissors_are_never_it():
    placed = Query(ask="placement", name="scissors", where=LEFT_OF_PLATE)
    questions = [Wording(placed).fill(text) for text in SHIPPED_WORDINGS["placement_3d.point"]]
    held = Query(ask="point", part={"of": {"name": "scissors"}, "action": "hold"})
    questions += [Wording(held, variant).fill(FIND) for variant in range(VARIANTS)]
    assert [each for each in questions if {"it", "its"} & set(each.replace(".", " ").split())] == []


def test_every_phrase_comes_up_among_the_variants():
    lists = [phrases for key, phrases in SHIPPED_PHRASES.items() if key != "ordinals"]
    lists += [row["phrases"] for table in ("functions", "actions") for row in affordances.table(table).values()]
    assert [phrases for phrases in lists if VARIANTS % len(phrases)] == []


@pytest.mark.parametrize(
    ("instruction", "moved", "receiver"),
    [
        ("put the banana on the plate", "the banana", "the plate"),
        ("Please place the red cup into the bowl.", "the red cup", "the bowl"),
        ("Pick up the sponge and put it in the sink", "the sponge", "the sink"),
        ("pick the fork up and then place it on top of the towel", "the fork", "the towel"),
        ("Pick up the yellow bottle on the table", "the yellow bottle", None),
        ("take the lid off the pot", "the lid", None),
        ("pick up the block above the cup", None, None),
        ("put the bowl containing the cup on the tray", None, "the tray"),
        ("put the bottle in an upright position", "the bottle", None),
        ("put the spoon next to the pot", "the spoon", None),
        ("put the spoon in front of the pot", "the spoon", None),
        ("put the cup on the left side of the towel", "the cup", None),
        ("put the fork and the knife in the drawer", None, "the drawer"),
        ("put all the blocks in the box", None, "the box"),
        ("do not put the cup in the sink", None, None),
        ("open the drawer", None, None),
        ("", None, None),
    ],
)
def test_reading_a_task(instruction, moved, receiver):
    task = parse_instruction(instruction)
    assert (task.moved, task.receiver) == (moved, receiver)

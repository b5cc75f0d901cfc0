"""A family in the workspace's own qa_templates/ folder."""

import json
import re
from pathlib import Path

import pytest

from groundmill.errors import BadInput, GroundmillError
from groundmill.qa_templates.registry import FAMILIES, families_of
from tests.support.brute_force import fault_in
from tests.support.episodes import asked_about, pick_and_place
from tests.support.random_scenes import collage, turns_about

GUIDE = Path(__file__).parents[2] / "docs/guides/own-questions.md"
EXAMPLE, CHOICE_EXAMPLE, TIME_EXAMPLE, _ = re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)


def own_families(workspace, source, name="beside"):
    (workspace / "qa_templates").mkdir()
    (workspace / f"qa_templates/{name}.py").write_text(source)
    return {key: family for key, family in families_of(workspace).items() if key not in FAMILIES}


def turns_of(families):
    worlds = map(collage, range(25))
    return [(turn, world) for world in worlds for turn in turns_about(world, 0, families=families)]


def changed(old, new):
    assert old in EXAMPLE
    return EXAMPLE.replace(old, new)


def test_the_example_in_the_docs_gives_right_answers(tmp_path):
    asked = turns_of(own_families(tmp_path, EXAMPLE))
    assert {turn.template for turn, _ in asked} == {"beside.count", "beside.points"}
    assert len({turn.answer for turn, _ in asked if turn.answer_form == "count"}) > 1
    for turn, world in asked:
        assert re.search(r"(left|right) of the ", turn.question)
        assert fault_in(turn, world) is None


def test_the_multiple_choice_in_the_docs_has_the_true_count_at_every_letter_and_rank(tmp_path):
    asked, ranks = turns_of(own_families(tmp_path, CHOICE_EXAMPLE, "how_many")), set()
    for turn, world in asked:
        shown = dict(re.findall(r"^([A-C])\. (\d)$", turn.question, re.MULTILINE))
        things, name = world.pictures[turn.frame_ids[-1]].things, json.loads(turn.query)["name"]
        assert int(shown[turn.answer]) == sum(each.name == name for each in things)
        ranks.add(sorted(shown.values()).index(shown[turn.answer]))
    assert ({turn.answer for turn, _ in asked}, ranks) == ({"A", "B", "C"}, {0, 1, 2})


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("beside", changed("def propose(subject):", "def propose(subject)"), "SyntaxError.*line"),
        ("beside", changed("groundmill.families", "groundmill.nothing"), "No module named"),
        ("beside", changed("def propose", "def suggest"), "does not define propose"),
        ("beside", changed("WORDINGS", "WORDS"), "does not define WORDINGS"),
        ("beside", changed('"form": "count"', '"form": "number"'), "`form` among point, box"),
        ("beside", changed('"form": "count",', ""), "`form` among point, box"),
        ("beside", changed("every {name}", "every {noun}"), "{noun} is not one of target"),
        ("beside", changed("every {name}", "every {name"), "expected '}'"),
        ("count", EXAMPLE, "not that of a shipped family"),
        ("my.family", EXAMPLE, "Python identifier"),
    ],
    ids=lambda value: value[:24].split("\n")[0],
)
def test_a_module_that_cannot_be_loaded_is_named_with_the_cause(tmp_path, name, source, message):
    with pytest.raises(BadInput, match=rf"{name}\.py.*{message}"):
        own_families(tmp_path, source, name)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("subject.repeated_names", "subject.repeated", "beside failed.*repeated"),
        ('yield "count", Query', 'yield "total", Query', "beside.total, which has no wordings"),
        ('yield "count", Query', 'yield "count", dict', "beside failed.*must yield a key of WORDINGS and a Query"),
        ('"form": "points"', '"form": "box"', "beside failed.*the ask points needs the form points, and not box"),
        ("Count the {plural}.", "Count them.", "beside failed.*'Count them.' needs {target} or {name}"),
        ('ask="count"', 'ask="tally"', "beside failed.*the ask 'tally' is not one of"),
        ('ask="count"', 'ask="count", where=relation', "beside failed.*the ask count takes no `where`"),
        ("{plural}", "{plural} {where}", "beside.* needs 'where'"),
        (
            "name=name, relation=relation",
            'name=name, position={"side": "left"}',
            "beside.* needs '(plural|plural_are|name)'",
        ),
    ],
)
def test_a_family_that_would_ask_wrongly_stops_the_release(tmp_path, old, new, message):
    families = own_families(tmp_path, changed(old, new))
    with pytest.raises(GroundmillError, match=message):
        turns_of(families)


def test_the_example_over_time_finds_only_what_has_moved(tmp_path):
    families = own_families(tmp_path, TIME_EXAMPLE, "where_now")
    asked = {
        each.turn.frame_ids: each.turn for each in asked_about(pick_and_place(), 0, list(families), families=families)
    }
    assert {turn.object_ids[0] for turn in asked.values()} == {"banana 3", "banana 5", "banana 7"}
    assert all(first < second for first, second in asked)
    assert re.search(r"the banana (at|in the box) \[125, 556, 271, 667\]", asked["f0", "f7"].question)
    x, y = json.loads(asked["f0", "f7"].answer)[0]
    assert 719 < x < 865 and 667 < y < 778


def test_an_own_ask_may_not_point_into_the_first_image(tmp_path):
    own = """
from groundmill.families import Ask, Truth

class Earlier(Ask):
    name, form = "earlier", "point"

    def resolve(self, query, view):
        return Truth(tuple(view.first.kept_objects[:1]))
"""
    families = own_families(tmp_path, TIME_EXAMPLE.replace("later_point", "earlier") + own, "where_now")
    with pytest.raises(GroundmillError, match="objects must be those of the last image"):
        asked_about(pick_and_place(), 0, list(families), families=families)

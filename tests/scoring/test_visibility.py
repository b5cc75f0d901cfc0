"""No question has a target that the trainer's image would not show."""

from dataclasses import replace

import pytest

from groundmill.qa_templates.base import NameCounts
from groundmill.records.turns import Turn
from groundmill.release.generate.questions import questions_about
from groundmill.release.recipe import Recipe
from groundmill.scoring.context import SceneView
from groundmill.scoring.visibility import why_hard_to_see
from tests.support.builders import box_mask, scene, thing


def verdict_on(target, *others, size=(640, 480)):
    evidence = scene(target, *others)
    frames = (replace(evidence.frames[0], width=size[0], height=size[1]),)
    return why_hard_to_see(target, SceneView(replace(evidence, frames=frames), frames))


@pytest.mark.parametrize(
    ("size", "least_px"),
    [((640, 480), 32), ((4096, 2048), 64), ((256, 256), 16), pytest.param((128, 128), 16, id="enlarged fourfold")],
)
def test_the_limit_is_a_token_at_the_trainers_size(size, least_px):
    boxes = [(20, 20, 20 + side, 20 + side) for side in (least_px, least_px - 1)]
    assert [verdict_on(thing("cup", box), size=size) for box in boxes] == [None, "too_small"]


def test_a_long_thin_thing_is_seen_unless_the_edge_leaves_only_that_much():
    assert [verdict_on(thing("knife", (x, 20, x + 12, 180))) for x in (50, 0)] == [None, "too_hidden"]


def test_scraps_of_an_object_are_not_seen():
    def corners(side):
        return thing("chair", (20, 20, 120, 120), box_mask((20, 20, 20 + side, 50)) | box_mask((110, 110, 120, 120)))

    assert [verdict_on(corners(side)) for side in (3, 30, 90)] == ["too_small", "too_hidden", None]


def test_a_plate_is_not_seen_if_food_covers_most_of_its_mask():
    plate = thing("plate", (20, 20, 120, 120))
    assert [verdict_on(plate, thing("pizza", (25, 25, end, end))) for end in (70, 115)] == [None, "too_hidden"]


def test_a_speck_stops_the_count_but_not_a_yes_or_its_neighbours_questions():
    cup, speck = thing("cup", (20, 20, 70, 70)), thing("cup", (300, 20, 312, 32))

    def asked(**settings):
        rows = questions_about(scene(cup, speck), Recipe(**settings), NameCounts())
        return {(row.family, row.object_ids[0]) for row in rows if isinstance(row, Turn) and row.object_ids}

    assert asked() == {("existence", cup.object_id), ("position", cup.object_id)}
    assert asked(min_target_px=0) > {*asked(), ("count", cup.object_id), ("position", speck.object_id)}

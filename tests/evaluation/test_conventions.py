"""Reading coordinates in a declared convention, and the grounding guide's measures."""

import math
import random
import time
from importlib import resources

import numpy as np
import pytest
from ruamel.yaml import YAML

from groundmill.errors import BadInput
from groundmill.evaluation.benchmark import box_measures, point_measures, presence_measures
from groundmill.scoring.conventions import (
    CONVENTIONS,
    extent_of,
    format_instruction,
    read_boxes,
    read_points,
    write_point,
)

SIZE = (200, 100)


@pytest.mark.parametrize(
    ("convention", "reply", "points"),
    [
        ("xy_unit", "Here: [(0.25, .5), (1, 1.0)].", [(50, 50), (200, 100)]),
        ("xy_unit", "[(50, 2)]", [(10000, 200)]),  # the scale is not guessed
        ("xy_1000", "[[0.5, 0.5]]", [(0.1, 0.05)]),
        ("xy_1000", "[[250, 500], [-10, 0], [7", [(50, 50), (-2, 0)]),
        ("xy_1000", "<think>not [1, 1]</think> 250, 500.", [(50, 50)]),
        ("xy_pixel", 'Size (200, 100).\n```json\n[{"point_2d": [12, 7], "bbox_2d": [1, 2, 3, 4]}]\n```', [(12, 7)]),
        ("xy_pixel", '[{"x": 12, "y": 7}]', [(12, 7)]),
        ("yx_1000", '[{"point": [100, 750], "label": "cup 2"}]', [(150, 10)]),
        ("xy_percent", '<point x="25.0" y="10.0" alt="cup (1, 2)">cup</point>', [(50, 10)]),
        ("xy_percent", '<points x1="25" y1="10" x2="50" y2="20" alt="cups">', [(50, 10), (100, 20)]),
        ("xy_pixel_28", "[[98, 28]]", [(100, 25)]),
        ("xy_pixel", "[1, 2, 3, 4] or [nan, 2], [inf, 1] or [1+1, 2*3]; there are 2 3-inch cups", []),
    ],
)
def test_points(convention, reply, points):
    assert read_points(reply, convention, SIZE) == points


@pytest.mark.parametrize(
    ("convention", "reply", "boxes"),
    [
        ("xy_1000", "It is at [100, 200, 500, 900].", [(20, 20, 100, 90)]),
        ("xy_1000", "<|box_start|>(100,200),(500,900)<|box_end|>", [(20, 20, 100, 90)]),
        ("yx_1000", '```json\n[{"box_2d": [200, 100, 900, 500]}]\n```', [(20, 20, 100, 90)]),
        ("xy_pixel", "[[1, 2, 3, 4], [9, 8, 7, 600]]", [(1, 2, 3, 4), (9, 8, 7, 600)]),
        ("xy_pixel", '[{"point": [1, 2]}, {"point": [3, 4]}]', []),
        ("xy_pixel", "[[1, 2]]", []),
    ],
)
def test_boxes(convention, reply, boxes):
    assert read_boxes(reply, convention, SIZE) == boxes


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_a_written_point_reads_back(convention):
    (point,) = read_points(write_point((150, 20), convention, SIZE), convention, SIZE)
    assert point == pytest.approx((150, 20), abs=0.6)


def test_huge_numbers_are_finite_misses_and_long_replies_are_quick():
    (point,) = read_points(f"[[1e999, {'9' * 5000}]]", "xy_unit", SIZE)
    assert all(math.isfinite(value) and value > 200 for value in point)
    start = time.process_time()
    for piece in ("[", "1", "(1 ", "x1", 'x=" ', " ", "```"):
        assert read_points(f"[{piece * 50_000}a]", "xy_pixel", SIZE) == []
    assert time.process_time() - start < 3


def test_resized_sides_are_qwens():
    assert extent_of("xy_pixel_28", (640, 480)) == (644, 476)
    assert extent_of("xy_pixel_28", (40, 20)) == (84, 56)  # raised to its least area
    assert extent_of("xy_pixel_28", (6000, 4000)) == (4368, 2912)  # lowered to its greatest


def test_instructions():
    taught = YAML(typ="safe").load((resources.files("groundmill") / "qa_templates/wordings.yaml").read_text())[
        "formats"
    ]
    for form in ("point", "points", "box", "path"):
        assert format_instruction(form, "xy_1000", SIZE) == taught[form][0]
    assert "[y1, x1, y2, x2]" in format_instruction("box", "yx_1000", SIZE)
    assert "196 x 112" in format_instruction("point", "xy_pixel_28", SIZE)
    with pytest.raises(BadInput, match="xy_unit"):
        format_instruction("point", "xy", SIZE)


def test_box_measures():
    at = {"iou_0.25": 1, "iou_0.5": 1, "iou_0.75": 0, "iou_0.9": 0}
    assert box_measures((0, 0, 10, 5), (0, 0, 10, 10)) == {"iou": 0.5, **at}
    assert box_measures(None, (0, 0, 10, 10)) == dict.fromkeys(["iou", *at], 0)


def test_miss_distance_is_over_misses_and_to_the_nearest_part():
    boxes = [(0, 0, 20, 10), (100, 50, 120, 60)]
    measures = point_measures([(5, 5), (140, 55), (110, 90)], boxes, SIZE)
    assert measures == pytest.approx({"hit_rate": 1 / 3, "miss_distance": (0.1 + 0.3) / 2})
    assert point_measures([(5, 5)], boxes, SIZE) == {"hit_rate": 1}
    assert point_measures([], boxes, SIZE) == point_measures([(1, 1)], np.zeros((9, 9), bool), SIZE) == {"hit_rate": 0}
    mask, rng = np.zeros(SIZE[::-1], bool), random.Random(0)
    for x1, y1, x2, y2 in boxes:
        mask[y1:y2, x1:x2] = True
    for point in ([(rng.uniform(-20, 220), rng.uniform(-20, 120))] for _ in range(200)):
        assert point_measures(point, mask, SIZE) == pytest.approx(point_measures(point, boxes, SIZE))


def test_presence_errors_are_kept_apart():
    assert presence_measures(False, False) == {"correctly_declined": 1, "hallucinated": 0}
    assert presence_measures(False, True) == {"correctly_declined": 0, "hallucinated": 1}
    assert [presence_measures(True, gave) for gave in (False, True)] == [{"missed": 1}, {"missed": 0}]

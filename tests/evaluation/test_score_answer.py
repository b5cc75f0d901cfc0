"""`score_answer` against what the official scorers gave."""

import json
import math
import subprocess
import sys
import time

import numpy as np
import pytest

from groundmill.errors import BadInput
from groundmill.evaluation import score_answer
from groundmill.evaluation.benchmarks.public.rules import RULES

# Flagged cases in which a right reply earns its score here.
MENDED = {"where2place-11", "refspatial-11"}


def mask_of(size, rectangles):
    mask = np.zeros(size[::-1], np.uint8)
    for x1, y1, x2, y2, value in rectangles:
        mask[y1:y2, x1:x2] = value
    return mask


TRUTH = {
    "mask": mask_of((40, 20), [(10, 5, 20, 10, 255)]),
    "image_size": (40, 20),
    "count": 3,
    "polygon": [(0.25, 0.25), (0.5, 0.25), (0.5, 0.5), (0.25, 0.5)],
    "box": (10, 5, 20, 10),
    "trajectory": np.array([(10, 5), (20, 10)]),
}


def test_every_vector(shared_data):
    cases = json.loads((shared_data.parent / "reference/scorer_vectors.json").read_text())["cases"]
    assert {case["benchmark"] for case in cases} == set(RULES)
    for case in cases:
        truth = dict(case["inputs"])
        if "mask_rects" in truth:
            truth["mask"] = mask_of(truth["image_size"], truth.pop("mask_rects"))
        expected = {"score": 1} if case["id"] in MENDED else case["expected"] or case["flag"]["official"]
        found = score_answer(case["benchmark"], truth.pop("answer"), case["convention"], **truth)
        assert found == pytest.approx(expected or {"score": 0}, abs=1e-6), case["id"]


@pytest.mark.parametrize(
    ("benchmark", "convention", "answer", "score"),
    [
        ("where2place", "xy_1000", "[[300, 300]]", 0),  # it has one parser
        ("refspatial", "xy_1000", "[[300, 300]]", 1),  # it has several, but none for this convention
        ("refspatial", "xy_pixel", "(10, 5, 50, 10)", 0.25),
        ("where2place", "xy_pixel", "(10, 5, 50, 10)", 1 / 3),
        ("pointarena", "yx_1000", "[[300, 450]]", 1),
        ("pointarena", "xy_pixel", '[{"point": [12, 7]}, "more"]', 1),
        ("robospatial", "xy_unit", "[0.9, 0.9] or (0.3, 0.3)", 1),
        ("robospatial", "xy_unit", "[(.3, .3)]", 1),
        ("robospatial_mask", "xy_unit", "0.3, 0.3", 1),
        ("pixmo-count", "none", "A total of 2, no, a total of 3 cups", 1),
        ("pixmo_count", "none", "Well.\nA total of 3 cups", 0),
    ],
)
def test_corners_of_the_parsers(benchmark, convention, answer, score):
    assert score_answer(benchmark, answer, convention, **TRUTH) == pytest.approx({"score": score})


def test_no_reply_crashes_stalls_or_runs(tmp_path):
    huge, marker = "9" * 5000, tmp_path / "ran"
    replies = [
        f"[[open({str(marker)!r}, 'w').fileno(), 2]]",
        f"[({huge}, {huge}.0), (0, 0, {huge}, {huge})] a total of {huge}",
        f"[[{huge[:400]}, 1e999]]",
        "[-1e999, -1e999, 1e999, 1e999]",
        '```json\n[{"point": [NaN, Infinity]}, {"point": 3}, null]\n```',
        "[" * 5000 + "]" * 5000,
        "(" + "11111111," * 200,
        "-" * 9000 + "1",
        "[\x00\ud800\N{SUPERSCRIPT TWO}]",
    ]
    start = time.process_time()
    for name, rule in RULES.items():
        for convention in (*rule.parsers, "xy_1000"):
            for reply in replies:
                scores = score_answer(name, reply, convention, **TRUTH)
                assert all(map(math.isfinite, scores.values())) and scores.get("score", 0) < 0.1
    assert time.process_time() - start < 5
    assert not marker.exists()


@pytest.mark.parametrize(
    ("benchmark", "convention", "truth", "message"),
    [
        ("where", "xy_unit", {}, "Choose from: where2place"),
        ("roboafford", "xy", TRUTH, "not a coordinate convention"),
        ("roboafford", "xy_unit", {}, "give mask"),
        ("roboafford", "xy_unit", {"masks": 1}, "takes no masks"),
        ("pointarena", "xy_pixel", {"mask": TRUTH["mask"], "category": "counting"}, "give count"),
    ],
)
def test_wrong_arguments(benchmark, convention, truth, message):
    with pytest.raises(BadInput, match=message):
        score_answer(benchmark, "", convention, **truth)


def test_it_imports_nothing_heavy():
    code = "import sys, groundmill.evaluation as e\ne.score_answer('pixmo_count', '', None, count=2)\n"
    code += "print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"torch", "sklearn", "duckdb", "ray", "prefect"} & set(modules)

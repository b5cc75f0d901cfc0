"""The bootstrap, against cases whose answer is known."""

import numpy as np
import pytest

from groundmill.evaluation.harness.results import Evaluated, Result, compare, fill_in_scores
from groundmill.lake.tables import ScoredReply
from groundmill.training.studies import fit_scaling


def evaluated(scores, scene_of=str, metric_of=lambda number: "score"):
    rows = [
        ScoredReply("", str(n), str(n), "", scene_of(n), "", None, True, {} if s is None else {metric_of(n): float(s)})
        for n, s in enumerate(scores)
    ]
    about = dict.fromkeys(("model", "revision", "benchmark", "rule", "convention", "truth"), "")
    headline = tuple({metric_of(number) for number in range(len(rows))})
    fill_in_scores(result := Result(**about, score=None, questions=len(rows), headline=headline), rows)
    return Evaluated(result, rows)


def test_the_interval_of_independent_questions_is_the_binomials():
    result = evaluated([1] * 120 + [0] * 280).result
    half = 196 * np.sqrt(0.3 * 0.7 / 400)
    assert result.score == pytest.approx(30)
    assert result.interval == pytest.approx((30 - half, 30 + half), abs=0.6)


def test_asking_ten_times_about_each_image_does_not_narrow_it():
    once, often = evaluated([1, 0] * 20), evaluated(([1] * 10 + [0] * 10) * 20, lambda number: str(number // 10))
    assert often.result.interval == pytest.approx(once.result.interval)
    assert evaluated([1, 0], lambda _: "one image").result.interval is None


def test_an_interval_has_width_where_every_reply_is_wrong_or_right():
    wrong, right = evaluated([0] * 20), evaluated([1] * 20)
    assert wrong.result.interval == pytest.approx((0, 16.11), abs=0.01)  # Wilson's
    assert right.result.interval == pytest.approx((83.89, 100), abs=0.01)
    assert right.result.metrics["score"].interval == pytest.approx((0.8389, 1), abs=1e-4)
    assert compare(right, right).difference.interval == pytest.approx((-16.11, 16.11), abs=0.01)
    assert evaluated([1] + [0] * 19).result.interval[1] > wrong.result.interval[1]
    assert evaluated([0] * 20, metric_of=lambda _: "dfd").result.metrics["dfd"].interval is None  # it has no bound


def test_a_macro_average_weighs_its_groups_alike():
    assert evaluated([1, 0, 0, 0], metric_of=lambda number: "ab"[number > 0]).result.score == 50


def test_pairing_shows_a_small_gain_that_the_two_intervals_hide():
    worse, better = evaluated([1] * 100 + [0] * 100), evaluated([1] * 110 + [0] * 89 + [None])
    assert better.result.interval[0] < worse.result.interval[1]
    difference = compare(better, worse).difference
    assert (difference.value, difference.questions) == (pytest.approx(1000 / 199), 199)
    assert 1.5 < difference.interval[0] < difference.interval[1] < 9


def test_the_scaling_fit():
    fit = fit_scaling([(100, 10), (200, 13), (800, 19)])
    assert (fit.points_per_doubling, fit.r) == pytest.approx((3, 1))
    assert fit_scaling([(100, 10), (400, 6)]).model_dump(include={"r"}) == {"r": None}
    assert fit_scaling([(100, 10), (100, 12)]) is None

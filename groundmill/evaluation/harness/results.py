"""What an evaluation found, which is also its JSON, and the bootstrap intervals of its means.

Questions about one image err together, so images are what is drawn again.
"""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from pydantic import BaseModel

from groundmill.evaluation.benchmark import Benchmark, Score
from groundmill.lake.tables import ScoredReply


class Estimate(BaseModel):
    value: float
    interval: tuple[float, float] | None = None  # 95%
    questions: int

    def shown(self, digits: int = 1, sign: str = "") -> str:
        low_to_high = " to ".join(f"{each:{sign}.{digits}f}" for each in self.interval or ())
        return f"{self.value:{sign}.{digits}f}" + (f" ({low_to_high})" if low_to_high else "")


class Comparison(BaseModel):
    """On the questions that both were asked."""

    against: str
    against_evaluation_id: str
    score: float
    against_score: float
    difference: Estimate
    subsets: dict[str, Estimate] = {}  # differences


class Result(BaseModel):
    evaluation_id: str = ""
    model: str
    revision: str
    benchmark: str
    rule: str
    convention: str
    truth: str
    temperature: float | None = None  # these three are None where groundmill did not choose them
    max_tokens: int | None = None
    seed: int | None = None
    precision: str | None = None  # None where groundmill did not load the model, or did not yet record it
    image_splitting: bool = False
    wrong_images: bool = False
    judge: str | None = None
    score: float | None  # an unanswered question counts as wrong
    interval: tuple[float, float] | None = None
    lower_is_better: bool = False
    headline: tuple[str, ...] = ("score",)
    questions: int
    left_out: int = 0  # by a limit
    unanswered: int = 0
    unparsable: int = 0
    cut_off: int = 0
    subsets: dict[str, Estimate] = {}  # on the score's scale
    metrics: dict[str, Estimate] = {}  # as they are, not times 100
    notes: list[str] = []
    comparison: Comparison | None = None

    @property
    def label(self) -> str:
        return self.model + (" given the wrong images" if self.wrong_images else "")

    @property
    def digits(self) -> int:
        return 3 if self.lower_is_better else 1

    @property
    def shown(self) -> str:
        if self.score is None:
            return "no score"
        score = Estimate(value=self.score, interval=self.interval, questions=self.questions).shown(self.digits)
        return f"{score}, with {self.unanswered:,} unanswered counted as wrong" if self.unanswered else score


@dataclass
class Evaluated:
    result: Result
    rows: list[ScoredReply]
    # For the gallery, where the questions are at hand.
    benchmark: Benchmark | None = None
    scores: dict[str, Score] = field(default_factory=dict)


RESAMPLES = 1000
_Z_95 = 1.96
_DISTANCES = ("absolute_error", "dfd", "hausdorff", "rmse", "miss_distance")  # every other metric is a share

Range = tuple[float, float] | None  # of the values that a statistic can take, where they are bounded


class Resampling:
    """A statistic is an array: its value on the real questions, then on each resample. Two evaluations that go through
    one `Resampling` get the same resamples, which is what pairs them."""

    def __init__(self, rows: Sequence[ScoredReply], seed: int = 0) -> None:
        self._numbers = {scene: number for number, scene in enumerate(sorted({row.scene for row in rows}))}
        count, rng = len(self._numbers), np.random.default_rng(seed)
        self._weights = np.ones((1 + RESAMPLES, count), np.float32)
        for resample in self._weights[1:] if count else ():
            resample[:] = np.bincount(rng.integers(count, size=count), minlength=count)

    def mean(self, rows: Sequence[ScoredReply], metric: str) -> np.ndarray:
        rows = [row for row in rows if metric in row.metrics]
        scenes, values = [self._numbers[row.scene] for row in rows], [row.metrics[metric] for row in rows]
        present, places = np.unique(scenes, return_inverse=True)
        weights = self._weights[:, present]
        with np.errstate(invalid="ignore"):  # a resample may hold none of them
            return weights @ np.bincount(places, values) / (weights @ np.bincount(places))

    def score(self, rows: Sequence[ScoredReply], result: Result) -> np.ndarray:
        means = [self.mean(rows, each) for each in result.headline if any(each in row.metrics for row in rows)]
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return np.nanmean(means, axis=0) * (1 if result.lower_is_better else 100)


def estimate(statistic: np.ndarray, rows: Sequence[ScoredReply], possible: Range) -> Estimate:
    value, scenes = float(statistic[0]), len({row.scene for row in rows})
    low, high = np.nanpercentile(statistic[1:], [2.5, 97.5]).tolist()
    if possible:
        # No resample holds an outcome that was never seen. By Wilson's bound, this share of scenes could have one.
        unseen = _Z_95**2 / (scenes + _Z_95**2)
        low, high = min(low, value + unseen * (possible[0] - value)), max(high, value + unseen * (possible[1] - value))
    is_known = scenes > 1 and not np.isclose(low, high, rtol=1e-5, atol=1e-12)
    return Estimate(value=value, interval=(low, high) if is_known else None, questions=len(rows))


def scored(rows: Sequence[ScoredReply], result: Result) -> list[ScoredReply]:
    return [row for row in rows if any(metric in row.metrics for metric in result.headline)]


def _by_subset(rows: Sequence[ScoredReply]) -> dict[str, list[ScoredReply]]:
    subsets = defaultdict(list)
    for row in rows:
        subsets[row.subset].append(row)
    return {name: own for name, own in sorted(subsets.items()) if name}


def fill_in_scores(result: Result, rows: Sequence[ScoredReply]) -> None:
    resampling = Resampling([row for row in rows if row.metrics])
    possible = None if result.lower_is_better else (0, 100)
    if counted := scored(rows, result):
        whole = estimate(resampling.score(counted, result), counted, possible)
        result.score, result.interval = whole.value, whole.interval
    result.subsets = {
        name: estimate(resampling.score(own, result), own, possible) for name, own in _by_subset(counted).items()
    }
    for metric in sorted({metric for row in rows for metric in row.metrics}):
        own = [row for row in rows if metric in row.metrics]
        result.metrics[metric] = estimate(resampling.mean(own, metric), own, None if metric in _DISTANCES else (0, 1))


def compare(one: Evaluated, other: Evaluated) -> Comparison | None:
    """None where either has no score, or they have no question in common."""
    if one.result.score is None or other.result.score is None:
        return None
    result, theirs = one.result, {row.item: row for row in scored(other.rows, one.result)}
    if not (shared := [row for row in scored(one.rows, result) if row.item in theirs]):
        return None
    resampling, possible = Resampling(shared), None if result.lower_is_better else (-100, 100)

    def scores(rows: Sequence[ScoredReply]) -> tuple[np.ndarray, np.ndarray]:
        return resampling.score(rows, result), resampling.score([theirs[row.item] for row in rows], result)

    ours, against = scores(shared)
    return Comparison(
        against=other.result.label,
        against_evaluation_id=other.result.evaluation_id,
        score=ours[0],
        against_score=against[0],
        difference=estimate(ours - against, shared, possible),
        subsets={name: estimate(np.subtract(*scores(own)), own, possible) for name, own in _by_subset(shared).items()},
    )


def mean_of_benchmarks(evaluations: Sequence[Evaluated]) -> Estimate:
    scores = [Resampling(each.rows, seed).score(each.rows, each.result) for seed, each in enumerate(evaluations)]
    return estimate(np.mean(scores, axis=0), [row for each in evaluations for row in each.rows], (0, 100))

"""What a training run came to, and what a series of them shows. These are also the commands' JSON."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from groundmill.evaluation.harness.results import Comparison, Estimate, Result
from groundmill.training.verdict import Verdict


class Scores(BaseModel):
    """On one benchmark. Each `over_` is a paired difference."""

    trained: Result
    base: Result
    over_base: Comparison | None
    wrong_images: Result | None = None
    over_wrong_images: Comparison | None = None
    centre: Result | None = None  # of pointing at the middle of the image, whatever is asked
    over_centre: Comparison | None = None
    over_first: Comparison | None = None  # the first run of a study


class TrainedModel(BaseModel):
    training_id: str
    release: str
    version: str
    base: str
    model: str  # its folder
    recipe: dict[str, Any]
    steps: int
    samples: int
    final_loss: float
    notes: list[str]
    scores: dict[str, Scores] = {}
    verdict: Verdict | None = None  # not in a study
    report: str


class Fit(BaseModel):
    """Score against the base-2 logarithm of the number of samples."""

    points_per_doubling: float
    intercept: float
    r: float | None  # None where it says nothing: with two sizes, or with equal scores


class Study(BaseModel):
    kind: Literal["scaling", "learning-rate"]
    runs: list[TrainedModel]
    control: TrainedModel | None = None
    fits: dict[str, Fit] = {}  # by benchmark, without the control
    best: dict[str, float] = {}  # the learning rate, by benchmark
    report: str = ""

    def x_of(self, run: TrainedModel) -> float:
        return run.samples / run.recipe["epochs"] if self.kind == "scaling" else run.recipe["learning_rate"]

    def conclude(self) -> None:
        for benchmark, first in self.runs[0].scores.items():
            found = ((self.x_of(run), run.scores[benchmark].trained.score) for run in self.runs)
            points = [(x, score) for x, score in found if score is not None]
            if self.kind == "learning-rate" and points:
                self.best[benchmark] = (min if first.base.lower_is_better else max)(points, key=lambda each: each[1])[0]
            elif fit := fit_scaling(points):
                self.fits[benchmark] = fit


class ScoredStage(BaseModel):
    stage: str
    model: str  # its folder or hub id
    scores: dict[str, Estimate] = {}  # by release, for its held-out split, and by benchmark
    over_base: dict[str, Estimate] = {}  # paired


class Reconciliation(BaseModel):
    stages: list[ScoredStage]  # the base first
    notes: list[str] = []
    report: str = ""

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for each in self.stages for column in each.scores))

    def table(self) -> list[list[str]]:
        return [
            [each.stage, *(each.scores[column].shown() if column in each.scores else "" for column in self.columns)]
            for each in self.stages
        ]


def fit_scaling(points: Sequence[tuple[float, float]]) -> Fit | None:
    """Each point is a number of samples and a score."""
    if (sizes := len({samples for samples, _ in points})) < 2:
        return None
    doublings, scores = np.log2([samples for samples, _ in points]), np.array([score for _, score in points])
    slope, intercept = np.polyfit(doublings, scores, 1)
    r = np.corrcoef(doublings, scores)[0, 1] if sizes > 2 and np.ptp(scores) else None
    return Fit(points_per_doubling=slope, intercept=intercept, r=r)

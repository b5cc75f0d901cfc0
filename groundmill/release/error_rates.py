"""Measured error rates, as a release states them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from operator import attrgetter

from pydantic import BaseModel

from groundmill.errors import GroundmillError
from groundmill.util.proportions import Rate, rate_of

MIN_JUDGED = 30  # answers, for a rate to pass or stop a release


@dataclass(frozen=True)
class Judged:
    """One generated answer, held against a truth."""

    dataset: str
    episode: str
    camera: str
    keyframe: str  # its reason
    family: str
    question: str
    answer: str
    is_right: bool | None


class ErrorRate(BaseModel):
    """Of the answers that today's annotators give, in the families that the release holds."""

    measured_on: str
    images: int
    is_own_data: bool  # reviewed frames of the release's datasets, and not another labelled set
    was_fitted_on: bool
    accuracy: Rate
    breakdown: dict[str, dict[str, Rate]]  # by family, and for own data by dataset, camera and keyframe

    def statement(self) -> str:
        where = f"{self.images:,} randomly drawn, reviewed frames of these datasets, before their corrections"
        if not self.is_own_data:
            where = f"{self.images:,} images of {self.measured_on}, a labelled set whose images may be easier or harder"
        flattered = " The calibration was fitted on those images, which flatters the figure." * self.was_fitted_on
        if self.accuracy.share is None:
            return f"On {where}, no answer could be judged."
        return (
            f"On {where}, the model labels gave an error rate of {1 - self.accuracy.share:.1%}: the answers that were "
            f"right are {self.accuracy}, with {self.accuracy.unjudged:,} more unjudged.{flattered}"
        )

    def rows(self) -> list[tuple[str, str, str, str]]:
        return [
            (by, key, str(rate), f"{rate.unjudged:,}")
            for by, rates in self.breakdown.items()
            for key, rate in rates.items()
        ]


class Measurement(BaseModel):
    measured_on: str
    images: int
    is_own_data: bool = False
    was_fitted_on: bool = False  # the calibration saw these images, so the figures flatter it
    answers: list[Judged]

    def error_rate(self, families: Collection[str]) -> ErrorRate:
        answers = [each for each in self.answers if each.family in families]
        columns = ("family", "dataset", "camera", "keyframe") if self.is_own_data else ("family",)
        return ErrorRate(
            **self.model_dump(exclude={"answers"}),
            accuracy=accuracy_of(answers),
            breakdown={column: accuracy_by(answers, attrgetter(column)) for column in columns},
        )


def accuracy_of(answers: Sequence[Judged]) -> Rate:
    return rate_of((f"{each.dataset}/{each.episode}", each.is_right) for each in answers)


def accuracy_by(answers: Sequence[Judged], key: Callable[[Judged], str]) -> dict[str, Rate]:
    groups = defaultdict(list)
    for each in answers:
        groups[key(each)].append(each)
    return {name: accuracy_of(group) for name, group in sorted(groups.items())}


def enforce(min_accuracy: float, rates: Sequence[ErrorRate], datasets: Collection[str], release: str) -> None:
    """`datasets` are the model-labelled ones. If reviews cover them all, they decide. Else every rate must pass."""
    rates = [each for each in rates if each.accuracy.judged >= MIN_JUDGED]
    own = [each for each in rates if each.is_own_data]
    covers_all = any(each.breakdown["dataset"].keys() >= set(datasets) for each in own)
    refusal = f"Release {release} was not published: its recipe has min_accuracy {min_accuracy:.1%}, and"
    if not covers_all and rates == own:
        raise GroundmillError(
            f"{refusal} too little was measured under today's settings: it takes {MIN_JUDGED} judged answers. "
            "Run `groundmill measure`, or review a random sample of every model-labelled dataset."
        )
    for each in own if covers_all else rates:
        if (each.accuracy.share or 0) < min_accuracy:
            raise GroundmillError(f"{refusal} on {each.measured_on} the answers that were right are {each.accuracy}.")

"""What an evaluation found. This is also its JSON."""

from dataclasses import dataclass, field

from pydantic import BaseModel

from groundmill.evaluation.benchmark import Benchmark, Mark
from groundmill.lake.evaluations import MarkedReply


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
    rows: list[MarkedReply]
    # For the gallery, where the questions are at hand.
    benchmark: Benchmark | None = None
    marks: dict[str, Mark] = field(default_factory=dict)

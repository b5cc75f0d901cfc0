"""What an audit reports."""

from collections import Counter

from pydantic import BaseModel, computed_field

from groundmill.release.blind import BlindScores

MAX_LISTED_FAULTS = 100


class Fault(BaseModel):
    check: str
    where: str
    problem: str


class Guessability(BaseModel):
    """How well answers can be guessed from their questions' words, on images that the guesser has not seen."""

    questions: int
    accuracy: float
    lower_bound: float  # one-sided, 99%
    majority_rate: float


class Audit(BaseModel):
    release: str
    version: str
    samples: int = 0
    answers_checked: int = 0
    text_only: dict[str, Guessability] = {}  # `yes_no_none`, `expression` and `count`, where there are enough
    blind_scores: dict[str, BlindScores] = {}  # by family
    faults_by_check: dict[str, int] = {}
    faults: list[Fault] = []  # the first few

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return not self.faults

    def record(self, check: str, where: str, problem: str) -> None:
        self.faults_by_check[check] = self.faults_by_check.get(check, 0) + 1
        if len(self.faults) < MAX_LISTED_FAULTS:
            self.faults.append(Fault(check=check, where=where, problem=problem))

    def include(self, other: "Audit") -> None:
        self.faults_by_check = dict(Counter(self.faults_by_check) + Counter(other.faults_by_check))
        self.faults = [*self.faults, *other.faults][:MAX_LISTED_FAULTS]

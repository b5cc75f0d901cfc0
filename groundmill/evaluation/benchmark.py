"""What every benchmark gives the harness: questions, and a way to mark replies."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from groundmill.imaging.masks import Mask
from groundmill.records.geometry import Box, Point
from groundmill.util.hashing import sha256_bytes

DEFAULT_MAX_TOKENS = 128
TruthOrigin = Literal["published", "dataset", "reviewed", "simulated", "model-labelled"]


class Media(Protocol):
    """An image or a video. It is read only when needed, since a benchmark may not fit in memory."""

    def digest(self) -> str:
        """Changes with what the model would be shown."""

    def images(self) -> list[bytes]:
        """JPEG or PNG, with no EXIF rotation."""


@dataclass(frozen=True)
class Still:
    read: Callable[[], bytes]

    def digest(self) -> str:
        return sha256_bytes(self.read())

    def images(self) -> list[bytes]:
        return [self.read()]


@dataclass(frozen=True)
class Question:
    question_id: str  # unique in its benchmark, and the same on every load
    subset: str  # blank where there are none
    group: str  # questions about one image or episode are resampled together
    prompt: str
    media: tuple[Media, ...]
    truth: Any = None  # whatever its benchmark needs to mark it
    asks: str = ""  # in no convention's words; for where an id may mean another question in another copy of the data


@dataclass(frozen=True)
class Mark:
    """A metric is averaged over the questions that have it, so one that does not apply is left out."""

    metrics: dict[str, float]
    parsed: bool = True
    # What was read from the reply, in pixels of the last image.
    points: Sequence[Point] = ()
    boxes: Sequence[Box] = ()
    answered: bool = True


@dataclass(frozen=True)
class Illustration:
    """A question's truth, for people. Shapes are in pixels of the last image, but `given` in the first."""

    text: str = ""
    mask: Mask | None = None
    boxes: Sequence[Box] = ()
    path: Sequence[Point] = ()
    given: Sequence[Box] = ()


@dataclass(kw_only=True)
class Benchmark(ABC):
    name: str
    rule: str  # how it is scored, with the rule's version
    questions: Sequence[Question]
    convention: str  # what the prompts ask for and how replies are read; "none" without coordinates
    truth_origin: TruthOrigin = "published"
    max_tokens: int = DEFAULT_MAX_TOKENS
    # The score is the plain mean of these metrics' averages. Of a subset, it is that of those which it has.
    headline: tuple[str, ...] = ("score",)
    is_error: bool = False  # the score is a distance or an error, lower is better, and it is not shown times 100
    notes: list[str] = field(default_factory=list)  # what a reader of the score must know

    @abstractmethod
    def mark(self, question: Question, reply: str) -> Mark:
        """Never raises on a reply, whatever it holds."""

    @abstractmethod
    def illustrate(self, question: Question) -> Illustration: ...

    def questions_for_judge(self, replies: Mapping[str, str]) -> list[Question]:
        """What a judge model is to be asked, under the ids of the questions that were replied to."""
        return []

    def mark_all(self, replies: Mapping[str, str], verdicts: Mapping[str, str]) -> dict[str, Mark]:
        """By question id. `verdicts` are the judge's replies. Every question gets one."""
        return {
            each.question_id: self.mark(each, replies[each.question_id])
            if each.question_id in replies
            else self.mark_unanswered(each)
            for each in self.questions
        }

    def mark_unanswered(self, question: Question) -> Mark:
        """As an unparsable reply, but wrong even where giving no point would have been right."""
        metrics = self.mark(question, "").metrics
        credits = () if self.is_error else (*self.headline, "correctly_declined")
        return Mark(metrics | {name: 0.0 for name in credits if name in metrics}, parsed=False, answered=False)

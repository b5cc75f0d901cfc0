"""What people said about frames. A review holds its own geometry, so it outlives the detections that it judged."""

from dataclasses import dataclass
from typing import Literal

from groundmill.records.geometry import Box, Point

Sample = Literal["random", "least_certain"]
ReviewVerdict = Literal[
    # Of a predicted label:
    "accepted",
    "corrected",  # moved, renamed or split, as the marks show
    "rejected",
    # Of a name, where the marks are instances that the predictions missed:
    "complete",
    "absent",
    "incomplete",  # there are more than have a box
    "added",  # with no word on whether that is all of them
    # Of an answer that was taken, and has since been cleared. Only the lake's own table shows it.
    "withdrawn",
]


@dataclass(frozen=True, slots=True)
class Mark:
    """An object that a person drew or accepted, in pixels. A point alone shows that there is one, but is no label."""

    name: str
    box: Box | None
    point: Point | None = None
    caption: str | None = None


@dataclass(frozen=True, slots=True)
class Review:
    """One annotator's answer to one expression about one frame."""

    dataset: str
    episode: str
    frame_id: str
    width: int
    height: int
    sample: Sample
    project: str  # one for each `review send`
    annotator: str
    answered_at_s: float  # since 1970: when its project was sent, by which an annotator's verdicts are ordered
    expression_id: str
    name: str | None  # the predicted label or the name asked about; None for "anything else"
    predicted_box: Box | None
    verdict: ReviewVerdict
    marks: tuple[Mark, ...] = ()


REJECTED = "rejected"  # as the reason that an object is dropped, or a question is not asked
IdKind = Literal["sample", "answer", "object", "frame"]


@dataclass(frozen=True, slots=True)
class Rejection:
    """That no later release may hold something. It is found again by its content, since its id may not last.

    A sample has one for each of its answers, which another recipe may group otherwise.
    """

    rejected_id: str
    kind: IdKind
    dataset: str
    episode: str
    frame_ids: tuple[str, ...]
    reviewer: str
    reason: str
    rejected_at: str  # ISO 8601, in UTC
    # Of an answer. The text is only for people to read.
    query: str | None = None
    question: str | None = None
    answer: str | None = None
    # Of an object.
    label: str | None = None
    box: Box | None = None
    is_undone: bool = False  # the row then says who undid it, and when

    @property
    def subject(self) -> str:
        """What it is about, in words."""
        if self.query:
            return f"{self.question} -> {self.answer}"
        if self.box:
            return f"{self.label or 'no name'} at {[round(each) for each in self.box]} in frame {self.frame_ids[0]}"
        return f"a frame of episode {self.episode}"

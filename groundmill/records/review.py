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

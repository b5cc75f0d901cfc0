"""A release's questions. They are stored column for column, so a new field needs a default, and none is renamed."""

from dataclasses import dataclass
from typing import Literal

AnswerForm = Literal["point", "points", "box", "count", "categorical", "choice", "length", "text"]


@dataclass(frozen=True, slots=True)
class Turn:
    """One question and its answer in a release. A sample is the turns that share a `sample_id`."""

    sample_id: str
    turn: int
    split: str
    dataset: str
    scene_id: str
    frame_ids: tuple[str, ...]
    family: str
    template: str
    question: str
    answer: str
    answer_form: AnswerForm
    object_ids: tuple[str, ...]  # the answer's objects first, then any references
    query: str  # JSON


@dataclass(frozen=True, slots=True)
class Unasked:
    """A question that a template proposed and a release left out."""

    frame_id: str
    template: str
    query: str  # JSON
    reason: str

"""What every benchmark gives the harness: questions, a way to score replies, and the measures that they share."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from groundmill.imaging.masks import Mask, contains
from groundmill.records.geometry import Box, Point, Size, iou

DEFAULT_MAX_TOKENS = 128
TruthOrigin = Literal["published", "dataset", "reviewed", "simulated", "model-labelled"]


class Media(Protocol):
    """An image or a video. It is read only when needed, since a benchmark may not fit in memory."""

    def digest(self) -> str:
        """Changes with what the model would be shown."""

    def images(self) -> list[bytes]:
        """JPEG or PNG, with no EXIF rotation."""


@dataclass(frozen=True)
class Question:
    question_id: str  # unique in its benchmark, and the same on every load
    subset: str  # blank where there are none
    group: str  # questions about one image or episode are resampled together
    prompt: str
    media: tuple[Media, ...]
    truth: Any = None  # whatever its benchmark needs to score it
    asks: str = ""  # in no convention's words; for where an id may mean another question in another copy of the data


@dataclass(frozen=True)
class Score:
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
    def score(self, question: Question, reply: str) -> Score:
        """Never raises on a reply, whatever it holds."""

    @abstractmethod
    def illustrate(self, question: Question) -> Illustration: ...

    def questions_for_judge(self, replies: Mapping[str, str]) -> list[Question]:
        """What a judge model is to be asked, under the ids of the questions that were replied to."""
        return []

    def score_all(self, replies: Mapping[str, str], verdicts: Mapping[str, str]) -> dict[str, Score]:
        """By question id. `verdicts` are the judge's replies. Every question gets one."""
        return {
            each.question_id: self.score(each, replies[each.question_id])
            if each.question_id in replies
            else self.score_unanswered(each)
            for each in self.questions
        }

    def score_unanswered(self, question: Question) -> Score:
        """As an unparsable reply, but wrong even where giving no point would have been right."""
        metrics = self.score(question, "").metrics
        credits = () if self.is_error else (*self.headline, "correctly_declined")
        return Score(metrics | {name: 0.0 for name in credits if name in metrics}, parsed=False, answered=False)


@dataclass(frozen=True, slots=True)
class ParquetImage:
    path: Path
    row_group: int
    row: int
    frame_id: str

    def digest(self) -> str:
        return self.frame_id  # which hashes the image

    def images(self) -> list[bytes]:
        return [_images_in(self.path, self.row_group)[self.row].as_py()]


def stored_images(path: Path) -> dict[str, ParquetImage]:
    """By frame id."""
    with pq.ParquetFile(path) as file:
        return {
            frame_id: ParquetImage(path.resolve(), group, row, frame_id)
            for group in range(file.num_row_groups)
            for row, frame_id in enumerate(file.read_row_group(group, ["frame_id"])["frame_id"].to_pylist())
        }


@functools.lru_cache(maxsize=4)  # questions come in the order of their images, and these files never change
def _images_in(path: Path, row_group: int) -> pa.ChunkedArray:
    with pq.ParquetFile(path) as file:
        return file.read_row_group(row_group, ["image"])["image"]


IOU_THRESHOLDS = (0.25, 0.5, 0.75, 0.9)


def box_measures(predicted: Box | None, truth: Box) -> dict[str, float]:
    overlap = iou(predicted, truth) if predicted else 0.0
    return {"iou": overlap, **{f"iou_{threshold}": float(overlap >= threshold) for threshold in IOU_THRESHOLDS}}


def point_measures(points: Sequence[Point], region: Mask | Sequence[Box], size: Size) -> dict[str, float]:
    """The share of points in the region, and the mean distance of the others from it, where each side is 1 long."""
    if isinstance(region, np.ndarray):
        misses = [point for point in points if not contains(region, point)]
        parts = _runs(region) if misses else np.empty((0, 4))
    else:
        misses = [(x, y) for x, y in points if not any(x1 <= x <= x2 and y1 <= y <= y2 for x1, y1, x2, y2 in region)]
        parts = np.array(region, dtype=float).reshape(-1, 4)
    measures = {"hit_rate": (len(points) - len(misses)) / len(points) if points else 0.0}
    if misses and len(parts):
        measures["miss_distance"] = fmean(_distance(point, parts, size) for point in misses)
    return measures


def presence_measures(is_present: bool, gave_location: bool) -> dict[str, float]:
    """Claiming too much and too little have opposite cures, so they are never added up."""
    if is_present:
        return {"missed": float(not gave_location)}
    return {"correctly_declined": float(not gave_location), "hallucinated": float(gave_location)}


def _runs(mask: Mask) -> np.ndarray:
    """The mask as boxes one pixel high."""
    rows, columns = np.nonzero(np.diff(mask.astype(bool), axis=1, prepend=False, append=False))
    return np.column_stack([columns[::2], rows[::2], columns[1::2], rows[::2] + 1])


def _distance(point: Point, boxes: np.ndarray, size: Size) -> float:
    gaps = np.maximum(np.maximum(boxes[:, :2] - point, point - boxes[:, 2:]), 0) / size
    return math.sqrt((gaps**2).sum(axis=1).min())

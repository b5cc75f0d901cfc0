"""The lake's tables and their schemas."""

from dataclasses import dataclass
from typing import Literal, get_args, get_origin, get_type_hints

import pyarrow as pa

from groundmill.lake.arrow import schema_of
from groundmill.records.labels import EpisodeLabels, GripperSpan, Guess
from groundmill.records.review import Rejection, Review


@dataclass(frozen=True)
class StoredReply:
    """One call to a model. A failed one has no `reply`, and is made again by the next run."""

    model_key: str
    request_key: str  # of the prompt, the images and the sampling
    model: str
    revision: str
    model_convention: str | None  # the one that it declares, for scoring again when the model is gone
    benchmark: str
    question_id: str
    prompt: str
    reply: str | None
    finished: bool
    failure: str | None


@dataclass(frozen=True)
class ScoredReply:
    evaluation_id: str
    question_id: str
    item: str  # a hash of the id, the question and the images, by which two evaluations are paired
    subset: str
    scene: str  # the image or episode
    reply: str | None
    failure: str | None
    parsed: bool
    metrics: dict[str, float]  # those of a wrong reply where unanswered


@dataclass(frozen=True)
class StoredEvaluation:
    evaluation_id: str
    model: str
    revision: str
    benchmark: str
    score: float | None
    low: float | None
    high: float | None
    questions: int
    unanswered: int
    unparsable: int
    wrong_images: bool
    result: str  # JSON
    finished_at: str


@dataclass(frozen=True)
class StoredTraining:
    training_id: str
    release: str
    version: str
    base: str  # name@revision
    model: str  # its folder, relative to the lake
    revision: str
    recipe: str  # JSON
    steps: int
    samples: int
    final_loss: float
    evaluation_ids: tuple[str, ...]
    base_evaluation_ids: tuple[str, ...]  # of the same benchmarks, in the same order
    finished_at: str


@dataclass(frozen=True)
class PlannedEpisode:
    """What a listed episode should have in the lake. The newest plan says which results are current."""

    dataset: str
    episode: str
    location: str
    signature: str  # blank while it has never been hashed, as after a pilot that did not draw it
    fingerprint: str | None
    instruction: str | None
    length: int | None
    unreadable: str | None  # the reason, where not even its rows can be read
    stage_keys: dict[str, str]
    # Hashes of the settings behind the keys, which show a change without opening any dataset or model.
    dataset_settings: str | None = None
    annotator_settings: str | None = None
    guesses: tuple[Guess, ...] = ()  # in no key: they decide only which questions are asked
    format: str | None = None
    out_of_reach: str | None = None  # why it cannot be read now. All else is then as it was when it last could be.
    # Whether its first frames agreed with the measure of cameras' movement. If not, it has had new keys since.
    camera_check: Literal["passed", "misjudged"] | None = None
    # How its own grippers differ from those of the dataset's first episodes, which the dataset's keys cover.
    gripper_check: str | None = None
    gripper_spans: tuple[GripperSpan, ...] | None = None  # in no key either. None until its signals have been read.

    @property
    def id(self) -> tuple[str, str]:
        return self.dataset, self.episode

    @property
    def is_recording(self) -> bool:
        """Whether models label it. Otherwise its labels are imported, or it cannot be read."""
        return "keyframes" in self.stage_keys


@dataclass(frozen=True)
class ReviewedImage:
    """Which frame shows an image that people reviewed. The newest row counts."""

    reviewed_frame_id: str
    picture_sha256: str | None
    dataset: str
    episode: str
    frame_id: str


@dataclass(frozen=True)
class StageResult:
    """That a stage ran on an episode. Only `failed` is tried again under the same key; `void` undoes those before."""

    dataset: str
    episode: str
    stage: str
    key: str
    status: Literal["done", "unreadable", "failed", "void"]
    reason: str | None = None
    models: tuple[str, ...] = ()  # each as name@revision
    seconds: float = 0.0
    at_once: int = 1  # how many episodes its pool was working on
    precision: str | None = None  # that its model computed in, where groundmill ran it
    clock_seconds: float | None = None  # its share of a run in which all pools worked at once


LABEL_RECORDS = {
    table: get_args(hint)[0] for table, hint in get_type_hints(EpisodeLabels).items() if get_origin(hint) is list
}
# People's work, which no run can make again.
REVIEW_TABLES = frozenset({"reviews", "rejections"})
_COMMIT = pa.field("commit_id", pa.string())
_LABEL_COLUMNS = [pa.field(name, pa.string()) for name in ("dataset", "episode", "key")]
SCHEMAS: dict[str, pa.Schema] = {
    "plan": schema_of(PlannedEpisode),
    "results": schema_of(StageResult).append(_COMMIT),
    "reviews": schema_of(Review).append(_COMMIT),
    "rejections": schema_of(Rejection).append(_COMMIT),
    "reviewed_pictures": schema_of(ReviewedImage).append(_COMMIT),
    "replies": schema_of(StoredReply).append(_COMMIT),
    "marks": schema_of(ScoredReply).append(_COMMIT),
    "evaluations": schema_of(StoredEvaluation).append(_COMMIT),
    "trainings": schema_of(StoredTraining).append(_COMMIT),
    **{table: pa.schema([*_LABEL_COLUMNS, *schema_of(record), _COMMIT]) for table, record in LABEL_RECORDS.items()},
}
SCHEMAS["frames"] = SCHEMAS["frames"].append(pa.field("picture_sha256", pa.string()))  # for reviews to follow

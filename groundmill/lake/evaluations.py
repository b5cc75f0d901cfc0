"""The rows that evaluating and training leave in the lake. They belong to no stage, and no plan touches them."""

from dataclasses import dataclass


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

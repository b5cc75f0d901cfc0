"""What an evaluation can be told. The defaults are the paper's protocol."""

from pydantic import Field

from groundmill.settings.base import StrictModel, Text
from groundmill.settings.training import Precision


class ModelOptions(StrictModel):
    name: Text  # a hub id, a folder, PROVIDER:NAME or baseline:KIND
    revision: Text | None = None  # for an API, a label that tells its versions apart
    image_splitting: bool = False
    precision: Precision | None = None
    url: Text | None = None
    api_key_env: Text | None = None
    concurrency: int = Field(default=8, ge=1, le=1000)
    requests_per_minute: float | None = Field(default=None, gt=0)


class Protocol(StrictModel):
    convention: Text | None = None  # None: the model's own if it declares one, or else the benchmark's
    rule: Text | None = None
    temperature: float = Field(default=0.2, ge=0, le=2)
    max_tokens: int | None = Field(default=None, ge=1)
    seed: int = 0
    limit: int | None = Field(default=None, ge=1)  # questions
    wrong_images: bool = False


class EvaluationRequest(StrictModel):
    benchmarks: dict[Text, Text | None] = Field(min_length=1)  # each with its data, where the usual will not do
    model: ModelOptions | None = None
    answers: Text | None = None  # a file of saved replies, in place of a model
    judge: ModelOptions | None = None
    protocol: Protocol = Protocol()
    against: Text | None = None  # a model or an evaluation's id, already in the lake
    rescore: bool = False  # only the replies in the lake; no model is opened
    allow_seen: bool = False  # score a model even on images that its release trained on
    batch_size: int | None = Field(default=None, ge=1)

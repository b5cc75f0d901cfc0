"""Every setting of `groundmill.yaml`. docs/reference/settings.md explains them to users."""

import math
from collections.abc import Collection, Mapping
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, StringConstraints, field_validator, model_validator

from groundmill.errors import BadInput
from groundmill.settings.base import StrictModel, Text, Texts, one_is_a_list
from groundmill.settings.layout import Layout
from groundmill.settings.training import EvaluationSettings, Precision, TrainingSettings


class BackfillSettings(StrictModel):
    cron: Text = "0 2 * * *"
    timezone: Text = "UTC"
    watch: Texts = ()  # folders of datasets
    settle_s: float = Field(default=30, ge=0, le=3600)  # what changes within this is still being written
    max_hours: float | None = Field(default=None, gt=0)
    gpus: int | None = Field(default=None, ge=1)  # at most
    max_attempts: int = Field(default=3, ge=1)  # at an episode that keeps failing

    @field_validator("watch")
    @classmethod
    def _only_folders(cls, watched: tuple[str, ...]) -> tuple[str, ...]:
        if url := next((each for each in watched if "://" in each), None):
            raise ValueError(f"{url} is not a folder")
        return watched


class ClusterSettings(StrictModel):
    modules: Texts = ()  # your own backends and readers, as files or folders, to be sent to every node


class VllmSettings(StrictModel):
    command: Text = "vllm"  # the program, which has an environment of its own
    arguments: Texts = ()  # after groundmill's own, so that they win
    start_timeout_s: float = Field(default=900, gt=0)
    episodes_at_once: int = Field(default=8, ge=1)  # for each replica


Probability = Annotated[float, Field(ge=0, le=1)]
# The kinds of evidence that an object can have. Their scores mean different things, so each has its own weights.
# "ranked": a recogniser ranked the whole vocabulary for its crop. "paired": that, and a closed-set detector drew it.
# "mirrored": a closed-set detector's own class, checked in the mirrored image. "open": anything else.
Regime = Literal["ranked", "paired", "mirrored", "open"]


class Weights(StrictModel):
    """A logistic model, and the probability from which it keeps."""

    bias: float = 0.0
    by_feature: dict[Text, float]
    threshold: Probability
    is_fitted: bool = True  # if not, its confidence ranks labels but is no probability

    def probability(self, features: Mapping[str, float]) -> float:
        total = self.bias + sum(weight * features.get(name, 0.0) for name, weight in self.by_feature.items())
        return 0.5 + math.tanh(total / 2) / 2


class Calibration(StrictModel):
    precision: Probability  # that the thresholds aim at
    fitted_on: Texts
    models: Texts = ()  # whose scores it was fitted to
    recogniser: Text | None = None  # in a detector's own calibration: the backend whose ranks it was fitted to
    pictures: str = ""  # a short hash of each that it was fitted on, so that no figure from them passes for held-out
    labels: dict[Regime, Weights] = Field(default_factory=dict)
    sets: dict[Regime, Weights] = Field(default_factory=dict)  # that a name's labels in a frame are all of them


Profile = Literal["cpu", "gpu"]
Domain = Literal["robot", "egocentric", "3d", "general"]
Url = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^https?://\S+$")]
Urls = Annotated[tuple[Url, ...], BeforeValidator(one_is_a_list)]


class GripperSettings(StrictModel):
    column: Text
    indices: tuple[Annotated[int, Field(ge=0)], ...] = Field(default=(0,), min_length=1)  # averaged
    arm: Text | None = None
    high_means_open: bool | None = None
    relative: bool = False


class DatasetSettings(StrictModel):
    name: Text
    path: Text
    format: Text | None = None  # None: detect it
    preset: Text | None = None  # None: detect it
    layout: Layout | None = None
    ignore_labels: bool | None = None
    complete: bool | None = None  # a COCO file labels every instance of its categories; None: if it says so
    max_episodes: int | None = Field(default=None, ge=1)
    episodes: Texts | None = None  # ids, ranges or patterns
    skip_episodes: Texts | None = None
    cameras: Texts | None = Field(default=None, min_length=1)
    moving_cameras: Texts | None = None
    bgr_cameras: Texts | None = None
    instruction: Text | None = None  # for every episode
    instruction_key: Text | None = None
    fps: float | None = Field(default=None, gt=0)
    picture_lag_frames: int | None = None
    grippers: tuple[GripperSettings, ...] | None = None  # None: guess them; empty: there is no gripper
    high_means_open: bool | None = None  # for every gripper that does not say so itself
    wrist_to_fingers_m: tuple[float, float, float] | None = None  # from a pose, in its own axes
    vocabulary: Texts | None = None  # names to look for, besides the instructions'
    rename: dict[Text, Text] | None = None  # these two add to `decide`'s
    block: Texts | None = None
    licence: Text | None = None
    domain: Domain | None = None  # None: judge it from what each episode holds


class KeyframeSettings(StrictModel):
    budget: int = Field(default=12, ge=1, le=1000)  # instants per episode
    max_motion: int = Field(default=2, ge=0)  # of which at most this many for large action changes
    max_subtasks: int = Field(default=32, ge=0)  # boundaries, on top of the budget


class StageSettings(StrictModel):
    """What every backend has. Each subclasses it, with its defaults and its own settings."""

    backend: Text = ""
    model: Text | None = None
    revision: Text | None = None
    image_size_px: int | None = Field(default=None, ge=128, le=2048, multiple_of=32)  # the model's input
    max_boxes: int = Field(default=40, ge=1, le=1000)  # per frame: kept by detect, or named by recognise
    urls: Urls = ()  # OpenAI-compatible servers; none loads the model in the actor
    api_key_env: Text | None = None
    precision: Precision | None = None  # None: bf16 on a GPU that has it
    batch_size: int = Field(default=8, ge=1)
    replicas: int | None = Field(default=None, ge=1)
    gpu_share: float = Field(default=1.0, ge=0, le=1)


class ChosenSettings(StageSettings):
    """What the user set for a stage. The backend checks the keys that are its own."""

    model_config = ConfigDict(extra="allow")


class StageOverrides(StrictModel):
    vocabulary: ChosenSettings = ChosenSettings()
    detect: ChosenSettings = ChosenSettings()
    segment: ChosenSettings = ChosenSettings()
    recognise: ChosenSettings = ChosenSettings()
    verify: ChosenSettings = ChosenSettings()


class DecideSettings(StrictModel):
    calibration: Calibration | None = None  # `groundmill calibrate` writes it
    min_confidence: Probability | None = None  # in place of the calibration's threshold
    min_mask_score: Probability | None = None  # None: by the kind of evidence
    rename: dict[Text, Text] = Field(default_factory=dict)
    block: Texts = ()

    def check_models(self, models: Collection[str]) -> None:
        """Weights that were fitted to one model's scores mean nothing for another's."""
        if self.calibration and self.calibration.models and (others := set(models) - set(self.calibration.models)):
            raise BadInput(
                f"decide.calibration was not fitted to {min(others)}: run `groundmill calibrate` again, or remove it."
            )


class Settings(StrictModel):
    profile: Profile = "cpu"
    lake: Text = "lake"
    datasets: tuple[DatasetSettings, ...] = ()
    benchmarks: tuple[DatasetSettings, ...] = ()  # no release may hold any of their images
    keyframes: KeyframeSettings = KeyframeSettings()
    stages: StageOverrides = StageOverrides()
    own_stages: Texts = ()  # each as `module:Class`
    decide: DecideSettings = DecideSettings()
    executor: Literal["ray", "inline"] = "ray"
    max_failed_share: Probability | None = None  # of a run's episodes. None: a tenth, or a few of a small set
    backfill: BackfillSettings = BackfillSettings()
    cluster: ClusterSettings = ClusterSettings()
    vllm: VllmSettings | None = None  # with it, or in the `gpu` profile, VLM stages with no `urls` start replicas
    training: TrainingSettings = TrainingSettings()
    evaluation: EvaluationSettings = EvaluationSettings()

    def decide_for(self, dataset: str) -> DecideSettings:
        """With that dataset's own names to rename and block."""
        own = next(each for each in self.datasets if each.name == dataset)
        lists = {"rename": self.decide.rename | (own.rename or {}), "block": self.decide.block + (own.block or ())}
        return self.decide.model_copy(update=lists)

    @model_validator(mode="after")
    def _dataset_names_differ(self) -> Self:
        for section, listed in (("datasets", self.datasets), ("benchmarks", self.benchmarks)):
            names = [each.name for each in listed]
            if repeated := sorted({name for name in names if names.count(name) > 1}):
                raise ValueError(f"two {section} are named {repeated[0]!r}")
        return self

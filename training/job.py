"""One fine-tuning run, and the folder in which it keeps everything."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from groundmill.models.refs import ModelRef
from groundmill.settings.training import TrainingSettings


class StepLog(BaseModel):
    step: int  # from 1
    loss: float  # the mean over the step's answer tokens
    learning_rate: float
    gradient_norm: float
    samples: int
    tokens: int
    answer_tokens: int
    seconds: float
    # These three are GRPO's, in which a sample is a question and `loss` is the last update's.
    reward: float | None = None
    flat_share: float | None = None  # of the questions: all replies were rewarded alike, which teaches nothing
    clipped_share: float | None = None  # of the tokens


class StreamPosition(BaseModel, frozen=True):
    """The next sample of the stream."""

    window: int = 0
    offset: int = 0
    passed: int = 0  # samples before it, over all windows


class Progress(BaseModel):
    position: StreamPosition = StreamPosition()
    steps: list[StepLog] = []
    notes: list[str] = []

    @property
    def samples(self) -> int:
        return sum(each.samples for each in self.steps)

    @property
    def too_long(self) -> int:
        return self.position.passed - self.samples


def recipe_of(settings: TrainingSettings, is_grpo: bool) -> dict[str, Any]:
    return settings.recipe() | ({"grpo": settings.grpo.model_dump()} if is_grpo else {})


@dataclass(frozen=True)
class TrainingJob:
    release_folder: Path
    release: str
    version: str
    base: ModelRef
    settings: TrainingSettings
    folder: Path
    mixed_with: tuple[Path, ...] = ()  # further releases
    is_grpo: bool = False

    @property
    def release_folders(self) -> tuple[Path, ...]:
        return (self.release_folder, *self.mixed_with)

    @property
    def recipe(self) -> dict[str, Any]:
        return recipe_of(self.settings, self.is_grpo)

    @property
    def model_folder(self) -> Path:
        """It appears whole, when the run has finished."""
        return self.folder / "model"

    @property
    def log_path(self) -> Path:
        return self.folder / "train.log"

    def log(self, line: str) -> None:
        with self.log_path.open("a", encoding="utf-8") as file:
            print(line, file=file)

    def finished_progress(self) -> Progress:
        return Progress.model_validate(json.loads((self.model_folder / "training.json").read_bytes())["progress"])

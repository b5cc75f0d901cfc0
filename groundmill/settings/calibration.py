"""The fitted weights that `groundmill calibrate` keeps in the settings."""

import math
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from groundmill.settings.base import StrictModel, Text, Texts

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

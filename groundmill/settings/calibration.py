"""The fitted weights that `groundmill calibrate` keeps in the settings."""

import math
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from groundmill.settings.base import StrictModel, Text, Texts

Probability = Annotated[float, Field(ge=0, le=1)]
# The two kinds of evidence that a box can have. Their scores mean different things, so each has its own weights.
# "mirrored": a detector's own class, checked in the mirrored picture. "open": anything else, named or checked by a VLM.
Regime = Literal["mirrored", "open"]


class Weights(StrictModel):
    """A logistic model, and the probability from which it keeps."""

    bias: float = 0.0
    by_feature: dict[Text, float]
    threshold: Probability

    def probability(self, features: Mapping[str, float]) -> float:
        total = self.bias + sum(weight * features.get(name, 0.0) for name, weight in self.by_feature.items())
        return 0.5 + math.tanh(total / 2) / 2


class Calibration(StrictModel):
    precision: Probability  # that the thresholds aim at
    fitted_on: Texts
    models: Texts = ()  # whose scores it was fitted to
    pictures: str = ""  # a short hash of each that it was fitted on, so that no figure from them passes for held-out
    labels: dict[Regime, Weights] = Field(default_factory=dict)
    sets: dict[Regime, Weights] = Field(default_factory=dict)  # that a name's labels in a frame are all of them

"""AdamW over the trained weights."""

import math
from typing import Any

import torch

from groundmill.errors import GroundmillError
from groundmill.settings.training import TrainingSettings
from groundmill.training.model import trained_weights


class Updater:
    def __init__(self, network: Any, settings: TrainingSettings) -> None:
        self._weights, self._max_norm = list(trained_weights(network).values()), settings.max_gradient_norm or math.inf
        groups = [
            {"params": [each for each in self._weights if each.ndim > 1], "weight_decay": settings.weight_decay},
            {"params": [each for each in self._weights if each.ndim <= 1], "weight_decay": 0.0},  # norms and biases
        ]
        self.optimiser = torch.optim.AdamW(
            [group for group in groups if group["params"]], betas=settings.betas, eps=settings.epsilon, fused=True
        )

    def apply(self, rate: float, step: int) -> float:
        """Uses up the gradients, and returns their norm."""
        if not math.isfinite(norm := torch.nn.utils.clip_grad_norm_(self._weights, self._max_norm).item()):
            raise GroundmillError(f"Training diverged at step {step:,}. Lower its learning_rate.")
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        self.optimiser.step()
        self.optimiser.zero_grad()
        return norm

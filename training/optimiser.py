"""AdamW over the trained weights, and its learning rate."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from groundmill.errors import GroundmillError
from groundmill.settings.training import TrainingRecipe, TrainingSettings
from groundmill.training.job import StepLog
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


def learning_rate(recipe: TrainingRecipe, earlier: Sequence[StepLog], passed: int, total: int) -> float:
    """A linear warm-up, then a cosine. For the step after `earlier`, which ends with `passed` of all `total` samples.

    Samples stream, so the number of steps is not known beforehand. The cosine follows the share of samples instead,
    or of `max_steps` if that will end the run first.
    """
    step, warmup = len(earlier) + 1, recipe.warmup_steps
    if step <= warmup:
        return recipe.learning_rate * step / warmup
    in_warmup = sum(each.samples for each in earlier[:warmup])
    share = (passed - in_warmup) / (total - in_warmup)
    if recipe.max_steps:
        share = max(share, (step - warmup) / (recipe.max_steps - warmup))
    floor = min(recipe.final_learning_rate, recipe.learning_rate)
    return floor + (recipe.learning_rate - floor) * (1 + math.cos(math.pi * share)) / 2

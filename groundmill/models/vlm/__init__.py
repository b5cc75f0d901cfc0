"""Asking a vision-language model about an image, in process or over HTTP."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from PIL import Image

from groundmill.models.refs import ModelRef
from groundmill.settings.schema import StageSettings


@dataclass(frozen=True)
class Prompt:
    image: Image.Image
    text: str
    max_tokens: int
    json_schema: dict[str, Any] | None = None  # a request only: callers still validate the reply


@dataclass(frozen=True)
class Reply:
    text: str
    finished: bool  # False when it was cut off
    # The likeliest first tokens with their probabilities; empty where a server reports none.
    first_tokens: dict[str, float] = field(default_factory=dict)


class Vlm(Protocol):
    def ask(self, prompts: Sequence[Prompt]) -> list[Reply]:
        """One greedy reply for each prompt, in order."""


def open_vlm(settings: StageSettings, model: ModelRef) -> Vlm:
    if settings.urls:
        from groundmill.models.vlm.served import ServedVlm

        return ServedVlm(model.name, settings.urls, settings.batch_size, settings.api_key_env)
    from groundmill.models.vlm.in_process import InProcessVlm

    return InProcessVlm(model, settings.batch_size, settings.precision)

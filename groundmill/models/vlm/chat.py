"""What an evaluation asks of a model, whether it runs in process or behind an API."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol


@dataclass(frozen=True)
class Request:
    """One user turn: its images, then its text."""

    images: tuple[bytes, ...]  # upright JPEG or PNG, sent as they are; there may be none
    text: str
    max_tokens: int
    temperature: float
    seed: int
    top_tokens: int = 0  # how many of the likeliest first tokens to ask an OpenAI-compatible server for


@dataclass(frozen=True)
class Response:
    text: str | None  # None: there was no reply, and `failure` says why
    finished: bool = True  # False: it reached `max_tokens`
    failure: str | None = None
    # An API's only.
    is_transient: bool = field(default=False, compare=False)  # the failure was the server's, and not the request's
    model: str | None = field(default=None, compare=False)  # as it calls itself
    first_tokens: dict[str, float] = field(default_factory=dict, compare=False)  # with their probabilities


class ChatModel(Protocol):
    def respond(self, requests: Sequence[Request]) -> list[Response]:
        """In order. It raises only where no request could succeed, as with a refused key."""

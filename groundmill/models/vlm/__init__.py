"""Asking a vision-language model. `local` runs one in this process, and `client` reaches one over HTTP."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from PIL import Image

TOP_TOKENS = 20  # the most that vLLM allows by default
# A failure that is the server's and not the request's: no answer or an error, a rate limit, or a malformed answer.
Outage = Literal["down", "busy", "garbled"]


@dataclass(frozen=True)
class Request:
    """One user turn: its images, then its text."""

    images: tuple[bytes | Image.Image, ...]  # there may be none. Bytes are an upright JPEG or PNG, sent as they are.
    text: str
    max_tokens: int
    temperature: float = 0
    seed: int | None = None
    top_tokens: int = 0  # how many of the likeliest first tokens to report
    json_schema: dict[str, Any] | None = None  # only some servers follow it, so callers still validate the reply


@dataclass(frozen=True)
class Response:
    text: str | None  # None: there was no reply, and `failure` says why
    finished: bool = True  # False: it was cut off
    failure: str | None = None
    # With their probabilities; empty where they were not asked for, or a server reports none.
    first_tokens: dict[str, float] = field(default_factory=dict)
    outage: Outage | None = field(default=None, compare=False)
    model: str | None = field(default=None, compare=False)  # as a server calls it


class Vlm(Protocol):
    def respond(self, requests: Sequence[Request]) -> list[Response]:
        """In order. It raises where no request could succeed, as with a refused key."""

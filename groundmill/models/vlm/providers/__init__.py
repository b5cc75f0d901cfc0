"""One attempt at a request in each maker's format, and what they share: the address, the key and the ways to fail."""

import base64
import io
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, ClassVar, Protocol
from urllib.parse import urlsplit

import httpx2
from PIL import Image

from groundmill.errors import BadInput
from groundmill.models.vlm import Request, Response
from groundmill.util.text_files import parse_json

CONNECT_TIMEOUT_S = 10.0
OUT_OF_TOKENS = "the model used up its tokens before it replied, probably on thinking"
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError)  # from reading a body of another shape


@dataclass(frozen=True)
class Endpoint:
    url: str
    api_key_env: str | None
    key: str | None = field(repr=False)

    @property
    def key_for_sdk(self) -> str:
        """Given no key, an SDK would look for one in the environment and on disk."""
        return self.key or "none"

    @property
    def may_use_proxy(self) -> bool:
        return urlsplit(self.url).hostname not in ("localhost", "127.0.0.1", "::1")

    def quote(self, words: str) -> str:
        """A server's words, fit to be stored."""
        return " ".join((words.replace(self.key, "[key]") if self.key else words).split())[:500]

    def explain_silence(self, error: OSError) -> str:
        return f"{self.url} {'did not answer in time' if isinstance(error, TimeoutError) else 'is unreachable'}"

    def explain_refused_key(self, status: int) -> str:
        """Without the server's words, which often quote part of the key."""
        problem = f"refused the key in {self.api_key_env}" if self.key else "wants a key: set api_key_env"
        return f"{self.url} {problem} (HTTP {status})"

    def explain_status(self, response: httpx2.Response) -> str:
        if (status := response.status_code) in (401, 403):
            return self.explain_refused_key(status)
        return f"{self.url} answered HTTP {status} ({self.quote(message_in(response)) or 'no message'})"


def message_in(response: httpx2.Response) -> str:
    try:
        body = parse_json(response.content, "the reply")
    except ValueError:
        return response.text
    body = body.get("error", body) if isinstance(body, dict) else body
    return str(body.get("message") or body.get("detail") or body) if isinstance(body, dict) else str(body or "")


def read_key(api_key_env: str, if_missing: str | None = None) -> str:
    key = os.environ.get(api_key_env, "").strip()
    if not key:
        raise BadInput(if_missing or f"api_key_env names {api_key_env}, but that environment variable is not set.")
    if not (key.isascii() and key.isprintable()):
        raise BadInput(f"The key in {api_key_env} has characters that an HTTP header cannot hold.")
    return key


class Provider(Protocol):
    """The SDKs' own retries are off: they know no shared rate limit, and accept a body of the wrong shape."""

    own_url: ClassVar[str]

    def __init__(self, name: str, endpoint: Endpoint, http: httpx2.Client) -> None: ...

    def send(self, request: Request) -> bytes | str:
        """The body of the answer. Raises HttpError, TimeoutError or ConnectionError."""

    def read(self, body: Any) -> Response:
        """Raises Blocked, or one of MALFORMED."""


class HttpError(Exception):
    def __init__(self, response: Any) -> None:
        self.response: httpx2.Response = response


class Blocked(Exception):
    """The provider withheld the reply, for the reason given."""


def http_client(endpoint: Endpoint, reply_timeout_s: float) -> httpx2.Client:
    try:
        httpx2.URL(endpoint.url)
        return httpx2.Client(
            timeout=httpx2.Timeout(reply_timeout_s, connect=CONNECT_TIMEOUT_S),
            limits=httpx2.Limits(max_connections=None),  # the caller's threads are the limit
            follow_redirects=False,  # they would take the images, and Gemini's key header, to another server
            trust_env=endpoint.may_use_proxy,
        )
    except Exception as error:  # its words may quote a proxy's password
        kind = type(error).__name__
        raise BadInput(f"{endpoint.url} cannot be used ({kind}). Check it, and the proxy settings.") from None


def body_of(sdk: ModuleType, call: Callable[..., Any], **parameters: Any) -> bytes:
    """Makes a raw call of OpenAI's or Anthropic's SDK, which name their errors alike."""
    try:
        return call(**parameters).http_response.content
    except sdk.APIStatusError as error:
        raise HttpError(error.response) from None
    except sdk.APITimeoutError:
        raise TimeoutError from None
    except sdk.APIConnectionError:
        raise ConnectionError from None


def encode_image(image: bytes | Image.Image) -> tuple[str, bytes]:
    """Its media type and its file."""
    if isinstance(image, Image.Image):
        image.save(png := io.BytesIO(), "PNG", compress_level=1)
        image = png.getvalue()
    return "image/png" if image.startswith(b"\x89PNG") else "image/jpeg", image


def images_in_base64(request: Request) -> list[tuple[str, str]]:
    return [(kind, base64.b64encode(file).decode()) for kind, file in map(encode_image, request.images)]


def response_of(text: object, finished: bool) -> Response:
    if text is None and not finished:
        return Response(None, failure=OUT_OF_TOKENS)
    if not isinstance(text, str):
        raise TypeError("no text")
    return Response(text.strip(), finished)

"""What the providers have in common: one attempt at a request, and the ways in which it ends."""

import base64
from typing import Any, Protocol

import httpx2

from groundmill.errors import BadInput
from groundmill.models.vlm.chat import Request, Response
from groundmill.models.vlm.providers.endpoint import Endpoint

CONNECT_TIMEOUT_S = 10.0
REPLY_TIMEOUT_S = 600.0  # includes the wait in a busy server's queue


class Api(Protocol):
    def send(self, request: Request) -> bytes | str:
        """The body of one attempt. Raises HttpError, TimeoutError or ConnectionError."""

    def read(self, body: Any) -> Response:
        """Reads the JSON itself, since the SDKs pass on any shape. Raises Blocked, or whatever a wrong shape does."""


class HttpError(Exception):
    def __init__(self, response: Any) -> None:
        self.response: httpx2.Response = response


class Blocked(Exception):
    """The provider withheld the reply, for the reason given."""


def http_client(endpoint: Endpoint) -> httpx2.Client:
    try:
        httpx2.URL(endpoint.url)
        return httpx2.Client(
            timeout=httpx2.Timeout(REPLY_TIMEOUT_S, connect=CONNECT_TIMEOUT_S),
            limits=httpx2.Limits(max_connections=None),  # the caller's threads are the limit
            follow_redirects=False,  # they would take the images, and Gemini's key header, to another server
            trust_env=endpoint.may_use_proxy,
        )
    except Exception as error:  # its words may quote a proxy's password
        kind = type(error).__name__
        raise BadInput(f"{endpoint.url} cannot be used ({kind}). Check it, and the proxy settings.") from None


def media_type(image: bytes) -> str:
    return "image/png" if image.startswith(b"\x89PNG") else "image/jpeg"


def in_base64(image: bytes) -> str:
    return base64.b64encode(image).decode()


def reply(text: object, finished: bool) -> Response:
    if not text and not finished:
        return Response(None, failure="the model used up its tokens before it replied, probably on thinking")
    if not isinstance(text, str):
        raise TypeError("no text")
    return Response(text.strip(), finished)

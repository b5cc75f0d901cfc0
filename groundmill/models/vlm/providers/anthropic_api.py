"""Anthropic's Messages API."""

import re
from typing import Any

import anthropic
import httpx2

from groundmill.models.vlm import Request, Response
from groundmill.models.vlm.providers import Blocked, Endpoint, body_of, images_in_base64, response_of

_ALWAYS_THINKS = re.compile(r"claude-(fable|mythos|opus-5-[5-9])")
_FINISHED = {"end_turn": True, "stop_sequence": True, "max_tokens": False, "model_context_window_exceeded": False}


class AnthropicProvider:
    own_url = "https://api.anthropic.com"

    def __init__(self, name: str, endpoint: Endpoint, http: httpx2.Client) -> None:
        self._name = name
        self.client = anthropic.Anthropic(
            base_url=endpoint.url.rstrip("/").removesuffix("/v1"),  # the SDK adds it
            api_key=endpoint.key_for_sdk,
            max_retries=0,
            timeout=http.timeout,
            http_client=http,
            open_telemetry=False,
        )
        self.client._custom_headers = {}  # ANTHROPIC_CUSTOM_HEADERS, which no argument or copy leaves out

    def send(self, request: Request) -> bytes:
        sources = [{"media_type": kind, "data": data} for kind, data in images_in_base64(request)]
        images: list[Any] = [{"type": "image", "source": {"type": "base64", **source}} for source in sources]
        return body_of(
            anthropic,
            self.client.messages.with_raw_response.create,
            model=self._name,
            messages=[{"role": "user", "content": [*images, {"type": "text", "text": request.text}]}],
            max_tokens=request.max_tokens,
            thinking=anthropic.omit if _ALWAYS_THINKS.match(self._name) else {"type": "disabled"},
            # The SDK has dropped the argument, since newer models take only the default of 1. There is no seed.
            extra_body={} if request.temperature == 1 else {"temperature": request.temperature},
        )

    def read(self, body: Any) -> Response:
        if body["stop_reason"] == "refusal":
            raise Blocked("refusal")
        text = "".join(block["text"] for block in body["content"] if block["type"] == "text")
        return response_of(text, _FINISHED[body["stop_reason"]])

"""Chat completions: OpenAI's own, and those of vLLM, `transformers serve` and the like."""

import re
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import openai

from groundmill.models.vlm.chat import Request, Response
from groundmill.models.vlm.providers import wire
from groundmill.models.vlm.providers.endpoint import Endpoint
from groundmill.models.vlm.served import PlainClient, first_tokens_of

OWN_URL = "https://api.openai.com/v1"
_CAN_STOP_REASONING = re.compile(r"gpt-(5\.\d|[6-9])(?!.*-(chat|pro))")  # the rest refuse reasoning_effort "none"


class Api:
    def __init__(self, name: str, endpoint: Endpoint) -> None:
        self._name = name
        self._is_openai = urlsplit(endpoint.url).hostname == urlsplit(OWN_URL).hostname
        http = wire.http_client(endpoint)
        self.client = PlainClient(
            base_url=endpoint.url, api_key=endpoint.key_for_sdk, max_retries=0, timeout=http.timeout, http_client=http
        )

    def parameters(self, request: Request) -> dict[str, Any]:
        urls = [f"data:{wire.media_type(image)};base64,{wire.in_base64(image)}" for image in request.images]
        images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        common = {
            "model": self._name,
            "messages": [{"role": "user", "content": [*images, {"type": "text", "text": request.text}]}],
            "temperature": request.temperature,
            "seed": request.seed,
            **({"logprobs": True, "top_logprobs": request.top_tokens} if request.top_tokens else {}),
        }
        if self._is_openai:
            no_thinking = {"reasoning_effort": "none"} if _CAN_STOP_REASONING.match(self._name) else {}
            return {**common, "max_completion_tokens": request.max_tokens, **no_thinking}
        template = {"chat_template_kwargs": {"enable_thinking": False}}
        return {**common, "max_tokens": request.max_tokens, "extra_body": template}

    def send(self, request: Request) -> bytes:
        try:
            return self.client.chat.completions.with_raw_response.create(**self.parameters(request)).content
        except openai.APIStatusError as error:
            raise wire.HttpError(error.response) from None
        except openai.APITimeoutError:
            raise TimeoutError from None
        except openai.APIConnectionError:
            raise ConnectionError from None

    def read(self, body: Any) -> Response:
        choice = body["choices"][0]
        reason = choice["finish_reason"]
        if reason == "content_filter":
            raise wire.Blocked(reason)
        if refusal := choice["message"].get("refusal"):
            raise wire.Blocked(refusal)
        if reason not in ("stop", "eos", "length"):  # such as vLLM's "abort", which comes with half a reply
            raise ValueError(reason)
        response = wire.reply(choice["message"].get("content"), finished=reason != "length")
        return replace(response, first_tokens=first_tokens_of(choice))

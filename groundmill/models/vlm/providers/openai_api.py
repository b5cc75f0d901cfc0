"""Chat completions: OpenAI's own, and those of vLLM, `transformers serve` and the like."""

import math
import re
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from groundmill.models.vlm import Request, Response
from groundmill.models.vlm.providers import MALFORMED, Blocked, Endpoint, body_of, images_in_base64, response_of
from groundmill.util.text_files import parse_json

_CAN_STOP_REASONING = re.compile(r"gpt-(5\.\d|[6-9])(?!.*-(chat|pro))")  # the rest refuse reasoning_effort "none"
_FINISHED = {"stop": True, "eos": True, "length": False, None: False}


class _PlainClient(openai.OpenAI):
    @property
    def default_headers(self) -> dict[str, Any]:
        # The stock headers carry OPENAI_ORG_ID, OPENAI_PROJECT_ID and OPENAI_CUSTOM_HEADERS to any server.
        return {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "groundmill"}


class OpenAiProvider:
    own_url = "https://api.openai.com/v1"

    def __init__(self, name: str, endpoint: Endpoint, http: httpx2.Client) -> None:
        self._name = name
        self._is_openai = urlsplit(endpoint.url).hostname == urlsplit(self.own_url).hostname
        self.client = _PlainClient(
            base_url=endpoint.url, api_key=endpoint.key_for_sdk, max_retries=0, timeout=http.timeout, http_client=http
        )

    def parameters(self, request: Request) -> dict[str, Any]:
        urls = [f"data:{kind};base64,{data}" for kind, data in images_in_base64(request)]
        images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        common: dict[str, Any] = {
            "model": self._name,
            "messages": [{"role": "user", "content": [*images, {"type": "text", "text": request.text}]}],
            "temperature": request.temperature,
        }
        if request.seed is not None:
            common["seed"] = request.seed
        if request.top_tokens:
            common |= {"logprobs": True, "top_logprobs": request.top_tokens}
        if request.json_schema is not None:
            schema = {"name": "reply", "schema": request.json_schema}
            common["response_format"] = {"type": "json_schema", "json_schema": schema}
        if self._is_openai:
            no_thinking = {"reasoning_effort": "none"} if _CAN_STOP_REASONING.match(self._name) else {}
            return {**common, "max_completion_tokens": request.max_tokens, **no_thinking}
        # Qwen3.5 thinks by default, and would spend the whole budget on it.
        template = {"chat_template_kwargs": {"enable_thinking": False}}
        return {**common, "max_tokens": request.max_tokens, "extra_body": template}

    def send(self, request: Request) -> bytes:
        return body_of(openai, self.client.chat.completions.with_raw_response.create, **self.parameters(request))

    def read(self, body: Any) -> Response:
        choice = body["choices"][0]
        reason = choice["finish_reason"]
        if reason == "content_filter":
            raise Blocked(reason)
        if refusal := choice["message"].get("refusal"):
            raise Blocked(refusal)
        # Any other, such as vLLM's "abort", comes with half a reply.
        response = response_of(choice["message"].get("content"), _FINISHED[reason])
        return replace(response, first_tokens=_first_tokens_of(choice))

    def models(self, timeout_s: float) -> dict[str, str | None] | None:
        """By name, the path of the weights, which vLLM gives. None where the answer is not a list of models."""
        body = body_of(openai, self.client.with_options(max_retries=1, timeout=timeout_s).models.with_raw_response.list)
        try:
            return {str(model["id"]): model.get("root") for model in parse_json(body, "the reply")["data"]}
        except MALFORMED:
            return None


def _first_tokens_of(choice: dict[str, Any]) -> dict[str, float]:
    first_tokens: dict[str, float] = {}
    try:
        for candidate in choice["logprobs"]["content"][0]["top_logprobs"]:
            if (probability := math.exp(candidate["logprob"])) >= 0:  # not NaN
                first_tokens.setdefault(str(candidate["token"]), min(probability, 1.0))
    except MALFORMED:
        return {}
    return first_tokens

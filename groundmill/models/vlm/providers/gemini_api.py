"""Google's Gemini Developer API."""

import re
from typing import Any

import httpx2
from google.genai import errors, types
from google.genai.client import Client, DebugConfig

from groundmill.errors import BadInput
from groundmill.models.vlm import Request, Response
from groundmill.models.vlm.providers import Blocked, Endpoint, HttpError, encode_image, response_of

_API_VERSION = "v1beta"
_NO_THINKING_SWITCH = re.compile(r"-pro\b|\bgemma-")
_FINISHED = {"STOP": True, "MAX_TOKENS": False, "CONTINUATION": False}
_BLOCKED = ("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY")


class GeminiProvider:
    own_url = "https://generativelanguage.googleapis.com"

    def __init__(self, name: str, endpoint: Endpoint, http: httpx2.Client) -> None:
        if not re.fullmatch(r"[\w-]+([./][\w-]+)*", name):  # it becomes part of the URL
            raise BadInput(f"{name!r} cannot be the name of a Gemini model.")
        self._name = name
        self.client = Client(
            vertexai=False,
            api_key=endpoint.key_for_sdk,
            debug_config=DebugConfig(client_mode=None),  # the environment could ask for recorded replies
            http_options=types.HttpOptions(
                base_url=endpoint.url.rstrip("/").removesuffix(f"/{_API_VERSION}"),
                api_version=_API_VERSION,
                timeout=round((http.timeout.read or 0) * 1000),
                httpx_client=http,
                async_client_args={"trust_env": False},  # never used, but always built
            ),
        )

    def send(self, request: Request) -> str:
        images = [types.Part.from_bytes(data=file, mime_type=kind) for kind, file in map(encode_image, request.images)]
        turn = types.Content(role="user", parts=[*images, types.Part(text=request.text)])
        config = types.GenerateContentConfig(
            temperature=request.temperature,
            max_output_tokens=request.max_tokens,
            seed=request.seed and request.seed % 2**31,  # an int32
            thinking_config=None if _NO_THINKING_SWITCH.search(self._name) else types.ThinkingConfig(thinking_budget=0),
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
            automatic_continuation=False,
            should_return_http_response=True,
        )
        try:
            raw = self.client.models.generate_content(model=self._name, contents=turn, config=config).sdk_http_response
        except errors.APIError as error:
            raise HttpError(error.response) from None
        except httpx2.TimeoutException:
            raise TimeoutError from None
        except httpx2.RequestError:
            raise ConnectionError from None
        return (raw and raw.body) or ""

    def read(self, body: Any) -> Response:
        if reason := body.get("promptFeedback", {}).get("blockReason"):
            raise Blocked(reason)
        candidate = body["candidates"][0]
        if (reason := candidate["finishReason"]) in _BLOCKED:
            raise Blocked(reason)
        texts = [part["text"] for part in candidate.get("content", {}).get("parts", []) if not part.get("thought")]
        return response_of("".join(texts) if texts else None, _FINISHED[reason])

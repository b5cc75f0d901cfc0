"""A model behind one or more OpenAI-compatible servers, such as vLLM or `transformers serve`."""

import base64
import io
import itertools
import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import openai

from groundmill.errors import BadInput, GroundmillError, Refused, ServerDown
from groundmill.models.vlm import Prompt, Reply
from groundmill.models.vlm.providers.endpoint import Endpoint, read_key
from groundmill.util.text_files import parse_json

TOP_TOKENS = 20  # the most that vLLM allows by default
MAX_RETRIES = 3  # on each URL, with the client library's back-off
CONNECT_TIMEOUT_S = 5.0
REPLY_TIMEOUT_S = 180.0  # includes the wait in a busy server's queue
CHECK_TIMEOUT_S = 5.0
REST_S = 60.0  # a server that failed is asked last for this long
RATE_LIMIT_PATIENCE_S = 600.0
RATE_LIMIT_PAUSE_S = 5.0
_BAD_REQUEST_STATUSES = (400, 413, 422)
_MALFORMED = (ValueError, LookupError, TypeError, OverflowError)  # what reading a body of the wrong shape raises


class PlainClient(openai.OpenAI):
    @property
    def default_headers(self) -> dict[str, Any]:
        # The stock headers carry OPENAI_ORG_ID, OPENAI_PROJECT_ID and OPENAI_CUSTOM_HEADERS to any server.
        return {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": "groundmill"}


class _Server:
    def __init__(self, url: str, api_key_env: str | None) -> None:
        self.url = url
        self.resting_until_s = -math.inf
        self._endpoint = Endpoint(url, api_key_env, read_key(api_key_env) if api_key_env else None)
        try:
            self.client = PlainClient(
                base_url=url,
                api_key=self._endpoint.key_for_sdk,
                max_retries=MAX_RETRIES,
                timeout=openai.Timeout(REPLY_TIMEOUT_S, connect=CONNECT_TIMEOUT_S),
                http_client=openai.DefaultHttpxClient(trust_env=self._endpoint.may_use_proxy),
            )
        except Exception as error:  # the HTTP library's own errors, for a bad port or proxy setting
            raise BadInput(f"{url} cannot be used as a server's URL ({error}).") from None

    def models(self) -> dict[str, str | None] | None:
        """By name, the path of the weights, which vLLM gives. None where the answer is not a list of models."""
        response = self.client.with_options(max_retries=1, timeout=CHECK_TIMEOUT_S).models.with_raw_response.list()
        try:
            return {str(model["id"]): model.get("root") for model in parse_json(response.content, self.url)["data"]}
        except _MALFORMED:
            return None

    def explain(self, error: openai.APIError) -> str:
        if isinstance(error, openai.APIStatusError):
            return self._endpoint.explain_status(error.status_code, error.body)
        return self._endpoint.explain_silence(timed_out=isinstance(error, openai.APITimeoutError))


class ServedVlm:
    def __init__(self, model_name: str, urls: Sequence[str], in_flight: int, api_key_env: str | None) -> None:
        self._model_name = model_name
        self._servers = [_Server(url, api_key_env) for url in urls]
        self._in_flight = in_flight
        self._turns = itertools.cycle(range(len(urls)))

    def ask(self, prompts: Sequence[Prompt]) -> list[Reply]:
        with ThreadPoolExecutor(self._in_flight) as pool:
            return list(pool.map(self._ask_any_server, prompts, self._turns))

    def _ask_any_server(self, prompt: Prompt, turn: int) -> Reply:
        request = _request(self._model_name, prompt)
        in_turn = self._servers[turn:] + self._servers[:turn]
        patient_until_s = time.monotonic() + RATE_LIMIT_PATIENCE_S
        while True:
            failures, garbling, is_only_busy = [], [], False
            for server in sorted(in_turn, key=lambda server: server.resting_until_s > time.monotonic()):
                try:
                    if reply := _reply_of(server, request):
                        return reply
                    garbling.append(server.url)
                except openai.APIError as error:
                    if isinstance(error, openai.APIStatusError) and error.status_code in _BAD_REQUEST_STATUSES:
                        raise Refused(f"A request was refused: {server.explain(error)}.") from None
                    failures.append(server.explain(error))
                    is_only_busy |= isinstance(error, openai.RateLimitError)
                server.resting_until_s = time.monotonic() + REST_S
            if garbling and not failures:
                raise GroundmillError(f"{garbling[0]} keeps answering with no text, or not as an OpenAI server does.")
            if not is_only_busy or time.monotonic() >= patient_until_s:
                raise ServerDown(f"No server is answering for {self._model_name}: {'; '.join(failures)}.")
            time.sleep(RATE_LIMIT_PAUSE_S)


def _reply_of(server: _Server, request: dict[str, Any]) -> Reply | None:
    for _ in range(1 + MAX_RETRIES):
        if reply := _reply(server.client.chat.completions.with_raw_response.create(**request).content):
            return reply
    return None


def _request(model_name: str, prompt: Prompt) -> dict[str, Any]:
    png = io.BytesIO()
    prompt.image.save(png, "PNG", compress_level=1)
    image_url = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    content = [{"type": "image_url", "image_url": {"url": image_url}}, {"type": "text", "text": prompt.text}]
    request = {
        "model": model_name,
        "messages": [{"role": "user", "content": content}],
        "max_tokens": prompt.max_tokens,
        "temperature": 0,
        "logprobs": True,
        "top_logprobs": TOP_TOKENS,
        # Qwen3.5 thinks by default, and would spend the whole budget on it.
        "extra_body": {"chat_template_kwargs": {"enable_thinking": False}},
    }
    if prompt.json_schema is not None:
        schema = {"name": "reply", "schema": prompt.json_schema}
        request["response_format"] = {"type": "json_schema", "json_schema": schema}
    return request


def _reply(body: bytes) -> Reply | None:
    """Reads the JSON itself, because the client library passes on a body of any shape unchecked."""
    try:
        choice = parse_json(body, "the reply")["choices"][0]
        text = choice["message"]["content"]
    except _MALFORMED:
        return None
    if not isinstance(text, str):
        return None
    return Reply(text.strip(), choice.get("finish_reason") == "stop", first_tokens_of(choice))


def first_tokens_of(choice: dict[str, Any]) -> dict[str, float]:
    first_tokens: dict[str, float] = {}
    try:
        for candidate in choice["logprobs"]["content"][0]["top_logprobs"]:
            if (probability := math.exp(candidate["logprob"])) >= 0:  # not NaN
                first_tokens.setdefault(str(candidate["token"]), min(probability, 1.0))
    except _MALFORMED:
        return {}
    return first_tokens


def weights_path(model_name: str, url: str, api_key_env: str | None) -> str | None:
    """None where the server does not say."""
    with (server := _Server(url, api_key_env)).client, suppress(openai.APIStatusError):
        try:
            return str(path) if (path := (server.models() or {}).get(model_name)) else None
        except openai.APIConnectionError as error:
            raise ServerDown(f"{server.explain(error)}.") from None
    return None


def is_serving(model_name: str, url: str, api_key_env: str | None) -> bool:
    try:
        check_server(model_name, [url], api_key_env)
    except BadInput:
        return False
    return True


def check_server(model_name: str, urls: Sequence[str], api_key_env: str | None) -> None:
    """Raises BadInput, within seconds, unless every URL serves the model."""
    for url in urls:
        server = _Server(url, api_key_env)
        with server.client:
            try:
                served = server.models()
            except openai.APIError as error:
                advice = "Check that the server has started, and that its URL ends in /v1."
                refused_key = isinstance(error, openai.AuthenticationError | openai.PermissionDeniedError)
                raise BadInput(f"{server.explain(error)}. {'' if refused_key else advice}".strip()) from None
        if served is None:
            raise BadInput(f"{url} does not list models as an OpenAI-compatible server does.")
        if model_name not in served:
            raise BadInput(
                f"{url} does not serve {model_name!r}. It serves: {', '.join(list(served)[:10]) or 'nothing'}."
            )

"""A model behind an API: which failures are tried again, which cost one request, and which end the run."""

import itertools
import math
import pkgutil
import re
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

import httpx2
import tenacity

from groundmill.errors import BadInput, GroundmillError, Refused, ServerDown
from groundmill.models.vlm import Outage, Request, Response, providers
from groundmill.models.vlm.providers import Blocked, Endpoint, HttpError, Provider, http_client, message_in, read_key
from groundmill.util.text_files import parse_json

# Imported when they are used, since two of the SDKs are extras.
PROVIDERS = {
    "openai": "groundmill.models.vlm.providers.openai_api:OpenAiProvider",
    "anthropic": "groundmill.models.vlm.providers.anthropic_api:AnthropicProvider",
    "gemini": "groundmill.models.vlm.providers.gemini_api:GeminiProvider",
}
CHECK_TIMEOUT_S = 5.0
REST_S = 60.0  # a server that failed is asked last for this long
RATE_LIMIT_PATIENCE_S, RATE_LIMIT_PAUSE_S = 600.0, 5.0
LONGEST_HOLD_S = 900.0  # a longer Retry-After is a spent quota
_NO_REQUEST_CAN_SUCCEED = (401, 402, 403, 404, 405)
# These three arrive as HTTP 400 or 422, like a fault of one request.
_GEMINI_REFUSED_KEY = "API_KEY_INVALID"
_TRANSFORMERS_UNKNOWN_MODEL = "Server is pinned to"
_PARAMETER = re.compile(r"\b(temperature|seed|thinking|reasoning_effort|chat_template_kwargs)", re.IGNORECASE)


@dataclass(frozen=True)
class Patience:
    attempts: int
    back_off_s: float  # before the second attempt, then doubling; up to as much again is added at random
    reply_timeout_s: float  # includes the wait in a busy server's queue


PATIENCE = Patience(attempts=5, back_off_s=2, reply_timeout_s=600)
POOL_PATIENCE = Patience(attempts=4, back_off_s=0.5, reply_timeout_s=180)  # less, since there may be another server


@dataclass(frozen=True)
class ApiModel:
    provider: str
    name: str
    # Not in the repr: until `check_api` has passed, either may hold a key by mistake.
    url: str | None = field(default=None, repr=False)
    api_key_env: str | None = field(default=None, repr=False)
    requests_per_minute: float | None = None


class Pacer:
    def __init__(self, requests_per_minute: float | None) -> None:
        self._interval_s = 60 / requests_per_minute if requests_per_minute else 0.0
        self._not_before_s = -math.inf
        self._queue = threading.Lock()  # held while waiting, so `hold_off` needs a lock of its own
        self._update = threading.Lock()

    def wait_for_turn(self) -> None:
        with self._queue:
            while (wait_s := self._not_before_s - time.monotonic()) > 0:
                time.sleep(wait_s)
            self.hold_off(self._interval_s)

    def hold_off(self, duration_s: float) -> None:
        """Delays every thread, including those that are already waiting."""
        with self._update:
            self._not_before_s = max(self._not_before_s, time.monotonic() + duration_s)


class _TransientFailure(Exception):
    def __init__(self, explanation: str, outage: Outage) -> None:
        super().__init__(explanation)
        self.outage = outage


class ApiClient:
    """One server. Many threads may share it, and they then share its rate limit. Making one sends nothing."""

    def __init__(self, model: ApiModel, patience: Patience | None = None) -> None:
        if not model.name.strip():
            raise BadInput(f"Name the model, as in {model.provider}:NAME.")
        if model.requests_per_minute is not None and not 0 < model.requests_per_minute < math.inf:
            raise BadInput(f"Requests per minute must be a number above 0, not {model.requests_per_minute}.")
        provider = _provider_named(model.provider)
        self._patience, self._pacer = patience or PATIENCE, Pacer(model.requests_per_minute)
        self.endpoint = _endpoint(model, provider.own_url)
        self.provider = provider(model.name, self.endpoint, http_client(self.endpoint, self._patience.reply_timeout_s))

    def respond(self, requests: Sequence[Request]) -> list[Response]:
        """A reply that was cut off before its first word is no reply, so that it is never scored."""
        no_reply: dict[str, Any] = {"text": None, "finished": True, "failure": providers.OUT_OF_TOKENS}
        responses = map(self.send, requests)
        return [replace(each, **no_reply) if each.text == "" and not each.finished else each for each in responses]

    def send(self, request: Request) -> Response:
        """With retries."""
        attempts, back_off_s = self._patience.attempts, self._patience.back_off_s
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_TransientFailure),
            stop=tenacity.stop_after_attempt(attempts),
            wait=tenacity.wait_exponential(back_off_s) + tenacity.wait_random(0, back_off_s),
            reraise=True,
        )
        try:
            return retrying(self._attempt, request)
        except _TransientFailure as failure:
            return Response(None, failure=f"{failure}, on the last of {attempts} attempts", outage=failure.outage)

    def _attempt(self, request: Request) -> Response:
        self._pacer.wait_for_turn()
        try:
            body = parse_json(self.provider.send(request), "the reply")
            name = str(body.get("model") or body.get("modelVersion") or "")
            return replace(self.provider.read(body), model=name or None)
        except (TimeoutError, ConnectionError) as error:
            raise _TransientFailure(self.endpoint.explain_silence(error), "down") from None
        except providers.MALFORMED:
            raise _TransientFailure(f"{self.endpoint.url} answered without a complete reply", "garbled") from None
        except Blocked as reason:
            return Response(None, failure=f"the reply was withheld ({self.endpoint.quote(str(reason))})")
        except HttpError as error:
            response = error.response
        return self._after_error(response)  # outside the handler, so that no exception chains to one with the key

    def _after_error(self, response: httpx2.Response) -> Response:
        status, explanation = response.status_code, self.endpoint.explain_status(response)
        if status in (408, 429) or status >= 500:
            if (hold_s := _retry_after_s(response)) > LONGEST_HOLD_S:
                raise GroundmillError(f"{explanation}, and asks for a wait of {hold_s / 60:.0f} minutes.")
            self._pacer.hold_off(hold_s)
            raise _TransientFailure(explanation, "busy" if status == 429 else "down")
        if status < 300:
            raise _TransientFailure(explanation, "garbled")
        if _GEMINI_REFUSED_KEY in response.text:
            raise GroundmillError(f"{self.endpoint.explain_refused_key(status)}.")
        if status < 400:
            raise GroundmillError(f"{self.endpoint.url} redirects (HTTP {status}). Give the final URL.")
        if status == 404 or _TRANSFORMERS_UNKNOWN_MODEL in response.text:
            raise GroundmillError(f"{explanation}. Check the model's name and the URL.")
        if status in _NO_REQUEST_CAN_SUCCEED:
            raise GroundmillError(f"{explanation}.")
        if parameter := _PARAMETER.search(message_in(response)):
            raise Refused(f"The model refuses the {parameter[1].lower()} parameter: {explanation}.")
        return Response(None, failure=explanation)


class ServerPool:
    """OpenAI-compatible servers of one model, asked in turn. Every request gets text, or else it raises."""

    def __init__(self, model_name: str, urls: Sequence[str], in_flight: int, api_key_env: str | None) -> None:
        self._model_name, self._in_flight = model_name, in_flight
        self._servers = [ApiClient(ApiModel("openai", model_name, url, api_key_env), POOL_PATIENCE) for url in urls]
        self._resting_until_s = dict.fromkeys(self._servers, -math.inf)
        self._turns = itertools.cycle(range(len(urls)))

    def respond(self, requests: Sequence[Request]) -> list[Response]:
        with ThreadPoolExecutor(self._in_flight) as pool:
            return list(pool.map(self._from_any_server, requests, self._turns))

    def _from_any_server(self, request: Request, turn: int) -> Response:
        in_turn = self._servers[turn:] + self._servers[:turn]
        patient_until_s = time.monotonic() + RATE_LIMIT_PATIENCE_S
        while True:
            failed = []
            for server in sorted(in_turn, key=lambda server: self._resting_until_s[server] > time.monotonic()):
                if not (response := _reply_or_outage(server, request)).outage:
                    return response
                failed.append(response)
                self._resting_until_s[server] = time.monotonic() + REST_S
            outages, failures = {each.outage for each in failed}, "; ".join(str(each.failure) for each in failed)
            if outages == {"garbled"}:  # this request may be the cause, so it must not stop every run
                raise GroundmillError(f"{self._model_name} keeps answering with no text: {failures}.")
            if "busy" not in outages or time.monotonic() >= patient_until_s:
                raise ServerDown(f"No server is answering for {self._model_name}: {failures}.")
            time.sleep(RATE_LIMIT_PAUSE_S)


def _reply_or_outage(server: ApiClient, request: Request) -> Response:
    try:
        response = server.send(request)
    except Refused:
        raise
    except GroundmillError as error:  # such as a refused key, which another server may take
        return Response(None, failure=str(error).removesuffix("."), outage="down")
    if response.text is None and not response.outage:
        raise Refused(f"A request was refused: {response.failure}.")
    return response


def check_api(model: ApiModel) -> None:
    """Raises BadInput for a missing extra, a missing key or a malformed URL. It sends nothing."""
    if model.url is not None:
        _check_url(model.url)
    ApiClient(model)


def check_server(model_name: str, urls: Sequence[str], api_key_env: str | None) -> None:
    """Raises BadInput, within seconds, unless every URL serves the model."""
    advice = " Check that the server has started, and that its URL ends in /v1."
    for url in urls:
        server = ApiClient(ApiModel("openai", model_name, url, api_key_env))
        try:
            served = _models_of(server)
        except (TimeoutError, ConnectionError) as error:
            raise BadInput(f"{server.endpoint.explain_silence(error)}.{advice}") from None
        except HttpError as error:
            hint = "" if error.response.status_code in (401, 403) else advice
            raise BadInput(f"{server.endpoint.explain_status(error.response)}.{hint}") from None
        if served is None:
            raise BadInput(f"{url} does not list models as an OpenAI-compatible server does.")
        if model_name not in served:
            others = ", ".join(list(served)[:10]) or "nothing"
            raise BadInput(f"{url} does not serve {model_name!r}. It serves: {others}.")


def is_serving(model_name: str, url: str, api_key_env: str | None) -> bool:
    try:
        check_server(model_name, [url], api_key_env)
    except BadInput:
        return False
    return True


def weights_path(model: ApiModel) -> str | None:
    """None where the server does not say."""
    server = ApiClient(model)
    try:
        return str(path) if (path := (_models_of(server) or {}).get(model.name)) else None
    except (TimeoutError, ConnectionError) as error:
        raise ServerDown(f"{server.endpoint.explain_silence(error)}.") from None
    except HttpError:
        return None


def _models_of(server: ApiClient) -> dict[str, str | None] | None:
    openai: Any = server.provider
    with openai.client:
        return openai.models(CHECK_TIMEOUT_S)


def _provider_named(name: str) -> type[Provider]:
    if name not in PROVIDERS:
        raise BadInput(f"{name!r} is not a provider. Choose from: {', '.join(PROVIDERS)}.")
    try:
        return pkgutil.resolve_name(PROVIDERS[name])
    except ImportError as error:
        install = "pip install '.'" if name == "openai" else f"pip install '.[{name}]'"
        raise BadInput(f"The {name} API needs its SDK ({error}). In the checkout, run: {install}") from error


def _endpoint(model: ApiModel, own_url: str) -> Endpoint:
    if model.api_key_env is not None and not model.api_key_env.isidentifier():
        raise BadInput("--api-key-env takes the name of an environment variable, not the key itself.")
    if model.url is None:
        api_key_env = model.api_key_env or f"{model.provider.upper()}_API_KEY"
        missing = f"The {model.provider} API needs a key: set the environment variable {api_key_env}."
        return Endpoint(own_url, api_key_env, read_key(api_key_env, missing))
    # A vendor's key never goes to another server unasked.
    return Endpoint(model.url, model.api_key_env, read_key(model.api_key_env) if model.api_key_env else None)


def _check_url(url: str) -> None:
    """No message repeats the URL, which may hold a key."""
    if any(mark in url for mark in "@?#"):
        raise BadInput("The URL may not hold a user, a password, a query or a fragment. Give a key with --api-key-env.")
    try:
        parts = urlsplit(url)
        well_formed = parts.scheme in ("http", "https") and parts.port != 0 and (parts.hostname or "").encode("idna")
    except ValueError:
        well_formed = False
    if not well_formed or " " in url or not url.isprintable():
        raise BadInput("The URL is malformed. It should look like http://localhost:8000/v1.")


def _retry_after_s(response: httpx2.Response) -> float:
    header = response.headers.get("Retry-After", "")
    if re.fullmatch(r"\d+(\.\d+)?", header):
        return float(header)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(header).timestamp() - time.time()
    in_gemini_body = re.search(r'"retryDelay":\s*"(\d+(\.\d+)?)s"', response.text)
    return float(in_gemini_body[1]) if in_gemini_body else 0.0

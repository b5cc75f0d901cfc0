"""Which failures are tried again, which cost one request, and which end the run.

The SDKs' own retries are off: they know no shared rate limit, and accept a body of the wrong shape.
"""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime

import httpx2
import tenacity

from groundmill.errors import GroundmillError
from groundmill.models.vlm.chat import Request, Response
from groundmill.models.vlm.providers.endpoint import Endpoint, message_in
from groundmill.models.vlm.providers.pacing import Pacer
from groundmill.models.vlm.providers.wire import Api, Blocked, HttpError
from groundmill.util.text_files import parse_json

ATTEMPTS = 5
BACK_OFF_S = 2.0  # before the second attempt, then doubling; up to as much again is added at random
LONGEST_HOLD_S = 900.0  # a longer Retry-After is a spent quota
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)  # what reading a body of the wrong shape raises
_NO_REQUEST_CAN_SUCCEED = (401, 402, 403, 404, 405)
# These three arrive as HTTP 400 or 422, like a fault of one request.
_GEMINI_REFUSED_KEY = "API_KEY_INVALID"
_TRANSFORMERS_UNKNOWN_MODEL = "Server is pinned to"
_PARAMETER = re.compile(r"\b(temperature|seed|thinking|reasoning_effort|chat_template_kwargs)", re.IGNORECASE)


class _MayPass(Exception):
    """A failure that is worth another attempt."""


class RetryingModel:
    def __init__(self, api: Api, endpoint: Endpoint, requests_per_minute: float | None) -> None:
        self.api = api
        self._endpoint = endpoint
        self._pacer = Pacer(requests_per_minute)

    def respond(self, requests: Sequence[Request]) -> list[Response]:
        return [self._respond(request) for request in requests]

    def _respond(self, request: Request) -> Response:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_MayPass),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=tenacity.wait_exponential(BACK_OFF_S) + tenacity.wait_random(0, BACK_OFF_S),
            reraise=True,
        )
        try:
            return retrying(self._attempt, request)
        except _MayPass as failure:
            return Response(None, failure=f"{failure}, on the last of {ATTEMPTS} attempts", is_transient=True)

    def _attempt(self, request: Request) -> Response:
        self._pacer.wait_for_turn()
        try:
            body = parse_json(self.api.send(request), "the reply")
            return replace(self.api.read(body), model=str(body.get("model") or body.get("modelVersion") or "") or None)
        except (TimeoutError, ConnectionError) as error:
            raise _MayPass(self._endpoint.explain_silence(isinstance(error, TimeoutError))) from None
        except _MALFORMED:
            raise _MayPass(f"{self._endpoint.url} answered without a complete reply") from None
        except Blocked as reason:
            return Response(None, failure=f"the reply was withheld ({self._endpoint.quote(str(reason))})")
        except HttpError as error:
            response = error.response
        return self._after_error(response)  # outside the handler, so that no exception chains to one with the key

    def _after_error(self, response: httpx2.Response) -> Response:
        status, body = response.status_code, _error_in(response)
        explanation = self._endpoint.explain_status(status, body)
        if status in (408, 429) or status >= 500:
            if (hold_s := _retry_after_s(response)) > LONGEST_HOLD_S:
                raise GroundmillError(f"{explanation}, and asks for a wait of {hold_s / 60:.0f} minutes.")
            self._pacer.hold_off(hold_s)
            raise _MayPass(explanation)
        if status < 300:
            raise _MayPass(explanation)
        if _GEMINI_REFUSED_KEY in response.text:
            raise GroundmillError(f"{self._endpoint.explain_refused_key(status)}.")
        if status < 400:
            raise GroundmillError(f"{self._endpoint.url} redirects (HTTP {status}). Give the final URL.")
        if status == 404 or _TRANSFORMERS_UNKNOWN_MODEL in response.text:
            raise GroundmillError(f"{explanation}. Check the model's name and the URL.")
        if status in _NO_REQUEST_CAN_SUCCEED:
            raise GroundmillError(f"{explanation}.")
        if parameter := _PARAMETER.search(message_in(body)):
            raise GroundmillError(f"The model refuses the {parameter[1].lower()} parameter: {explanation}.")
        return Response(None, failure=explanation)


def _error_in(response: httpx2.Response) -> object:
    try:
        body = parse_json(response.content, "the reply")
    except ValueError:
        return response.text
    return body.get("error", body) if isinstance(body, dict) else body


def _retry_after_s(response: httpx2.Response) -> float:
    header = response.headers.get("Retry-After", "")
    if re.fullmatch(r"\d+(\.\d+)?", header):
        return float(header)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(header).timestamp() - time.time()
    in_gemini_body = re.search(r'"retryDelay":\s*"(\d+(\.\d+)?)s"', response.text)
    return float(in_gemini_body[1]) if in_gemini_body else 0.0

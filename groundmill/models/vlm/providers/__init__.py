"""Chat models behind an API. A maker's SDK is imported only when its provider is used."""

import importlib
import math
from dataclasses import dataclass, field

from groundmill.errors import BadInput
from groundmill.models.vlm.chat import ChatModel
from groundmill.models.vlm.providers.endpoint import Endpoint, check_url, read_key

PROVIDERS = ("openai", "anthropic", "gemini")


@dataclass(frozen=True)
class ApiModel:
    provider: str
    name: str
    # Not in the repr: until `check_api` has passed, either may hold a key by mistake.
    url: str | None = field(default=None, repr=False)
    api_key_env: str | None = field(default=None, repr=False)
    requests_per_minute: float | None = None


def check_api(model: ApiModel) -> None:
    """Raises BadInput for a missing extra, a missing key or a malformed URL. It sends nothing."""
    if model.url is not None:
        check_url(model.url)
    open_api(model)


def open_api(model: ApiModel) -> ChatModel:
    """Many threads may share the result, and they then share its rate limit."""
    from groundmill.models.vlm.providers.retrying import RetryingModel

    if model.provider not in PROVIDERS:
        raise BadInput(f"{model.provider!r} is not a provider. Choose from: {', '.join(PROVIDERS)}.")
    if not model.name.strip():
        raise BadInput(f"Name the model, as in {model.provider}:NAME.")
    if model.requests_per_minute is not None and not 0 < model.requests_per_minute < math.inf:
        raise BadInput(f"Requests per minute must be a number above 0, not {model.requests_per_minute}.")
    try:
        provider = importlib.import_module(f"{__name__}.{model.provider}_api")
    except ImportError as error:
        install = "." if model.provider == "openai" else f".[{model.provider}]"
        raise BadInput(
            f"The {model.provider} API needs its SDK ({error}). In the checkout, run: pip install '{install}'"
        ) from error
    endpoint = _endpoint(model, provider.OWN_URL)
    return RetryingModel(provider.Api(model.name, endpoint), endpoint, model.requests_per_minute)


def _endpoint(model: ApiModel, own_url: str) -> Endpoint:
    if model.api_key_env is not None and not model.api_key_env.isidentifier():
        raise BadInput("--api-key-env takes the name of an environment variable, not the key itself.")
    if model.url is None:
        api_key_env = model.api_key_env or f"{model.provider.upper()}_API_KEY"
        missing = f"The {model.provider} API needs a key: set the environment variable {api_key_env}."
        return Endpoint(own_url, api_key_env, read_key(api_key_env, missing))
    # A vendor's key never goes to another server unasked.
    return Endpoint(model.url, model.api_key_env, read_key(model.api_key_env) if model.api_key_env else None)

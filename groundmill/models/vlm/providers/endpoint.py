"""A server's address and key, and how to speak of its errors without giving the key away."""

import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from groundmill.errors import BadInput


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

    def explain_silence(self, timed_out: bool) -> str:
        return f"{self.url} did not answer in time" if timed_out else f"{self.url} is unreachable"

    def explain_refused_key(self, status: int) -> str:
        """Without the server's words, which often quote part of the key."""
        problem = f"refused the key in {self.api_key_env}" if self.key else "wants a key: set api_key_env"
        return f"{self.url} {problem} (HTTP {status})"

    def explain_status(self, status: int, body: object) -> str:
        if status in (401, 403):
            return self.explain_refused_key(status)
        return f"{self.url} answered HTTP {status} ({self.quote(message_in(body)) or 'no message'})"


def message_in(body: object) -> str:
    return str(body.get("message") or body.get("detail") or body) if isinstance(body, dict) else str(body or "")


def read_key(api_key_env: str, if_missing: str | None = None) -> str:
    key = os.environ.get(api_key_env, "").strip()
    if not key:
        raise BadInput(if_missing or f"api_key_env names {api_key_env}, but that environment variable is not set.")
    if not (key.isascii() and key.isprintable()):
        raise BadInput(f"The key in {api_key_env} has characters that an HTTP header cannot hold.")
    return key


def check_url(url: str) -> None:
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

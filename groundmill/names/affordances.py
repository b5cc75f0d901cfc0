"""What `affordances.yaml` says about functions, parts and attributes."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from groundmill import names
from groundmill.settings.yaml_files import read_yaml

SHIPPED: dict[str, Any] = read_yaml(Path(__file__).with_name("affordances.yaml"))

_in_force = ContextVar("affordances", default=SHIPPED)


@contextmanager
def using(content: dict[str, Any]) -> Iterator[None]:
    """An audit judges a release by the tables that it was made with."""
    token = _in_force.set(content)
    try:
        yield
    finally:
        _in_force.reset(token)


def table(key: str) -> Any:
    return _in_force.get().get(key, {})


def attributes() -> list[str]:
    """Every adjective that a question may use."""
    return [*table("colours"), *(adjective for group in table("appearances").values() for adjective in group.values())]


def is_one_of(label: str | None, listed: list[str]) -> bool:
    """By its whole name or its head noun: `025_mug` and `paper cup` are among `[cup, mug]`."""
    return bool(label and (names.canonical(names.spoken(label)) in listed or names.head(label) in listed))


def is_plainly_one_of(label: str | None, listed: list[str]) -> bool:
    """With nothing before the name but its looks: `small red pot` is among `[pot]`, and `coffee pot` is not."""
    words, plain = names.words_of(names.spoken(label or "")), {*attributes(), *table("plain_qualifiers")}
    endings = (words[start:] for start in range(len(words)) if plain.issuperset(words[:start]))
    return any(names.canonical(" ".join(ending)) in listed for ending in endings)


def part_name(label: str | None) -> str | None:
    """None for a part that is not asked about."""
    _, has_whole, name = (label or "").partition(":")
    said = names.spoken(name) if has_whole else table("parts").get(label)
    return None if said in table("unasked_parts") else said

"""Object names: their canonical form, and which of them may refer to the same object."""

import functools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from groundmill.names import grammar
from groundmill.names.lexicon import Lexicon
from groundmill.names.lexicon import words_of as words_of
from groundmill.names.wordnet import Meanings
from groundmill.settings.yaml_files import read_yaml
from groundmill.util.hashing import digest

SHIPPED = Lexicon(read_yaml(Path(__file__).with_name("lexicon.yaml")))
LEXICON_HASH = digest(SHIPPED.content)
THINGS, VAGUE, KNOWN = SHIPPED.things, SHIPPED.vague, SHIPPED.known
BACKGROUND, ROBOT, HAND = (frozenset(SHIPPED.content[key]) for key in ("background", "robot", "hand"))
CAN_BE_ABSENT = tuple(sorted(SHIPPED.content["can_be_absent"]))
MAX_NAME_WORDS = 4

_in_force = ContextVar("lexicon", default=SHIPPED)


@contextmanager
def using(content: dict[str, Any]) -> Iterator[None]:
    """An audit judges a release by the lexicon that it was made with, and not by today's."""
    token = _in_force.set(Lexicon(content))
    try:
        yield
    finally:
        _in_force.reset(token)


def canonical(name: str) -> str:
    """Lower case, without article or punctuation; singular and in its usual word where the lexicon knows it."""
    return _in_force.get().canonical(name)


def head(name: str) -> str | None:
    """The known name that a name ends with: `cup` for `paper cup`."""
    return _in_force.get().head(name)


def interchangeable(a: str, b: str) -> bool:
    """Whether a person could call one object by both names: cup and mug, banana and fruit."""
    return _in_force.get().interchangeable(a, b)


def confusable(a: str, b: str) -> bool:
    """Whether a model could mistake one for the other: apple and tomato, plate and bowl."""
    return _in_force.get().confusable(a, b)


@functools.lru_cache(maxsize=8)
def _meanings(lexicon: Lexicon) -> Meanings | None:
    """None for a lexicon from before WordNet was shipped, which then answers alone."""
    return Meanings(lexicon) if "wordnet" in lexicon.content else None


def _meanings_of(a: str, b: str) -> Meanings | None:
    """None too for a vague name: by WordNet everything is an "object", and a small VLM says that of every shadow."""
    lexicon = _in_force.get()
    return None if a in lexicon.content["vague"] or b in lexicon.content["vague"] else _meanings(lexicon)


def related(a: str, b: str) -> bool:
    """Whether seeing one makes it unsafe to say that the other is absent. Generous, and the same both ways."""
    return meanings.related(a, b) if (meanings := _meanings_of(a, b)) else interchangeable(a, b)


def may_be_called(label: str, name: str) -> bool:
    """Whether a person could well call an object with this label by that name, in the words' everyday senses."""
    meanings = _meanings_of(label, name)
    return meanings.may_be_called(label, name) if meanings else interchangeable(label, name)


def is_known(name: str) -> bool:
    """Whether it, or its head noun, is known as a physical object. "Object" and "toy" tell nothing, and are not."""
    lexicon = _in_force.get()
    meanings = _meanings(lexicon)
    return meanings.is_known(name) if meanings else head(name) not in (None, *lexicon.content["vague"])


def is_animate(name: str) -> bool:
    """A person, an animal or a body part."""
    lexicon = _in_force.get()
    meanings = _meanings(lexicon)
    return meanings.is_animate(name) if meanings else head(name) in lexicon.content["hand"]


def spoken(label: str) -> str:
    """A dataset's own label as a person would say it: `005_soup_can` is a soup can, `pottedplant` a potted plant."""
    return _in_force.get().spoken(label)


def is_a_name(label: str) -> bool:
    """Whether it fits in "point to the ...". An id such as `obj_000005` does not, nor does a whole phrase."""
    words = words_of(spoken(label))
    is_phrase = len(words) > MAX_NAME_WORDS or bool({"a", "an", "the", "all"} & set(words))
    if is_phrase or " ".join(words) in _in_force.get().content.get("placeholders", ()):
        return False
    return any(letter.isalpha() for letter in label) and not re.search(r"\d{3}", spoken(label))


def is_plural(name: str) -> bool:
    lexicon = _in_force.get()
    if lexicon.grammar.has_tables:
        return lexicon.grammar.is_plural(name)
    return head(name) in lexicon.content["pairs"] or bool(re.search(r"[^su]s$", spoken(name)))


def is_countable(name: str) -> bool:
    """Whether it takes "a" and a number as it stands. Mass nouns and plurals do not."""
    lexicon = _in_force.get()
    if lexicon.grammar.has_tables:
        return lexicon.grammar.is_countable(name)
    return head(name) not in lexicon.content["mass"] and not is_plural(name)


def plural(label: str) -> str:
    """Spoken, as in "all the ...": people, TVs, chests of drawers, scissors, milk."""
    rules = _in_force.get().grammar
    return rules.plural(label) if rules.has_tables else grammar.plural(spoken(label))


def with_article(label: str) -> str:
    """Spoken, as in "I see ...": an apple, a TV, a pair of scissors, milk."""
    rules = _in_force.get().grammar
    return rules.with_article(label) if rules.has_tables else grammar.with_article(spoken(label))

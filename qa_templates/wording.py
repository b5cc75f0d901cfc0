"""Putting a query into words."""

import functools
import itertools
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from groundmill import names
from groundmill.names import affordances, grammar
from groundmill.scoring.asks import Ask
from groundmill.scoring.asks.choice import text_of
from groundmill.scoring.queries import LETTERS, Query, Referent, Relation
from groundmill.settings.yaml_files import read_yaml

VARIANTS = 6  # of the phrases within a wording; every list of phrases has a length that divides it
_SLOTS = (
    *("target", "is", "name", "plural", "plural_are", "a_name", "where", "other"),
    *("task", "toucher", "gripper", "until", "said"),
)
_SHIPPED = read_yaml(Path(__file__).with_name("wordings.yaml"))
FORMAT_SENTENCES: dict[str, list[str]] = _SHIPPED["formats"]  # by form
SHIPPED_PHRASES: dict[str, list[str]] = _SHIPPED["phrases"]


def shipped_wordings(family: str) -> dict[str, Any]:
    """In the shape of a module's `WORDINGS`."""
    split = ((*template.split("."), parts) for template, parts in _SHIPPED["templates"].items())
    return {key: parts for name, key, parts in split if name == family}


def split_format_sentence(question: str) -> tuple[str, str]:
    """The question with no format sentence or space at its end, and that sentence, or "" if it has none."""
    sentences = (each for listed in FORMAT_SENTENCES.values() for each in listed if question.endswith(each))
    sentence = max(sentences, key=len, default="")
    return question.removesuffix(sentence).rstrip(), sentence


def with_format_sentence(question: str, form: str) -> str:
    """For a model that was not taught what a question without one expects."""
    return question if split_format_sentence(question)[1] else _joined(question, FORMAT_SENTENCES[form][0], form)


def _joined(question: str, sentence: str, form: str) -> str:
    return ("\n" if form == "choice" else " ").join((question, sentence)).strip()


class Template:
    """The wordings of one sort of question: each of `asks`, followed by each format sentence of `form`.

    Those under `plain` leave no doubt about the form by themselves, and half of the time have no such sentence.
    """

    def __init__(self, parts: Mapping[str, Any]) -> None:
        self._form, asks, plain = parts.get("form", ""), parts.get("asks", []), parts.get("plain", [])
        if isinstance(asks, str) or isinstance(plain, str) or not (asks or plain) or self._form not in FORMAT_SENTENCES:
            raise ValueError(f"a template needs a list of `asks`, and a `form` among {', '.join(FORMAT_SENTENCES)}")
        sentences, options = FORMAT_SENTENCES[self._form], "\n{options}" * (self._form == "choice")
        # A wording is drawn evenly from this list, so a plain one is in it as often as it is with a sentence.
        pairs = [*itertools.product((*asks, *plain), sentences), *itertools.product(plain, [""] * len(sentences))]
        self.wordings = [_joined(ask + options, sentence, self._form) for ask, sentence in pairs]
        parsed = {ask: string.Formatter().parse(ask) for ask in (*asks, *plain)}
        # Most asks have the same slots, and one of them stands for all in the check of each query.
        self._by_slots = {frozenset(s for _, s, _, _ in found if s is not None): ask for ask, found in parsed.items()}
        if unknown := frozenset[str]().union(*self._by_slots) - set(_SLOTS):
            raise ValueError(f"{{{min(unknown)}}} is not one of {', '.join(_SLOTS)}")

    def check_says(self, ask: Ask, query: Query) -> None:
        """That it asks for the form of answer that the query has, and leaves none of the query unsaid."""
        if self._form != ask.form:
            raise ValueError(f"the ask {ask.name} needs the form {ask.form}, and not {self._form}")
        for (slots, text), needed in itertools.product(self._by_slots.items(), ask.slots(query)):
            if slots.isdisjoint(needed):
                raise ValueError(f"{text!r} needs {' or '.join(f'{{{s}}}' for s in needed)} to say {query.to_json()}")


@dataclass(frozen=True)
class Wording:
    """One query under one choice of phrases, ready to fill any of its template's wordings."""

    query: Query
    variant: int = 0
    phrases: Mapping[str, Sequence[str]] | None = None  # None: those shipped

    def fill(self, wording: str) -> str:
        text = wording.format_map(self._slots)
        return text if self.query.said else text[:1].upper() + text[1:]

    @functools.cached_property
    def _slots(self) -> dict[str, str]:
        query = self.query
        slots = {"target": self._describe(query), "is": "are" if names.is_plural(query.name or "it") else "is"}
        if query.name and not (query.position or query.size or query.mark):  # which only `target` can say
            name, plural = (self._qualified(say(query.name), query) for say in (names.spoken, names.plural))
            slots |= {"name": name, "plural": plural, "a_name": self._indefinite(query.name, query)}
            many = self._qualified(names.plural(query.name), Referent(name=query.name, attribute=query.attribute))
            slots["plural_are"] = f"{many} are {self._relate(query.relation) if query.relation else 'there'}"
        if query.where:
            slots["where"] = self._relate(query.where)
        if query.other:
            slots["other"] = self._describe(query.other)
        if query.options:
            slots["options"] = "\n".join(f"{a}. {text_of(b)}" for a, b in zip(LETTERS, query.options, strict=False))
        if query.until:
            slots |= {"until": self._phrase(f"until {query.until}"), "gripper": f"{query.arm or ''} gripper".strip()}
        given = {"task": query.task and query.task.strip().rstrip("."), "toucher": query.touched_by, "said": query.said}
        return slots | {slot: text for slot, text in given.items() if text}

    def _choose(self, options: Sequence[str], **slots: object) -> str:
        return options[self.variant % len(options)].format(**slots)

    def _phrase(self, key: str, **slots: object) -> str:
        return self._choose((self.phrases or SHIPPED_PHRASES)[key], **slots)

    def _qualified(self, noun: str, referent: Referent) -> str:
        words = (referent.attribute, noun, self._relate(referent.relation) if referent.relation else None)
        return " ".join(filter(None, words))

    def _indefinite(self, name: str, referent: Referent) -> str:
        qualified = self._qualified(names.spoken(name), referent)
        if not names.is_countable(name):
            return f"any {qualified}"
        # An attribute may also be a mass noun, such as "leather", and so its article goes by sound alone.
        first = grammar.with_article(referent.attribute) if referent.attribute else names.with_article(name)
        return f"{first.split()[0]} {qualified}"

    def _relate(self, relation: Relation) -> str:
        other = relation.other and self._describe(relation.other)
        return self._phrase(relation.kind, reference=self._describe(relation.reference), other=other)

    def _describe(self, referent: Referent) -> str:
        if referent.function:
            return self._choose(affordances.table("functions")[referent.function]["phrases"])
        if part := referent.part:
            if part.action:
                return self._choose(affordances.table("actions")[part.action]["phrases"], whole=self._describe(part.of))
            return self._phrase("part", part=part.name, whole=self._describe(part.of))
        if referent.role or referent.touched_by:
            return self._phrase(referent.role or "touched", toucher=referent.touched_by)
        if referent.expression:
            return f'"{referent.expression}"'
        noun = self._qualified(names.spoken(referent.name or "object"), referent)
        if referent.mark:
            return self._phrase("marked", name=noun, box=list(referent.mark.box))
        if position := referent.position:
            ordinal = (self.phrases or SHIPPED_PHRASES)["ordinals"][position.rank - 1]
            key = position.side if position.side in ("near", "far") else "side"
            return self._phrase(
                f"{'first' if position.rank == 1 else 'nth'} {key}", name=noun, side=position.side, nth=ordinal
            )
        return self._phrase(referent.size, name=noun) if referent.size else f"the {noun}"

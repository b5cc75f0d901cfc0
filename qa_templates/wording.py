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
from groundmill.scoring.queries import Query, Referent, Relation
from groundmill.settings.yaml_files import read_yaml

VARIANTS = 6  # of the phrases within a wording; every list of phrases has a length that divides it
_SLOTS = ("target", "is", "name", "plural", "a_name", "where", "task", "toucher", "gripper", "until", "said")
_FORM_OF_ASK = {  # the other asks have a form of their own name
    **dict.fromkeys(("exists", "holds", "fits"), "yes_no"),
    **dict.fromkeys(("free_spot", "placement", "destination", "contact_point"), "point"),
    "text": "verbatim",
}


def expand(parts: Mapping[str, Any]) -> list[str]:
    """Each of `asks`, followed by each of the answer formats that `form` names."""
    if isinstance(parts.get("asks"), str) or not parts.get("asks") or parts.get("form") not in _FORMATS:
        raise ValueError(f"a template needs a list of `asks`, and a `form` among {', '.join(_FORMATS)}")
    return [f"{ask} {answer_format}".strip() for ask in parts["asks"] for answer_format in _FORMATS[parts["form"]]]


def _slots_of(wording: str) -> set[str]:
    return {slot for _, slot, _, _ in string.Formatter().parse(wording) if slot is not None}


def check_wording(wording: str) -> None:
    if unknown := _slots_of(wording) - set(_SLOTS):
        raise ValueError(f"{{{min(unknown)}}} is not one of {', '.join(_SLOTS)}")


def check_says(parts: Mapping[str, Any], query: Query) -> None:
    """That a template asks for the form of answer that the query has, and leaves none of the query unsaid."""
    if parts["form"] != (form := _FORM_OF_ASK.get(query.ask, query.ask)):
        raise ValueError(f"the ask {query.ask} needs the form {form}, and not {parts['form']}")
    refers = any(getattr(query, field) for field in Referent.model_fields)
    needed: list[list[str]] = [[slot] for slot in ("where", "task", "until", "said") if getattr(query, slot)]
    if refers:
        needed.append(["toucher"] if query.ask == "contact_point" else ["target", "name", "plural", "a_name"])
    for ask, slots in itertools.product(parts["asks"], needed):
        if _slots_of(ask).isdisjoint(slots):
            raise ValueError(f"{ask!r} needs {' or '.join(f'{{{slot}}}' for slot in slots)} to say {query.to_json()}")


_SHIPPED = read_yaml(Path(__file__).with_name("wordings.yaml"))
_FORMATS: dict[str, list[str]] = _SHIPPED["formats"]
SHIPPED_WORDINGS = {template: expand(parts) for template, parts in _SHIPPED["templates"].items()}
SHIPPED_PHRASES: dict[str, list[str]] = _SHIPPED["phrases"]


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
            name, plural = (self._qualified(log(query.name), query) for log in (names.spoken, names.plural))
            slots |= {"name": name, "plural": plural, "a_name": self._indefinite(query.name, query)}
        if query.where:
            slots["where"] = self._relate(query.where)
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

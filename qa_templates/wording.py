"""Putting a query into words."""

import functools
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from groundmill import names
from groundmill.names import affordances
from groundmill.scoring.queries import Query, Referent, Relation
from groundmill.settings.yaml_files import read_yaml

VARIANTS = 6  # of the phrases within a wording; every list of phrases has a length that divides it
_SLOTS = ("target", "is", "name", "plural", "a_name", "where", "task", "toucher", "gripper", "until", "said")


def expand(parts: Mapping[str, Any]) -> list[str]:
    """Each of `asks`, followed by each of the answer formats that `form` names."""
    if isinstance(parts["asks"], str) or not parts["asks"] or parts["form"] not in _FORMATS:
        raise ValueError(f"a template needs a list of `asks`, and a `form` among {', '.join(_FORMATS)}")
    return [f"{ask} {answer_format}".strip() for ask in parts["asks"] for answer_format in _FORMATS[parts["form"]]]


def check_wording(wording: str) -> None:
    for _, slot, _, _ in string.Formatter().parse(wording):
        if slot is not None and slot not in _SLOTS:
            raise ValueError(f"{{{slot}}} is not one of {', '.join(_SLOTS)}")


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
        if query.name:
            name, plural = (self._qualified(say(query.name), query) for say in (names.spoken, names.plural))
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
        words = (referent.attribute, noun, referent.relation and self._relate(referent.relation))
        return " ".join(filter(None, words))

    def _indefinite(self, name: str, referent: Referent) -> str:
        qualified = self._qualified(names.spoken(name), referent)
        if not names.is_countable(name):
            return f"any {qualified}"
        return f"{names.with_article(referent.attribute or name).split()[0]} {qualified}"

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

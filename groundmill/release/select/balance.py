"""The limits that keep a question's words from giving its answer away, for any family.

A limit says how much of a group of answers one guess may get. Groups widen from one query, through each name in it,
to a template and a family. Some lie within a source (one domain of one dataset), and so hold in whatever shares the
sources are mixed. The others span the release, as a guesser does.
"""

from dataclasses import dataclass
from enum import IntEnum

from groundmill.release.select.candidates import Candidate
from groundmill.util.hashing import short_hash

MAX_SHARE_BY_FORM = {"count": 1 / 3, "points": 0.42, "length": 1 / 3}  # of one count, list's length or distance
MAX_PLACE_SHARE = 0.3  # of the obvious places together, or of one cell of a grid
MAX_CHOICE_ADVANTAGE = 1.2  # times chance


class Level(IntEnum):
    """In the order that they are applied."""

    QUERY_IN_SOURCE = 0
    QUERY = 1
    FIRST_TERM = 2
    SECOND_TERM = 3
    TEMPLATE_IN_SOURCE = 4
    TEMPLATE = 5
    LAST = 6  # in a source: the two sides of a family, exactly, or the letters of a template


@dataclass(frozen=True, slots=True)
class Limits:
    groups: tuple[int | None, ...]  # at each level
    guess: int
    letter: str | None  # of a choice, which is the guess at the last level
    max_share: float
    is_two_sided: bool


def limits_on(candidate: Candidate) -> Limits:
    turn, query, ask = candidate.turn, candidate.query, candidate.ask
    groups = {} if turn.answer_form == "text" else _groups_of(candidate)
    return Limits(
        groups=tuple(short_hash(repr(groups[level])) if level in groups else None for level in Level),
        guess=short_hash(candidate.guess),
        letter=turn.answer if query.options else None,
        max_share=max_share_of(ask.form, len(query.options or ())) if not ask.is_two_sided else 1 / 2,
        is_two_sided=ask.is_two_sided,
    )


def max_share_of(form: str, options: int = 0) -> float:
    return min(MAX_CHOICE_ADVANTAGE / options, 1 / 2) if options else MAX_SHARE_BY_FORM.get(form, MAX_PLACE_SHARE)


def _groups_of(candidate: Candidate) -> dict[Level, object]:
    turn, query, ask = candidate.turn, candidate.query, candidate.ask
    source, template = (turn.dataset, candidate.scene.domain), (turn.template, len(query.options or ()))
    words = (template, query.without_options().to_json() if query.options else turn.query)
    relations = [each.kind for each in (query.where, query.relation) if each]
    groups: dict[Level, object] = {
        Level.QUERY_IN_SOURCE: (words, source, candidate.is_located and candidate.cameras),
        Level.QUERY: words,
    }
    if not candidate.is_located:
        # With the relation, since a clock is mostly above things and seldom below them.
        form = "two-sided" if ask.is_two_sided else (ask.form, template[1])
        offered = sorted(each.name for each in query.options or () if each.name)
        terms = filter(None, (*(each.name for each in query.referents()), query.task, offered))
        for level, term in zip((Level.FIRST_TERM, Level.SECOND_TERM), terms, strict=False):
            groups[level] = (turn.family, form, relations, term)
    # "Inside" is nearly always false, and few things are purple.
    kind = (template, query.attribute, relations) if ask.is_two_sided else template
    groups |= {Level.TEMPLATE_IN_SOURCE: (kind, source), Level.TEMPLATE: kind}
    if ask.is_two_sided or query.options:
        groups[Level.LAST] = (turn.family if ask.is_two_sided else template, source)
    return groups

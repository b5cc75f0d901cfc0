"""An object picked by its colour, its size or another part of its appearance."""

from collections.abc import Iterator

from groundmill import names
from groundmill.qa_templates.base import POINT_OR_BOX, Proposal, Subject
from groundmill.scoring.attributes import sure_attributes
from groundmill.scoring.queries import Query


def propose(subject: Subject) -> Iterator[Proposal]:
    for name, attribute in seen_attributes(subject):
        ask = subject.rng.choice(POINT_OR_BOX)
        yield ask, Query(ask=ask, name=name, attribute=attribute)
    for name in subject.repeated_names:
        # A person who looks larger is only nearer.
        for size in ("largest", "smallest") if subject.all_prominent(name) and not names.is_animate(name) else ():
            ask = subject.rng.choice(POINT_OR_BOX)
            yield ask, Query(ask=ask, name=name, size=size)


def seen_attributes(subject: Subject) -> list[tuple[str, str]]:
    """Each name with each attribute that one of its instances surely has, short of "the orange orange"."""
    things = (each for each in subject.view.things if each.label in subject.instance_counts)
    pairs = {(each.label or "", attribute) for each in things for attribute in sure_attributes(each, subject.view)}
    return sorted(pair for pair in pairs if pair[1] not in names.words_of(pair[0]) and not names.is_animate(pair[0]))

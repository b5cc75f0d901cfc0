"""One point on each object of a name."""

from collections.abc import Iterator

from groundmill import names
from groundmill.qa_templates.base import Proposal, Subject, is_surroundings
from groundmill.scoring.queries import Query


def propose(subject: Subject) -> Iterator[Proposal]:
    for name in subject.instance_counts:
        if names.is_countable(name) and not is_surroundings(name):
            yield "points", Query(ask="points", name=name)

"""One point on each object of a name."""

from groundmill import names
from groundmill.qa_templates.base import Proposals, Subject, is_surroundings
from groundmill.scoring.queries import Query


def propose(subject: Subject) -> Proposals:
    for name in subject.instance_counts:
        if names.is_countable(name) and not is_surroundings(name):
            yield "points", Query(ask="points", name=name)

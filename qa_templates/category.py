"""Point to, or box, the only object of a name."""

from collections.abc import Iterator

from groundmill.qa_templates.base import POINT_OR_BOX, Proposal, Subject
from groundmill.scoring.queries import Query


def propose(subject: Subject) -> Iterator[Proposal]:
    for name in subject.instance_counts:
        for ask in POINT_OR_BOX:
            yield ask, Query(ask=ask, name=name)

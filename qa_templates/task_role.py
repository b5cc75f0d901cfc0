"""An object picked by its part in the task: the object to pick up, or what it goes in or on."""

from groundmill.qa_templates.base import POINT_OR_BOX, Proposals, Subject
from groundmill.scoring.queries import Query


def propose(subject: Subject) -> Proposals:
    if task := subject.task:
        for ask in POINT_OR_BOX:
            yield ask, Query(ask=ask, role="moved", task=task)
            yield ask, Query(ask=ask, role="receiver", task=task)

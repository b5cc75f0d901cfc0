"""The spot where a task's object is to end up."""

from groundmill.qa_templates.base import Proposals, Subject
from groundmill.scoring.queries import Query


def propose(subject: Subject) -> Proposals:
    if task := subject.task:
        yield "point", Query(ask="destination", task=task)

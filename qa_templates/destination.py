"""The spot where a task's object is to end up."""

from collections.abc import Iterator

from groundmill.qa_templates.base import Proposal, Subject
from groundmill.scoring.queries import Query


def propose(subject: Subject) -> Iterator[Proposal]:
    if task := subject.task:
        yield "point", Query(ask="destination", task=task)

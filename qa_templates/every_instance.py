"""One point on each object that a description matches, or an empty list."""

from groundmill.qa_templates.base import Proposals, Subject
from groundmill.qa_templates.count import sets_in
from groundmill.scoring.queries import Query


def propose(subject: Subject) -> Proposals:
    for referent in sets_in(subject):
        yield "points", Query(ask="points", **dict(referent))

"""An object picked by what it is for: something to cut with."""

from groundmill.names import affordances
from groundmill.qa_templates.base import POINT_OR_BOX, Proposals, Subject
from groundmill.qa_templates.options import among_boxes
from groundmill.scoring.queries import Query


def propose(subject: Subject) -> Proposals:
    labels = [each.label for each in subject.view.kept_objects if subject.is_prominent(each)]
    for key, function in affordances.table("functions").items():
        if any(affordances.is_one_of(label, function["names"]) for label in labels):
            ask = subject.pick(POINT_OR_BOX, key)
            yield ask, Query(ask=ask, function=key)
            yield from among_boxes(subject, Query(ask="box", function=key))

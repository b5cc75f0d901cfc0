"""Point to, or box, the only object of a name."""

from groundmill.qa_templates.base import Proposals, Subject, is_surroundings
from groundmill.scoring.queries import Query


def propose(subject: Subject) -> Proposals:
    for name in subject.instance_counts:
        # A table's outline takes in the unlabelled objects on it, so its deepest point may be on a cherry.
        if not is_surroundings(name):
            yield "point", Query(ask="point", name=name)
        yield "box", Query(ask="box", name=name)

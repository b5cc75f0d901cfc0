"""Whether there is an object of a name: yes or no, or else a point or `none`."""

from groundmill.qa_templates.base import Proposals, Subject, is_surroundings
from groundmill.scoring.queries import Query

NEGATIVES_PER_FRAME = 4


def propose(subject: Subject) -> Proposals:
    present = [name for name in subject.instance_counts if not is_surroundings(name)]
    for name in (*present, *subject.likely_absent_names[:NEGATIVES_PER_FRAME]):
        yield "yes_no", Query(ask="exists", name=name)
        yield "point_or_none", Query(ask="point_or_none", name=name)

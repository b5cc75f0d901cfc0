"""One of several objects of a name, picked by its relation to others: left of, between, inside, closest to."""

import itertools

from groundmill.names import affordances
from groundmill.qa_templates.base import POINT_OR_BOX, Proposals, Subject
from groundmill.scoring.queries import Query, Referent, Relation, RelationKind

REFERENCES_PER_NAME = 4
_KINDS: tuple[RelationKind, ...] = ("left_of", "right_of", "above", "below", "closest_to")


def propose(subject: Subject) -> Proposals:
    for name in subject.repeated_names:
        others = subject.some(subject.unique_names, REFERENCES_PER_NAME, name)
        references = [Referent(name=other) for other in others]
        relations = [Relation(kind=kind, reference=reference) for reference in references for kind in _KINDS]
        relations += [Relation(kind="between", reference=a, other=b) for a, b in itertools.combinations(references, 2)]
        relations += [
            Relation(kind="inside", reference=Referent(name=other))
            for other in subject.unique_names
            if affordances.is_one_of(other, affordances.table("containers"))
        ]
        for relation in relations:
            ask = subject.pick(POINT_OR_BOX, name, relation)
            yield ask, Query(ask=ask, name=name, relation=relation)

"""A bare spot of a supporting surface, beside an object or between two."""

import itertools

from groundmill.qa_templates.base import Proposals, Subject
from groundmill.scoring.queries import Query, Referent, Relation, RelationKind

REFERENCES_PER_FRAME = 4
_DIRECTIONS: tuple[RelationKind, ...] = ("left_of", "right_of", "in_front_of", "behind")


def propose(subject: Subject) -> Proposals:
    if any(surface.frame_id == subject.view.frame.frame_id for surface in subject.view.scene.surfaces):
        for where in places_by(subject.some(subject.unique_names, REFERENCES_PER_FRAME)):
            yield "point", Query(ask="free_spot", where=where)


def places_by(names: list[str]) -> list[Relation]:
    references = [Referent(name=name) for name in sorted(names)]
    beside = [Relation(kind=kind, reference=reference) for reference in references for kind in _DIRECTIONS]
    return beside + [Relation(kind="between", reference=a, other=b) for a, b in itertools.combinations(references, 2)]

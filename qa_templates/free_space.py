"""A bare patch of a supporting surface, beside an object or between two. It promises room for nothing."""

import itertools
from collections.abc import Iterable

from groundmill.qa_templates.base import Proposals, Subject
from groundmill.scoring.queries import Query, Referent, Relation, RelationKind

REFERENCES_PER_FRAME = 4
_DIRECTIONS: tuple[RelationKind, ...] = ("left_of", "right_of", "in_front_of", "behind")


def propose(subject: Subject) -> Proposals:
    if any(surface.frame_id == subject.view.frame.frame_id for surface in subject.view.scene.surfaces):
        references = subject.landmarks(REFERENCES_PER_FRAME).values()
        for where in (*places_beside(references), *itertools.starmap(between, itertools.combinations(references, 2))):
            yield "point", Query(ask="free_spot", where=where)
            yield "points", Query(ask="free_spots", where=where)


def places_beside(references: Iterable[Referent]) -> list[Relation]:
    return [Relation(kind=kind, reference=reference) for reference in references for kind in _DIRECTIONS]


def between(one: Referent, other: Referent) -> Relation:
    return Relation(kind="between", reference=one, other=other)

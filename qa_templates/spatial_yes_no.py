"""Whether one object is left of, above, nearer than or inside another."""

import itertools

from groundmill.names import affordances
from groundmill.qa_templates.base import Proposal, Proposals, Subject
from groundmill.scoring.queries import Query, Referent, Relation, RelationKind
from groundmill.util.hashing import digest

NAMES_PER_FRAME = 6
_AXES: tuple[tuple[RelationKind, RelationKind], ...] = (
    ("left_of", "right_of"),
    ("above", "below"),
    ("nearer_than", "further_than"),
)


def propose(subject: Subject) -> Proposals:
    axes = _AXES if subject.view.frame.depth_png_mm else _AXES[:2]
    for pair in itertools.combinations(sorted(subject.some(subject.unique_names, NAMES_PER_FRAME)), 2):
        for kinds in axes:
            # Of the four ways to ask, two names always get the same one, so that a yes here finds a no elsewhere.
            way = int(digest(pair, kinds), 16) % 4
            yield _claim(pair[way // 2], kinds[way % 2], pair[1 - way // 2])
        for name, container in itertools.permutations(pair):
            if affordances.is_one_of(container, affordances.table("containers")):
                yield _claim(name, "inside", container)


def _claim(name: str, kind: RelationKind, reference: str) -> Proposal:
    return "yes_no", Query(ask="holds", name=name, where=Relation(kind=kind, reference=Referent(name=reference)))

"""Which object is nearer to the camera, and how far apart two objects are."""

import itertools

from groundmill.qa_templates.base import Proposals, Subject, is_surroundings
from groundmill.scoring.queries import Option, Query, Referent
from groundmill.scoring.referents import mark_of

OBJECTS_PER_FRAME = 6
TRIPLES_PER_FRAME = 8


def propose(subject: Subject) -> Proposals:
    view = subject.view
    measured = [each for each in view.kept_objects if view.looks(each).centre_m and subject.is_prominent(each)]
    objects = subject.some([each for each in measured if not is_surroundings(each.label or "")], OBJECTS_PER_FRAME)
    triples = subject.some(list(itertools.combinations(objects, 3)), TRIPLES_PER_FRAME)
    for group in (*itertools.combinations(objects, 2), *triples):
        # All by name or all by box, so that none stands out.
        by_name = all(each.label in subject.unique_names for each in group)
        ways = [Referent(name=each.label) if by_name else Referent(mark=mark_of(each, view)) for each in group]
        options = tuple(Option(name=each.name, mark=each.mark) for each in ways)
        is_near = subject.pick((True, False), group)
        key = ("nearer", "further")[not is_near] if len(group) == 2 else ("nearest", "furthest")[not is_near]
        yield key, Query(ask="nearest" if is_near else "furthest", options=options)
        if len(group) == 2:
            yield "distance", Query(ask="distance", name=ways[0].name, mark=ways[0].mark, other=ways[1])

"""Which object is nearer to the camera, and how far apart two objects are."""

import itertools

from groundmill.qa_templates.base import Proposals, Subject
from groundmill.scoring.queries import Option, Query, Referent
from groundmill.scoring.referents import mark_of

OBJECTS_PER_FRAME = 6
TRIPLES_PER_FRAME = 4


def propose(subject: Subject) -> Proposals:
    view = subject.view
    if not view.frame.depth_png_mm:
        return
    objects = [each for each in subject.landmarks(len(view.kept_objects)) if view.looks(each).centre_m]
    del objects[OBJECTS_PER_FRAME:]
    for pair in itertools.combinations(objects, 2):
        # Both by name or both by box, so that neither stands out.
        by_name = all(each.label in subject.unique_names for each in pair)
        one, other = (Referent(name=each.label) if by_name else Referent(mark=mark_of(each, view)) for each in pair)
        yield "distance", Query(ask="distance", name=one.name, mark=one.mark, other=other)
    # On a table the lower box is nearly always the nearer, so few such questions survive balancing. Names do.
    named = [Option(name=each.label) for each in objects if each.label in subject.unique_names]
    nameless = [Option(mark=mark_of(each, view)) for each in objects if each.label not in subject.instance_counts]
    for options in (named, nameless):
        for two in itertools.combinations(options, 2):
            key, ask = subject.pick((("nearer", "nearest"), ("further", "furthest")), two)
            yield key, Query(ask=ask, options=two)
        for three in subject.some(list(itertools.combinations(options, 3)), TRIPLES_PER_FRAME):
            yield from ((ask, Query(ask=ask, options=three)) for ask in ("nearest", "furthest"))

"""Where an object could really be set down, by its footprint in 3D, and whether it fits somewhere."""

from groundmill.qa_templates.base import Proposals, Subject
from groundmill.qa_templates.free_space import places_by
from groundmill.scoring.queries import Query

OBJECTS_PER_FRAME = 3
PLACES_PER_OBJECT = 10


def propose(subject: Subject) -> Proposals:
    if not (subject.view.frame.depth_png_mm and subject.view.frame.intrinsics):
        return
    for name in subject.some(subject.unique_names, OBJECTS_PER_FRAME):
        places = places_by([other for other in subject.unique_names if other != name])
        for where in subject.some(places, PLACES_PER_OBJECT, name):
            yield "point", Query(ask="placement", name=name, where=where)
            yield "fits", Query(ask="fits", name=name, where=where)

"""An object marked by a box in one camera, to be found, unnamed, in a simultaneous view."""

from groundmill.qa_templates.base import POINT_OR_BOX, Proposals, Subject
from groundmill.scoring.queries import Query
from groundmill.scoring.referents import mark_of

IMAGES = 2


def propose(subject: Subject) -> Proposals:
    view = subject.view
    tracked = {track.object_id for track in view.scene.tracks if track.frame_id == view.frames[0].frame_id}
    for each in view.scene.objects:
        if each.object_id in tracked and each.kept and each.kind == "thing":
            ask = subject.pick(POINT_OR_BOX, each)
            yield ask, Query(ask=ask, mark=mark_of(each, view))

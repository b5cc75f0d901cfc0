"""An object marked by a box in one frame, to be found, unnamed, in a later frame."""

from groundmill.qa_templates.base import POINT_OR_BOX, Proposals, Subject, one_form
from groundmill.scoring.asks.two_instants import runs_forwards
from groundmill.scoring.changes import has_moved
from groundmill.scoring.queries import Query
from groundmill.scoring.referents import mark_of

INSTANTS = 2


def propose(subject: Subject) -> Proposals:
    view = subject.view
    for track_id, before in view.first.by_track.items() if runs_forwards(view) else ():
        if (after := view.by_track.get(track_id)) and has_moved(before, after):
            mark = mark_of(before, view)
            yield one_form(subject, {form: Query(ask=f"later_{form}", mark=mark) for form in POINT_OR_BOX})

"""Which object has moved between two frames of a fixed camera, or that none has."""

from groundmill.qa_templates.base import Proposals, Subject, one_form
from groundmill.scoring.asks.two_instants import runs_forwards
from groundmill.scoring.queries import Query

INSTANTS = 2
_ASKS = {"point": "moved", "box": "moved_box", "point_or_none": "moved_or_none"}


def propose(subject: Subject) -> Proposals:
    if runs_forwards(subject.view) and subject.view.scene.grasps:
        yield one_form(subject, {form: Query(ask=ask) for form, ask in _ASKS.items()})

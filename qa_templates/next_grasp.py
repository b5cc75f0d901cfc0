"""The object that the robot is to grasp next, or that its task leaves none."""

from groundmill.qa_templates.base import Proposals, Subject, one_form
from groundmill.scoring.queries import Query

_ASKS = {"point": "next_grasp", "box": "next_grasp_box", "point_or_none": "next_grasp_or_none"}


def propose(subject: Subject) -> Proposals:
    if subject.task and subject.view.scene.grasps:
        yield one_form(subject, {form: Query(ask=ask, task=subject.task) for form, ask in _ASKS.items()})

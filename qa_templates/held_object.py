"""What the robot is holding, or that it holds nothing."""

from groundmill.qa_templates.base import Proposals, Subject
from groundmill.qa_templates.options import name_options
from groundmill.scoring import gripper
from groundmill.scoring.asks.choice import NOTHING
from groundmill.scoring.context import Truth
from groundmill.scoring.queries import Query


def propose(subject: Subject) -> Proposals:
    if not subject.view.scene.grasps:
        return
    yield "point_or_none", Query(ask="held")
    if isinstance(found := gripper.held(subject.view), Truth) and (
        options := name_options(subject, next(iter(found.objects), None), [NOTHING])
    ):
        yield "choice", Query(ask="held", options=options)

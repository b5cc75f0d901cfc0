"""Whether the instruction has been carried out yet."""

from groundmill.qa_templates.base import Proposals, Subject
from groundmill.scoring.queries import Query


def propose(subject: Subject) -> Proposals:
    if subject.task and subject.view.scene.grasps:
        yield "yes_no", Query(ask="goal_holds", task=subject.task)

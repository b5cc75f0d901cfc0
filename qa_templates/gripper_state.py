"""Whether the gripper is open."""

from groundmill.qa_templates.base import Proposals, Subject
from groundmill.scoring.queries import Query


def propose(subject: Subject) -> Proposals:
    if subject.view.scene.grasps:
        yield "yes_no", Query(ask="gripper_open")

"""The gripper's path in the image, up to its next grasp or release; and that of the object which it carries."""

from groundmill.qa_templates.base import Proposals, Subject
from groundmill.scoring.queries import Query


def propose(subject: Subject) -> Proposals:
    frame = subject.view.frame
    # With no task, nothing in the image says where the arm will go.
    for path in subject.view.scene.paths if subject.task else ():
        if path.frame_id == frame.frame_id:
            yield "points", Query(ask="path", task=subject.task, arm=path.arm or None, until=path.until)
    for path in subject.view.scene.carried_paths if subject.task else ():
        if path.frame_id == frame.frame_id:
            yield "carried", Query(ask="path", role="moved", task=subject.task, until=path.until)

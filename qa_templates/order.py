"""Which of two frames comes first, given the task. Each pair is shown in both orders."""

from groundmill.qa_templates.base import Proposals, Subject
from groundmill.scoring.asks.two_instants import IMAGE_NAMES
from groundmill.scoring.queries import Option, Query
from groundmill.util.hashing import uniform

INSTANTS = 2


def propose(subject: Subject) -> Proposals:
    if not (subject.task and subject.view.scene.grasps):
        return
    if uniform(subject.view.scene.scene_id) < 0.5:  # the same for both orders
        yield "yes_no", Query(ask="first_is_earlier", task=subject.task)
    else:
        options = tuple(Option(text=name) for name in IMAGE_NAMES)
        yield "choice", Query(ask="earlier_image", task=subject.task, options=options)

"""What a hand or the gripper touches, and where."""

from groundmill.qa_templates.base import POINT_OR_BOX, Proposals, Subject
from groundmill.scoring.queries import Query
from groundmill.scoring.referents import toucher_name


def propose(subject: Subject) -> Proposals:
    hands = (subject.view.by_id(contact.hand_id) for contact in subject.view.scene.contacts)
    for toucher in sorted({toucher_name(hand) for hand in hands if hand}):
        ask = subject.pick(POINT_OR_BOX, toucher)
        yield ask, Query(ask=ask, touched_by=toucher)
        yield "where", Query(ask="contact_point", touched_by=toucher)

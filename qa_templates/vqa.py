"""A dataset's own conversations, passed through word for word."""

from groundmill.qa_templates.base import Proposals, Subject
from groundmill.scoring.queries import Query

IMAGES = None


def propose(subject: Subject) -> Proposals:
    for row in subject.view.scene.conversations:
        if row.frame_ids == subject.view.frame_ids and row.question.strip() and row.answer.strip():
            yield "text", Query(ask="text", said=row.question, said_at=(row.conversation, row.turn))

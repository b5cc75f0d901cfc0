"""A dataset's own conversations, passed through word for word."""

from collections.abc import Iterator

from groundmill.qa_templates.base import Proposal, Subject
from groundmill.scoring.queries import Query

IMAGES = None


def propose(subject: Subject) -> Iterator[Proposal]:
    for row in subject.view.scene.conversations:
        if row.frame_ids == subject.view.frame_ids and row.question.strip() and row.answer.strip():
            yield "text", Query(ask="text", said=row.question, said_at=(row.conversation, row.turn))

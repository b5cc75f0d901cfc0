"""Which of a dataset's own turns can stand in a release, whose coordinates all run from 0 to 1000."""

import re

from groundmill.scoring.context import SceneView
from groundmill.scoring.queries import Query

_NUMBER = r"\s*-?(?:\d+(?:\.\d*)?|\.\d+)%?\s*"
# LLaVA's [0.12, 0.31, 0.45, 0.77], Qwen's (12,310), MiniGPT's <12><31>, Molmo's x="12.5" and PaliGemma's <loc0123>.
_COORDINATES = re.compile(
    rf"[\[(]{_NUMBER}(?:[,;]{_NUMBER}|(?:[,;]{_NUMBER}){{3}})[\])]|<\d+><\d+>|\bx\d*=\"\d|<(?:loc|bin)_?\d+>"
)
_OUR_SCALE = re.compile(r"\b0 ?(?:-|\u2013|to|and) ?1000\b")


def has_other_coordinates(query: Query, view: SceneView) -> bool:
    """In this turn, or in an earlier one that it may lean on.

    They cannot be converted: LLaVA's are shares of the image padded to a square, others' of the image itself,
    and no file says which.
    """
    if query.said_at is None:
        return False
    conversation, turn = query.said_at
    return any(
        _COORDINATES.search(f"{row.question}\n{row.answer}") and not _OUR_SCALE.search(row.question)
        for row in view.scene.conversations
        if (row.frame_ids, row.conversation) == (view.frame_ids, conversation) and row.turn <= turn
    )

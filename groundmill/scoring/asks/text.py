"""A dataset's own question and answer, passed through word for word."""

import re

from groundmill.scoring.asks.base import Ask
from groundmill.scoring.context import SceneView, Truth, Unknown
from groundmill.scoring.queries import Query

_NUMBER = r"\s*-?(?:\d+(?:\.\d*)?|\.\d+)%?\s*"
# LLaVA's [0.12, 0.31, 0.45, 0.77], Qwen's (12,310), MiniGPT's <12><31>, Molmo's x="12.5" and PaliGemma's <loc0123>.
_COORDINATES = re.compile(
    rf"[\[(]{_NUMBER}(?:[,;]{_NUMBER}|(?:[,;]{_NUMBER}){{3}})[\])]|<\d+><\d+>|\bx\d*=\"\d|<(?:loc|bin)_?\d+>"
)
_OUR_SCALE = re.compile(r"\b0 ?(?:-|\u2013|to|and) ?1000\b")


class Text(Ask):
    name, form, truth_from = "text", "verbatim", "labels"

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        wanted = (view.frame_ids, query.said_at, query.said)
        rows = (r for r in view.scene.conversations if (r.frame_ids, (r.conversation, r.turn), r.question) == wanted)
        return next((Truth(text=row.answer) for row in rows), Unknown("no_evidence"))

    def write(self, query: Query, truth: Truth, view: SceneView) -> str | Unknown:
        return Unknown("other_coordinates") if _has_other_coordinates(query, view) else truth.text or ""


def _has_other_coordinates(query: Query, view: SceneView) -> bool:
    """Than 0 to 1000: in this turn, or in an earlier one that it may lean on.

    They cannot be converted: LLaVA's are shares of the image padded to a square, others' of the image itself,
    and no file says which.
    """
    assert query.said_at
    conversation, turn = query.said_at
    return any(
        _COORDINATES.search(f"{row.question}\n{row.answer}") and not _OUR_SCALE.search(row.question)
        for row in view.scene.conversations
        if (row.frame_ids, row.conversation) == (view.frame_ids, conversation) and row.turn <= turn
    )

"""Replies that need no model: a user's file of them, and the baselines."""

import json
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from groundmill.errors import BadInput, BadText
from groundmill.evaluation.benchmark import Question
from groundmill.records.geometry import ANSWER_SCALE
from groundmill.release.benchmark_names import folded
from groundmill.util.hashing import digest
from groundmill.util.text_files import parse_json, read_text

_ID_KEYS = (("id",), ("questionid",), ("qid", "sampleid", "uid"), ("idx", "index"))  # the first that a row has
_REPLY_KEYS = ("reply", "answer", "response", "text")


def baseline_reply(name: str, question: Question, seed: int) -> str:
    """One point, whatever is asked."""
    if name == "baseline:centre":
        return json.dumps([[ANSWER_SCALE // 2] * 2])
    rng = random.Random(digest(seed, question.question_id))
    return json.dumps([[rng.randrange(ANSWER_SCALE), rng.randrange(ANSWER_SCALE)]])


def read_saved_replies(path: Path, questions: Sequence[Question]) -> dict[str, str]:
    """By question id. A null reply leaves its question unanswered."""
    ids = [each.question_id for each in questions]
    rows = [_id_and_reply(row, f"{path}, row {number}") for number, row in enumerate(_rows(path), 1)]
    if all(question_id is None for question_id, _ in rows):
        if len(rows) != len(ids):
            raise BadInput(f"{path} has {len(rows):,} replies with no ids, but there are {len(ids):,} questions.")
        rows = [(question_id, reply) for question_id, (_, reply) in zip(ids, rows, strict=True)]
    replies: dict[str, str | None] = {}
    known = set(ids)
    for number, (question_id, reply) in enumerate(rows, 1):
        if question_id is None or question_id not in known:
            raise BadInput(f"{path}, row {number}: no question has the id {question_id!r}. The first is {ids[0]!r}.")
        if question_id in replies:
            raise BadInput(f"{path}, row {number}: a second reply to question {question_id!r}.")
        replies[question_id] = reply
    return {question_id: reply for question_id, reply in replies.items() if reply is not None}


def _rows(path: Path) -> list[Any]:
    text = read_text(path)
    if path.suffix.lower() != ".json":
        lines = enumerate(text.split("\n"), 1)
        return [_parsed(line, f"{path}, line {number}") for number, line in lines if line.strip()]
    whole = _parsed(text, str(path))
    if isinstance(whole, dict):
        return [{"id": question_id, "reply": reply} for question_id, reply in whole.items()]
    if not isinstance(whole, list):
        raise BadInput(f"{path} holds neither a list of replies nor replies by id.")
    return whole


def _parsed(text: str, where: str) -> Any:
    try:
        return parse_json(text.removeprefix("\ufeff"), where)  # joined files keep their BOMs
    except BadText as error:
        raise BadInput(f"{error} A .json file holds one value; any other, one a line.") from None


def _id_and_reply(row: Any, where: str) -> tuple[str | None, str | None]:
    row = row if isinstance(row, dict) else {"reply": row}
    # Beside a reply, `answer` is often the truth and `text` the question.
    keys = _keys_among(row, ["reply"]) or _keys_among(row, _REPLY_KEYS)
    if len(keys) != 1:
        raise BadInput(f"{where}: put the model's text under `reply`. The row has: {', '.join(row) or 'nothing'}.")
    id_keys = next(filter(None, (_keys_among(row, alike) for alike in _ID_KEYS)), [])
    ids = {str(row[key]) for key in id_keys}
    # Any other column may be what tells the rows apart, and their order would then mean nothing.
    if len(ids) > 1 or (not ids and len(row) > 1):
        raise BadInput(f"{where}: put the question's id, and nothing else, under `id`. The row has: {', '.join(row)}.")
    reply = row[keys[0]]
    return next(iter(ids), None), reply if reply is None or isinstance(reply, str) else json.dumps(reply)


def _keys_among(row: dict[str, Any], names: Sequence[str]) -> list[str]:
    """`Question ID` and `questionId` are `question_id`."""
    return [key for key in row if folded(key) in names]

"""Rejecting what an id names, and undoing that. Each call is one commit, so it is done whole or not at all."""

import getpass
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from groundmill.errors import BadInput
from groundmill.evaluation.benchmarks.robot.folder import StoredQuestion, read_questions, read_robot_manifest
from groundmill.lake.commits import Lake
from groundmill.lake.rejections import append_rejections, rejections_in_force
from groundmill.lake.reviews import follow_images
from groundmill.records.review import Rejection
from groundmill.review.ids import Found, find, parse_id
from groundmill.util.progress import printable


def reject(lake: Lake, found: Sequence[Found], why: str = "", by: str | None = None) -> list[Rejection]:
    """Returns the new rows. What is rejected already keeps its first reviewer and reason."""
    said = _reviewer(by), _reason(why), _now()
    new = _append_new(lake, [each for one in found for each in _rows_for(one, *said)])
    if any(each.release for each in found):  # its dataset may have been renamed since
        follow_images(lake, lake.plan())
    return new


def questions_named(benchmark: Path, texts: Sequence[str]) -> list[StoredQuestion]:
    """Of the RobotGrounding benchmark in that folder."""
    name, questions, found = read_robot_manifest(benchmark).name, read_questions(benchmark), []
    for text in texts:
        start, turn = parse_id(text)
        fitting = [each for each in questions if each.question_id.startswith(start) and turn is None]
        if not fitting:
            raise BadInput(f"No question of the benchmark {name} has the id {text}.")
        if len(fitting) > 1:
            raise BadInput(f"{text} could be {' or '.join(each.question_id for each in fitting)}. Give more of it.")
        found += fitting
    return found


def reject_questions(
    lake: Lake, questions: Sequence[StoredQuestion], why: str = "", by: str | None = None
) -> list[Rejection]:
    """As `reject` does with a release's answers."""
    said = _reviewer(by), _reason(why), _now()
    rows = [
        Rejection(q.question_id, "answer", q.dataset, q.episode, q.frame_ids, *said, q.query, q.question, q.answer)
        for q in questions
    ]
    new = _append_new(lake, rows)
    follow_images(lake, lake.plan())
    return new


def _append_new(lake: Lake, rows: Sequence[Rejection]) -> list[Rejection]:
    standing = {(each.rejected_id, each.query) for each in rejections_in_force(lake)}
    distinct = {(each.rejected_id, each.query): each for each in rows}
    append_rejections(lake, new := [each for key, each in distinct.items() if key not in standing])
    return new


def undo(lake: Lake, ids: Sequence[str], by: str | None = None, release: Path | None = None) -> list[Rejection]:
    """Returns the rows that are no longer in force. `ids` are theirs, or start so."""
    standing, undone = rejections_in_force(lake), dict[str, list[Rejection]]()
    for text in ids:
        start, turn = parse_id(text)
        start = start if turn is None else find(lake, text, release).id
        own = [each for each in standing if each.rejected_id.startswith(start)]
        if not own:
            raise BadInput(f"Nothing is rejected under the id {text}. `groundmill reject --list` gives the ids.")
        if len(fitting := sorted({each.rejected_id for each in own})) > 1:
            raise BadInput(f"{text} could be {' or '.join(fitting)}. Give more of it.")
        undone[fitting[0]] = own
    rows, reviewer, now = [each for own in undone.values() for each in own], _reviewer(by), _now()
    append_rejections(lake, [replace(each, is_undone=True, reviewer=reviewer, rejected_at=now) for each in rows])
    return rows


def _rows_for(found: Found, reviewer: str, reason: str, now: str) -> Iterator[Rejection]:
    row = Rejection(found.id, found.kind, found.dataset, found.episode, found.frame_ids, reviewer, reason, now)
    for turn in found.turns:
        yield replace(row, frame_ids=turn.frame_ids, query=turn.query, question=turn.question, answer=turn.answer)
    if not found.turns:
        yield replace(row, label=found.object.label, box=found.object.box) if found.object else row


def _reviewer(name: str | None) -> str:
    try:
        return printable((name or "").strip() or getpass.getuser())
    except (KeyError, OSError):  # a container's user may have no name
        raise BadInput("This user has no login name. Say who you are with --by.") from None


def _reason(why: str) -> str:
    return printable(why.strip())


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")

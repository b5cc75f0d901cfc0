"""`reject`: keeping a sample, an answer, an object or a frame out of every later release."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated

import typer

from groundmill.cli.options import JsonFlag, flag, option
from groundmill.cli.output import print_json, print_table
from groundmill.cli.release import release_folder
from groundmill.cli.startup import open_lake
from groundmill.errors import BadInput
from groundmill.records.review import Rejection

MAX_CITED = 5


def reject(
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="ID...", help="Of a sample, answer, object or frame; or SAMPLE_ID:TURN."),
    ] = None,
    why: Annotated[str | None, option("TEXT", "What is wrong with it.")] = None,
    by: Annotated[str | None, option("NAME", "Who says so, in place of your login name.")] = None,
    release: Annotated[str | None, option("NAME", "The release, NAME@VERSION or folder that the id is from.")] = None,
    benchmark: Annotated[str | None, option("NAME", "The RobotGrounding benchmark whose questions these are.")] = None,
    undo: Annotated[bool, flag("--undo", "Take back the rejections with these ids.")] = False,
    as_list: Annotated[bool, flag("--list", "List what is rejected.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Keep a sample, an answer, an object or a frame out of every later release."""
    if as_list and (ids or undo or why or by or release or benchmark):
        raise BadInput("--list takes no id, and no option but --json.")
    if not (as_list or ids):
        raise BadInput("Give the id of a sample, an answer, an object or a frame; or --list.")
    if undo and why:
        raise BadInput("--undo does not go with --why.")
    if release and benchmark:
        raise BadInput("Give either --release or --benchmark.")
    from groundmill.evaluation.benchmarks.robot.folder import find_robot_grounding
    from groundmill.lake.rejections import rejections_in_force
    from groundmill.review import rejecting
    from groundmill.review.ids import find_all

    lake, folder = open_lake(), release_folder(release) if release else None
    if not ids:
        rows = rejections_in_force(lake)
        outcome = "" if rows else "Nothing is rejected."
    elif undo:
        rows, outcome = rejecting.undo(lake, ids, by, folder), "Undone. The next release may hold it again."
    elif benchmark:
        lake.storage.download("benchmarks")
        questions = rejecting.questions_named(find_robot_grounding(lake.folder, benchmark), ids)
        new, named = rejecting.reject_questions(lake, questions, why or "", by), {q.question_id for q in questions}
        rows = [each for each in rejections_in_force(lake) if each.rejected_id in named]
        outcome = "Rejected." if new else "It was rejected already."
        outcome += f" {benchmark} stays as it was made: run `groundmill hold-out` again, under a new name."
    else:
        found = find_all(lake, ids, folder)
        new, named = rejecting.reject(lake, found, why or "", by), {each.id for each in found}
        rows = [each for each in rejections_in_force(lake) if each.rejected_id in named]
        outcome = "Rejected. No later release will hold it." if new else "It was rejected already."
        if releases := sorted({each.release for each in found if each.release}):
            outcome += f" It was found in {' and '.join(releases)}, which stays as it was published."
        if len(found) == 1 and found[0].kind == "answer" and (cited := found[0].turns[0].object_ids[:MAX_CITED]):
            outcome += f"\nIf a label is at fault, reject its object too, for every answer about it: {', '.join(cited)}"
    if as_json:
        print_json([{key: value for key, value in asdict(each).items() if key != "is_undone"} for each in rows])
        return
    _print_rejections(rows)
    if outcome:
        print(outcome)


def _print_rejections(rows: Sequence[Rejection]) -> None:
    if rows:
        cells = ((r.rejected_id, r.kind, r.dataset, r.subject, r.reviewer, r.reason, r.rejected_at) for r in rows)
        print_table(("id", "kind", "dataset", "what", "by", "why", "when"), cells)

"""Brings the lake's reviews up to date with a project's answers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from pydantic import BaseModel, ValidationError

from groundmill.errors import BadInput
from groundmill.lake.commits import Lake
from groundmill.lake.reviews import append_reviews, has_any_image, history_of
from groundmill.records.review import Review, ReviewVerdict
from groundmill.review.agreement import Agreement, agreement_of
from groundmill.review.answers import FrameAnswers, first_problem, read_annotators, reviews_of
from groundmill.review.items import ITEMS_FILE, Item
from groundmill.util.text_files import read_text

_VERDICTS = [verdict for verdict in get_args(ReviewVerdict) if verdict != "withdrawn"]


class _Line(BaseModel):
    groundmill: Item


class ImportedReviews(BaseModel):
    frames: int
    frames_reviewed: int
    expressions: int
    unanswered: int  # expressions that no annotator answered
    unnamed: int  # regions left out because nobody named them
    new: int  # verdicts that the lake did not have, withdrawals included
    annotators: dict[str, dict[str, int]]  # each one's verdicts by kind, and what they left unanswered
    agreement: Agreement


def take_verdicts(lake: Lake, project: Path) -> ImportedReviews:
    items = _read_items(project)
    if not has_any_image(lake, [(item.dataset, item.episode, item.id) for item in items]):
        raise BadInput(f"None of the frames in {project} is in this lake. Take it in the workspace that sent it.")
    annotators = read_annotators(project)
    reviews: list[Review] = []
    unnamed = 0
    answered: set[tuple[str, str]] = set()
    for annotator in annotators:
        for item in items:
            found, left_out = reviews_of(item, annotator)
            reviews += found
            unnamed += left_out
            # "Nothing else" is an answer, though it establishes nothing and is not stored.
            said_no = annotator.answers.get(item.id, FrameAnswers()).absent
            answered |= {(annotator.name, e.id) for e in item.expressions if e.kind == "other" and e.id in said_no}
    answered |= {(review.annotator, review.expression_id) for review in reviews}

    # Only what can be seen to be cleared is withdrawn: a missing file or line takes nothing away.
    looked_at = {(each.name, frame_id) for each in annotators for frame_id in each.answers}
    asked = {each.id for item in items for each in item.expressions}
    stored = [
        review
        for project_id in sorted({item.project for item in items})
        for review in history_of(project_id, lake)
        if (review.annotator, review.frame_id) in looked_at and review.expression_id in asked
    ]
    changes = _changes(stored, reviews)
    append_reviews(lake, changes)

    counts = Counter((review.annotator, review.verdict) for review in reviews)
    answered_by = Counter(name for name, _ in answered)
    return ImportedReviews(
        frames=len(items),
        frames_reviewed=len({review.frame_id for review in reviews}),
        expressions=len(asked),
        unanswered=len(asked - {key for _, key in answered}),
        unnamed=unnamed,
        new=len(changes),
        annotators={
            each.name: {verdict: counts[each.name, verdict] for verdict in _VERDICTS}
            | {"unanswered": len(asked) - answered_by[each.name]}
            for each in annotators
        },
        agreement=agreement_of(reviews),
    )


def _changes(stored: Sequence[Review], reviews: Sequence[Review]) -> list[Review]:
    last = {(each.annotator, each.expression_id): each for each in stored}
    changes = []
    for review in reviews:
        before = last.pop((review.annotator, review.expression_id), None)
        if before is None or (before.verdict, before.marks) != (review.verdict, review.marks):
            changes.append(review)
    cleared = [each for each in last.values() if each.verdict != "withdrawn"]
    return changes + [replace(each, verdict="withdrawn", marks=()) for each in cleared]


def _read_items(project: Path) -> list[Item]:
    path = project / ITEMS_FILE
    if not path.is_file():
        raise BadInput(f"{project} is not a folder that `groundmill review send` wrote: it has no {ITEMS_FILE}.")
    items = {}
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        try:
            if line.strip():
                item = _Line.model_validate_json(line).groundmill
                items[item.id] = item
        except ValidationError as error:
            raise BadInput(f"{path}, line {number}, is damaged ({first_problem(error)}). Nothing was taken.") from error
    if not items:
        raise BadInput(f"{path} is empty.")
    return list(items.values())

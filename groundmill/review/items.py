"""The frames to review, and what a person is asked about each. `items.jsonl` in a project holds one item a line."""

from collections.abc import Iterator, Sequence
from typing import Literal

import duckdb
from pydantic import BaseModel

from groundmill import names
from groundmill.annotators.decide.consensus import SAME_BOX_IOU, SAME_OBJECT_IOU
from groundmill.errors import BadInput
from groundmill.lake.commits import Lake
from groundmill.lake.index import connect
from groundmill.lake.labels import StageCache
from groundmill.lake.reviews import reviews_by_episode
from groundmill.records.geometry import Box, area, iou
from groundmill.records.labels import EpisodeLabels, Frame, SceneObject
from groundmill.records.review import REJECTED, Review, Sample
from groundmill.util.hashing import digest

ITEMS_FILE = "items.jsonl"
# Labels that were nearly kept show what a threshold costs, and a person can rescue them.
MAX_NEAR_MISSES = 3
MIN_NEAR_MISS_SCORE = 0.25
MAX_NEGATIVES = 2  # of the names that the model calls absent

# A model may have missed everything in a frame. A dataset that boxes nothing in one has nothing to be checked.
_REVIEWABLE_SQL = """
    CREATE TABLE reviewable AS
    SELECT dataset, episode, frame_id, by_a_model, lowest
    FROM frames
    JOIN (
        SELECT dataset, episode, bool_or(stage = 'decide') AS by_a_model FROM stages
        GROUP BY ALL HAVING bool_and(status = 'done')
    ) USING (dataset, episode)
    LEFT JOIN (
        SELECT frame_id, min(score) FILTER (kept) AS lowest FROM objects
        WHERE kind = 'thing' AND x1 < x2 AND y1 < y2 GROUP BY ALL
    ) boxed USING (frame_id)
    WHERE (by_a_model OR boxed.frame_id IS NOT NULL)
        AND frame_id NOT IN (SELECT frame_ids[1] FROM rejections WHERE kind = 'frame')
"""
_FRAMES_SQL = """
    SELECT dataset, episode, frame_id FROM reviewable
    WHERE coalesce(dataset = $dataset, by_a_model = (SELECT bool_or(by_a_model) FROM reviewable))
        AND ($random OR frame_id NOT IN (SELECT frame_id FROM reviews))
    ORDER BY if($random, NULL, lowest) NULLS LAST, md5($seed || frame_id)
    LIMIT $count
"""


class ExpressionToCheck(BaseModel):
    id: str  # a hash of what is asked, so the same question has the same id in any project
    kind: Literal["label", "name", "other"]
    text: str
    name: str | None = None
    box: Box | None = None


class Item(BaseModel):
    id: str  # the frame's
    instruction: str
    dataset: str
    episode: str
    width: int
    height: int
    project: str
    sample: Sample
    sent_at_s: float | None = None  # since 1970; None in a project from before this was recorded
    expressions: list[ExpressionToCheck]


def choose_frames(lake: Lake, count: int, sample: Sample, dataset: str | None, seed: int) -> list[tuple[str, str, str]]:
    """Dataset, episode and frame id. Any first part of a random sample is one too, so a reviewer may stop early.

    With no `dataset`, they are model-labelled if any frame is: those are the ones whose error rate a release states.
    """
    with connect(lake) as database:
        database.execute(_REVIEWABLE_SQL)
        _check_reviewable(database, dataset)
        values = {"dataset": dataset, "random": sample == "random", "seed": f"{seed}:", "count": min(count, 2**62)}
        chosen = database.execute(_FRAMES_SQL, values).fetchall()
    if not chosen:
        raise BadInput("Every frame has been reviewed. A random sample can show them to another reviewer.")
    return chosen


def _check_reviewable(database: duckdb.DuckDBPyConnection, dataset: str | None) -> None:
    def datasets_in(rows: str) -> list[str]:
        return [name for (name,) in database.execute(f"SELECT DISTINCT dataset FROM {rows} ORDER BY 1").fetchall()]

    ready = datasets_in("reviewable")
    if dataset in ready or (ready and dataset is None):
        return
    planned, unfinished = datasets_in("episodes"), datasets_in("episodes WHERE status IN ('pending', 'failed')")
    if not planned or dataset in unfinished or (unfinished and dataset is None):
        raise BadInput(
            f"No frame {f'of {dataset} ' if dataset else ''}has labels yet. Run `groundmill annotate` first."
        )
    if dataset is not None and dataset not in planned:
        raise BadInput(f"The lake has no dataset named {dataset!r}. It has: {', '.join(planned)}.")
    raise BadInput(f"{f'Dataset {dataset}' if dataset else 'The lake'} has no frame with a box to review.")


def items_of(
    lake: Lake, chosen: Sequence[tuple[str, str, str]], project: str, sample: Sample
) -> Iterator[tuple[Item, Frame]]:
    """In the lake's order, so that each episode is read once."""
    frame_ids, episodes = {row[2] for row in chosen}, {row[:2] for row in chosen}
    plan = [planned for planned in lake.plan() if (planned.dataset, planned.episode) in episodes]
    reviews = reviews_by_episode(lake)
    for labels in StageCache(lake, plan).read(plan, ("frames", "vocabulary", "objects", "coverage"), images=True):
        for frame in (each for each in labels.frames if each.frame_id in frame_ids):
            item = Item(
                id=frame.frame_id,
                instruction=frame.instruction,
                dataset=labels.dataset,
                episode=labels.episode,
                width=frame.width,
                height=frame.height,
                project=project,
                sample=sample,
                expressions=expressions_of(frame, labels, reviews.get((labels.dataset, labels.episode), ())),
            )
            yield item, frame


def expressions_of(frame: Frame, labels: EpisodeLabels, reviews: Sequence[Review]) -> list[ExpressionToCheck]:
    """Each prediction, then for each name whether there are more, then whatever else was missed."""
    predictions = sorted(_predictions(frame, labels, reviews))
    keys = [(name, [round(value) for value in box]) for name, box in predictions]
    expressions = [
        ExpressionToCheck(id=digest(frame.frame_id, "label", key), kind="label", text=f"{name}?", name=name, box=box)
        for key, (name, box) in zip(keys, predictions, strict=True)
    ]
    # "No other cup" would deny those that the reviewer was not shown.
    unshown = {
        each.label for each in labels.objects if each.kept and each.origin == "dataset" and not _can_be_shown(each)
    }
    for name in sorted(({name for name, _ in predictions} | _names_to_look_for(frame, labels, reviews)) - unshown):
        shown = [key for key in keys if key[0] == name]
        text = f"Any other {name}?" if shown else f"Any {name}?"
        expressions.append(ExpressionToCheck(id=digest(frame.frame_id, name, shown), kind="name", text=text, name=name))
    return [*expressions, ExpressionToCheck(id=digest(frame.frame_id, keys), kind="other", text="Anything else?")]


def _predictions(frame: Frame, labels: EpisodeLabels, reviews: Sequence[Review]) -> list[tuple[str, Box]]:
    """A second reviewer judges what the first was shown, and never sees the first's corrections."""
    objects = [each for each in labels.objects if each.frame_id == frame.frame_id and _can_be_shown(each)]
    judged = [(r.name, r.predicted_box) for r in reviews if r.frame_id == frame.frame_id and r.name and r.predicted_box]
    offered: list[tuple[str, Box]] = []
    for name, box in (*judged, *((each.label, each.box) for each in objects if each.kept and each.label)):
        if not any(name == other and iou(box, other_box) >= SAME_BOX_IOU for other, other_box in offered):
            offered.append((name, box))
    near_misses = [
        each
        for each in objects
        if not (each.kept or each.parent_id or each.drop_reason in ("blocked", "hidden", REJECTED))
        and each.origin == "model"
        and each.score >= MIN_NEAR_MISS_SCORE
        and each.label in names.THINGS
    ]
    for each in sorted(near_misses, key=lambda each: -each.score)[:MAX_NEAR_MISSES]:
        if each.label and all(iou(each.box, box) < SAME_OBJECT_IOU for _, box in offered):
            offered.append((each.label, each.box))
    return offered


def _can_be_shown(each: SceneObject) -> bool:
    """A dataset's parts and hands belong to other objects, and its bare points have no box."""
    return each.origin == "model" or (each.origin == "dataset" and each.kind == "thing" and area(each.box) > 0)


def _names_to_look_for(frame: Frame, labels: EpisodeLabels, reviews: Sequence[Review]) -> set[str]:
    """What the task names or another frame shows, and a few of the negatives that a release could ask."""
    expected = {names.canonical(term.name) for term in labels.terms(frame.camera)}
    expected |= {each.label for each in labels.objects if each.label and (each.kept or each.drop_reason == REJECTED)}
    expected |= {review.name for review in reviews if review.frame_id == frame.frame_id and review.name}
    rows = (row for row in labels.coverage if row.frame_id == frame.frame_id and row.state == "absent")
    absent = sorted({name for row in rows for name in row.names}, key=lambda name: digest(frame.frame_id, name))
    not_things = names.BACKGROUND | names.ROBOT | names.HAND
    return {name for name in (*expected, *absent[:MAX_NEGATIVES]) if name and names.head(name) not in not_things}

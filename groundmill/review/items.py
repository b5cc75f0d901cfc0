"""The frames to review, and what a person is asked about each. `items.jsonl` in a project holds one item a line."""

from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import BaseModel

from groundmill import names
from groundmill.annotators.decide.consensus import SAME_BOX_IOU, SAME_OBJECT_IOU
from groundmill.errors import BadInput
from groundmill.lake.commits import Lake
from groundmill.lake.index import connect
from groundmill.lake.labels import StageCache
from groundmill.lake.reviews import reviews_by_episode
from groundmill.records.geometry import Box, iou
from groundmill.records.labels import EpisodeLabels, Frame
from groundmill.records.review import Review, Sample
from groundmill.util.hashing import digest

ITEMS_FILE = "items.jsonl"
# Labels that were nearly kept show what a threshold costs, and a person can rescue them.
MAX_NEAR_MISSES = 3
MIN_NEAR_MISS_SCORE = 0.25
MAX_NEGATIVES = 2  # of the names that the model calls absent

_FRAMES_SQL = """
    SELECT dataset, episode, frame_id
    FROM frames
    SEMI JOIN (FROM stages WHERE stage = 'decide' AND status = 'done') USING (dataset, episode)
    LEFT JOIN (SELECT frame_id, min(score) AS lowest FROM objects WHERE kept GROUP BY ALL) USING (frame_id)
    WHERE coalesce(dataset = $dataset, true) AND ($random OR frame_id NOT IN (SELECT frame_id FROM reviews))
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
    """Dataset, episode and frame id. Any first part of a random sample is one too, so a reviewer may stop early."""
    with connect(lake) as database:
        query = "SELECT DISTINCT dataset FROM stages WHERE stage = 'decide' AND status = 'done' ORDER BY dataset"
        annotated = [name for (name,) in database.execute(query).fetchall()]
        if not annotated:
            raise BadInput("No frame has been labelled by a model yet. Run `groundmill annotate` first.")
        if dataset is not None and dataset not in annotated:
            raise BadInput(f"No model has labelled a dataset named {dataset!r}. There are: {', '.join(annotated)}.")
        values = {"dataset": dataset, "random": sample == "random", "seed": f"{seed}:", "count": min(count, 2**62)}
        chosen = database.execute(_FRAMES_SQL, values).fetchall()
    if not chosen:
        raise BadInput("Every frame has been reviewed. A random sample can show them to another reviewer.")
    return chosen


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
    for name in sorted({name for name, _ in predictions} | _names_to_look_for(frame, labels, reviews)):
        shown = [key for key in keys if key[0] == name]
        text = f"Any other {name}?" if shown else f"Any {name}?"
        expressions.append(ExpressionToCheck(id=digest(frame.frame_id, name, shown), kind="name", text=text, name=name))
    return [*expressions, ExpressionToCheck(id=digest(frame.frame_id, keys), kind="other", text="Anything else?")]


def _predictions(frame: Frame, labels: EpisodeLabels, reviews: Sequence[Review]) -> list[tuple[str, Box]]:
    """A second reviewer judges what the first was shown, and never sees the first's corrections."""
    objects = [each for each in labels.objects if each.frame_id == frame.frame_id and each.origin == "model"]
    judged = [(r.name, r.predicted_box) for r in reviews if r.frame_id == frame.frame_id and r.name and r.predicted_box]
    offered: list[tuple[str, Box]] = []
    for name, box in (*judged, *((each.label, each.box) for each in objects if each.kept and each.label)):
        if not any(name == other and iou(box, other_box) >= SAME_BOX_IOU for other, other_box in offered):
            offered.append((name, box))
    near_misses = [
        each
        for each in objects
        if not (each.kept or each.parent_id or each.drop_reason in ("blocked", "hidden"))
        and each.score >= MIN_NEAR_MISS_SCORE
        and each.label in names.THINGS
    ]
    for each in sorted(near_misses, key=lambda each: -each.score)[:MAX_NEAR_MISSES]:
        if each.label and all(iou(each.box, box) < SAME_OBJECT_IOU for _, box in offered):
            offered.append((each.label, each.box))
    return offered


def _names_to_look_for(frame: Frame, labels: EpisodeLabels, reviews: Sequence[Review]) -> set[str]:
    """What the task names or another frame shows, and a few of the negatives that a release could ask."""
    expected = {names.canonical(term.name) for term in labels.terms(frame.camera)}
    expected |= {each.label for each in labels.objects if each.kept and each.label}
    expected |= {review.name for review in reviews if review.frame_id == frame.frame_id and review.name}
    rows = (row for row in labels.coverage if row.frame_id == frame.frame_id and row.state == "absent")
    absent = sorted({name for row in rows for name in row.names}, key=lambda name: digest(frame.frame_id, name))
    not_things = names.BACKGROUND | names.ROBOT | names.HAND
    return {name for name in (*expected, *absent[:MAX_NEGATIVES]) if name and names.head(name) not in not_things}

"""From episodes to frames, boxes and questions: how many went in, and why each of the rest was dropped."""

from collections import Counter
from collections.abc import Mapping

import duckdb
from pydantic import BaseModel

from groundmill.lake.index import rows
from groundmill.release.report.reasons import EXPLANATIONS

MAX_CAUSES = 5  # listed one by one for each reason; the rest are added up


class Drop(BaseModel):
    reason: str
    count: int
    detail: str  # what the reason means, or one example of it


class Step(BaseModel):
    kept: int = 0
    drops: list[Drop] = []

    @property
    def total(self) -> int:
        return self.kept + sum(drop.count for drop in self.drops)


class Funnel(BaseModel):
    episodes: Step
    frames: Step
    boxes: Step
    scenes: Step = Step()
    questions: Step = Step()
    labels: dict[str, int]  # kept boxes by name

    @property
    def steps(self) -> dict[str, Step]:
        steps = {"episodes": self.episodes, "frames": self.frames, "boxes": self.boxes}
        return steps | ({"scenes": self.scenes} if self.scenes.total else {}) | {"questions": self.questions}

    def why_empty(self) -> str:
        name, step = next((name, step) for name, step in self.steps.items() if not step.kept)
        if not step.drops:
            return {
                "episodes": "No episode is in the lake: run `groundmill annotate`.",
                "boxes": "The detector found no box in any frame.",
            }.get(name, "The recipe's families have nothing to ask about the objects that were kept.")
        worst = step.drops[0]
        return f"All {step.total:,} {name} were dropped, {worst.count:,} of them as {worst.reason} ({worst.detail})."


def step_of(kept: int, drops: Mapping[str, int]) -> Step:
    ordered = sorted(drops.items(), key=lambda drop: (-drop[1], drop[0]))
    return Step(kept=kept, drops=[Drop(reason=r, count=n, detail=EXPLANATIONS.get(r, "")) for r, n in ordered])


def annotation_funnel(database: duckdb.DuckDBPyConnection) -> Funnel:
    """Up to the boxes, for the episodes of the plan that `database` was opened with."""
    done = "SEMI JOIN (FROM episodes WHERE status = 'done') USING (dataset, episode)"
    frames = f"""
        SELECT NULL AS reason, NULL AS detail FROM frames {done}
        UNION ALL SELECT reason, if(reason = 'unreadable', detail, NULL) FROM dropped_frames {done}
    """
    labels = database.execute(
        "SELECT label, count(*) AS n FROM objects WHERE kept AND label IS NOT NULL GROUP BY ALL ORDER BY n DESC, label"
    )
    return Funnel(
        labels=dict(labels.fetchall()),
        episodes=_step(
            database,
            "SELECT nullif(status, 'done') AS reason,"
            " if(status IN ('done', 'pending'), NULL, episodes.reason) AS detail FROM episodes",
        ),
        frames=_step(database, frames),
        boxes=_step(database, "SELECT drop_reason AS reason, NULL::VARCHAR AS detail FROM objects"),
    )


def _step(database: duckdb.DuckDBPyConnection, reasons_query: str) -> Step:
    # Details that differ only in their numbers, such as file names, are one cause.
    groups = rows(
        database,
        f"SELECT reason, count(*) AS count, min(detail) AS example FROM ({reasons_query}) "
        r"GROUP BY reason, regexp_replace(detail, '\d+', '', 'g') ORDER BY count DESC, reason, example",
    )
    drops: dict[tuple[str, int], Drop] = {}
    causes: Counter[str] = Counter()
    for group in (group for group in groups if group["reason"]):
        reason = group["reason"]
        rank = min(causes[reason], MAX_CAUSES)
        detail = "other causes" if rank == MAX_CAUSES else group["example"] or EXPLANATIONS.get(reason, "")
        drops.setdefault((reason, rank), Drop(reason=reason, count=0, detail=detail)).count += group["count"]
        causes[reason] += 1
    return Step(kept=sum(group["count"] for group in groups if not group["reason"]), drops=list(drops.values()))

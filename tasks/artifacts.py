"""What a run leaves in the Prefect UI: its progress, and a summary."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from prefect.artifacts import (
    create_image_artifact,
    create_markdown_artifact,
    create_progress_artifact,
    update_progress_artifact,
)

from groundmill.evaluation.harness.results import Result
from groundmill.lake.releases import REPORT_FILE
from groundmill.release.manifest import Manifest
from groundmill.release.report.card import table, text
from groundmill.tasks.planning.status import EPISODE_STATES
from groundmill.training.studies import Reconciliation, TrainedModel
from groundmill.training.verdict import HEADER, Change, Verdict

UPDATE_EVERY_S = 5.0
PAUSE_AFTER_OUTAGE_S = 600.0  # since Prefect's client tries for a minute each time
MAX_LISTED_PROBLEMS = 20


class ProgressArtifact:
    def __init__(self, key: str, description: str, total: int) -> None:
        self._id: Any = create_progress_artifact(0.0 if total else 100.0, key=key, description=description)
        self._description = description
        self._total, self._done, self._next_update_s = total, 0, time.monotonic() + UPDATE_EVERY_S

    def advance(self, steps: int, pace: object) -> None:
        self._done += steps
        if time.monotonic() >= self._next_update_s:
            try:
                update_progress_artifact(
                    self._id, min(100.0, 100 * self._done / max(self._total, 1)), f"{self._description}: {pace}"
                )
                self._next_update_s = time.monotonic() + UPDATE_EVERY_S
            except Exception:  # whatever its HTTP library raises: a server that is restarting must not end the run
                self._next_update_s = time.monotonic() + PAUSE_AFTER_OUTAGE_S

    def finish(self) -> None:
        update_progress_artifact(self._id, 100.0)


def leave_annotation_summary(status: dict[str, Any]) -> None:
    columns = ("dataset", *EPISODE_STATES)
    parts = ["# Episodes", table(columns, ([row[column] for column in columns] for row in status["datasets"]))]
    if problems := status["problems"]:
        shown = [list(problem.values()) for problem in problems[:MAX_LISTED_PROBLEMS]]
        parts += [f"## Problems ({len(shown)} of {len(problems):,})", table(list(problems[0]), shown)]
    create_markdown_artifact("\n\n".join(parts), key="annotation-summary", description="Episodes in the lake")


def leave_release_summary(manifest: Manifest, folder: Path) -> None:
    funnel = [
        (name, step.total, step.kept, ", ".join(f"{drop.reason} {drop.count:,}" for drop in step.drops))
        for name, step in manifest.funnel.steps.items()
    ]
    parts = [
        f"# {text(manifest.name)}, version {manifest.version}",
        text(manifest.headline()),
        f"Report: {text(folder / REPORT_FILE)}",
        table(("family", "answers"), manifest.counts.by_family.items()),
        table(("step", "in", "kept", "dropped"), funnel),
    ]
    create_markdown_artifact("\n\n".join(parts), key="release-summary", description="The published release")


def leave_scores(key: str, results: Sequence[Result], report: Path, heading: str = "Scores") -> None:
    rows = [
        (each.benchmark, each.label, each.shown, each.questions, each.unanswered, each.unparsable) for each in results
    ]
    scores = table(("benchmark", "model", "score", "questions", "unanswered", "unparsable"), rows) if rows else ""
    create_markdown_artifact(f"# {text(heading)}\n\nReport: {text(report)}\n\n{scores}", key=key, description=heading)


def leave_training_summary(trained: TrainedModel) -> None:
    compared = ((scores.trained, scores.wrong_images, scores.base) for scores in trained.scores.values())
    results = [result for each in compared for result in each if result]
    heading = f"{trained.release}, version {trained.version}: {trained.steps:,} steps, loss {trained.final_loss:.3f}"
    leave_scores("training-summary", results, Path(trained.report), heading)


def leave_verdict(verdict: Verdict, changes: Sequence[Change], report: Path) -> None:
    parts = [f"# {text(verdict.headline())}", f"Report: {text(report)}", *map(text, verdict.notes)]
    parts += [table(HEADER, verdict.rows())] if verdict.differences else []
    create_markdown_artifact("\n\n".join(parts), key="release-verdict", description="Against the previous version")
    for change in changes:
        heading, (before, now) = "Gained" if change.is_gain else "Lost", (each[:100] for each in change.replies)
        for image in change.images[1][-1:]:
            description = (
                f"{heading} on {change.benchmark}. {change.prompt[:300]} Before: {before} Now, as drawn: {now}"
            )
            create_image_artifact(image, description=text(description))


def leave_reconciliation(found: Reconciliation) -> None:
    scores = table(("stage", *found.columns), found.table())
    summary = f"# Scaffold, specialise, reconcile\n\nReport: {text(found.report)}\n\n{scores}"
    create_markdown_artifact(summary, key="reconciliation-summary", description="Every stage's scores")

"""`annotate --dry-run`."""

from datetime import timedelta
from typing import TYPE_CHECKING

from groundmill.cli.output import print_json, print_table

if TYPE_CHECKING:
    from groundmill.settings.workspace import Workspace


def print_forecast(workspace: "Workspace", as_json: bool) -> None:
    from groundmill.tasks.planning.dry_run import forecast
    from groundmill.tasks.planning.plan import AnnotationJob
    from groundmill.tasks.reannotation import what_runs_again

    job = AnnotationJob(workspace, download=False)
    job.scan(hash_new=False)
    found = forecast(job)
    if as_json:
        print_json(found.model_dump())
        return
    print(f"Pending: {found.pending:,} of {found.episodes:,} episodes.")
    if not found.stages:
        return
    if again := what_runs_again(job, job.plan):
        print(again)
    rows = (
        (
            each.stage,
            f"{each.episodes:,}",
            ", ".join(f"{count:,} {why}" for why, count in each.because.items()),
            _duration(each.actor_seconds),
            _duration(each.seconds) + " (timed on another model)" * each.timed_on_other_models,
        )
        for each in found.stages
    )
    print_table(("stage", "episodes", "because", "on one actor", "on as many as last time"), rows)
    if found.seconds is None:
        print("Some stages have never run here. `groundmill annotate --sample 20` times them.")
    else:
        print(f"It should take about {_duration(found.seconds)}, besides loading the models.")


def _duration(seconds: float | None) -> str:
    return "unknown" if seconds is None else str(timedelta(seconds=round(seconds)))

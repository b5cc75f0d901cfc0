"""`annotate`, with its dry run, and `status`."""

from datetime import timedelta
from typing import Annotated

from groundmill.cli.options import JsonFlag, ProfileOption, flag, option
from groundmill.cli.output import print_json, print_rows, print_table
from groundmill.cli.startup import check_inputs, start_prefect
from groundmill.errors import BadInput
from groundmill.settings.workspace import Workspace

MAX_PRINTED_PROBLEMS = 10


def print_forecast(workspace: Workspace, as_json: bool) -> None:
    from groundmill.tasks.planning.dry_run import forecast
    from groundmill.tasks.planning.plan import AnnotationJob
    from groundmill.tasks.planning.reannotation import what_runs_again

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
    rows = []
    for each in found.stages:
        because = ", ".join(f"{count:,} {why}" for why, count in each.because.items())
        on_all = _duration(each.seconds) + " (timed on another model)" * each.timed_on_other_models
        rows.append((each.stage, f"{each.episodes:,}", because, _duration(each.actor_seconds), on_all))
    print_table(("stage", "episodes", "because", "on one actor", "on as many as last time"), rows)
    if found.seconds is None:
        print("Some stages have never run here. `groundmill annotate --sample N` times them: take ten for each GPU.")
    else:
        print(f"It should take about {_duration(found.seconds)}, besides loading the models.")


def _duration(seconds: float | None) -> str:
    return "unknown" if seconds is None else str(timedelta(seconds=round(seconds)))


def annotate(
    profile: ProfileOption = None,
    sample: Annotated[int | None, option("N", "A pilot of N episodes, with an image report.", min=1)] = None,
    backfill: Annotated[
        bool, flag("--backfill", "Run as the nightly backfill does, by the `backfill` settings.")
    ] = False,
    max_hours: Annotated[float | None, option("H", "Stop cleanly after H hours.")] = None,
    gpus: Annotated[int | None, option("N", "Use at most N GPUs.", min=1)] = None,
    dry_run: Annotated[bool, flag("--dry-run", "Say what is pending, why, and how long it will take.")] = False,
    as_json: Annotated[bool, flag("--json", "With --dry-run: print one JSON value.")] = False,
) -> None:
    """Bring the lake up to date with the listed datasets."""
    if max_hours is not None and not max_hours > 0:
        raise BadInput("--max-hours must be above 0.")
    if (as_json and not dry_run) or (dry_run and (sample or backfill)):
        raise BadInput("--json goes with --dry-run, which goes with neither --sample nor --backfill.")
    workspace = Workspace.open(profile=profile)
    if dry_run:
        print_forecast(workspace, as_json)
        return
    if not backfill:
        check_inputs(workspace)
    start_prefect()
    from groundmill.flows.annotate import annotate as annotate_flow

    if report := annotate_flow(str(workspace.folder), workspace.settings.profile, sample, backfill, max_hours, gpus):
        print(report)


def status(profile: ProfileOption = None, as_json: JsonFlag = False) -> None:
    """Show what is done, pending and failed, and why."""
    from groundmill.tasks.planning.plan import AnnotationJob
    from groundmill.tasks.planning.status import lake_status

    job = AnnotationJob(Workspace.open(profile=profile), download=False, despite_absent=True)
    job.scan(hash_new=False)
    found = lake_status(job.lake, job.plan)
    found["absent"] = job.absent
    if as_json:
        print_json(found)
        return
    print("Episodes:", ", ".join(f"{count:,} {state}" for state, count in found["episodes"].items()))
    for name, reason in job.absent.items():
        print(f"Dataset {name} cannot be read now, and is shown as the lake has it: {reason}")
    hidden = len(found["problems"]) - MAX_PRINTED_PROBLEMS
    for rows in (found["datasets"], found["stages"], found["releases"], found["problems"][:MAX_PRINTED_PROBLEMS]):
        print_rows(rows)
    if hidden > 0:
        print(f"... and {hidden:,} more problems; --json has them all.")

"""The `annotate` flow."""

from pathlib import Path
from typing import Annotated

from prefect import flow
from pydantic import Field

from groundmill.errors import GroundmillError
from groundmill.lake.index import connect
from groundmill.lake.labels import StageCache
from groundmill.release.report.funnel import annotation_funnel
from groundmill.release.report.page import sample_scenes, write_pilot_report
from groundmill.settings.schema import Profile
from groundmill.settings.workspace import Workspace, private_folder
from groundmill.tasks.annotate import annotate_episodes, retry_after_repair, scan_task
from groundmill.tasks.cluster import wait_for_lock
from groundmill.tasks.planning.backfill import hold_back_growing, list_new_datasets, worth_trying
from groundmill.tasks.planning.out_of_reach import summary_of
from groundmill.tasks.planning.plan import AnnotationJob
from groundmill.tasks.planning.reannotation import accept_an_upgrade, hold_an_upgrade
from groundmill.tasks.planning.waves import Budget, across_datasets
from groundmill.tasks.run_records import is_superseded, recorded_run
from groundmill.util.progress import log

PILOT_REPORT = "reports/pilot.html"
MAX_EPISODES_IN_PILOT_REPORT = 50


@flow(name="annotate", persist_result=False)
def annotate(
    workspace: str | None = None,
    profile: Profile | None = None,
    sample: Annotated[int, Field(ge=1)] | None = None,
    backfill: bool = False,
    max_hours: Annotated[float, Field(gt=0)] | None = None,
    gpus: Annotated[int, Field(ge=1)] | None = None,
) -> Path | None:
    """Brings the lake up to date with the workspace's datasets.

    Args:
        workspace: The folder that holds groundmill.yaml.
        profile: The model profile for this run, in place of the workspace's own.
        sample: Annotate only this many episodes, the same ones each time, and write an image report.
        backfill: Follow the `backfill` settings: add new datasets, and leave what is not ready.
        max_hours: Stop cleanly after this long.
        gpus: The most GPUs to use.
    """
    opened = Workspace.open(workspace, profile)
    if backfill:
        if is_superseded():
            log("A later night's backfill is due as well, and does this one's work.")
            return None
        max_hours, gpus = max_hours or opened.settings.backfill.max_hours, gpus or opened.settings.backfill.gpus
    with recorded_run(opened.folder):
        return _annotate_all(opened, sample, backfill, Budget(max_hours), gpus)


def _annotate_all(
    opened: Workspace, sample: int | None, backfill: bool, budget: Budget, gpus: int | None
) -> Path | None:
    faults, report = [], None
    if backfill:
        with wait_for_lock(private_folder(opened.folder) / "listing.lock", "Another backfill is adding datasets."):
            faults = list_new_datasets(Workspace.open(opened.folder))
        opened = Workspace.open(opened.folder, opened.settings.profile)
    if opened.datasets or not (backfill and opened.settings.backfill.watch):
        job = AnnotationJob(opened, despite_absent=backfill)
        report = retry_after_repair(job.lake, lambda: _annotate(job, sample, backfill, budget, gpus))
        faults += [f"Dataset {name} was left as it is: {reason}" for name, reason in job.absent.items()]
        for sentence in summary_of([each for each in job.plan if each.dataset not in job.absent]):
            if backfill:  # nobody reads a night's output unless it fails
                faults.append(sentence)
            else:
                log(sentence)
    if faults:  # only now, so that one disk that is not mounted does not cost the night
        raise GroundmillError(" ".join(faults))
    return report


def _annotate(job: AnnotationJob, sample: int | None, backfill: bool, budget: Budget, gpus: int | None) -> Path | None:
    scan_task(job, sample)
    if backfill:
        hold_an_upgrade(job)
        hold_back_growing(job)
    episodes = worth_trying(job, job.plan) if backfill else job.plan
    if backfill and not episodes:
        job.lake.adopt_plan(job.plan)
        return None
    if sample is None:
        accept_an_upgrade(job)
        annotate_episodes(job, episodes, budget, gpus)
        return None
    pilot = across_datasets([planned for planned in episodes if planned.id in job.pilot])
    # With none to annotate, the others say why.
    annotate_episodes(job, pilot or [each for each in episodes if each.unreadable or each.out_of_reach], budget, gpus)
    pilot = list(job.follow_reviews(pilot))
    with connect(job.lake, pilot) as database:
        funnel = annotation_funnel(database)
    scenes = sample_scenes(StageCache(job.lake, pilot), pilot, MAX_EPISODES_IN_PILOT_REPORT)
    write_pilot_report(job.workspace.folder / PILOT_REPORT, funnel, scenes)
    return job.workspace.folder / PILOT_REPORT

"""What a nightly run does besides annotating: it finds new datasets, and leaves alone what is not ready."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from groundmill.errors import BadInput, GroundmillError
from groundmill.lake.index import connect
from groundmill.lake.tables import PlannedEpisode
from groundmill.settings.schema import DatasetSettings
from groundmill.settings.workspace import Workspace, add_dataset
from groundmill.sources import as_found, open_source, why_no_images
from groundmill.sources.files.base import FolderFiles
from groundmill.tasks.planning.out_of_reach import STILL_BEING_WRITTEN
from groundmill.tasks.planning.plan import AnnotationJob, with_decide_keys
from groundmill.util.progress import log

_GIVEN_UP = """
SELECT dataset, episode FROM raw.current
WHERE status = 'failed' AND key IN (SELECT key FROM raw.standing GROUP BY key HAVING count(*) >= ?)
"""


def list_new_datasets(workspace: Workspace) -> list[str]:
    """Adds each new folder in a watched one to groundmill.yaml. Returns what went wrong."""
    listed = [Path(each.path) for each in (*workspace.datasets, *workspace.benchmarks)]
    ours, names = [*listed, workspace.lake_folder, workspace.folder], {each.name for each in workspace.datasets}
    watched = [Path(workspace.resolve(each)) for each in workspace.settings.backfill.watch]
    new = [
        folder
        for parent in watched
        for folder in sorted(parent.glob("[!.]*/"))
        if folder.is_dir()
        and not any(each.is_relative_to(folder.resolve()) for each in (*ours, *watched))
        and not any(folder.resolve().is_relative_to(each) for each in listed)
    ]
    before = [_files_of(folder) for folder in new]
    time.sleep(workspace.settings.backfill.settle_s if new else 0)
    for folder, files in zip(new, before, strict=True):
        name = f"{folder.parent.name}-{folder.name}" if folder.name in names else folder.name
        try:
            # Half copied, a LeRobot dataset could pass for a folder of videos.
            if _files_of(folder) != files:
                raise BadInput("it is still being written")
            source = open_source(dataset := DatasetSettings(name=name, path=str(folder.resolve())))
            if problem := why_no_images(source):
                raise BadInput(problem)
            add_dataset(workspace.folder, as_found(dataset, source))
        except (GroundmillError, OSError) as error:
            log(f"{folder} is not added yet: {error}")
        else:
            names.add(name)
            log(f"Added {folder} as {name} ({source.format}).")
    return [f"The watched folder {each} does not exist." for each in watched if not each.is_dir()]


def _files_of(folder: Path) -> dict[str, tuple[int, int] | None]:
    files = FolderFiles(folder)
    return {path: files.stat(path) for path in files.find()}


def hold_back_growing(job: AnnotationJob) -> None:
    """Looks a second time at each new or changed episode, and changes the job's plan where its files have moved on."""
    known = {each.id: each for each in job.lake.plan() if each.stage_keys}
    fingerprints = {key: each.fingerprint for key, each in known.items()}
    fresh = [each for each in job.plan if each.stage_keys and each.fingerprint != fingerprints.get(each.id)]
    if not fresh:
        return
    time.sleep(job.settings.backfill.settle_s)
    growing = set()
    for dataset in {each.dataset for each in fresh}:
        own = [each for each in fresh if each.dataset == dataset]
        growing |= {each.id for each in job.changed_since_scan(dataset, own)}

    def held_back(planned: PlannedEpisode) -> PlannedEpisode:
        if before := known.get(planned.id):
            return replace(before, out_of_reach=STILL_BEING_WRITTEN)
        return replace(planned, unreadable=STILL_BEING_WRITTEN, fingerprint=None, stage_keys={})

    plan = [held_back(each) if each.id in growing else each for each in job.plan]
    job.plan = with_decide_keys(plan, job.lake, job.decide, job.corrections)
    if growing:
        log(f"Left for the next run, since they are still being written: {len(growing):,} episodes.")


def worth_trying(job: AnnotationJob, episodes: Sequence[PlannedEpisode]) -> list[PlannedEpisode]:
    """Or one episode that always fails would load the models every night."""
    with connect(job.lake, episodes) as database:
        given_up = set(database.execute(_GIVEN_UP, [job.settings.backfill.max_attempts]).fetchall())
    if given_up:
        log(f"Not tried again, having failed too often: {len(given_up):,} episodes. `groundmill annotate` tries them.")
    return [each for each in episodes if each.unreadable != STILL_BEING_WRITTEN and each.id not in given_up]

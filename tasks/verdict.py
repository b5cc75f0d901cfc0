"""Finding the model of a release's previous version, and scoring it on the same questions as the new one."""

import json
from collections.abc import Iterator
from pathlib import Path

import pyarrow.compute as pc

from groundmill.errors import GroundmillError, one_line
from groundmill.evaluation.harness.options import Protocol
from groundmill.evaluation.harness.registry import HELD_OUT
from groundmill.lake.arrow import from_table
from groundmill.lake.commits import Lake
from groundmill.lake.files import Storage
from groundmill.lake.releases import REPORT_FILE, find_release, published_at, versions_of
from groundmill.lake.tables import StoredTraining
from groundmill.models.refs import pin
from groundmill.release.exclusion.trained_on import benchmarks_trained_on
from groundmill.release.manifest import read_intact_manifest
from groundmill.settings.workspace import Workspace
from groundmill.tasks.artifacts import leave_verdict
from groundmill.tasks.train import FineTuner
from groundmill.training.data.samples import episodes_in_split
from groundmill.training.job import TrainingJob
from groundmill.training.verdict import Change, Match, Verdict, add_to_report


def give_verdict(workspace: Workspace, tuner: FineTuner, job: TrainingJob, training_id: str) -> Verdict:
    """Once `tuner` has run the job. It goes into the release's report and Prefect's UI."""
    lake, verdict, changes = Lake.of(workspace), Verdict(training_id=training_id), list[Change]()
    if previous := _previous_training(lake, job):
        verdict.against = f"{previous.release}@{previous.version}"
        if not _is_trained_alike(previous, job):
            verdict.notes.append(
                "That model has another base or other training settings, so the data is not all that differs."
            )
        try:
            for match in _matches(workspace, tuner, job, previous, verdict.notes):
                verdict.differences += match.differences()
                changes += match.changes()
        except (GroundmillError, OSError) as error:  # old files get deleted, and the new model is none the worse
            verdict.notes.append(f"That model could not be scored: {one_line(error)}")
    add_to_report(report := job.release_folder / REPORT_FILE, verdict, changes)
    lake.storage.upload(report)
    leave_verdict(verdict, changes, report)
    return verdict


def _matches(
    workspace: Workspace, tuner: FineTuner, job: TrainingJob, previous: StoredTraining, notes: list[str]
) -> Iterator[Match]:
    storage = Storage.of(workspace)
    release = find_release(storage, f"{previous.release}@{previous.version}")
    read_intact_manifest(release)  # without its shards, it would seem to have trained on nothing
    notes += [f"{each} Its model may score too well." for each in benchmarks_trained_on(workspace, [release])]
    model = pin(str(storage.download(previous.model)), None, download=False)
    for ours in tuner.latest_evaluations:
        assert ours.benchmark
        seen = episodes_in_split(release, "train") if ours.benchmark.name == HELD_OUT else set()
        if left_out := sum(row.scene in seen for row in ours.rows):
            notes.append(f"{left_out:,} held-out questions are left out: that model trained on their episodes.")
        yield Match(ours, tuner.evaluate(model, ours.benchmark, Protocol(), job.settings.gpus), seen)


def _previous_training(lake: Lake, job: TrainingJob) -> StoredTraining | None:
    """Of the newest version that was published before this one and still has a model; trained alike, if one was."""
    lake.refresh()
    published = {Path(each).name: published_at(lake.storage, each) for each in versions_of(lake.storage, job.release)}
    rows = lake.dataset("trainings").to_table(filter=pc.field("release") == job.release)
    earlier = [
        each
        for each in from_table(rows, StoredTraining)
        if each.version in published.keys() - {job.version}
        and published[each.version] <= published[job.version]
        and lake.storage.exists(f"{each.model}/training.json")
    ]
    return max(earlier, key=lambda e: (published[e.version], _is_trained_alike(e, job), e.finished_at), default=None)


def _is_trained_alike(training: StoredTraining, job: TrainingJob) -> bool:
    return (training.base, training.recipe) == (str(job.base), json.dumps(job.recipe))

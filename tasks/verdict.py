"""Finding the model of a release's previous version, and scoring it on the same questions as the new one."""

import json
from pathlib import Path

import pyarrow.compute as pc

from groundmill.evaluation.harness.options import Protocol
from groundmill.evaluation.harness.registry import HELD_OUT
from groundmill.lake.arrow import from_table
from groundmill.lake.commits import Lake
from groundmill.lake.releases import MANIFEST_FILE, REPORT_FILE, find_release, versions_of
from groundmill.lake.tables import StoredTraining
from groundmill.models.refs import pin
from groundmill.release.exclusion.trained_on import benchmarks_trained_on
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
        release = find_release(lake.storage, verdict.against)
        if not _is_trained_alike(previous, job):
            verdict.notes.append(
                "That model has another base or other training settings, so the data is not all that differs."
            )
        verdict.notes += [
            f"{each} Its model may score too well." for each in benchmarks_trained_on(workspace, [release])
        ]
        model = pin(str(lake.storage.download(previous.model)), None, download=False)
        for ours in tuner.latest_evaluations:
            assert ours.benchmark
            seen = episodes_in_split(release, "train") if ours.benchmark.name == HELD_OUT else set()
            if left_out := sum(row.scene in seen for row in ours.rows):
                verdict.notes.append(
                    f"{left_out:,} held-out questions are left out: that model trained on their episodes."
                )
            match = Match(ours, tuner.evaluate(model, ours.benchmark, Protocol(), job.settings.gpus), seen)
            verdict.differences += match.differences()
            changes += match.changes()
    add_to_report(report := job.release_folder / REPORT_FILE, verdict, changes)
    lake.storage.upload(report)
    leave_verdict(verdict, changes, report)
    return verdict


def _previous_training(lake: Lake, job: TrainingJob) -> StoredTraining | None:
    """Of the newest version that was published before this one and still has a model; trained alike, if one was."""
    lake.refresh()
    published = {
        Path(folder).name: json.loads(lake.storage.read(f"{folder}/{MANIFEST_FILE}"))["published_at"]
        for folder in versions_of(lake.storage, job.release)
    }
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

"""The studies: flows that train several models from one base, and score them on the same questions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from prefect import flow
from pydantic import Field

from groundmill.errors import BadInput
from groundmill.evaluation.harness.registry import HELD_OUT
from groundmill.lake.files import Storage
from groundmill.lake.releases import find_release
from groundmill.settings.profiles import training_settings
from groundmill.settings.schema import Profile
from groundmill.settings.workspace import Workspace
from groundmill.tasks.artifacts import leave_scores
from groundmill.tasks.train import FineTuner, benchmarks_for, check_not_trained_on, training_job, turn_to_train
from groundmill.training.job import TrainingJob
from groundmill.training.report import write_study_report
from groundmill.training.studies import Study
from groundmill.util.hashing import digest

SWEEP_FACTORS = (0.25, 0.5, 1, 2)  # of the recipe's own rate
StudyKind = Literal["scaling", "learning-rate"]
Gpus = Annotated[int, Field(ge=0)]


@flow(name="scaling-study", persist_result=False)
def scaling_study(
    releases: list[str],
    control: str | None = None,
    workspace: str | None = None,
    profile: Profile | None = None,
    gpus: Gpus | None = None,
) -> Study:
    """Trains on each release of a series, and fits the score against the logarithm of its samples.

    Args:
        releases: Published releases, smallest first. The last one's validation split scores them all.
        control: A release that is plotted beside the series, and left out of the fit.
        workspace: The folder that holds groundmill.yaml.
        profile: The model profile for this run, in place of the workspace's own.
        gpus: The most GPUs to use.
    """
    opened = Workspace.open(workspace, profile)
    settings = training_settings(opened.settings, gpus=gpus)
    if len(set(releases)) < 2:
        raise BadInput("A scaling study takes at least two releases.")
    if settings.max_steps:
        raise BadInput("training.max_steps would stop every size at the same point: remove it for a scaling study.")
    names = [*dict.fromkeys(releases), *filter(None, [control])]
    folders = {name: find_release(Storage.of(opened), name) for name in names}
    jobs = [training_job(opened, folders[name], settings) for name in names]
    return _study("scaling", opened, jobs, folders[releases[-1]], has_control=bool(control))


@flow(name="learning-rate-sweep", persist_result=False)
def learning_rate_sweep(
    release: str,
    learning_rates: list[Annotated[float, Field(gt=0, le=1)]] | None = None,
    workspace: str | None = None,
    profile: Profile | None = None,
    gpus: Gpus | None = None,
    max_steps: Annotated[int, Field(ge=1)] | None = None,
) -> Study:
    """Trains on one release at several peak learning rates.

    Args:
        release: NAME for its latest version, or NAME@VERSION.
        learning_rates: By default a quarter of training.learning_rate, half of it, itself and twice it.
        workspace: The folder that holds groundmill.yaml.
        profile: The model profile for this run, in place of the workspace's own.
        gpus: The most GPUs to use.
        max_steps: Stop each run after this many steps.
    """
    opened = Workspace.open(workspace, profile)
    settings = training_settings(opened.settings, gpus=gpus, max_steps=max_steps)
    folder = find_release(Storage.of(opened), release)
    rates = sorted(set(learning_rates or (factor * settings.learning_rate for factor in SWEEP_FACTORS)))
    jobs = [training_job(opened, folder, settings.model_copy(update={"learning_rate": rate})) for rate in rates]
    return _study("learning-rate", opened, jobs, folder)


def _study(
    kind: StudyKind, workspace: Workspace, jobs: Sequence[TrainingJob], held_out_of: Path, *, has_control: bool = False
) -> Study:
    if not (benchmarks := benchmarks_for(workspace, held_out_of)):
        name = held_out_of.parent.name
        raise BadInput(f"Nothing to score on: {name} has no validation split, and evaluation.benchmarks is empty.")
    if HELD_OUT in (each.name for each in benchmarks):
        check_not_trained_on([held_out_of], [job.release_folder for job in jobs if job.release_folder != held_out_of])
    with turn_to_train(workspace) as cluster:
        tuner = FineTuner(workspace, cluster, benchmarks)
        runs = [tuner.run(job, is_own_split=job.release_folder == held_out_of) for job in jobs]
    study = Study(kind=kind, runs=runs[:-1], control=runs[-1]) if has_control else Study(kind=kind, runs=runs)
    study.conclude()
    path = workspace.folder / "reports" / f"{kind}-{digest([run.training_id for run in runs])[:12]}.html"
    study.report = str(path)
    labels = [job.release if kind == "scaling" else f"{job.settings.learning_rate:g}" for job in jobs]
    steps = {label: job.finished_progress().steps for label, job in zip(labels, jobs, strict=True)}
    write_study_report(path, study, steps)
    leave_scores("study-summary", [scores.trained for run in runs for scores in run.scores.values()], path)
    return study

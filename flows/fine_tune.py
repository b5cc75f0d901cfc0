"""The `fine-tune` flow."""

from pathlib import Path
from typing import Annotated

from prefect import flow
from pydantic import Field

from groundmill.lake.files import Storage
from groundmill.lake.releases import find_release
from groundmill.settings.profiles import training_settings
from groundmill.settings.schema import Profile
from groundmill.settings.workspace import Workspace
from groundmill.tasks.artifacts import leave_training_summary
from groundmill.tasks.train import FineTuner, benchmarks_for, check_destination, copy_model, training_job, turn_to_train
from groundmill.tasks.verdict import give_verdict
from groundmill.training.studies import TrainedModel
from groundmill.util.progress import log


@flow(name="fine-tune", persist_result=False)
def fine_tune(
    release: str,
    workspace: str | None = None,
    profile: Profile | None = None,
    gpus: Annotated[int, Field(ge=0)] | None = None,
    max_steps: Annotated[int, Field(ge=1)] | None = None,
    evaluate: bool = True,
    out: str | None = None,
    grpo: bool = False,
) -> TrainedModel:
    """Trains the base model on a release, scores it beside the base and the previous version's model, and records them.

    Args:
        release: NAME for its latest version, or NAME@VERSION.
        workspace: The folder that holds groundmill.yaml.
        profile: The model profile for this run, in place of the workspace's own.
        gpus: The most GPUs to use.
        max_steps: Stop after this many steps.
        evaluate: Turn off to train only.
        out: A new folder for a copy of the model.
        grpo: Reward the model's own replies against the evidence, in place of teaching it the answers.
    """
    opened = Workspace.open(workspace, profile)
    folder = find_release(Storage.of(opened), release)
    job = training_job(opened, folder, training_settings(opened.settings, gpus=gpus, max_steps=max_steps), is_grpo=grpo)
    if destination := out and Path(opened.resolve(out)):
        check_destination(job, destination)
    benchmarks = benchmarks_for(opened, folder) if evaluate else []
    with turn_to_train(opened) as cluster:
        trained = (tuner := FineTuner(opened, cluster, benchmarks)).run(job)
        if destination:
            copy_model(job, destination)
            trained.model = str(destination)
        if benchmarks:
            trained.verdict = give_verdict(opened, tuner, job, trained.training_id)
    leave_training_summary(trained)
    for name, scores in trained.scores.items():
        log(f"{name}: {scores.trained.shown}; the base model scores {scores.base.shown}.")
    if trained.verdict:
        log(trained.verdict.headline())
    if evaluate and not benchmarks:
        log("It was not scored: the release has no validation split, and evaluation.benchmarks lists nothing.")
    log(f"The model is in {trained.model}, and its report at {trained.report}.")
    return trained

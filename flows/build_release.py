"""The `build-release` flow."""

from pathlib import Path
from typing import Annotated

from prefect import flow
from pydantic import Field

from groundmill.errors import GroundmillError
from groundmill.flows.fine_tune import fine_tune
from groundmill.lake.commits import Lake
from groundmill.release.exclusion.loading import load_benchmarks
from groundmill.release.manifest import read_manifest
from groundmill.release.recipe import load_recipe
from groundmill.settings.profiles import training_settings
from groundmill.settings.schema import Profile
from groundmill.settings.workspace import Workspace
from groundmill.tasks.annotate import annotate_episodes, redecide, retry_after_repair, scan_task
from groundmill.tasks.planning.failed_share import check_failed_share
from groundmill.tasks.planning.out_of_reach import summary_of
from groundmill.tasks.planning.plan import AnnotationJob, stored_plan
from groundmill.tasks.release import publish_release, training_deployment, trigger_training
from groundmill.tasks.run_records import recorded_run
from groundmill.util.progress import log


@flow(name="build-release", persist_result=False)
def build_release(
    recipe: str = "1.5m",
    workspace: str | None = None,
    annotate: bool = True,
    profile: Profile | None = None,
    target_samples: Annotated[int, Field(ge=1)] | None = None,
    seed: int | None = None,
    train: bool | None = None,
    train_gpus: Annotated[int, Field(ge=0)] | None = None,
    train_deployment: str | None = None,
) -> Path:
    """Annotates what is pending, then generates, audits and publishes a release, and has it trained on.

    Args:
        recipe: The recipe's name, which is also the release's.
        workspace: The folder that holds groundmill.yaml.
        annotate: Turn off to build from the lake as it is, running no model.
        profile: The model profile for this run, in place of the workspace's own.
        target_samples: The most samples to publish, in place of the recipe's number.
        seed: The seed for wordings and sampling, in place of the recipe's.
        train: Whether to fine-tune on the release, in place of training.on_release.
        train_gpus: The most GPUs to train on.
        train_deployment: Your own FLOW/NAME, to run in place of fine-tune/on-release.
    """
    opened = Workspace.open(workspace, profile)
    loaded = load_recipe(opened, recipe, target_samples=target_samples, seed=seed)
    load_benchmarks(opened)  # a missing one should stop the run now, and not after hours of annotating
    training = training_settings(opened.settings, on_release=train, gpus=train_gpus, deployment=train_deployment)
    deployment = training_deployment(training) if training.on_release else None
    if annotate:
        job = AnnotationJob(opened)

        def annotate_and_publish() -> Path:
            scan_task(job)
            annotate_episodes(job, [planned for planned in job.plan if loaded.takes(planned.dataset)])
            for sentence in summary_of(job.plan):
                log(sentence)
            return publish_release(job.lake, job.plan, recipe, loaded, opened)

        with recorded_run(opened.folder):
            folder = retry_after_repair(job.lake, annotate_and_publish)
    else:
        with recorded_run(opened.folder), (lake := Lake.of(opened)).in_use():
            plan = redecide(lake, stored_plan(lake, opened.settings), opened.settings)
            taken = [each for each in plan if loaded.takes(each.dataset)]
            check_failed_share(lake, taken, opened.settings.max_failed_share)
            folder = publish_release(lake, plan, recipe, loaded, opened)
    if training.on_release and read_manifest(folder).counts.by_split.get("train"):
        if deployment:
            trigger_training(deployment, folder, opened, training)
        else:
            _train_in_line(folder, opened, training.gpus)
    return folder


def _train_in_line(folder: Path, workspace: Workspace, gpus: int | None) -> None:
    name = f"{folder.parent.name}@{folder.name}"
    log(f"It is published in {folder}. Fine-tuning on it follows, and can be stopped; --no-train leaves that out.")
    try:
        fine_tune(name, str(workspace.folder), workspace.settings.profile, gpus)
    except GroundmillError as error:
        raise GroundmillError(f"Release {name} is published, but fine-tuning on it failed. {error}") from error

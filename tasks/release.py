"""The tasks of `build-release`: publishing a release, and starting its training run on the Prefect server."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from prefect import task
from prefect.client.orchestration import get_client
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound, PrefectHTTPStatusError
from prefect.settings import get_current_settings
from prefect.utilities.annotations import quote

from groundmill.errors import BadInput, GroundmillError
from groundmill.lake.commits import Lake
from groundmill.lake.disks import naming_full_disk
from groundmill.lake.tables import PlannedEpisode
from groundmill.release.build import build_release
from groundmill.release.manifest import read_manifest
from groundmill.release.recipe import Recipe
from groundmill.settings.training import TrainingSettings
from groundmill.settings.workspace import Workspace
from groundmill.tasks.annotate import UNCACHED
from groundmill.tasks.artifacts import ProgressArtifact, leave_release_summary
from groundmill.tasks.cluster import Cluster
from groundmill.tasks.executors.ray_executor import executor_for
from groundmill.tasks.measure import measurements_for
from groundmill.tasks.planning.failed_share import check_images_present
from groundmill.util.progress import log

ON_RELEASE = "fine-tune/on-release"


def training_deployment(settings: TrainingSettings) -> str | None:
    """None where no server has one, and training is done in line."""
    name = settings.deployment or ON_RELEASE
    # An embedded server may know the deployments of an earlier `serve`, but nothing would run them.
    if get_current_settings().api.url and name.count("/") == 1:
        with get_client(sync_client=True) as client, suppress(ObjectNotFound):
            client.read_deployment_by_name(name)
            return name
    if settings.deployment:
        raise BadInput(f"No Prefect server at PREFECT_API_URL has the deployment {name!r}, given as FLOW/NAME.")
    return None


def trigger_training(deployment: str, release_folder: Path, workspace: Workspace, settings: TrainingSettings) -> None:
    """Does not wait. The server starts no second run for a version."""
    version = release_folder.name
    release = f"{release_folder.parent.name}@{version}"
    parameters: dict[str, Any] = {"release": release, "workspace": str(workspace.folder)}
    if deployment == ON_RELEASE:
        parameters |= {"profile": workspace.settings.profile, "gpus": settings.gpus}
    try:
        run: Any = run_deployment(
            deployment, parameters=parameters, timeout=0, idempotency_key=version, as_subflow=False
        )
    except PrefectHTTPStatusError as error:
        raise GroundmillError(
            f"The release is published, but {deployment} refused a run with `release` and `workspace`: "
            f"{error.response.text[:300]}"
        ) from error
    log(f"Version {version} is trained by the run {run.name!r} of {deployment}, which is {run.state_name.lower()}.")
    if run.state.is_crashed() or run.state.is_failed() or run.state.is_cancelled():
        log(f"To go on from its last checkpoint: groundmill train {release}")


error_rates_task: Any = task(name="find error rates", **UNCACHED)(measurements_for)
release_task: Any = task(name="generate, audit and publish", **UNCACHED)(build_release)


def publish_release(
    lake: Lake, plan: Sequence[PlannedEpisode], name: str, recipe: Recipe, workspace: Workspace
) -> Path:
    taken = [each for each in plan if recipe.takes(each.dataset)]
    check_images_present(taken, workspace.settings)
    progress = ProgressArtifact("release-progress", "Generating, auditing and publishing", 1)
    measured = error_rates_task(lake, quote(taken), workspace.settings)
    with naming_full_disk(lambda: [lake.folder]), Cluster.of(workspace, runs_models=False) as cluster:
        executor = executor_for(workspace.settings, cluster)
        folder = release_task(lake, quote(plan), name, recipe, workspace, quote(measured), quote(executor))
    progress.finish()
    manifest = read_manifest(folder)
    leave_release_summary(manifest, folder)
    log(f"Release {name}, version {manifest.version}. {manifest.headline()}")
    return folder

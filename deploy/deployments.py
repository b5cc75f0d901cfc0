"""A workspace's Prefect deployments."""

from typing import Any

from prefect.client.orchestration import get_client
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectNotFound, PrefectHTTPStatusError
from prefect.types.entrypoint import EntrypointType
from pydantic import ValidationError

from groundmill.errors import BadInput
from groundmill.flows.annotate import annotate
from groundmill.flows.build_release import build_release
from groundmill.flows.evaluate import evaluate
from groundmill.flows.fine_tune import fine_tune
from groundmill.flows.reconcile import reconcile
from groundmill.flows.studies import learning_rate_sweep, scaling_study
from groundmill.release.recipe import load_recipe, recipe_files
from groundmill.settings.workspace import Workspace


def deployments_of(workspace: Workspace) -> list[Any]:
    """`build-release/NAME` for each recipe, `annotate/nightly-backfill`, and those that train and evaluate."""
    backfill = workspace.settings.backfill
    try:
        schedule = CronSchedule(cron=backfill.cron, timezone=backfill.timezone)
    except ValidationError as error:
        problem = error.errors()[0]
        raise BadInput(f"backfill.{problem['loc'][0]}: {problem['msg'].removeprefix('Value error, ')}") from error
    # A module path works from any folder, and wherever the package is installed.
    common: dict[str, Any] = {"entrypoint_type": EntrypointType.MODULE_PATH, "tags": ["groundmill"]}
    where = {"workspace": str(workspace.folder)}
    # Runs take turns by lock files, which end with their holders. A slot of Prefect's stays taken after a reboot, and
    # its lease is lost when the server restarts. None also takes away a limit that was registered before.
    common["concurrency_limit"] = None
    nightly = where | {"backfill": True}
    deployments = [annotate.to_deployment("nightly-backfill", schedules=[schedule], parameters=nightly, **common)]
    deployments.append(fine_tune.to_deployment("on-release", parameters=where, **common))
    on_demand: list[Any] = [evaluate, scaling_study, learning_rate_sweep, reconcile]
    deployments += [flow.to_deployment("on-demand", parameters=where, **common) for flow in on_demand]
    for name in recipe_files(workspace):
        description = load_recipe(workspace, name).description or None
        deployment: Any = build_release.to_deployment(
            "release", description=description, parameters=where | {"recipe": name}, **common
        )
        # Set afterwards: given the name of a file in the current folder, Prefect would cut `1.5m` down to `1`.
        deployment.name = name
        deployments.append(deployment)
    return deployments


def register(workspace: Workspace, work_pool: str) -> list[str]:
    """On the server at PREFECT_API_URL. Run again, it updates them. Returns their names."""
    deployments = deployments_of(workspace)
    with get_client(sync_client=True) as client:
        try:
            client.read_work_pool(work_pool)
        except ObjectNotFound:
            raise BadInput(
                f"The server has no work pool {work_pool!r}. Make one: prefect work-pool create NAME --type process"
            ) from None
        except PrefectHTTPStatusError as error:
            raise BadInput(
                f"The Prefect server answers HTTP {error.response.status_code}. Check PREFECT_API_AUTH_STRING."
            ) from None
    for deployment in deployments:
        deployment.apply(work_pool_name=work_pool)
    return [f"{each.flow_name}/{each.name}" for each in deployments]

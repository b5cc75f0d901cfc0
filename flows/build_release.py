"""The `build-release` flow."""

from pathlib import Path
from typing import Annotated

from prefect import flow
from pydantic import Field

from groundmill.lake.store import Lake
from groundmill.release.exclusion import load_benchmarks
from groundmill.release.recipe import load_recipe
from groundmill.settings.schema import Profile
from groundmill.settings.workspace import Workspace
from groundmill.tasks.planning import Job, stored_plan
from groundmill.tasks.steps import annotate_episodes, publish_release, redecide, scan_task


@flow(name="build-release", persist_result=False)
def build_release(
    recipe: str = "1.5m",
    workspace: str | None = None,
    annotate: bool = True,
    profile: Profile | None = None,
    target_samples: Annotated[int, Field(ge=1)] | None = None,
    seed: int | None = None,
) -> Path:
    """Annotates what is pending, then generates, audits and publishes a release.

    Args:
        recipe: The recipe's name, which is also the release's.
        workspace: The folder that holds groundmill.yaml.
        annotate: Turn off to build from the lake as it is, running no model.
        profile: The model profile for this run, in place of the workspace's own.
        target_samples: The most samples to publish, in place of the recipe's number.
        seed: The seed for wordings and sampling, in place of the recipe's.
    """
    opened = Workspace.open(workspace, profile)
    loaded = load_recipe(opened, recipe, target_samples=target_samples, seed=seed)
    load_benchmarks(opened)  # a missing one should stop the run now, and not after hours of annotating
    if annotate:
        job = Job(opened)
        scan_task(job)
        lake, plan = job.lake, job.plan
        annotate_episodes(job, [planned for planned in plan if loaded.takes(planned.dataset)])
    else:
        lake = Lake(opened.lake_folder)
        plan = stored_plan(lake, opened.settings)
        redecide(lake, plan, opened.settings)
    return publish_release(lake, plan, recipe, loaded, opened)

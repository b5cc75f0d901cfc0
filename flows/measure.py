"""The `measure` flow: a labelled set goes through the annotators with its labels hidden."""

from dataclasses import replace

from prefect import flow

from groundmill.lake.tables import PlannedEpisode
from groundmill.settings.schema import DatasetSettings, Profile
from groundmill.settings.workspace import Workspace
from groundmill.tasks.planning import Job
from groundmill.tasks.steps import annotate_episodes, scan_task


def blind_workspace(workspace: Workspace, dataset: DatasetSettings) -> Workspace:
    """The same annotators, with a lake of their own, so that no release and no view ever sees these labels."""
    own = {"datasets": (dataset,), "lake": str(workspace.lake_folder / "measure")}
    return replace(workspace, settings=workspace.settings.model_copy(update=own))


@flow(name="measure", persist_result=False)
def annotate_blind(dataset: DatasetSettings, workspace: str, profile: Profile | None = None) -> list[PlannedEpisode]:
    """Runs what is pending of the models' stages, and returns the plan."""
    opened = blind_workspace(Workspace.open_or_default(workspace, profile), dataset)
    # A calibration that was fitted to other models must not stop the run that is to replace it.
    decide = opened.settings.decide.model_copy(update={"calibration": None})
    job = Job(replace(opened, settings=opened.settings.model_copy(update={"decide": decide})))
    scan_task(job)
    annotate_episodes(job, job.plan)
    return job.plan

"""The `measure` flow: a labelled set goes through the annotators with its labels hidden."""

import tempfile

from prefect import flow

from groundmill.lake.tables import PlannedEpisode
from groundmill.quality.metrics import BoxScore, score_boxes
from groundmill.quality.summary import demo_frames
from groundmill.settings.schema import DatasetSettings, DecideSettings, Profile
from groundmill.settings.workspace import Workspace
from groundmill.tasks.annotate import annotate_episodes, scan_task
from groundmill.tasks.planning.plan import AnnotationJob


def blind_workspace(workspace: Workspace, dataset: DatasetSettings) -> Workspace:
    """The same annotators, with a lake of their own, so that no release and no view ever sees these labels."""
    return workspace.with_settings(datasets=(dataset,), lake=str(workspace.lake_folder / "measure"))


def _annotated(workspace: Workspace) -> AnnotationJob:
    scan_task(job := AnnotationJob(workspace))
    annotate_episodes(job, job.plan)
    return job


@flow(name="measure", persist_result=False)
def annotate_blind(dataset: DatasetSettings, workspace: str, profile: Profile | None = None) -> list[PlannedEpisode]:
    """Runs what is pending of the models' stages, and returns the plan."""
    opened = blind_workspace(Workspace.open_or_default(workspace, profile), dataset)
    # A calibration that was fitted to other models must not stop the run that is to replace it.
    decide = opened.settings.decide.model_copy(update={"calibration": None})
    return _annotated(opened.with_settings(decide=decide)).plan


@flow(name="smoke-test", persist_result=False)
def smoke_test(workspace: str, profile: Profile | None = None) -> dict[str, BoxScore]:
    """Scores the workspace's annotators on the demo's frames, in a new lake, so that every model really runs."""
    labelled = demo_frames()
    opened = blind_workspace(Workspace.open_or_default(workspace, profile), labelled.blind)
    with tempfile.TemporaryDirectory(prefix="groundmill-smoke-") as lake:
        # The user's names and thresholds are for the user's data.
        job = _annotated(opened.with_settings(lake=lake, decide=DecideSettings()))
        return score_boxes(labelled.cases(job.lake, job.plan), lambda case: DecideSettings())

"""Which measurements and calibrations hold for a workspace's annotators as they are today."""

from collections.abc import Sequence

from groundmill.annotators.confidence import regime_of
from groundmill.evaluation import measurements
from groundmill.evaluation.truth import Case
from groundmill.hashing import digest
from groundmill.lake.index import connect
from groundmill.lake.store import Lake
from groundmill.lake.tables import PlannedEpisode
from groundmill.release.error_rates import Judged, Measurement
from groundmill.settings.schema import Settings
from groundmill.settings.workspace import Workspace
from groundmill.tasks.planning import annotator_hash, decide_identity

_REGIMES = """
SELECT DISTINCT annotator_settings, if(mirror_score IS NULL, 'open', 'mirrored')
FROM detections JOIN raw.plan USING (dataset, episode)
"""


def _pipeline(annotators: str | None, regime: str, settings: Settings) -> str:
    """How a detector does on its own classes says nothing of how the VLM names a robot's props."""
    return digest(annotators, regime, decide_identity(settings.decide))


def keep_measurement(workspace: Workspace, name: str, cases: Sequence[Case], answers: Sequence[Judged]) -> None:
    measurement = Measurement(measured_on=name, images=sum(len(case.truths) for case in cases), answers=list(answers))
    for regime in {regime_of(each) for case in cases for each in case.labels.detections}:
        pipeline = _pipeline(annotator_hash(workspace.settings), regime, workspace.settings)
        measurements.store(measurement, workspace.lake_folder, pipeline)


def measurements_for(lake: Lake, plan: Sequence[PlannedEpisode], settings: Settings) -> list[Measurement]:
    """Of the episodes' model labels. Labelled sets count only if there is one for each way that they were made."""
    with connect(lake, plan) as database:
        pipelines = sorted(_pipeline(a, regime, settings) for a, regime in database.execute(_REGIMES).fetchall())
    found = [measurements.stored(lake.folder, pipeline) for pipeline in pipelines]
    by_name = {each.measured_on: each for stored in found for each in stored} if all(found) else {}
    return [*measurements.from_reviews(lake, plan, settings), *by_name.values()]

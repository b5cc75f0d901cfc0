"""Which measurements and calibrations hold for a workspace's annotators as they are today."""

from collections.abc import Sequence

from groundmill.annotators.decide.stage import decide_identity
from groundmill.annotators.pipeline import annotator_hash
from groundmill.lake.commits import Lake
from groundmill.lake.files import Storage
from groundmill.lake.index import connect
from groundmill.lake.tables import PlannedEpisode
from groundmill.quality import measurements
from groundmill.quality.truth import Case
from groundmill.release.error_rates import Judged, Measurement
from groundmill.settings.schema import Settings
from groundmill.settings.workspace import Workspace
from groundmill.util.hashing import digest

_REGIMES = """
SELECT DISTINCT annotator_settings, if(coalesce(mirror_score, second_score) IS NULL, 'open', 'closed')
FROM detections JOIN raw.plan USING (dataset, episode)
"""


def _pipeline(annotators: str | None, regime: str, settings: Settings) -> str:
    """How a detector does on its own classes says nothing of how the VLM names a robot's props."""
    return digest(annotators, regime, decide_identity(settings.decide))


def keep_measurement(
    workspace: Workspace, name: str, cases: Sequence[Case], answers: Sequence[Judged], *, was_fitted_on: bool = False
) -> None:
    for regime in ("open", "closed"):
        if own := [case for case in cases if measurements.regime_of(case) == regime]:
            episodes = {(case.labels.dataset, case.labels.episode) for case in own}
            measurement = Measurement(
                measured_on=name,
                images=sum(len(case.truths) for case in own),
                is_own_data=name == measurements.REVIEWED,
                was_fitted_on=was_fitted_on,
                answers=[each for each in answers if (each.dataset, each.episode) in episodes],
            )
            pipeline = _pipeline(annotator_hash(workspace.settings), regime, workspace.settings)
            measurements.store(measurement, Storage.of(workspace), pipeline)


def measurements_for(lake: Lake, plan: Sequence[PlannedEpisode], settings: Settings) -> list[Measurement]:
    """Of the episodes' model labels. Labelled sets count only if there is one for each way that they were made."""
    with connect(lake, plan) as database:
        pipelines = sorted(_pipeline(a, regime, settings) for a, regime in database.execute(_REGIMES).fetchall())
    found = [measurements.stored(lake.storage, pipeline) for pipeline in pipelines]
    sets = [[each for each in stored if not each.is_own_data] for stored in found]
    # Where these same reviewed frames were calibrated on, the figures that `calibrate` held out are the fair ones.
    held_out = {each.images: each for stored in found for each in stored if each.is_own_data}
    reviewed = [
        held_out.get(each.images, each) if each.was_fitted_on else each
        for each in measurements.from_reviews(lake, plan, settings)
    ]
    return [*reviewed, *(each for stored in sets for each in stored if all(sets))]

"""Keeping measurements in the lake, and finding those that hold for today's annotators."""

from collections.abc import Sequence

from pydantic import ValidationError

from groundmill.annotators.decide.confidence import calibration_for
from groundmill.annotators.decide.evidence import evidence_in
from groundmill.errors import GroundmillError
from groundmill.lake.commits import Lake
from groundmill.lake.files import Storage
from groundmill.lake.tables import PlannedEpisode
from groundmill.quality.labelled_set import reviewed_cases
from groundmill.quality.metrics import judge_answers
from groundmill.quality.truth import Case
from groundmill.release.error_rates import Measurement
from groundmill.settings.schema import DecideSettings, Settings
from groundmill.util.hashing import digest

REVIEWED = "reviewed frames"


def _worth(measurement: Measurement) -> tuple[int, bool]:
    return measurement.images, not measurement.was_fitted_on


def fitted_images(cases: Sequence[Case], settings: DecideSettings) -> int:
    """How many of them the weights in force were fitted on."""
    seen = 0
    for case in cases:
        in_force = (calibration_for("labels", track, settings) for track in evidence_in(case.labels))
        lists = {fitted.pictures for fitted in in_force if fitted}  # most tracks share one
        seen += len(case.image_hashes & {each for listed in lists for each in listed.split()})
    return seen


def regime_of(case: Case) -> str | None:
    """Whether the detector knew the whole list of names, as `tasks.measuring` tells it in SQL."""
    kinds = ("open" if (d.mirror_score, d.second_score) == (None, None) else "closed" for d in case.labels.detections)
    return next(kinds, None)


def store(measurement: Measurement, storage: Storage, pipeline: str) -> None:
    """`pipeline` hashes the models, settings and code that made the labels. A set keeps its best measurement."""
    earlier = (each for each in stored(storage, pipeline) if each.measured_on == measurement.measured_on)
    if all(_worth(each) <= _worth(measurement) for each in earlier):
        path = f"measurements/{pipeline}/{digest(measurement.measured_on)}.json"
        storage.write(path, measurement.model_dump_json().encode())


def stored(storage: Storage, pipeline: str) -> list[Measurement]:
    found = []
    for path in sorted(each for each in storage.files(f"measurements/{pipeline}") if each.endswith(".json")):
        try:
            found.append(Measurement.model_validate_json(storage.read(path)))
        except ValidationError as error:
            advice = "delete it, and run `groundmill measure` again"
            raise GroundmillError(f"{storage}/{path} is damaged: {advice}.") from error
    return found


def from_reviews(lake: Lake, plan: Sequence[PlannedEpisode], settings: Settings) -> list[Measurement]:
    """Of random samples only: the least certain labels would give a rate that is too high."""
    if not (cases := reviewed_cases(lake, plan, ["random"])):
        return []
    measurement = Measurement(
        measured_on=REVIEWED,
        images=sum(len(case.truths) for case in cases),
        is_own_data=True,
        was_fitted_on=bool(fitted_images(cases, settings.decide)),
        answers=judge_answers(cases, lambda case: settings.decide_for(case.labels.dataset)),
    )
    return [measurement]

"""Keeping measurements in the lake, and finding those that hold for today's annotators."""

import uuid
from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from groundmill.errors import GroundmillError
from groundmill.evaluation.cases import reviewed_cases
from groundmill.evaluation.scores import judge_answers
from groundmill.hashing import digest
from groundmill.lake.store import Lake
from groundmill.lake.tables import PlannedEpisode
from groundmill.release.error_rates import Measurement
from groundmill.settings.schema import Settings

REVIEWED = "reviewed frames"


def _folder(lake_folder: Path, pipeline: str) -> Path:
    return lake_folder / "measurements" / pipeline


def store(measurement: Measurement, lake_folder: Path, pipeline: str) -> None:
    """`pipeline` hashes the models, settings and code that made the labels. Measuring a set again replaces it."""
    path = _folder(lake_folder, pipeline) / f"{digest(measurement.measured_on)}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{uuid.uuid4().hex}.draft")
    draft.write_text(measurement.model_dump_json(), encoding="utf-8")
    draft.replace(path)


def stored(lake_folder: Path, pipeline: str) -> list[Measurement]:
    found = []
    for path in sorted(_folder(lake_folder, pipeline).glob("*.json")):
        try:
            found.append(Measurement.model_validate_json(path.read_bytes()))
        except ValidationError as error:
            raise GroundmillError(f"{path} is damaged: delete it, and run `groundmill measure` again.") from error
    return found


def from_reviews(lake: Lake, plan: Sequence[PlannedEpisode], settings: Settings) -> list[Measurement]:
    """Of random samples only: the least certain labels would give a rate that is too high."""
    if not (cases := reviewed_cases(lake, plan, ["random"])):
        return []
    calibration = settings.decide.calibration
    measurement = Measurement(
        measured_on=REVIEWED,
        images=sum(len(case.truths) for case in cases),
        is_own_data=True,
        was_fitted_on=bool(calibration and REVIEWED in calibration.fitted_on),
        answers=judge_answers(cases, lambda case: settings.decide_for(case.labels.dataset)),
    )
    return [measurement]

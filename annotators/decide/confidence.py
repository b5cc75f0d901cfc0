"""Which weights turn an object's features, or a set's, into a confidence."""

import functools
import math
from collections.abc import Sequence
from typing import Literal

from groundmill.annotators.backends import backend_class, registered
from groundmill.annotators.backends.detr import DetrDetector
from groundmill.annotators.decide.evidence import Evidence, Features, logit
from groundmill.annotators.decide.naming import kind_of
from groundmill.annotators.interfaces import Detector
from groundmill.records.geometry import area
from groundmill.records.labels import Frame, SceneObject
from groundmill.settings.schema import Calibration, DecideSettings, Weights
from groundmill.settings.yaml_files import read_yaml

# For a detector with no calibration of its own. A box from 0.3 with a yes from 0.8 is kept, a second model's
# agreement adds to it, and no score outweighs a no.
UNFITTED = {
    "labels": Weights(bias=-0.3, by_feature={"support": 0.5, "verdict": 2}, threshold=0.6, is_fitted=False),
    "sets": Weights(by_feature={"weakest": 1}, threshold=0, is_fitted=False),
}
# The verdicts between which a weak verifier nearly always stays.
WEAK_VERDICTS = (0.15, 0.85)


@functools.cache
def detector_class(name: str | None) -> type[Detector]:
    """A lake that does not record its detector was made to be decided as DETR's."""
    found = backend_class("detect", name) if name else DetrDetector
    assert issubclass(found, Detector)
    return found


@functools.cache
def own_calibration(detector: str | None) -> Calibration | None:
    path = detector_class(detector).calibration
    return Calibration.model_validate(read_yaml(path)) if path else None


def shipped_calibrations() -> list[Calibration | None]:
    return [own_calibration(name) for stage, name in sorted(registered()) if stage == "detect"]


def calibration_for(what: Literal["labels", "sets"], track: Evidence, settings: DecideSettings) -> Calibration | None:
    """The user's, or else the detector's own, if that was fitted beside this recogniser."""
    own = own_calibration(track.detector)
    fitting = (settings.calibration, own if own and own.recogniser == track.ranked_by else None)
    return next((each for each in fitting if each and track.regime in getattr(each, what)), None)


def weights_for(what: Literal["labels", "sets"], track: Evidence, settings: DecideSettings) -> Weights:
    calibration = calibration_for(what, track, settings)
    weights: Weights = getattr(calibration, what)[track.regime] if calibration else UNFITTED[what]
    if what == "labels" and settings.min_confidence is not None:
        return weights.model_copy(update={"threshold": settings.min_confidence})
    return weights


def verdict_matters(track: Evidence, name: str, *, is_first: bool) -> bool:
    """Whether a weak verifier could change what the detector's own weights decide. Unfitted ones always need it."""
    if name not in track.listed and kind_of(name) != "thing":
        return False
    if not (weights := weights_for("labels", track, DecideSettings())).is_fitted:
        return True
    worst, best = (weights.probability(track.features(name, yes)) for yes in WEAK_VERDICTS)
    return is_first and "verdict" in weights.by_feature and worst < weights.threshold <= best


def min_mask_score(track: Evidence, settings: DecideSettings) -> float:
    """A nameless proposal is nothing but its mask. A detector's box stands without it."""
    if settings.min_mask_score is not None:
        return settings.min_mask_score
    return 0.6 if track.detection.name else 0.8


def set_features(instances: Sequence[SceneObject], objects: Sequence[SceneObject], frame: Frame) -> Features:
    """For a name that no doubtful region shares. What is left to go wrong is an instance that no model saw."""
    smallest_px = min(area(each.box) for each in instances)
    return {
        "weakest": logit(min(each.score for each in instances)),
        "instances": math.log(len(instances)),
        "smallest": math.log(max(smallest_px, 1) / (frame.width * frame.height)),
        "clutter": math.log1p(sum(not each.kept for each in objects)),
    }

"""Fitting confidences, and the thresholds that give a precision. Every figure is from held-out images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from groundmill import names
from groundmill.annotators.decide.confidence import UNFITTED
from groundmill.annotators.decide.coverage import candidate_sets
from groundmill.annotators.decide.evidence import Features, evidence_in
from groundmill.annotators.decide.naming import renames_of
from groundmill.annotators.decide.overlaps import PART_SHARE, mask_share_inside
from groundmill.annotators.decide.stage import candidates
from groundmill.errors import BadInput
from groundmill.quality.judge_answers import set_is_right
from groundmill.quality.match_boxes import MATCH_IOU, Predicted, kept_in, match
from groundmill.quality.metrics import BoxScore, SettingsFor, decided, judge_answers, score_boxes
from groundmill.quality.truth import Case, FrameTruth, goes_by
from groundmill.records.geometry import iou, suppress_duplicates
from groundmill.records.labels import SceneObject
from groundmill.release.error_rates import Judged
from groundmill.settings.schema import Calibration, DecideSettings, Regime, Weights
from groundmill.util.hashing import digest

FOLDS = 5
REGULARISATION = 0.3  # sklearn's C, on standardised features
CURVE_TARGETS = (0.8, 0.9, 0.95, 0.98)
SECOND_BOX_IOU = 0.7
# A weak verifier is asked only near the threshold, where a few dozen verdicts can make a yes seem to count against.
MIN_VERDICT_WEIGHT = 0.25


@dataclass(frozen=True)
class _CalibrationRow:
    fold: int
    regime: Regime
    features: Features
    is_right: bool


class CalibrationFit(BaseModel):
    calibration: Calibration  # fitted on every case
    folds: list[Calibration]  # each without one fold's cases
    curve: dict[float, BoxScore]  # by target precision
    answers: list[Judged]


def fit(cases: Sequence[Case], settings_for: SettingsFor, blank: Calibration) -> CalibrationFit:
    """`blank` gives the target, and says what the weights are fitted on."""

    def under(by_fold: Sequence[Calibration]) -> SettingsFor:
        return lambda case: fold_settings(settings_for(case), by_fold, case)

    def with_labels(rows: Sequence[_CalibrationRow], target: float) -> Calibration:
        return blank.model_copy(update={"labels": _weights(rows, target)})

    label_rows = [row for case in cases for row in _label_rows(case, settings_for)]
    if not (final := with_labels(label_rows, blank.precision)).labels:
        right = sum(row.is_right for row in label_rows)
        raise BadInput(
            f"Too little to fit on: {right:,} right and {len(label_rows) - right:,} wrong boxes. "
            "Measure or review more images."
        )
    # A fold with too few keeps nothing, and does not fall back on weights that may have seen its images.
    nothing = {regime: Weights(by_feature={}, threshold=1) for regime in final.labels}
    curve, by_fold = {}, []
    for target in sorted({*CURVE_TARGETS, blank.precision}, key=lambda each: each == blank.precision):
        fitted = (with_labels(_without(label_rows, fold), target) for fold in range(FOLDS))
        by_fold = [each.model_copy(update={"labels": nothing | each.labels}) for each in fitted]
        curve[target] = score_boxes(cases, under(by_fold))["decide"]
    set_rows = [row for case in cases for row in _set_rows(case, under(by_fold))]
    unfitted = dict.fromkeys(final.labels, UNFITTED["sets"])  # and not the shipped weights, for the same reason
    by_fold = [
        each.model_copy(update={"sets": unfitted | _weights(_without(set_rows, fold), blank.precision)})
        for fold, each in enumerate(by_fold)
    ]
    return CalibrationFit(
        calibration=final.model_copy(update={"sets": unfitted | _weights(set_rows, blank.precision)}),
        folds=by_fold,
        curve=dict(sorted(curve.items())),
        answers=judge_answers(cases, under(by_fold)),
    )


def fold_settings(settings: DecideSettings, folds: Sequence[Calibration], case: Case) -> DecideSettings:
    """With the weights that never saw that case."""
    return settings.model_copy(update={"calibration": folds[_fold_of(case)], "min_confidence": None})


def _fold_of(case: Case) -> int:
    """By episode, because its frames show the same objects."""
    return int(digest("fold", case.name), 16) % FOLDS


def _without(rows: Sequence[_CalibrationRow], fold: int) -> list[_CalibrationRow]:
    return [row for row in rows if row.fold != fold]


def _label_rows(case: Case, settings_for: SettingsFor) -> list[_CalibrationRow]:
    rows, everything = [], list(candidates(case.labels, settings_for(case)))
    for frame_id, truth in case.truths.items():
        found = [each for each in everything if each.passes_the_rest and each.judged.frame_id == frame_id]
        # `decide` drops a second box on one object whatever its confidence, so it is neither right nor wrong.
        scores = [each.features["support"] for each in found]
        best = suppress_duplicates([each.judged.box for each in found], scores, SECOND_BOX_IOU)
        best = [n for n in best if not any(_is_part_of(found[n].judged, found[other].judged) for other in best)]
        predictions = [Predicted(str(n), found[n].judged.label or "", found[n].judged.box, scores[n]) for n in best]
        verdicts = match(predictions, truth).verdicts
        verdicts |= {e.object_id: _on_a_named_region(e, truth) for e in predictions if verdicts[e.object_id] is None}
        rows += [
            _CalibrationRow(_fold_of(case), found[n].track.regime, found[n].features, is_right)
            for n in best
            if (is_right := verdicts[str(n)]) is not None
        ]
    return rows


def _on_a_named_region(each: Predicted, truth: FrameTruth) -> bool | None:
    """A score excuses any box on a region to ignore. The fit must still learn that the stove's knob is no ball."""
    regions = [true for true in truth.objects if true.kind == "ignore" and iou(true.box, each.box) >= MATCH_IOU]
    if not regions or not all(names.is_a_name(true.label or "") for true in regions):
        return None
    return any(goes_by(true, each.name) or names.may_be_called(true.label or "", each.name) for true in regions)


def _is_part_of(inner: SceneObject, outer: SceneObject) -> bool:
    """Nor is a part that is named like its whole."""
    return inner.label == outer.label and mask_share_inside(inner, outer) >= PART_SHARE


def _set_rows(case: Case, settings_for: SettingsFor) -> list[_CalibrationRow]:
    rows, labels = [], decided(case, settings := settings_for(case))
    tracks = {each.segment.object_id: track for track in evidence_in(labels) for each in track.sightings}
    for each in candidate_sets(labels, tracks, renames_of(settings)):
        if (truth := case.truths.get(each.frame_id)) and truth.state_of(each.name):
            objects = [other for other in labels.objects if other.frame_id == each.frame_id]
            is_right = set_is_right(each.name, objects, truth, match(kept_in(labels, each.frame_id), truth))
            rows.append(_CalibrationRow(_fold_of(case), each.track.regime, each.features, is_right))
    return rows


def _weights(rows: Sequence[_CalibrationRow], target: float) -> dict[Regime, Weights]:
    fitted: dict[Regime, Weights] = {}
    for regime in sorted({row.regime for row in rows}):
        own = [row for row in rows if row.regime == regime]
        is_right, feature_names = np.array([row.is_right for row in own]), list(own[0].features)
        if min(is_right.sum(), (~is_right).sum()) < len(feature_names):
            continue  # too few to fit, so this kind of evidence keeps its shipped weights
        values = np.array([[row.features[name] for name in feature_names] for row in own])
        scaler = StandardScaler().fit(values)
        model = LogisticRegression(C=REGULARISATION).fit(scaler.transform(values), is_right)
        slopes = model.coef_[0] / scaler.scale_
        if "verdict" in feature_names and values[:, at := feature_names.index("verdict")].any():
            slopes[at] = max(slopes[at], MIN_VERDICT_WEIGHT)
        bias = round(float(model.intercept_[0] - slopes @ scaler.mean_), 3)
        by_feature = {name: round(float(slope), 3) for name, slope in zip(feature_names, slopes, strict=True) if slope}
        weights = Weights(bias=bias, by_feature=by_feature, threshold=1)
        threshold = _threshold(np.array([weights.probability(row.features) for row in own]), is_right, target)
        fitted[regime] = weights.model_copy(update={"threshold": threshold})
    return fitted


def _threshold(probabilities: np.ndarray, is_right: np.ndarray, target: float) -> float:
    """The lowest from which the target is met by a standard error. Just meeting it here would miss it elsewhere."""
    order, kept = np.argsort(-probabilities, kind="stable"), np.arange(1, len(is_right) + 1)
    is_met = is_right[order].cumsum() / kept - np.sqrt(target * (1 - target) / kept) >= target
    is_met &= np.append(np.diff(probabilities[order]) < 0, True)  # no threshold can part boxes that tie
    return float(np.floor(probabilities[order][is_met].min() * 1e4) / 1e4) if is_met.any() else 1.0

"""Fitting to a precision, on made-up detections whose chance of being right is known."""

import random
from dataclasses import replace

import numpy as np
import pytest

from groundmill.errors import BadInput
from groundmill.imaging import masks
from groundmill.quality import calibration
from groundmill.quality.metrics import score_boxes
from groundmill.quality.truth import Case, FrameTruth
from groundmill.records.labels import Coverage, Detection, EpisodeLabels, Segment, Term
from groundmill.settings.schema import Calibration, DecideSettings
from tests.support.builders import box_mask, frame, thing

NAMES = ("cup", "banana", "fork", "clock")
BOXES = [(20 + 90 * n, 60, 70 + 90 * n, 120) for n in range(4)]
MASKS = [masks.encode(box_mask(box)) for box in BOXES]
FRAME = frame()


def cases(count, seed):
    """The detector's own score says nothing here. How well the mirrored image repeats a box says everything."""
    rng, made = random.Random(seed), []
    for number in range(count):
        key = f"{seed}-{number}"
        labels = EpisodeLabels("d", key, [replace(FRAME, frame_id=key)])
        labels.vocabulary, there = [Term("front", name, "", "list") for name in NAMES], []
        for name, box, mask in zip(NAMES, BOXES, MASKS, strict=True):
            repeat = rng.random()
            labels.detections.append(Detection(key + name, key, box, name, rng.uniform(0.5, 0.99), 0.9, repeat))
            labels.segments.append(Segment(key + name, box, mask, 0.95))
            there += [thing(name, box, origin="dataset")] if rng.gauss(repeat, 0.15) > 0.4 else []
        made.append(Case(labels, {key: FrameTruth(there, [Coverage(key, NAMES, "complete", 1)], [], frozenset(NAMES))}))
    return made


def fit(count, precision):
    return calibration.fit(
        cases(count, 0), lambda case: DecideSettings(), Calibration(precision=precision, fitted_on=["d"])
    )


def test_a_target_is_met_on_other_images_and_costs_yield(monkeypatch):
    monkeypatch.setattr(calibration, "CURVE_TARGETS", (0.8,))
    monkeypatch.setattr(calibration, "judge_answers", lambda *_: [])
    fitted = fit(150, 0.95)
    weights = fitted.calibration.labels["mirrored"].by_feature
    assert weights["mirror_iou"] > 10 * abs(weights["detected"])
    fresh = score_boxes(cases(150, 1), lambda case: DecideSettings(calibration=fitted.calibration))["decide"]
    assert fresh.precision.share == pytest.approx(0.96, abs=0.025) and fresh.recall.share > 0.6
    loose, strict = fitted.curve[0.8], fitted.curve[0.95]
    assert loose.precision.share == pytest.approx(0.82, abs=0.03) and loose.recall.share > strict.recall.share + 0.1


def test_no_figure_comes_from_an_image_that_its_fit_saw(monkeypatch):
    """With every box of one fold marked wrong, only the fits that saw that fold change."""
    rows = [row for case in cases(120, 0) for row in calibration._label_rows(case, lambda case: DecideSettings())]
    spoilt = [replace(row, is_right=False) if row.fold == 0 else row for row in rows]
    is_same = [
        calibration._weights(calibration._without(rows, fold), 0.9)
        == calibration._weights(calibration._without(spoilt, fold), 0.9)
        for fold in range(calibration.FOLDS)
    ]
    assert is_same == [True, False, False, False, False]


def test_a_threshold_does_not_count_on_keeping_only_some_of_the_boxes_that_tie():
    probabilities = np.repeat([0.875, 0.25], [100, 25])
    assert calibration._threshold(probabilities, probabilities > 0.5, 0.95) == 0.875


def test_too_few_images_are_refused():
    with pytest.raises(BadInput, match="Too little to fit on"):
        fit(3, 0.95)


def test_weights_for_other_models_are_refused():
    settings = DecideSettings(calibration=Calibration(precision=0.9, fitted_on=["d"], models=["detr@1"]))
    settings.check_models(["detr@1"])
    with pytest.raises(BadInput, match="not fitted to detr@2"):
        settings.check_models(["detr@2"])

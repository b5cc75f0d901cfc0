"""The evidence for a label, and for "this set is complete", as features; and the weights that combine them."""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from groundmill import names
from groundmill.geometry import Box, Size, area, edges_touched, iou, share_inside
from groundmill.records import Concept, Detection, Frame, SceneObject, Segment
from groundmill.settings.calibration import Calibration, Regime, Weights
from groundmill.settings.schema import DecideSettings
from groundmill.settings.yaml_files import read_yaml

Features = dict[str, float]

# DETR must call everything one of its 80 classes, and calls a plate a mouse at 0.8. Alone, that keeps nothing.
OUT_OF_VOCABULARY_WEIGHT = 0.5
# From this score up it is rarely wrong, and a verifier's yes is enough.
CERTAIN_SCORE = 0.99
CERTAIN_WEIGHT = 0.75
# Where nothing was fitted, a confidence is the hand-set `prior`, which ranks labels but is no probability.
_UNFITTED = {
    "labels": Weights(by_feature={"prior": 1}, threshold=0.6),
    "sets": Weights(by_feature={"weakest": 1}, threshold=0),
}


@functools.cache
def shipped() -> Calibration:
    return Calibration.model_validate(read_yaml(Path(__file__).with_name("calibration.yaml")))


def weights_for(what: Literal["labels", "sets"], regime: Regime, settings: DecideSettings) -> Weights:
    fitted = (getattr(each, what).get(regime) for each in (settings.calibration, shipped()) if each)
    weights: Weights = next(filter(None, fitted), _UNFITTED[what])
    if what == "labels" and settings.min_confidence is not None:
        return weights.model_copy(update={"threshold": settings.min_confidence})
    return weights


def min_mask_score(regime: Regime, settings: DecideSettings) -> float:
    """A nameless proposal is nothing but its mask. A detector's box stands without it."""
    return {"open": 0.8, "mirrored": 0.6}[regime] if settings.min_mask_score is None else settings.min_mask_score


def regime_of(detection: Detection) -> Regime:
    return "open" if detection.mirror_score is None else "mirrored"


def logit(probability: float) -> float:
    clipped = min(max(probability, 1e-4), 1 - 1e-4)
    return math.log(clipped / (1 - clipped))


@dataclass(frozen=True)
class Evidence:
    """All that the models said about one box."""

    detection: Detection
    segment: Segment
    concepts: Sequence[Concept]  # those that overlap it
    yes_by_name: dict[str, float | None]
    expected: set[str]  # the names that the instruction or the scene's listing gives
    neighbours: Sequence[Detection]  # the frame's other boxes
    frame_size: Size

    def features(self, name: str, yes: float | None, agreement: tuple[float, float]) -> Features:
        detection, segment = self.detection, self.segment
        is_detected = bool(detection.name and names.interchangeable(names.canonical(detection.name), name))
        detected = detection.score if is_detected else 0.0
        recognised = self._recognised(name)
        others = (c.score for c in self.concepts if not names.interchangeable(names.canonical(c.name), name))
        twins = [other for other in self.neighbours if other.name and other.name == detection.name]
        overlaps = (
            max(share_inside(detection.box, t.box), share_inside(t.box, detection.box)) * t.score for t in twins
        )
        return {
            # A small verifier's "no" is wrong half the time, so it halves the prior and does not zero it.
            "prior": logit(self._support(name, detected, recognised) * (1 + (yes or 0.0)) / 2),
            "detected": logit(detected) if is_detected else 0.0,
            "mirror_score": logit(detection.mirror_score) if is_detected and detection.mirror_score else 0.0,
            "mirror_iou": detection.mirror_iou or 0.0,
            "mask_score": segment.score,
            "mask_iou": iou(detection.box, segment.box),
            "size": math.log(max(area(segment.box), 1) / (self.frame_size[0] * self.frame_size[1])),
            "cut_off": float(edges_touched(segment.box, self.frame_size) > 0),
            "twins": math.log1p(sum(twin.score for twin in twins)),
            "twin_overlap": max(overlaps, default=0.0),
            "recognised": recognised,
            "other_name": max(others, default=0.0),
            "verified": yes or 0.0,
            "expected": float(self._is_expected(name)),
            "other_keyframes": agreement[0],
            "other_cameras": agreement[1],
        }

    def _is_expected(self, name: str) -> bool:
        """The instruction's "cloth" backs a "towel"."""
        return any(
            each == name or (each not in names.VAGUE and names.interchangeable(each, name)) for each in self.expected
        )

    def _recognised(self, name: str) -> float:
        """One reply splits its probability between words for one thing: "pan" 0.46 and "pot" 0.13."""
        by_reply: dict[Box, float] = defaultdict(float)
        for concept in self.concepts:
            said = names.canonical(concept.name)
            if said == name or (said not in names.VAGUE and names.interchangeable(said, name)):
                by_reply[concept.box] += concept.score
        return min(1.0, max(by_reply.values(), default=0.0))

    def _support(self, name: str, detected: float, recognised: float) -> float:
        """The chance that the detector or the recognition branch is right, taking them as independent."""
        if self._is_expected(name):
            recognised = math.sqrt(recognised)
        else:
            detected *= CERTAIN_WEIGHT if detected >= CERTAIN_SCORE else OUT_OF_VOCABULARY_WEIGHT
        return 1 - (1 - detected) * (1 - recognised)


def set_features(instances: Sequence[SceneObject], objects: Sequence[SceneObject], frame: Frame) -> Features:
    """For a name that no doubtful region shares. What is left to go wrong is an instance that no model saw."""
    smallest_px = min(area(each.box) for each in instances)
    return {
        "weakest": logit(min(each.score for each in instances)),
        "instances": math.log(len(instances)),
        "smallest": math.log(max(smallest_px, 1) / (frame.width * frame.height)),
        "clutter": math.log1p(sum(not each.kept for each in objects)),
    }

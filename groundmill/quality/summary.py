"""What a measurement comes to: the JSON that `measure` prints, and whether some annotators work at all."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from operator import attrgetter
from typing import Any

from groundmill.quality.labelled_set import LabelledSet
from groundmill.quality.metrics import BoxScore
from groundmill.quality.truth import Case
from groundmill.release.error_rates import Judged, accuracy_by, accuracy_of
from groundmill.settings.schema import DatasetSettings
from groundmill.simulator.reader import SimulatedDataset
from groundmill.simulator.truth import DEMO_DATASET
from groundmill.util.proportions import Rate

MAX_LISTED_WRONG = 50
ALL, SEVERAL = "all", "counts of two or more"


def answer_rates(answers: Sequence[Judged]) -> dict[str, Rate]:
    """Most counts are 1, and easy, so the rest are also given apart."""
    several = [each for each in answers if each.family == "count" and each.answer not in ("0", "1")]
    return {ALL: accuracy_of(answers), **accuracy_by(answers, attrgetter("family")), SEVERAL: accuracy_of(several)}


def boxes_of(score: BoxScore) -> dict[str, Any]:
    precision, recall = score.precision, score.recall
    return {
        "precision": precision.share,
        "precision_interval": precision.interval,
        "recall": recall.share,
        "recall_interval": recall.interval,
        "judged": precision.judged,
        "unjudged": precision.unjudged,
        "true": recall.judged,
    }


def of(cases: Sequence[Case], boxes: Mapping[str, BoxScore], answers: Sequence[Judged]) -> dict[str, Any]:
    rates = {
        key: {"accuracy": rate.share, **rate.model_dump(exclude={"share"})}
        for key, rate in answer_rates(answers).items()
    }
    images, overall, several = sum(len(case.truths) for case in cases), rates.pop(ALL), rates.pop(SEVERAL)
    return {
        "images": images,
        "boxes": {**boxes_of(boxes["decide"]), "by_stage": {stage: boxes_of(score) for stage, score in boxes.items()}},
        "answers": {
            **overall,
            "per_image": len(answers) / max(images, 1),
            "by_family": rates,
            "counts_of_two_or_more": several,
            "wrong": [asdict(each) for each in answers if each.is_right is False][:MAX_LISTED_WRONG],
        },
    }


# Far below what the small models get. Random weights, swapped axes or a verifier that talks nonsense get near 0.
MIN_PROPOSED, MIN_KEPT, MIN_PRECISION = 0.5, 0.25, 0.6


def demo_frames() -> LabelledSet:
    """The first frame of each episode and camera, in which every object is in full view."""
    labelled = LabelledSet(DatasetSettings(name="demo", path=str(DEMO_DATASET), format=SimulatedDataset.format))
    labelled.blind = labelled.blind.model_copy(update={"cameras": ("*/0",)})
    return labelled


def shortfall(scores: Mapping[str, BoxScore]) -> str | None:
    kept = scores["decide"]
    if "proposed" not in scores or (scores["proposed"].recall.share or 0) < MIN_PROPOSED:
        return f"the detector boxed under {MIN_PROPOSED:.0%} of the objects"
    if (kept.recall.share or 0) < MIN_KEPT:
        return f"under {MIN_KEPT:.0%} of the objects were kept under their right names"
    if (kept.precision.share or 0) < MIN_PRECISION:
        return f"under {MIN_PRECISION:.0%} of the kept boxes are right"
    return None

"""How well annotators agree. Every figure is over pairs of annotators who answered the same expression."""

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.optimize import linear_sum_assignment

from groundmill.annotators.decide.consensus import SAME_OBJECT_IOU
from groundmill.errors import BadInput
from groundmill.models.refs import pin
from groundmill.records.geometry import Box, iou
from groundmill.records.review import Review
from groundmill.util.progress import log

EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 256  # the model's own limit, from its sentence_bert_config.json
BATCH_SIZE = 64


class LabelAgreement(BaseModel):
    pairs: int
    same_verdict: float | None  # the share on which both say that the prediction is right, or both that it is wrong


class RegionAgreement(BaseModel):
    pairs: int
    mean_iou: float | None
    # Two people who accept one prediction agree perfectly, which says nothing about how they draw.
    drawn_pairs: int
    drawn_mean_iou: float | None
    unpaired: int  # boxes that only one of two annotators has


class PointAgreement(BaseModel):
    """Distances with the image's width and height taken as 1. An overlap would be blind to them."""

    pairs: int
    mean_distance: float | None
    median_distance: float | None


class CaptionAgreement(BaseModel):
    pairs: int
    alpha: float | None = None
    model: str | None = None


class Agreement(BaseModel):
    labels: LabelAgreement
    regions: RegionAgreement
    points: PointAgreement
    captions: CaptionAgreement


def agreement_of(reviews: Sequence[Review]) -> Agreement:
    by_expression = defaultdict(list)
    for review in reviews:
        by_expression[review.expression_id].append(review)
    pairs = [pair for answers in by_expression.values() for pair in itertools.combinations(answers, 2)]
    alike = [float(_upholds(a) == _upholds(b)) for a, b in pairs if a.predicted_box]
    distances = [each for a, b in pairs for each in _best_pairing(_points(a), _points(b), math.dist, maximize=False)]
    overlaps, drawn = [], []
    for a, b in pairs:
        overlaps += (found := _best_pairing(_boxes(a), _boxes(b), iou, maximize=True))
        drawn += [] if _boxes(a) == _boxes(b) == [a.predicted_box] else found
    return Agreement(
        labels=LabelAgreement(pairs=len(alike), same_verdict=_mean(alike)),
        regions=RegionAgreement(
            pairs=len(overlaps),
            mean_iou=_mean(overlaps),
            drawn_pairs=len(drawn),
            drawn_mean_iou=_mean(drawn),
            unpaired=sum(abs(len(_boxes(a)) - len(_boxes(b))) for a, b in pairs),
        ),
        points=PointAgreement(
            pairs=len(distances),
            mean_distance=_mean(distances),
            median_distance=statistics.median(distances) if distances else None,
        ),
        captions=_caption_agreement([unit for answers in by_expression.values() for unit in _captions(answers)]),
    )


def _mean(values: Sequence[float]) -> float | None:
    return statistics.fmean(values) if values else None


def _upholds(review: Review) -> bool:
    return any(
        mark.name == review.name and mark.box and iou(mark.box, review.predicted_box or mark.box) >= SAME_OBJECT_IOU
        for mark in review.marks
    )


def _boxes(review: Review) -> list[Box]:
    return [mark.box for mark in review.marks if mark.box]


def _points(review: Review) -> list[tuple[float, float]]:
    return [(mark.point[0] / review.width, mark.point[1] / review.height) for mark in review.marks if mark.point]


def _best_pairing(ours: Sequence, theirs: Sequence, measure: Callable[..., float], *, maximize: bool) -> list[float]:
    if not (ours and theirs):
        return []
    values = np.array([[measure(a, b) for b in theirs] for a in ours])
    return values[linear_sum_assignment(values, maximize=maximize)].tolist()


def _captions(answers: Sequence[Review]) -> list[list[str]]:
    """For each region that several annotators described, their captions."""
    regions: list[tuple[Box, dict[str, str]]] = []
    for review in answers:
        for box, caption in ((mark.box, mark.caption) for mark in review.marks if mark.box and mark.caption):
            free = [(iou(box, other), said) for other, said in regions if review.annotator not in said]
            overlap, said = max(free, key=lambda pair: pair[0], default=(0.0, {}))
            if overlap >= SAME_OBJECT_IOU:
                said[review.annotator] = caption
            else:
                regions.append((box, {review.annotator: caption}))
    return [list(said.values()) for _, said in regions if len(said) > 1]


def _caption_agreement(units: Sequence[Sequence[str]]) -> CaptionAgreement:
    pairs = sum(math.comb(len(unit), 2) for unit in units)
    if len(units) < 2:  # chance agreement is judged from the captions of other regions
        return CaptionAgreement(pairs=pairs)
    try:
        vectors, model = embed([caption for unit in units for caption in unit])
    except BadInput as error:  # the verdicts and the other figures do not need the model
        log(f"Captions were not compared. {error}")
        return CaptionAgreement(pairs=pairs)
    by_unit = np.split(vectors, np.cumsum([len(unit) for unit in units])[:-1])
    return CaptionAgreement(pairs=pairs, alpha=krippendorff_alpha(by_unit), model=model)


def krippendorff_alpha(units: Sequence[NDArray[np.float64]]) -> float | None:
    """Over cosine distance. Each unit holds two or more vectors of length 1. None where they are all the same."""

    def distance_per_value(vectors: NDArray[np.float64]) -> float:
        # The sum of 1 - a.b over all ordered pairs, without forming them.
        return float(len(vectors) ** 2 - (vectors.sum(axis=0) ** 2).sum()) / (len(vectors) - 1)

    everything = np.concatenate(units)
    expected = distance_per_value(everything)
    return 1 - sum(map(distance_per_value, units)) / expected if expected > 1e-6 * len(everything) else None


def embed(sentences: Sequence[str]) -> tuple[NDArray[np.float64], str]:
    """A vector of length 1 for each sentence, and the model and revision that made them."""
    model_ref = pin(EMBEDDING_MODEL, None, download=True)
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(model_ref.folder()), AutoModel.from_pretrained(model_ref.folder())
    sums = []
    for start in range(0, len(sentences), BATCH_SIZE):
        batch = list(sentences[start : start + BATCH_SIZE])
        tokens = tokenizer(batch, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
        with torch.inference_mode():
            sums.append((model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(dim=1))
    vectors = torch.cat(sums).double().numpy()
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True), str(model_ref)

"""The metrics: what each asks of the model, how its answer is read out of a reply, and how that is scored."""

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import ROUND_DOWN, Decimal
from typing import Literal

import numpy as np
from sacrebleu.metrics import BLEU
from scipy.optimize import linear_sum_assignment

from groundmill.evaluation.benchmarks.ace_suite import MetricName
from groundmill.evaluation.replies import final_answer, normalised, read_letter, read_number, without_thinking

AnswerType = Literal["text", "integer", "float"]
Box3D = tuple[float, float, float, float, float, float]  # the least x, y, z, then the greatest
MIN_IOU_3D = 0.25
BLEU_ORDERS = (1, 2, 3, 4)
OBJECT_ID = re.compile(r"OBJ(\d{1,9})", re.IGNORECASE)
_NO_OBJECT = re.compile(r"^no\b|\b(?:none|nothing|no such|there (?:is|are) no)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Reference:
    metric: MetricName
    question: str
    answers: tuple[str, ...] = ()  # any one of them is right
    options: tuple[str, ...] = ()
    answer_type: AnswerType | None = None
    targets: tuple[Box3D, ...] = ()
    objects: Mapping[int, Box3D] = field(default_factory=dict)  # what a reply can name


Scores = dict[str, float] | None  # None: the reply cannot be read


def _multiple_choice(truth: Reference, reply: str) -> Scores:
    letter = read_letter(reply, truth.options)
    return None if letter is None else {"score": float(letter in truth.answers)}


def _exact_match(truth: Reference, reply: str) -> Scores:
    said = normalised(without_thinking(reply))
    return {"score": float(said in map(normalised, truth.answers))} if said else None


def _typed_match(truth: Reference, reply: str) -> Scores:
    if truth.answer_type == "text":
        text, marked = final_answer(reply)
        said = normalised(text.partition("\n")[0].partition("}")[0] if marked else text)
        return {"score": float(said in map(normalised, truth.answers))} if said else None

    def coarse(number: Decimal) -> Decimal | int:
        return round(number) if truth.answer_type == "integer" else number.quantize(Decimal("0.1"), ROUND_DOWN)

    number = read_number(reply)
    return None if number is None else {"score": float(coarse(number) in map(coarse, map(Decimal, truth.answers)))}


def _absolute_error(truth: Reference, reply: str) -> Scores:
    number = read_number(reply)
    return None if number is None else {"absolute_error": float(min(abs(number - Decimal(a)) for a in truth.answers))}


def _f1_3d(truth: Reference, reply: str) -> Scores:
    text = final_answer(reply)[0]
    named = {int(number) for number in OBJECT_ID.findall(text)}
    if not named:
        return {"score": float(not truth.targets)} if _NO_OBJECT.search(text) else None
    # An id that the scene lacks matches nothing, and still counts as a prediction.
    boxes = np.reshape([truth.objects[number] for number in sorted(named) if number in truth.objects], (-1, 1, 6))
    targets = np.reshape(truth.targets, (1, -1, 6))
    sides = np.minimum(boxes[..., 3:], targets[..., 3:]) - np.maximum(boxes[..., :3], targets[..., :3])
    shared = sides.clip(0).prod(-1)
    unions = (boxes[..., 3:] - boxes[..., :3]).prod(-1) + (targets[..., 3:] - targets[..., :3]).prod(-1) - shared
    ious = shared / np.maximum(unions, np.finfo(float).tiny)
    hits = int((ious[linear_sum_assignment(ious, maximize=True)] >= MIN_IOU_3D).sum())
    return {"score": 2 * hits / (len(named) + len(truth.targets))}


@functools.cache
def _bleu_scorer(order: int) -> BLEU:
    # Without the effective order, a right "yes" would score 0 at every order but the first.
    return BLEU(max_ngram_order=order, smooth_method="none", effective_order=True)


def _bleu(truth: Reference, reply: str) -> Scores:
    if not (said := normalised(without_thinking(reply))):
        return None
    references = [normalised(answer) for answer in truth.answers]
    scores = {f"bleu_{n}": min(_bleu_scorer(n).sentence_score(said, references).score / 100, 1.0) for n in BLEU_ORDERS}
    return {"score": sum(scores.values()) / len(scores), **scores}


def _left_to_judge(truth: Reference, reply: str) -> Scores:
    return {} if without_thinking(reply) else None


@dataclass(frozen=True)
class Metric:
    rule: str
    score: Callable[[Reference, str], Scores]
    instruction: str = ""  # the prompt's last line


LETTER_INSTRUCTION = "Answer with the option's letter."
METRICS: dict[MetricName, Metric] = {
    "multiple-choice": Metric("multiple-choice accuracy", _multiple_choice, LETTER_INSTRUCTION),
    "frame-accuracy": Metric("mean of question and frame accuracy", _multiple_choice, LETTER_INSTRUCTION),
    "exact-match": Metric("exact match", _exact_match, "Answer with a single word, number or short phrase."),
    "typed-match": Metric("typed match", _typed_match, 'Reason step by step, and end with "Answer:" and your answer.'),
    "absolute-error": Metric("mean absolute error", _absolute_error, "Answer with a single number."),
    "f1-3d": Metric(
        "F1 at 3D IoU 0.25", _f1_3d, 'Answer with the id of every matching object, as <OBJ000>, or with "none".'
    ),
    "bleu": Metric("mean of sentence BLEU-1 to 4 (13a tokens, no smoothing, effective order)", _bleu),
    "judge-rating": Metric("a judge model's rating, 1 to 5", _left_to_judge),
    "judge-accept": Metric("share accepted by a judge model", _left_to_judge),
}

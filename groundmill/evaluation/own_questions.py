"""What held-out, RobotGrounding and GRPO share: our own questions' prompts, scores and origins of truth."""

import re
import string
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from groundmill.errors import GroundmillError
from groundmill.evaluation import benchmark
from groundmill.evaluation.benchmark import Benchmark, Illustration, Question, Score, TruthOrigin
from groundmill.evaluation.replies import read_length_cm, read_letter, without_thinking
from groundmill.imaging import masks
from groundmill.qa_templates.conversion import convert_question
from groundmill.qa_templates.wording import with_format_sentence
from groundmill.records.geometry import as_box, from_answer_scale
from groundmill.records.turns import Turn
from groundmill.scoring.asks import ASKS, Ask, Asks, ask_of
from groundmill.scoring.context import SceneView, Truth, Unknown
from groundmill.scoring.conventions import OWN_CONVENTION, read_boxes, read_points
from groundmill.scoring.guesses import names_involved
from groundmill.scoring.judge import EMPTY_LIST, EVAL, AnswerKey, Reading, judge
from groundmill.scoring.queries import Query, query_from

_WEAKEST_FIRST: tuple[TruthOrigin, ...] = ("model-labelled", "dataset", "reviewed", "simulated")
_ORIGINS: dict[str, TruthOrigin] = {"model": "model-labelled", "dataset": "dataset", "review": "reviewed"}
_EMPTY_LIST = re.compile(r"\[\s*\]")
_ARTICLE = re.compile(r"^(?:the|an?) (?!or\b|and\b)", re.IGNORECASE)
_TRIMMED = string.whitespace + string.punctuation.replace("-", "")


@dataclass(kw_only=True)
class OwnQuestions(Benchmark):
    """Each question's truth is an `AnswerKey`."""

    def score(self, question: Question, reply: str) -> Score:
        return score_reply(question.truth, reply, self.convention)

    def illustrate(self, question: Question) -> Illustration:
        key: AnswerKey = question.truth
        outlined = tuple(each for each in key.targets if each.mask and key.form != "box")
        return Illustration(
            text=key.words or "",
            mask=_pixels_of(replace(key, targets=outlined)),
            boxes=[each.box for each in key.targets if each not in outlined],
            path=key.path,
            given=[as_box(from_answer_scale(each.box, each.size)) for each in key.given if each.image == 0],
        )


def truth_of(turn: Turn, view: SceneView, asks: Asks = ASKS) -> tuple[Ask, Query, Truth]:
    """For a stored release, call it with its manifest's `asks`, and under its `using_its_names`."""
    ask = ask_of(query := query_from(turn.query), asks)
    if isinstance(truth := ask.truth_of_turn(turn, query, view), Unknown):
        raise GroundmillError(
            f"The evidence does not settle sample {turn.sample_id} turn {turn.turn} ({truth.reason}): "
            "run `groundmill audit`."
        )
    return ask, query, truth


def score_reply(key: AnswerKey, reply: str, convention: str = OWN_CONVENTION) -> Score:
    """`metrics["score"]` is the judge's 1 or 0. The other metrics are the measures that apply."""
    said = reply.rpartition("</think>")[2].strip(_TRIMMED).casefold()
    if key.form in ("choice", "length"):
        words = _letter_in(reply, key) if key.form == "choice" else _length_in(reply)
        return Score({"score": float(not judge(key, Reading(words or ""), EVAL))}, words is not None)
    if key.form in ("count", "yes_no"):
        is_readable = said.isdecimal() if key.form == "count" else said in ("yes", "no")
        return Score({"score": float(not judge(key, Reading(said), EVAL))}, is_readable)
    points, boxes = read_points(reply, convention, key.size), read_boxes(reply, convention, key.size)
    presence = benchmark.presence_measures(bool(key.targets), bool(points or boxes)) if key.may_decline else {}
    points, boxes = ([], boxes[:1]) if key.form == "box" else (points, [])
    if key.words or key.path:
        metrics = {}
    elif key.form == "box":
        metrics = benchmark.box_measures(boxes[0] if boxes else None, key.targets[0].box)
    else:
        region = _pixels_of(key)
        metrics = benchmark.point_measures(
            points, [each.box for each in key.targets] if region is None else region, key.size
        )
    if key.form == "points" and not points and (said == "none" or _EMPTY_LIST.search(without_thinking(reply))):
        said = EMPTY_LIST
    metrics["score"] = float(not judge(key, Reading(said, points, boxes), EVAL))
    is_readable = bool(points or boxes) or said == EMPTY_LIST or (key.may_decline and said == "none")
    return Score(metrics | presence, is_readable, points, boxes)


def _letter_in(reply: str, key: AnswerKey) -> str | None:
    """An option may be named in place of its letter, with or without an article."""
    return read_letter(reply, key.options) or read_letter(_ARTICLE.sub("", without_thinking(reply)), key.options)


def _length_in(reply: str) -> str | None:
    return None if (length_cm := read_length_cm(reply)) is None else f"{length_cm:f} cm"


def _pixels_of(key: AnswerKey) -> masks.Mask | None:
    """Where any target is. None if they are all boxes."""
    if not any(each.mask for each in key.targets):
        return None
    pixels = np.zeros(key.size[::-1], dtype=bool)
    for each in key.targets:
        if each.mask:
            pixels |= masks.decode(each.mask)
        else:
            x1, y1, x2, y2 = (max(0, round(value)) for value in each.box)
            pixels[y1:y2, x1:x2] = True
    return pixels


def prompt_for(question: str, key: AnswerKey, convention: str) -> str:
    """It always says how to answer, since the model may never have seen a release."""
    question = with_format_sentence(question, f"{key.form}_or_none" if key.may_decline else key.form)
    return convert_question(question, key.given, key.size, convention)


def origin_of(ask: Ask, query: Query, truth: Truth, view: SceneView) -> TruthOrigin:
    """The weakest of the objects behind an answer, and of the claims that there are no others of their names."""
    objects, referents = (*truth.objects, *truth.references), query.referents()
    named = names_involved(query, truth)
    coverage = [row for row in view.scene.coverage if row.frame_id == view.frame.frame_id]
    by_function = any(each.function for each in referents)  # which rests on its alternatives being absent
    origins = {each.origin for each in objects}
    origins |= {row.origin for row in coverage if by_function or not named.isdisjoint(row.names)}
    origins = origins or {each.origin for each in view.objects} or {"dataset" if query.expression else "model"}
    # Reviewers check names and boxes. Roles, contacts, matches, paths and places remain the models'.
    by_witness = bool(view.scene.roles) and any(each.role for each in referents)
    by_witness |= len(view.frames) > 1 or any(each.touched_by for each in referents)
    if "review" in origins and (by_witness or ask.truth_from != "labels"):
        origins.add("model")
    return weakest(_ORIGINS[each] for each in origins)


def weakest(origins: Iterable[TruthOrigin]) -> TruthOrigin:
    return min(origins, key=_WEAKEST_FIRST.index)

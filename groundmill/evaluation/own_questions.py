"""What held-out, RobotGrounding and GRPO share: our own questions' prompts, scores and origins of truth."""

import math
import re
import string
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

import numpy as np
from scipy.optimize import linear_sum_assignment

from groundmill.errors import GroundmillError
from groundmill.evaluation.benchmark import (
    Illustration,
    Score,
    TruthOrigin,
    box_measures,
    point_measures,
    presence_measures,
)
from groundmill.evaluation.conventions import extent_of, format_instruction, read_boxes, read_points
from groundmill.imaging import masks
from groundmill.records.geometry import ANSWER_SCALE, Box, Point, Size, area, as_box, from_answer_scale, grow
from groundmill.records.labels import Rle, SceneObject, Turn
from groundmill.scoring.context import SceneView, Truth, Unknown
from groundmill.scoring.queries import Query, Referent
from groundmill.scoring.resolve import resolve

MIN_BOX_IOU = 0.5
BARE_POINT_REACH = 0.025  # of the image's longer side, around a dataset's point that has no outline
# The most that a path's points may be off, on average. Without the second, standing still would trace a short path.
PATH_TOLERANCE_OF_DIAGONAL, PATH_TOLERANCE_OF_LENGTH = 0.05, 0.2

Form = Literal["point", "points", "box", "path", "count", "yes_no"]
_FORM_OF_ASK: dict[str, Form] = {
    "box": "box",
    "box_or_none": "box",
    "points": "points",
    "path": "path",
    "count": "count",
    "exists": "yes_no",
    "holds": "yes_no",
    "fits": "yes_no",
}
_TRIMMED = string.whitespace + string.punctuation.replace("-", "")


@dataclass(frozen=True, slots=True)
class Target:
    box: Box
    mask: Rle | None = None

    def holds(self, points: Sequence[Point]) -> list[bool]:
        if self.mask:
            pixels = masks.decode(self.mask)
            return [masks.contains(pixels, point) for point in points]
        x1, y1, x2, y2 = self.box
        slack_px = 1e-6  # a point on the edge may leave it when it is scaled to pixels
        return [x1 - slack_px <= x <= x2 + slack_px and y1 - slack_px <= y <= y2 + slack_px for x, y in points]


@dataclass(frozen=True, slots=True)
class GivenBox:
    """One that the question itself gives."""

    box: tuple[int, int, int, int]  # as the question writes it
    image: int
    size: Size  # of that image


@dataclass(frozen=True, slots=True)
class AnswerKey:
    """All that judging needs, in pixels of the last image. RobotGrounding stores it, so a new field has a default."""

    form: Form
    size: Size
    may_decline: bool = False  # the question offers `none`, which is right where there is no target
    targets: tuple[Target, ...] = ()
    path: tuple[Point, ...] = ()
    words: str | None = None  # the answer, where it holds no coordinates
    given: tuple[GivenBox, ...] = ()


def truth_of(turn: Turn, view: SceneView) -> tuple[Query, Truth]:
    """For a stored release, call it under `names.using` and `affordances.using` with the manifest's tables."""
    query = Query.model_validate_json(turn.query)
    if isinstance(truth := resolve(query, view), Unknown):
        raise GroundmillError(
            f"The evidence does not settle sample {turn.sample_id} turn {turn.turn} ({truth.reason}): "
            "run `groundmill audit`."
        )
    return query, truth


def answer_key(turn: Turn, query: Query, truth: Truth, view: SceneView) -> AnswerKey:
    """Not for a `text` turn, which no rule can judge."""
    size = view.frame.size
    targets = tuple(_target(each, size) for each in truth.objects)
    if truth.region is not None:
        region = masks.encode(truth.region)
        targets = (Target(masks.bounding_box(region), region),)
    marks = [each.mark for each in referents_in(query) if each.mark]
    return AnswerKey(
        form=_FORM_OF_ASK.get(query.ask, "point"),
        size=size,
        may_decline=query.ask.endswith("_or_none"),
        targets=targets,
        path=truth.path,
        words=turn.answer if turn.answer_form in ("count", "categorical") else None,
        given=tuple(GivenBox(mark.box, mark.image, view.frames[mark.image].size) for mark in marks),
    )


def referents_in(referent: Referent) -> list[Referent]:
    """Itself, and every other that its description leans on."""
    relations = (referent.relation, referent.where if isinstance(referent, Query) else None)
    inner = [each for relation in relations if relation for each in relation.referents]
    inner += [referent.part.of] if referent.part else []
    return [referent, *(each for other in inner for each in referents_in(other))]


def _target(each: SceneObject, size: Size) -> Target:
    return Target(each.box if area(each.box) else grow(each.box, BARE_POINT_REACH * max(size)), each.mask)


def judge(key: AnswerKey, reply: str, convention: str = "xy_1000") -> Score:
    """`metrics["score"]` is 1 or 0. The other metrics are the guide's measures that apply."""
    said = reply.rpartition("</think>")[2].strip(_TRIMMED).casefold()
    if key.form in ("count", "yes_no"):
        is_readable = said.isdecimal() if key.form == "count" else said in ("yes", "no")
        return Score({"score": float(said == key.words)}, is_readable)
    points, boxes = read_points(reply, convention, key.size), read_boxes(reply, convention, key.size)
    presence = presence_measures(bool(key.targets), bool(points or boxes)) if key.may_decline else {}
    if key.form == "box":
        points, boxes = [], boxes[:1]
    else:
        boxes = []
    if key.words:
        metrics = {"score": float(said == key.words)}
    elif key.form == "box":
        metrics = box_measures(boxes[0] if boxes else None, key.targets[0].box)
        metrics["score"] = float(metrics["iou"] >= MIN_BOX_IOU)
    elif key.form == "path":
        metrics = {"score": float(_follows(points, key))}
    else:
        region = _pixels_of(key)
        metrics = point_measures(points, [each.box for each in key.targets] if region is None else region, key.size)
        metrics["score"] = float(_hits_each(points, key) if key.form == "points" else _all_hit(points, key))
    return Score(metrics | presence, bool(points or boxes) or (key.may_decline and said == "none"), points, boxes)


def _all_hit(points: Sequence[Point], key: AnswerKey) -> bool:
    return bool(points) and all(key.targets[0].holds(points))


def _hits_each(points: Sequence[Point], key: AnswerKey) -> bool:
    if len(points) != len(key.targets):
        return False
    hits = np.array([each.holds(points) for each in key.targets])
    return bool(hits[linear_sum_assignment(hits, maximize=True)].all())


def _follows(points: Sequence[Point], key: AnswerKey) -> bool:
    length_px = sum(map(math.dist, key.path, key.path[1:]))
    tolerance_px = min(PATH_TOLERANCE_OF_DIAGONAL * math.hypot(*key.size), PATH_TOLERANCE_OF_LENGTH * length_px)
    return len(points) == len(key.path) and fmean(map(math.dist, points, key.path)) <= tolerance_px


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


def illustration_of(key: AnswerKey) -> Illustration:
    if key.form == "box":
        key = replace(key, targets=tuple(Target(each.box) for each in key.targets))
    return Illustration(
        text=key.words or "",
        mask=_pixels_of(replace(key, targets=tuple(each for each in key.targets if each.mask))),
        boxes=[each.box for each in key.targets if not each.mask],
        path=key.path,
        given=[as_box(from_answer_scale(each.box, each.size)) for each in key.given if each.image == 0],
    )


OWN_CONVENTION = "xy_1000"
_WEAKEST_FIRST: tuple[TruthOrigin, ...] = ("model-labelled", "dataset", "reviewed", "simulated")
_ORIGINS: dict[str, TruthOrigin] = {"model": "model-labelled", "dataset": "dataset", "review": "reviewed"}
# The last such sentence, since an instruction that the question quotes may look like one.
_BEFORE_FORMAT = re.compile(r"(.*) (?:Answer with|Give|List) [^\[]*\[+x1?, y1?.*", re.DOTALL)


def prompt_for(question: str, key: AnswerKey, convention: str) -> str:
    if convention == OWN_CONVENTION:
        return question
    written = {str(list(each.box)): _written(each, convention) for each in key.given}
    question = re.sub(r"\[\d+(?:, \d+){3}\]", lambda found: written.get(found[0], found[0]), question)
    if key.form in ("count", "yes_no"):
        return question
    ask = found[1] if (found := _BEFORE_FORMAT.fullmatch(question)) else question
    way_out = " Say none if there is no such thing." if key.may_decline else ""
    return f"{ask} {format_instruction(key.form, convention, key.size)}{way_out}"


def _written(given: GivenBox, convention: str) -> str:
    extent, digits = extent_of(convention, given.size), {"xy_unit": 3, "xy_percent": 1}.get(convention)
    x1, y1, x2, y2 = (round(value * extent[axis % 2] / ANSWER_SCALE, digits) for axis, value in enumerate(given.box))
    return str([y1, x1, y2, x2] if convention.startswith("yx") else [x1, y1, x2, y2])


def origin_of(query: Query, truth: Truth, view: SceneView) -> TruthOrigin:
    """The weakest of the objects behind an answer, and of the claims that there are no others of their names."""
    objects, referents = (*truth.objects, *truth.references), referents_in(query)
    named = {each.name for each in referents} | {each.label for each in objects}
    coverage = [row for row in view.scene.coverage if row.frame_id == view.frame.frame_id]
    by_function = any(each.function for each in referents)  # which rests on its alternatives being absent
    origins = {each.origin for each in objects}
    origins |= {row.origin for row in coverage if by_function or not named.isdisjoint(row.names)}
    origins = origins or {each.origin for each in view.objects} or {"dataset" if query.expression else "model"}
    # Reviewers check names and boxes. Roles, contacts, matches, paths and places remain the models'.
    by_witness = bool(view.scene.roles) and any(each.role for each in referents)
    by_witness |= len(view.frames) > 1 or any(each.touched_by for each in referents)
    if "review" in origins and (by_witness or truth.path or truth.region is not None or query.ask == "fits"):
        origins.add("model")
    return weakest(_ORIGINS[each] for each in origins)


def weakest(origins: Iterable[TruthOrigin]) -> TruthOrigin:
    return min(origins, key=_WEAKEST_FIRST.index)

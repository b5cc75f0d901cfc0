"""Each benchmark's official rule, for a reply that its own parser reads or one in a declared convention."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from groundmill.errors import BadInput
from groundmill.evaluation.benchmark import Score
from groundmill.evaluation.benchmarks.public import parsers
from groundmill.imaging.masks import Mask
from groundmill.records.geometry import Box, Point, Size, area, as_box, clip, iou
from groundmill.scoring.conventions import check_convention, read_boxes, read_points

Pixels = NDArray[np.uint8]  # grey, or with a last axis of colours


@dataclass(frozen=True)
class PublicTruth:
    """A rule reads only the fields that it needs."""

    image_size: Size = (1, 1)
    category: str = ""
    count: int = 0
    truth: str = ""  # yes or no
    polygon: Sequence[Point] = ()  # in 0..1
    box: Box = (0, 0, 0, 0)
    trajectory: Sequence[Point] = ()


@dataclass(frozen=True)
class PublicReply:
    text: str
    convention: str
    official: bool  # whether the benchmark's own parser reads it


@dataclass(frozen=True)
class Rule:
    # The array holds what a point earns on each pixel, and is empty for a question with no mask.
    score: Callable[[PublicReply, PublicTruth, NDArray], Score]
    description: str
    parsers: tuple[str, ...]  # the conventions that its scorer chooses a parser by; the benchmark's own comes first
    credit: Callable[[Pixels], NDArray] | None = None
    needs: tuple[str, ...] = ("mask",)  # of the truth


NO_MASK: Mask = np.zeros((0, 0), bool)


def _where2place(reply: PublicReply, truth: PublicTruth, credit: NDArray) -> Score:
    size = truth.image_size
    points, boxes = parsers.where2place(reply.text, size) if reply.official else _points_or_boxes(reply, size)
    if reply.official:  # its scorer slices an array, so a negative edge counts from the far side
        spans = [(slice(int(x1), int(x2)), slice(int(y1), int(y2))) for x1, y1, x2, y2 in boxes]
        edges = [(xs.indices(size[0]), ys.indices(size[1])) for xs, ys in spans]
        boxes = [(xs[0], ys[0], xs[1], ys[1]) for xs, ys in edges]
    return _mean_credit(_pixels(points, int), [clip(box, size) for box in boxes], credit)


def _refspatial(reply: PublicReply, truth: PublicTruth, credit: NDArray) -> Score:
    size = truth.image_size
    if not reply.official:
        points, boxes = _points_or_boxes(reply, size)
    elif reply.convention == "xy_percent":
        points, boxes = parsers.refspatial_molmo(reply.text, size), []
    elif reply.convention == "yx_1000":
        points, boxes = parsers.refspatial_gemini(reply.text, size), []
    else:
        points, boxes = parsers.refspatial_tuples(reply.text, size, in_pixels=reply.convention == "xy_pixel")
    return _mean_credit(_pixels(points, int), boxes, credit)


def _roboafford(reply: PublicReply, truth: PublicTruth, credit: NDArray) -> Score:
    size = truth.image_size
    points = parsers.roboafford(reply.text, size) if reply.official else _declared(reply, size)
    return _mean_credit(_pixels(points, round), [], credit)


def _pointarena(reply: PublicReply, truth: PublicTruth, credit: NDArray) -> Score:
    limit, wanted = (None, truth.count) if truth.category == "counting" else (1, 1)
    if reply.official:
        points = parsers.pointarena(reply.text, truth.image_size, gemini=reply.convention == "yx_1000", limit=limit)
    else:
        points = _declared(reply, truth.image_size)[:limit]
    pixels = _pixels(points, int)
    is_right = 0 < len(pixels) == wanted and all(_credit_at(credit, each) for each in pixels)
    return Score({"score": float(is_right)}, bool(pixels), pixels)


def _robospatial_polygon(reply: PublicReply, truth: PublicTruth, credit: NDArray) -> Score:
    if truth.truth:
        return _yes_or_no(reply, truth)
    size = truth.image_size
    points = parsers.robospatial_first(reply.text) if reply.official else _to_unit(_declared(reply, size)[:1], size)
    is_right = any(_is_inside(point, truth.polygon) for point in points)
    return Score({"score": float(is_right)}, bool(points), to_pixels(points, size))


def _robospatial_mask(reply: PublicReply, truth: PublicTruth, credit: NDArray) -> Score:
    if truth.truth:
        return _yes_or_no(reply, truth)
    size = truth.image_size
    points = parsers.robospatial_first_two(reply.text) if reply.official else _to_unit(_declared(reply, size)[:2], size)
    clamped = [(min(max(x, 0), 1), min(max(y, 0), 1)) for x, y in points]
    pixels = _pixels(to_pixels(clamped, (size[0] - 1, size[1] - 1)), round)
    return Score({"score": float(any(_credit_at(credit, each) for each in pixels))}, bool(pixels), pixels)


def _yes_or_no(reply: PublicReply, truth: PublicTruth) -> Score:
    text = reply.text.strip().lower()
    return Score({"score": float(text.startswith(truth.truth.strip().lower()))}, text.startswith(("yes", "no")))


def _pixmo_count(reply: PublicReply, truth: PublicTruth, credit: NDArray) -> Score:
    count = parsers.pixmo_count(reply.text)
    return Score({"score": float(count == truth.count)}, count is not None)


def _affordance(reply: PublicReply, truth: PublicTruth, credit: NDArray) -> Score:
    size = truth.image_size
    boxes = parsers.sharerobot_box(reply.text) if reply.official else read_boxes(reply.text, reply.convention, size)[:1]
    return Score({"score": iou(boxes[0], truth.box) if boxes else 0.0}, bool(boxes), boxes=boxes)


def _trajectory(reply: PublicReply, truth: PublicTruth, credit: NDArray) -> Score:
    size = truth.image_size
    path = parsers.sharerobot_path(reply.text, size) if reply.official else _to_unit(_declared(reply, size), size)
    true_path = parsers.normalised_path(list(truth.trajectory), size)
    distances = np.linalg.norm(np.array(path or [(0, 0)])[:, None] - np.array(true_path), axis=2)
    metrics = {
        "dfd": _discrete_frechet(distances.tolist()),
        "hausdorff": float(max(distances.min(axis=0).max(), distances.min(axis=1).max())),
        "rmse": math.sqrt(fmean(distances.diagonal() ** 2)),
    }
    return Score(metrics, bool(path), to_pixels(path, size))


def to_pixels(points: Sequence[Point], size: Size) -> list[Point]:
    return [(x * size[0], y * size[1]) for x, y in points]


def _to_unit(points: Sequence[Point], size: Size) -> list[Point]:
    return [(x / size[0], y / size[1]) for x, y in points]


def _declared(reply: PublicReply, size: Size) -> list[Point]:
    return read_points(reply.text, reply.convention, size)


def _points_or_boxes(reply: PublicReply, size: Size) -> tuple[list[Point], list[Box]]:
    points = _declared(reply, size)
    return points, [] if points else read_boxes(reply.text, reply.convention, size)


def _pixels(points: Sequence[Point], whole: Callable[[float], int]) -> list[Point]:
    """The centres of the pixels that the rule looks at, so that drawings and hit rates agree with the score."""
    return [(whole(x) + 0.5, whole(y) + 0.5) for x, y in points]


def _credit_at(credit: NDArray, centre: Point) -> float:
    x, y = centre
    return float(credit[int(y), int(x)]) if 0 <= x < credit.shape[1] and 0 <= y < credit.shape[0] else 0.0


def _mean_credit(pixels: list[Point], boxes: Sequence[Box], credit: NDArray) -> Score:
    """A box stands for all of its pixels."""
    boxes = [as_box([int(edge) for edge in box]) for box in boxes]
    earned = sum(_credit_at(credit, each) for each in pixels)
    for box in boxes:
        x1, y1, x2, y2 = map(int, clip(box, (credit.shape[1], credit.shape[0])))
        earned += float(credit[y1:y2, x1:x2].sum())
    total = len(pixels) + sum(map(area, boxes))
    return Score({"score": earned / total if total else 0.0}, bool(pixels or boxes), pixels, boxes)


def _is_inside(point: Point, polygon: Sequence[Point]) -> bool:
    """Whether a ray to the right crosses an odd number of edges."""
    x, y = point
    edges = pairwise([*polygon[-1:], *polygon])
    crossings = ((xa - xb) * (y - yb) / (ya - yb) + xb for (xa, ya), (xb, yb) in edges if (ya > y) != (yb > y))
    return len(polygon) >= 3 and sum(x < crossing for crossing in crossings) % 2 == 1


def _discrete_frechet(distances: list[list[float]]) -> float:
    above = [0.0] + [math.inf] * len(distances[0])
    for row in distances:
        leash = [math.inf]
        for column, distance in enumerate(row):
            leash.append(max(distance, min(above[column], above[column + 1], leash[column])))
        above = leash
    return above[-1]


_SHAREROBOT = "flageval-baai/FlagEvalMM@24655d2"
RULES = {
    "where2place": Rule(
        _where2place,
        "mean mask value under the points (wentaoyuan/RoboPoint@adbee8d)",
        ("xy_unit",),
        lambda mask: np.atleast_3d(mask)[..., 0] / 255,
    ),
    "pixmo_count": Rule(_pixmo_count, "exact count (allenai/molmo@793fa38)", ("none",), needs=("count",)),
    "robospatial": Rule(
        _robospatial_polygon,
        "polygon rule: the first point, or the first word (chanhee-luke/RoboSpatial-Eval@19f04a5)",
        ("xy_unit",),
        needs=("polygon",),
    ),
    "robospatial_mask": Rule(
        _robospatial_mask,
        "mask rule: either of the first two points, or the first word (chanhee-luke/RoboSpatial-Eval, May 2026)",
        ("xy_unit",),
        lambda mask: np.asarray(Image.fromarray(mask).convert("L")) > 0,
    ),
    "refspatial": Rule(
        _refspatial,
        "share of points on the mask (Zhoues/RoboRefer@d97a995)",
        ("xy_unit", "xy_pixel", "xy_percent", "yx_1000"),
        lambda mask: np.atleast_3d(mask)[..., 0] > 0,
    ),
    "pointarena": Rule(
        _pointarena,
        "the first point on the mask; in counting, all of them and the right number (pointarena/pointarena@dcd82f2)",
        ("xy_pixel", "yx_1000"),
        lambda mask: np.atleast_3d(mask).max(axis=2) > 127,
    ),
    "roboafford": Rule(
        _roboafford,
        "share of points on the mask (tyb197/RoboAfford@695c35e)",
        ("xy_unit",),
        lambda mask: np.atleast_3d(mask)[..., 0] > 127,
    ),
    "sharerobot_affordance": Rule(_affordance, f"IoU ({_SHAREROBOT})", ("xy_pixel",), needs=("box",)),
    "sharerobot_trajectory": Rule(
        _trajectory, f"discrete Frechet distance ({_SHAREROBOT})", ("xy_pixel",), needs=("trajectory", "image_size")
    ),
}


def score_one(benchmark: str, answer: str, convention: str | None, truth: Mapping[str, Any]) -> dict[str, float]:
    name = benchmark.replace("-", "_")
    if not (rule := RULES.get(name)):
        raise BadInput(f"'{benchmark}' has no official rule. Choose from: {', '.join(RULES)}.")
    if convention is None or convention == "none":
        convention = rule.parsers[0]
    else:
        check_convention(convention)
    given = _checked(name, truth)
    credit = NO_MASK
    if (mask := given.pop("mask", None)) is not None and rule.credit:
        mask = np.asarray(mask)
        credit = rule.credit((mask * 255 if mask.dtype == bool else mask).astype(np.uint8))
        given["image_size"] = mask.shape[1], mask.shape[0]
    # A scorer with one parser never sees the convention.
    reply = PublicReply(answer, convention, official=len(rule.parsers) == 1 or convention in rule.parsers)
    return rule.score(reply, PublicTruth(**given), credit).metrics


def _checked(name: str, truth: Mapping[str, Any]) -> dict[str, Any]:
    known = ["mask", *(each.name for each in fields(PublicTruth))]
    if unknown := truth.keys() - known:
        raise BadInput(f"score_answer takes no {', '.join(sorted(unknown))}. It takes {', '.join(known)}.")
    given = {key: value for key, value in truth.items() if value is not None}
    needed = [] if name.startswith("robospatial") and given.get("truth") else list(RULES[name].needs)
    if given.get("category") == "counting":
        needed = [*needed, "count"]
    if missing := [key for key in needed if key not in given or not np.size(given[key])]:
        raise BadInput(f"To score {name}, give {' and '.join(missing)}.")
    lists = {key: np.asarray(given[key]).tolist() for key in given.keys() & {"polygon", "box", "trajectory"}}
    return given | lists

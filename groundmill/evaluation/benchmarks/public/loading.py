"""From a benchmark's name and place to its questions, asked and scored in one convention."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from groundmill.errors import BadInput, Unreadable
from groundmill.evaluation import benchmark
from groundmill.evaluation.benchmark import Benchmark, Illustration, Question, Score
from groundmill.evaluation.benchmarks.public import layouts
from groundmill.evaluation.benchmarks.public.layouts import PublicItem
from groundmill.evaluation.benchmarks.public.parsers import normalised_path
from groundmill.evaluation.benchmarks.public.rules import NO_MASK, RULES, PublicReply, to_pixels
from groundmill.imaging.masks import Mask
from groundmill.records.geometry import grow
from groundmill.release.benchmark_names import PUBLIC, public_location
from groundmill.scoring.conventions import check_convention, format_instruction, write_point
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.locations import open_files
from groundmill.util.progress import some_of

_GIVEN_MARGIN_PX = 4
_VERSIONS = {"robospatial": {"polygon": "robospatial", "mask": "robospatial_mask"}}  # of a benchmark's rule


@dataclass(frozen=True)
class _Published:
    size: int  # questions
    read: Callable[[DatasetFiles, list[str]], Iterator[PublicItem]]
    max_tokens: int = benchmark.DEFAULT_MAX_TOKENS


_BY_RULE = {
    "where2place": _Published(100, layouts.where2place),
    "pixmo_count": _Published(540, layouts.pixmo_count, max_tokens=1024),
    "robospatial": _Published(350, partial(layouts.robospatial, with_masks=False)),
    "robospatial_mask": _Published(350, partial(layouts.robospatial, with_masks=True)),
    "refspatial": _Published(277, layouts.refspatial),
    "pointarena": _Published(982, layouts.pointarena),
    "roboafford": _Published(338, layouts.roboafford),
    "sharerobot_affordance": _Published(200, partial(layouts.sharerobot, task="affordance")),
    "sharerobot_trajectory": _Published(200, partial(layouts.sharerobot, task="trajectory")),
}


@dataclass(kw_only=True)
class PublicBenchmark(Benchmark):
    rule_name: str
    official: bool

    def score(self, question: Question, reply: str) -> Score:
        item: PublicItem = question.truth
        credit, truth = self._credit(item), replace(item.truth, image_size=item.image.size)
        score = RULES[self.rule_name].score(PublicReply(reply, self.convention, self.official), truth, credit)
        return replace(score, metrics=score.metrics | _measures(item, score, credit))

    def illustrate(self, question: Question) -> Illustration:
        item: PublicItem = question.truth
        truth, size = item.truth, item.image.size
        if item.form == "box":
            return Illustration(boxes=[truth.box])
        if item.form == "path":
            return Illustration(path=to_pixels(normalised_path(list(truth.trajectory), size), size))
        if not item.form:
            return Illustration(truth.truth or str(truth.count))
        return Illustration(
            f"{truth.count} in all" if truth.category == "counting" else "",
            _region(item, self._credit(item)),
            given=[grow((*point, *point), _GIVEN_MARGIN_PX) for point in item.given],
        )

    def _credit(self, item: PublicItem) -> NDArray:
        credit = RULES[self.rule_name].credit
        return credit(item.mask.as_mask(item.image.size)) if item.mask and credit else NO_MASK


def load_public(name: str, location: str | None, declared: str | None, version: str | None = None) -> Benchmark:
    """With no `location` it comes from the hub. With no `declared` convention it is asked and read in its own."""
    if name not in PUBLIC:
        raise BadInput(f"'{name}' is not a public benchmark. Choose from: {', '.join(PUBLIC)}.")
    if declared is not None:
        check_convention(declared)
    versions = _VERSIONS.get(name, {})
    if version is not None and version not in versions:
        choices = f"Choose from: {', '.join(versions)}." if versions else "It has only one."
        raise BadInput(f"{name} has no rule '{version}'. {choices}")
    rule_name = versions[version] if version else name.replace("-", "_")
    published, rule = _BY_RULE[rule_name], RULES[rule_name]
    items, notes = _read(published, public_location(name, location))
    own = rule.parsers[0]
    convention = own if own == "none" else declared or own
    official = convention == own
    reading = f"asked and read in {convention}, not by the official parser"
    is_error = rule_name == "sharerobot_trajectory"
    return PublicBenchmark(
        name=name,
        rule=f"{rule.description}; {'official prompt and parser' if official else reading}",
        questions=[_question(item, None if official else convention) for item in items],
        convention=convention,
        max_tokens=published.max_tokens,
        headline=("dfd",) if is_error else ("score",),
        is_error=is_error,
        notes=notes,
        rule_name=rule_name,
        official=official,
    )


def _read(published: _Published, location: str) -> tuple[list[PublicItem], list[str]]:
    files, notes = open_files(location), list[str]()
    if files.chosen:
        raise BadInput(f"{location} is a file. Give the benchmark's folder, such as {files.location}.")
    try:
        items = list(published.read(files, notes))
    except Unreadable as error:
        raise BadInput(f"{files.location}: {error}.") from error
    if not items:
        raise BadInput(f"{files.location} holds no question.")
    if repeated := [key for key, times in Counter(item.question_id for item in items).items() if times > 1]:
        raise BadInput(f"{files.location}: several questions have the id {some_of(repeated)}.")
    if len(items) != published.size:
        notes.append(f"n = {len(items):,}, where the published benchmark has {published.size:,} questions.")
    if odd := [item.mask.name for item in items if item.mask and item.mask.stored_size != item.image.size]:
        notes.append(f"Masks of another size than their image are stretched to fit it: {some_of(odd)}.")
    return items, notes


def _question(item: PublicItem, convention: str | None) -> Question:
    prompt, size = item.official_prompt, item.image.size
    if convention and item.form:
        given = ", ".join(write_point(point, convention, size) for point in item.given)
        steering = layouts.existing_point(given) if given else ""
        prompt = f"{item.bare_prompt}{steering} {format_instruction(item.form, convention, size)}"
    return Question(item.question_id, item.subset, item.image.sha256[:16], prompt, (item.image,), item)


def _region(item: PublicItem, credit: NDArray) -> Mask:
    if item.mask:
        return credit if credit.dtype == bool else credit > 0.5
    drawn = Image.new("1", item.image.size)
    if len(item.truth.polygon) >= 3:
        ImageDraw.Draw(drawn).polygon(to_pixels(item.truth.polygon, item.image.size), fill=1)
    return np.asarray(drawn.convert("L")) > 0


def _measures(item: PublicItem, score: Score, credit: NDArray) -> dict[str, float]:
    if not item.form:
        return {}
    measures = benchmark.presence_measures(is_present=True, gave_location=score.parsed)
    if item.form == "box":
        return measures | benchmark.box_measures(score.boxes[0] if score.boxes else None, item.truth.box)
    if item.form == "path" or (score.boxes and not score.points):
        return measures
    if item.mask:
        return measures | benchmark.point_measures(score.points, _region(item, credit), item.image.size)
    # A drawn polygon is only good to a pixel, so the rule says whether the point hit.
    if score.metrics["score"]:
        return measures | {"hit_rate": 1.0}
    return measures | benchmark.point_measures(score.points, _region(item, credit), item.image.size) | {"hit_rate": 0.0}

"""A release's questions about a scene, as RobotGrounding asks them: against boxes, balanced, and capped."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from groundmill.evaluation.benchmarks.robot.folder import FAMILIES, TEMPLATES, StoredQuestion, kind_of
from groundmill.evaluation.own_questions import origin_of, truth_of
from groundmill.imaging import masks
from groundmill.qa_templates.base import NameCounts
from groundmill.records.geometry import area
from groundmill.records.labels import Scene
from groundmill.release.generate.questions import candidates_about
from groundmill.release.recipe import Recipe
from groundmill.release.select.candidates import Candidate
from groundmill.release.select.still_objects import repeats_among
from groundmill.scoring.asks import Ask
from groundmill.scoring.context import SceneView, Truth
from groundmill.scoring.judge import EVAL, AnswerKey, Target
from groundmill.scoring.scene_features import with_measurements
from groundmill.util.hashing import digest

MAX_QUESTIONS_PER_GROUP = 200  # the paper's have 185 on average
MIN_FREE_SHARE_OF_BOX = 0.7
_TWO_SIDED = ("spatial_yes_no", "existence", "attribute_existence")
_OF_A_NUMBER = ("counting", "every_instance")


def candidates_in(scenes: Sequence[Scene], name_counts: NameCounts, *, is_simulated: bool) -> Iterator[StoredQuestion]:
    """Of one episode, with its images. What lies still is asked about once, or it would outweigh the rest."""
    recipe = Recipe(families=FAMILIES, min_target_px=0)  # small objects are one of its groups
    proposed = (each for scene in scenes for each in candidates_about(with_measurements(scene), recipe, name_counts))
    candidates = [each for each in proposed if isinstance(each, Candidate) and each.turn.template in TEMPLATES]
    repeats = repeats_among(candidates, recipe.seed)
    for turn, scene in ((each.turn, each.scene) for each in candidates if each not in repeats):
        view = SceneView.of(scene, turn.frame_ids)
        ask, query, truth = truth_of(turn, view)
        if key := _with_boxes(ask.key(query, truth, view, EVAL), ask, truth):
            yield StoredQuestion(
                question_id=digest(turn.frame_ids, turn.template, turn.query),
                kind=kind_of(turn.template, key),
                dataset=scene.dataset,
                episode=scene.episode,
                frame_ids=turn.frame_ids,
                template=turn.template,
                query=turn.query,
                question=turn.question,
                answer=turn.answer,
                key=key,
                origin="simulated" if is_simulated else origin_of(ask, query, truth, view),
            )


def _with_boxes(key: AnswerKey, ask: Ask, truth: Truth) -> AnswerKey | None:
    """None where no box would be a fair truth."""
    if any(not area(each.box) for each in truth.objects):  # a dataset's bare point
        return None
    if ask.truth_from == "receiver" and len(truth.references) > 1:  # anywhere on the plate is on the plate
        return replace(key, targets=(Target(truth.references[0].box),))
    if ask.truth_from == "bare_surface":  # the box of a place that curves round an object would take that in
        (place,) = key.targets
        if place.mask and masks.area_px(place.mask) < MIN_FREE_SHARE_OF_BOX * area(place.box):
            return None
    return replace(key, targets=tuple(Target(each.box) for each in key.targets))


def select(candidates: Iterable[StoredQuestion]) -> list[StoredQuestion]:
    """In the order given, which is that of their images."""
    by_id = {each.question_id: each for each in candidates}
    by_kind = defaultdict(list)
    for question_id in sorted(by_id):  # hashes, and so a seeded shuffle
        by_kind[by_id[question_id].kind].append(by_id[question_id])
    chosen = {
        each.question_id for kind, own in by_kind.items() for each in _balanced(kind, own)[:MAX_QUESTIONS_PER_GROUP]
    }
    return [each for each in by_id.values() if each.question_id in chosen]


def _balanced(kind: str, questions: list[StoredQuestion]) -> list[StoredQuestion]:
    """In an order that keeps the balance wherever an even cap cuts it."""
    if kind in _TWO_SIDED:
        return [each for pair in _pairs(questions) for each in pair]
    if kind in _OF_A_NUMBER:  # most names have one instance or none, and always saying either must not score
        zeros, ones = ([each for each in questions if len(each.key.targets) == number] for number in (0, 1))
        others = [each for each in questions if len(each.key.targets) > 1]
        return [each for at, other in enumerate(others) for each in (other, *ones[at : at + 1], *zeros[at : at + 1])]
    return questions


def _pairs(questions: list[StoredQuestion]) -> list[tuple[StoredQuestion, StoredQuestion]]:
    """A negative and a positive. Pairs that ask the very same come first, since their words give nothing away."""
    sides: dict[str, tuple[list[StoredQuestion], list[StoredQuestion]]] = defaultdict(lambda: ([], []))
    for each in questions:
        sides[each.query][each.answer not in ("no", "none")].append(each)
    pairs = [pair for negatives, positives in sides.values() for pair in zip(negatives, positives, strict=False)]
    spare_negatives = [each for negatives, positives in sides.values() for each in negatives[len(positives) :]]
    spare_positives = [each for negatives, positives in sides.values() for each in positives[len(negatives) :]]
    for spare in (spare_negatives, spare_positives):
        spare.sort(key=lambda each: each.question_id)
    pairs.sort(key=lambda pair: digest(pair[0].question_id))
    return [*pairs, *zip(spare_negatives, spare_positives, strict=False)]

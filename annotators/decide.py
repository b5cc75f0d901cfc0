"""From the models' raw scores to labels. It runs no model, so a changed threshold takes seconds."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from groundmill import names
from groundmill.annotators.confidence import Evidence, Features, min_mask_score, regime_of, weights_for
from groundmill.annotators.coverage import episode_coverage
from groundmill.annotators.naming import best_concept, kind_of, overlapping_concepts
from groundmill.annotators.overlaps import drop_borrowed_names, mark_look_alikes, settle_overlaps
from groundmill.annotators.reviewed import apply_reviews
from groundmill.annotators.witness import agreement, apply_witness
from groundmill.geometry import iou
from groundmill.records import Concept, EpisodeLabels, SceneObject
from groundmill.reviews import Review
from groundmill.settings.calibration import Regime
from groundmill.settings.schema import DecideSettings

MIN_SCORE_TO_RENAME = 0.5
# Below this, the mask is of something else than the detector meant.
MIN_REFINED_IOU = 0.4
MIN_SIDE_PX = 6
MIN_FRAMES_TO_CONFIRM = 4
_DOUBTS = ("low_confidence", "verifier_doubts")


@dataclass(frozen=True)
class Candidate:
    """A box with its verdict before overlaps are settled, and the evidence behind its confidence."""

    judged: SceneObject
    regime: Regime
    features: Features
    passes_the_rest: bool  # every check but that of its confidence


def decide(labels: EpisodeLabels, settings: DecideSettings, reviews: Sequence[Review] = ()) -> None:
    judged = [candidate.judged for candidate in candidates(labels, settings)]
    labels.objects = []
    for frame in labels.frames:
        segmented = labels.segmented(frame)
        detected_as = {found.object_id: names.canonical(found.name) for found, _ in segmented if found.name}
        settled = settle_overlaps([each for each in judged if each.frame_id == frame.frame_id], detected_as)
        labels.objects += mark_look_alikes(drop_borrowed_names(settled, detected_as), [each for _, each in segmented])
    rename = renames_of(settings)
    labels.objects = _without_one_offs(labels, rename)
    _hear_the_witness(labels, settings, rename)
    labels.coverage = episode_coverage(labels, rename, settings)
    apply_reviews(labels, reviews)


def renames_of(settings: DecideSettings) -> dict[str, str]:
    return {names.canonical(old): names.canonical(new) for old, new in settings.rename.items()}


def _hear_the_witness(labels: EpisodeLabels, settings: DecideSettings, rename: dict[str, str]) -> None:
    """The user's lists and threshold hold for the labels that it makes, too."""
    before = set(labels.objects)
    apply_witness(labels)
    blocked, threshold = set(map(names.canonical, settings.block)), weights_for("labels", "open", settings).threshold
    for index, each in enumerate(labels.objects):
        if each not in before and each.kept and each.label:
            label = rename.get(each.label, each.label)
            reason = (
                "blocked" if {each.label, label} & blocked else "low_confidence" if each.score < threshold else None
            )
            labels.objects[index] = replace(each, label=label, kept=reason is None, drop_reason=reason)


def _without_one_offs(labels: EpisodeLabels, rename: dict[str, str]) -> list[SceneObject]:
    """A real thing is seen again. A name that only one crop of an episode suggests is usually the robot's forearm."""
    expected = {rename.get(name, name) for term in labels.vocabulary for name in [names.canonical(term.name)]}
    detected = {
        each.object_id: rename.get(n, n) for each in labels.detections for n in [names.canonical(each.name or "")]
    }
    frames_showing = Counter(
        label for label, _ in {(each.label, each.frame_id) for each in labels.objects if each.kept}
    )

    def is_one_off(each: SceneObject) -> bool:
        backed = each.label in expected or names.interchangeable(detected[each.object_id], each.label or "")
        return (
            each.kept and not backed and frames_showing[each.label] == 1 and len(labels.frames) >= MIN_FRAMES_TO_CONFIRM
        )

    return [replace(each, kept=False, drop_reason="seen_once") if is_one_off(each) else each for each in labels.objects]


def candidates(labels: EpisodeLabels, settings: DecideSettings) -> Iterator[Candidate]:
    evidence = list(_evidence_in(labels))
    chosen = {each.detection.object_id: name for each in evidence if (name := _choose_name(each))}
    agreements, listed = agreement(labels, chosen), {term.name for term in labels.vocabulary if term.source == "list"}
    for each in evidence:
        object_id = each.detection.object_id
        yield _judge(each, chosen.get(object_id), agreements.get(object_id, (0.0, 0.0)), listed, settings)


def _evidence_in(labels: EpisodeLabels) -> Iterator[Evidence]:
    for frame in labels.frames:
        expected = {names.canonical(term.name) for term in labels.terms(frame.camera) if term.source != "list"}
        detections, concepts = labels.detections_in(frame), labels.concepts_in(frame)
        for found, segment in labels.segmented(frame):
            verdicts = {
                names.canonical(v.name): v.confidence for v in labels.verdicts if v.object_id == found.object_id
            }
            others = [other for other in detections if other is not found]
            yield Evidence(
                found, segment, overlapping_concepts(segment.box, concepts), verdicts, expected, others, frame.size
            )


def _judge(
    evidence: Evidence, name: str | None, agreeing: tuple[float, float], listed: set[str], settings: DecideSettings
) -> Candidate:
    detection, segment, rename = evidence.detection, evidence.segment, renames_of(settings)
    label = rename.get(name, name) if name else None
    regime, yes = regime_of(detection), evidence.yes_by_name.get(name or "")
    weights = weights_for("labels", regime, settings)
    features = evidence.features(name, yes, agreeing) if name else {}
    confidence = weights.probability(features) if name else 0.0
    # A small VLM is not asked about a detector's own classes.
    is_unverified = yes is None and (regime == "open" or name in evidence.yes_by_name)
    at_best = weights.probability(evidence.features(name, 1.0, agreeing)) if name and regime == "open" else 0
    kind = "thing" if name in listed else kind_of(label)
    failed_checks = {
        "no_name": name is None,
        "blocked": bool({name, label} & set(map(names.canonical, settings.block))),
        "robot_or_hand": kind in ("robot", "hand"),
        "background": kind == "ignore",
        # A small VLM also reads out brand names, and rambles.
        "unknown_name": name not in {*rename, *listed}
        and (name in names.VAGUE or name not in names.THINGS | evidence.expected),
        "low_confidence": max(confidence, at_best) < weights.threshold,
        "poor_mask": segment.mask is None
        or segment.score < min_mask_score(regime, settings)
        or iou(detection.box, segment.box) < MIN_REFINED_IOU,
        "too_small": min(segment.box[2] - segment.box[0], segment.box[3] - segment.box[1]) < MIN_SIDE_PX,
        "unverified": is_unverified,
        "verifier_doubts": confidence < weights.threshold,
    }
    failures = [reason for reason, failed in failed_checks.items() if failed]
    raw_names = [names.canonical(raw) for raw in (detection.name, *map(_hint, evidence.concepts)) if raw]
    judged = SceneObject(
        object_id=detection.object_id,
        frame_id=detection.frame_id,
        label=label,
        box=segment.box,
        mask=segment.mask,
        score=confidence,
        kept=not failures,
        drop_reason=next(iter(failures), None),
        kind=kind,
        other_names=tuple(sorted({rename.get(raw, raw) for raw in raw_names} - {label or ""})),
    )
    return Candidate(judged, regime, features, all(reason in _DOUBTS for reason in failures))


def _hint(concept: Concept) -> str:
    """A small VLM mumbles "food" at any shadow, which must not make every shadow a rival to the banana."""
    is_mumbled = names.canonical(concept.name) in names.VAGUE and concept.score < MIN_SCORE_TO_RENAME
    return "object" if is_mumbled else concept.name


def _choose_name(evidence: Evidence) -> str | None:
    concept = best_concept(evidence.segment.box, evidence.concepts)
    detected = evidence.detection.name
    raw = concept.name if concept and (detected is None or concept.score >= MIN_SCORE_TO_RENAME) else detected
    return (raw and names.canonical(raw)) or None

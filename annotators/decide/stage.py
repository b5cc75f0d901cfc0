"""From the models' raw scores to labels. It runs no model, so a changed threshold takes seconds."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace

from groundmill import names
from groundmill.annotators.decide.confidence import detector_class, min_mask_score, shipped_calibrations, weights_for
from groundmill.annotators.decide.coverage import episode_coverage
from groundmill.annotators.decide.evidence import Evidence, Features, Sighting, evidence_in
from groundmill.annotators.decide.naming import is_a_usable_name, kind_of, renames_of
from groundmill.annotators.decide.overlaps import PART_SHARE, drop_borrowed_names, mark_look_alikes, settle_overlaps
from groundmill.annotators.decide.rejections import apply_rejections, identity_of
from groundmill.annotators.decide.reviewed_stage import ReviewedStage
from groundmill.annotators.decide.reviews import apply_reviews
from groundmill.annotators.motion.to_labels import apply_motion
from groundmill.annotators.motion.tracks import agreement
from groundmill.annotators.segment.tool_pieces import join_tool_pieces
from groundmill.annotators.stage import KeyFunction
from groundmill.errors import GroundmillError
from groundmill.imaging import masks
from groundmill.names.lexicon import common_objects
from groundmill.records.geometry import iou
from groundmill.records.labels import EpisodeLabels, SceneObject
from groundmill.records.review import Review
from groundmill.scoring.ambiguity import NO_RIVAL_REASONS
from groundmill.settings.schema import DecideSettings
from groundmill.util.hashing import digest

# Below this, the mask is of something else than the detector meant.
MIN_REFINED_IOU = 0.4
MIN_SIDE_PX = 6
MIN_VISIBLE_SHARE = 0.4  # of its smallest boxed mask, for a sighting that the detector did not box
MIN_FRAMES_TO_CONFIRM = 4
MIN_YES = 0.5
FIRM_NO = 0.2  # under this, a trusted verifier has cleared the region of that name
RECOGNISED_SHARE = 0.85
UNLIKELY_CONFIDENCE = 0.15
MIN_MOTION_SCORE = 0.6  # unless the user has set a threshold, or calibrated one
_DOUBTS = ("low_confidence", "verifier_doubts", "unlikely", "within_a_better_box")


@dataclass(frozen=True)
class Candidate:
    """A sighting with its verdict before overlaps are settled, and the evidence behind its confidence."""

    judged: SceneObject
    track: Evidence
    features: Features
    passes_the_rest: bool  # every check but that of its confidence


class Decide(ReviewedStage):
    name = "decide"
    version = 4
    reads = (
        *("frames", "dropped_frames", "gripper_events", "arm_paths", "vocabulary", "searches", "detections"),
        *("segments", "concepts", "verdicts", "links", "movements", "robot_regions", "carried_paths"),
    )
    writes = ("objects", "coverage", "contacts", "roles", "tracks", "image_paths")
    fatal_errors = (GroundmillError,)  # it reads no file, so the settings are at fault

    def key_function(self, dataset: str) -> KeyFunction:
        """It takes the episode's name too, since that episode's reviews are part of the key."""
        identity = decide_identity(self._settings[dataset])

        def key(before: str, episode: str) -> str:
            reviews = [astuple(review) for review in self.reviews.get((dataset, episode), ())]
            return digest(identity, reviews, before, *identity_of(self.rejections.get((dataset, episode), ())))

        return key

    def credited_models(self, labels: EpisodeLabels) -> tuple[str, ...]:
        return labels.models

    def annotate(self, labels: EpisodeLabels) -> None:
        decide(labels, self._settings[labels.dataset], self.reviews.get((labels.dataset, labels.episode), ()))
        apply_rejections(labels, self.rejections.get((labels.dataset, labels.episode), ()))


def decide_identity(settings: DecideSettings) -> str:
    words = names.LEXICON_HASH, common_objects().broader, sorted(common_objects().parts)
    shipped = [each.model_dump() for each in shipped_calibrations() if each]
    return digest(Decide.name, Decide.version, words, shipped, settings.model_dump())


def decide(labels: EpisodeLabels, settings: DecideSettings, reviews: Sequence[Review] = ()) -> None:
    found, rename = list(candidates(labels, settings)), renames_of(settings)
    labels.objects = []
    for frame in labels.frames:
        own = [each for each in found if each.judged.frame_id == frame.frame_id]
        # Where the whole vocabulary was ranked for a region, its name is its own and no look-alike needs guessing.
        ranked = {each.judged.object_id: each.track.detection.score for each in own if each.track.ranked_by}
        detected_as = {each.judged.object_id: names.canonical(each.track.detection.name or "") for each in own}
        objects = settle_overlaps(join_tool_pieces([each.judged for each in own]), detected_as, ranked)
        objects = drop_borrowed_names(objects, detected_as, ranked)
        labels.objects += mark_look_alikes(objects, [each for _, each in labels.segmented(frame)], ranked)
    tracks = {each.judged.object_id: each.track for each in found}
    labels.objects = _without_one_offs(labels, tracks, rename)
    _add_motion_evidence(labels, tracks, settings, rename)
    labels.coverage = episode_coverage(labels, tracks, rename, settings)
    apply_reviews(labels, reviews)


def _add_motion_evidence(
    labels: EpisodeLabels, tracks: Mapping[str, Evidence], settings: DecideSettings, rename: dict[str, str]
) -> None:
    """The user's lists and threshold hold for the labels that it makes, too, and so does a trusted verifier's no."""
    was_kept = {(each.object_id, each.label) for each in labels.objects if each.kept}
    apply_motion(labels)
    blocked = set(map(names.canonical, settings.block))
    has_own_threshold = settings.calibration or settings.min_confidence is not None
    for index, each in enumerate(labels.objects):
        if each.kept and each.label and (each.object_id, each.label) not in was_kept:
            label, track = rename.get(each.label, each.label), tracks[each.object_id]
            threshold = weights_for("labels", track, settings).threshold if has_own_threshold else MIN_MOTION_SCORE
            checks = {
                "blocked": bool({each.label, label} & blocked),
                "verifier_rejects": _trusted_yes(track, each.label, 1.0) < FIRM_NO,
                "low_confidence": each.score < threshold,
            }
            reason = next((reason for reason, failed in checks.items() if failed), None)
            labels.objects[index] = replace(each, label=label, kept=reason is None, drop_reason=reason)


def _without_one_offs(
    labels: EpisodeLabels, tracks: Mapping[str, Evidence], rename: dict[str, str]
) -> list[SceneObject]:
    """A real object is seen again. A name that only one crop of an episode suggests is usually the robot's forearm."""
    expected = {rename.get(name, name) for term in labels.vocabulary for name in [names.canonical(term.name)]}
    shown = {(each.label, each.frame_id) for each in labels.objects if each.kept}
    frames_showing = Counter(label for label, _ in shown)

    def is_one_off(each: SceneObject) -> bool:
        if not each.kept or frames_showing[each.label] > 1 or len(labels.frames) < MIN_FRAMES_TO_CONFIRM:
            return False
        detected = names.canonical(tracks[each.object_id].detection.name or "")
        is_backed = each.label in expected or names.interchangeable(rename.get(detected, detected), each.label or "")
        return not (is_backed or tracks[each.object_id].ranked_by)

    return [replace(each, kept=False, drop_reason="seen_once") if is_one_off(each) else each for each in labels.objects]


def candidates(labels: EpisodeLabels, settings: DecideSettings) -> Iterator[Candidate]:
    chosen = {track: _choose_name(track) for track in evidence_in(labels)}
    named = {each.segment.object_id: name for track, name in chosen.items() for each in track.sightings if name}
    agreements = agreement(labels, named)
    for track, name in chosen.items():
        yield from _judge(track, name, agreements.get(track.detection.object_id, (0.0, 0.0)), settings)


def _trusted_yes(track: Evidence, name: str | None, otherwise: float) -> float:
    verdict = track.verdicts.get(name or "")
    return verdict.confidence if verdict and verdict.is_trusted and verdict.confidence is not None else otherwise


def _choose_name(track: Evidence) -> str | None:
    """The likelier name, unless a trusted verifier clearly prefers the other: it says yes to both cup and mug."""
    return max(track.candidate_names(), key=lambda name: round(_trusted_yes(track, name, 0.0) * 4), default=None)


def _judge(
    track: Evidence, name: str | None, agreeing: tuple[float, float], settings: DecideSettings
) -> Iterator[Candidate]:
    """The name and the confidence are the track's. Each sighting can still fail on its own mask."""
    rename, weights = renames_of(settings), weights_for("labels", track, settings)
    label, verdict = rename.get(name, name) if name else None, track.verdicts.get(name or "")
    features = track.features(name, verdict.confidence if verdict else None, agreeing) if name else {}
    confidence = weights.probability(features) if name and not track.was_passed_over else 0.0
    at_best = weights.probability(track.features(name, 1.0, agreeing)) if name and verdict else confidence
    kind = "thing" if name in track.listed else kind_of(label)
    is_vouched_for = name in {*rename, *track.listed} or track.ranked_by or _trusted_yes(track, name, 0.0) >= MIN_YES
    cleared = {each for each in track.verdicts if _trusted_yes(track, each, 1.0) < FIRM_NO}
    is_unasked_for = track.regime == "ranked" and name not in track.expected | track.listed
    name_checks = {
        "no_name": name is None,
        "blocked": bool({name, label} & set(map(names.canonical, settings.block))),
        "robot_or_hand": kind in ("robot", "hand"),
        "background": kind == "ignore",
        # A small VLM also reads out brand names, and rambles.
        "unknown_name": not (is_vouched_for or is_a_usable_name(name or "", track.expected)),
        "verifier_rejects": name in cleared,
        "unlikely": confidence < weights.threshold and _is_unlikely(track, name, confidence),
        "part_of_something": is_unasked_for and name in common_objects().parts,
        # A stove's knob looks just like a ball.
        "within_a_better_box": is_unasked_for and _is_weak(track) and features["inside_better"] >= PART_SHARE,
        "low_confidence": max(confidence, at_best) < weights.threshold,
    }
    verdict_checks = {
        # Fitted weights know what a name is worth unverified, if the verifier was not asked.
        "unverified": verdict.confidence is None if verdict else not weights.is_fitted,
        "verifier_doubts": confidence < weights.threshold or _trusted_yes(track, name, 1.0) < MIN_YES,
    }
    other_names = {rename.get(each, each) for each in track.other_names() - cleared} - {label or ""}
    for each in track.sightings:
        checks = name_checks | _mask_checks(each, track, settings) | verdict_checks
        checks["names_disagree"] = _is_another_object(each, track, name)
        failures = [reason for reason, failed in checks.items() if failed]
        is_hidden_rival = checks["hidden"] and failures[0] not in NO_RIVAL_REASONS
        judged = SceneObject(
            object_id=each.segment.object_id,
            frame_id=each.frame.frame_id,
            label=label,
            box=each.segment.box,
            mask=each.segment.mask,
            score=confidence,
            kept=not failures,
            drop_reason="hidden" if is_hidden_rival else next(iter(failures), None),
            kind=kind,
            other_names=() if failures[:1] == ["unlikely"] else tuple(sorted(other_names)),
        )
        yield Candidate(judged, track, features, all(reason in _DOUBTS for reason in failures))


def _is_unlikely(track: Evidence, name: str | None, confidence: float) -> bool:
    """A weak box for which no other model speaks, or one that both have looked at and next to ruled out."""
    if track.regime == "ranked" and confidence < UNLIKELY_CONFIDENCE:
        return True
    is_recognised = bool(track.ranked_by) and track.share_of(name or "") >= RECOGNISED_SHARE
    return _is_weak(track) and not is_recognised and _trusted_yes(track, name, 0.0) < MIN_YES


def _is_weak(track: Evidence) -> bool:
    return track.detection.score < detector_class(track.detector).rival_floor and not track.detection.second_score


def _is_another_object(sighting: Sighting, track: Evidence, name: str | None) -> bool:
    """The tracker went to a box somewhere else, which the detector takes for nothing of the kind."""
    detected_as = {each.name for each in sighting.detection.names} if sighting.detection else set()
    if not detected_as or iou(sighting.segment.box, track.anchor.segment.box) > 0.5:
        return False
    return not {name, track.detection.name} & detected_as


def _mask_checks(sighting: Sighting, track: Evidence, settings: DecideSettings) -> dict[str, bool]:
    segment = sighting.segment
    detection = track.detection if segment.sighting == "unchanged" else sighting.detection
    visible_px = masks.area_px(segment.mask) if segment.mask else 0
    is_mostly_hidden = segment.sighting == "followed" and visible_px < MIN_VISIBLE_SHARE * track.smallest_boxed_px
    return {
        "hidden": segment.sighting == "hidden" or is_mostly_hidden,
        "poor_mask": segment.mask is None
        or segment.score < min_mask_score(track, settings)
        or (detection is not None and iou(detection.box, segment.box) < MIN_REFINED_IOU),
        "too_small": min(segment.box[2] - segment.box[0], segment.box[3] - segment.box[1]) < MIN_SIDE_PX,
    }

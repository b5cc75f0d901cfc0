"""For which names a frame's labels are complete, and which names are absent from it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from groundmill import names
from groundmill.annotators.decide.confidence import detector_class, set_features, weights_for
from groundmill.annotators.decide.evidence import Evidence, Features
from groundmill.annotators.decide.naming import MIN_CONCEPT_IOU
from groundmill.annotators.interfaces import SCORE_FLOOR
from groundmill.records.geometry import area, edges_touched, iou, share_inside
from groundmill.records.labels import Coverage, EpisodeLabels, Frame, SceneObject
from groundmill.scoring.ambiguity import NO_RIVAL_REASONS, hints_of, instances_of, is_piece_of_its_parent, rivals_of
from groundmill.settings.schema import DecideSettings

# A label this sure rules out the object's being something merely similar: this apple is no orange.
SURE = 0.85
SIMILAR_AREA_RATIO = 2.0
MIN_OBJECT_SHARE = 0.003  # of the image
HAND_HELD_SHARES = (0.002, 0.05)
MAX_UNIDENTIFIED = 7  # a bare table has a few, in its fittings and the robot's joints


@dataclass(frozen=True)
class CandidateSet:
    """A name's labels in a frame, which no rule doubts to be all of them."""

    frame_id: str
    name: str
    track: Evidence  # of one of them
    features: Features


def episode_coverage(
    labels: EpisodeLabels, tracks: Mapping[str, Evidence], rename: dict[str, str], settings: DecideSettings
) -> list[Coverage]:
    """`tracks` has each object's evidence, by its id."""
    coverage = []
    for each in candidate_sets(labels, tracks, rename):
        weights = weights_for("sets", each.track, settings)
        if (confidence := weights.probability(each.features)) >= weights.threshold:
            coverage.append(Coverage(each.frame_id, (each.name,), "complete", confidence))
    absent = _absent_names(labels, rename)
    # Only where the detector looked: a drawer may be opened and shut again between those frames.
    searched = {each.frame_id for each in labels.searches or labels.detections}
    for frame in (frame for frame in labels.frames if absent and frame.frame_id in searched):
        objects = [each for each in labels.objects if each.frame_id == frame.frame_id]
        # Where nothing at all was recognised, or much was not, finding no banana says little.
        scores = [each.score for each in objects if each.kept]
        is_cluttered = sum(_is_unidentified(each, tracks[each.object_id], frame) for each in objects) > MAX_UNIDENTIFIED
        if scores and not is_cluttered and not _unseen_areas_px(objects, frame):
            coverage.append(Coverage(frame.frame_id, absent, "absent", min(scores)))
    return coverage


def candidate_sets(
    labels: EpisodeLabels, tracks: Mapping[str, Evidence], rename: dict[str, str]
) -> Iterator[CandidateSet]:
    counts = Counter((each.frame_id, each.label) for each in labels.objects if each.kept and each.label)
    most_seen: Counter[str | None] = Counter()
    for (_, label), count in counts.items():
        most_seen[label] = max(most_seen[label], count)
    for frame in labels.frames:
        objects = [each for each in labels.objects if each.frame_id == frame.frame_id]
        unseen_px = _unseen_areas_px(objects, frame)
        for name in sorted({each.label for each in objects if each.kept and each.label and each.kind == "thing"}):
            instances = instances_of(name, objects)
            sizes_px = [area(each.box) for each in instances]
            if any(max(a, b) <= SIMILAR_AREA_RATIO * min(a, b) for a in sizes_px for b in unseen_px):
                continue
            # Fewer than another frame of the episode shows: one is hidden, or was missed.
            if len(instances) == most_seen[name] and not _in_doubt(name, frame, objects, labels, rename):
                features = set_features(instances, objects, frame)
                yield CandidateSet(frame.frame_id, name, tracks[instances[0].object_id], features)


def _is_unidentified(each: SceneObject, track: Evidence, frame: Frame) -> bool:
    """A region of a hand-held object's size, for which ranking the vocabulary settled nothing."""
    is_open = each.kind == "thing" and each.drop_reason in ("unlikely", "low_confidence", "verifier_doubts")
    share = area(each.box) / (frame.width * frame.height)
    return is_open and track.regime == "ranked" and HAND_HELD_SHARES[0] < share < HAND_HELD_SHARES[1]


def _unseen_areas_px(objects: list[SceneObject], frame: Frame) -> list[float]:
    return [area(each.box) for each in objects if _was_never_looked_at(each, frame)]


def _was_never_looked_at(each: SceneObject, frame: Frame) -> bool:
    """A region that could be a whole object, and for which no model offered any name at all."""
    is_inside = not edges_touched(each.box, frame.size)
    is_sizeable = area(each.box) >= MIN_OBJECT_SHARE * frame.width * frame.height
    return each.drop_reason == "no_name" and not each.other_names and is_inside and is_sizeable


def _in_doubt(
    name: str, frame: Frame, objects: list[SceneObject], labels: EpisodeLabels, rename: dict[str, str]
) -> bool:
    """Whether there is a rival, or the recognition branch saw one where the detector has no box."""
    instances = instances_of(name, objects)
    floor = max((detector_class(each.backend).rival_floor for each in labels.searches), default=0.0)
    unboxed = [
        _renamed(concept.name, rename)
        for concept in labels.concepts_in(frame)
        if concept.score >= max(SCORE_FLOOR, floor)
        and not concept.ranked_by
        and all(iou(concept.box, each.box) < MIN_CONCEPT_IOU for each in objects)
        and all(share_inside(concept.box, each.box) < 0.9 for each in instances)
    ]
    return bool(rivals_of(name, objects)) or any(names.interchangeable(name, other) for other in unboxed)


def _absent_names(labels: EpisodeLabels, rename: dict[str, str]) -> tuple[str, ...]:
    """Names that the detector looked for in every camera, and that nothing in the whole episode hints at."""
    expected = {_renamed(term.name, rename) for term in labels.vocabulary if term.is_expected}
    sure = {each.label for each in labels.objects if each.label and each.kept and each.score >= SURE}
    if not all(map(names.is_known, expected | sure)):
        return ()  # an object that the lexicon does not know could be anything's synonym
    doubtful = {
        each.label
        for each in labels.objects
        if each.label and each.drop_reason not in NO_RIVAL_REASONS
        if not (each.parent_id and is_piece_of_its_parent(each, labels.objects))
    } - sure
    rejected = {each.object_id for each in labels.objects if each.drop_reason == "verifier_rejects"}
    raw = [each.name for each in labels.detections if each.object_id not in rejected]
    raw += [each.name for each in labels.concepts if not each.ranked_by or each.score >= SCORE_FLOOR]
    hinted = {hint for each in labels.objects for hint in hints_of(each)}
    mentioned = expected | hinted | {_renamed(name, rename) for name in raw if name} | set(rename)
    return tuple(
        name
        for name in sorted(_looked_for(labels))
        if not any(names.related(name, other) for other in mentioned)
        and not any(names.confusable(name, other) for other in doubtful | (expected - sure))
    )


def _looked_for(labels: EpisodeLabels) -> set[str]:
    if labels.searches:
        return set(labels.searches[0].names).intersection(*(each.names for each in labels.searches))
    # Of a lake that records no searches, only this is known.
    is_closed = any(each.mirror_score is not None for each in labels.detections)
    return {term.name for term in labels.vocabulary if is_closed}


def _renamed(raw: str, rename: dict[str, str]) -> str:
    name = names.canonical(raw)
    return rename.get(name, name)

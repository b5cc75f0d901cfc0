"""All that the models said about one object: the names that it could have, and the features that speak for each.

An object is a track. Without a tracker, each box is a track of one sighting.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from groundmill import names
from groundmill.annotators.decide.naming import best_concept, could_be_a_thing, overlapping_concepts
from groundmill.imaging import masks
from groundmill.names.lexicon import common_objects
from groundmill.records.geometry import Box, area, edges_touched, iou, share_inside
from groundmill.records.labels import Concept, Detection, EpisodeLabels, Frame, Segment, Verdict
from groundmill.settings.schema import Regime

Features = dict[str, float]

MIN_SCORE_TO_RENAME = 0.5
OTHER_VIEW_IOU, OTHER_VIEW_LIKENESS = 0.75, 0.75
# In ranking names, on the scale of the recogniser's log-probability.
DETECTOR_WEIGHT = 1.25
EXPECTED_BONUS, LISTED_BONUS = 2.5, 3.0
MIN_RIVAL_SHARE = 0.1
# Where no name has this share, and those of one kind together nearly all, the kind's name is used.
CLOSE_SHARE, BROADER_SHARE = 0.5, 0.9
# DETR must call everything one of its 80 classes, and calls a plate a mouse at 0.8. Alone, that keeps nothing.
OUT_OF_VOCABULARY_WEIGHT = 0.5
# From this score up it is rarely wrong, and a verifier's yes is enough.
CERTAIN_SCORE, CERTAIN_WEIGHT = 0.99, 0.75


def logit(probability: float) -> float:
    clipped = min(max(probability, 1e-4), 1 - 1e-4)
    return math.log(clipped / (1 - clipped))


@dataclass(frozen=True, eq=False)
class Sighting:
    frame: Frame
    detection: Detection | None
    segment: Segment
    concepts: Sequence[Concept]  # those that name it


@dataclass(frozen=True, eq=False)
class Evidence:
    sightings: Sequence[Sighting]
    anchor: Sighting  # where the detector was surest of it
    detection: Detection  # the anchor's
    detector: str | None  # the backend, unless the lake is from before that was recorded
    verdicts: dict[str, Verdict]  # by name
    expected: set[str]  # the names that the instruction or the scene's listing gives
    listed: set[str]
    neighbours: Sequence[Detection]  # the other boxes in the anchor's frame
    others_were_ranked: bool

    @functools.cached_property
    def ranked_by(self) -> str | None:
        return next((concept.ranked_by for each in self.sightings for concept in each.concepts), None)

    @property
    def was_passed_over(self) -> bool:
        """By the recogniser that its confidence rests on."""
        return not self.ranked_by and (self.others_were_ranked or not could_be_a_thing(self.detection, self.listed))

    @property
    def regime(self) -> Regime:
        if self.detection.mirror_score is not None:
            return "mirrored"
        if not self.ranked_by:
            return "open"
        return "ranked" if self.detection.second_score is None else "paired"

    @functools.cached_property
    def detections(self) -> list[Detection]:
        return [each.detection for each in self.sightings if each.detection]

    @functools.cached_property
    def smallest_boxed_px(self) -> int:
        boxed = (each.segment.mask for each in self.sightings if each.detection)
        return min((masks.area_px(mask) for mask in boxed if mask), default=0)

    def suggested_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(named.name for each in self.detections for named in each.names))

    def best_views(self) -> list[Sighting]:
        """The anchor, and the fullest view of it from another side or place."""
        others = [
            (masks.area_px(each.segment.mask), each)
            for each in self.sightings
            if each.segment.mask and each.segment.likeness >= OTHER_VIEW_LIKENESS
            if iou(each.segment.box, self.anchor.segment.box) < OTHER_VIEW_IOU
        ]
        return [self.anchor, max(others, key=lambda pair: pair[0])[1]] if others else [self.anchor]

    @functools.cached_property
    def shares(self) -> dict[str, float]:
        """Each name's share, best first, where a recogniser ranked the vocabulary."""
        views = [{c.name: math.log(max(c.score, 1e-9)) for c in each.concepts} for each in self.sightings]
        boxes = [{named.name: logit(named.score) for named in each.names} for each in self.detections]
        totals = {
            name: _mean_for(name, views)
            + DETECTOR_WEIGHT * _mean_for(name, boxes)
            + (EXPECTED_BONUS if name in self.expected else 0)
            + (LISTED_BONUS if name in self.listed | self.expected and self.listed else 0)
            for name in sorted({name for scores in (*views, *boxes) for name in scores})
        }
        odds = {name: math.exp(total - max(totals.values())) for name, total in totals.items()}
        return {name: odds[name] / sum(odds.values()) for name in sorted(odds, key=lambda name: -odds[name])}

    def candidate_names(self) -> list[str]:
        """At most two, the likelier first. Both can be verified, so that `decide` can choose without a model."""
        if self.regime == "paired":
            return [self.detection.name or ""]
        if self.regime == "ranked":
            (first, _), *rest = self.shares.items()
            broader = common_objects().broader.get(first)
            if broader and self._alike_share(first) < CLOSE_SHARE and self.share_of(broader) >= BROADER_SHARE:
                return [broader, first]
            return [first, *(name for name, share in rest[:1] if share >= MIN_RIVAL_SHARE)]
        votes: dict[str, float] = defaultdict(float)
        for each in self.sightings:
            if concept := best_concept(each.segment.box, each.concepts):
                votes[names.canonical(concept.name)] += 2 if concept.score >= MIN_SCORE_TO_RENAME else concept.score / 4
            if each.detection and each.detection.name:
                votes[names.canonical(each.detection.name)] += 1
        return [name for name in sorted(votes, key=lambda name: -votes[name]) if name][:2]

    def other_names(self) -> set[str]:
        """What else it may be."""
        if self.regime in ("ranked", "paired"):
            return {name for name, share in self.shares.items() if share >= MIN_RIVAL_SHARE}
        concepts = (concept for each in self.sightings for concept in each.concepts)
        return {names.canonical(raw) for raw in (*(d.name for d in self.detections), *map(_hint, concepts)) if raw}

    def share_of(self, name: str) -> float:
        broader = common_objects().broader
        return sum(share for other, share in self.shares.items() if name in (other, broader.get(other)))

    def _alike_share(self, name: str) -> float:
        return sum(share for other, share in self.shares.items() if names.interchangeable(other, name))

    def features(self, name: str, yes: float | None, agreement: tuple[float, float] = (0.0, 0.0)) -> Features:
        """`agreement` is the share of other keyframes, and of other cameras, that give a linked object this name."""
        detection, segment, size = self.detection, self.anchor.segment, self.anchor.frame.size
        twins = [other for other in self.neighbours if other.name and other.name == detection.name]
        overlaps = (
            max(share_inside(detection.box, t.box), share_inside(t.box, detection.box)) * t.score for t in twins
        )
        shared = {
            "verdict": 0.0 if yes is None else 2 * yes - 1,
            "expected": float(self._is_expected(name)),
            "mask_score": segment.score,
            "mask_iou": iou(detection.box, segment.box),
            "size": math.log(max(area(segment.box), 1) / (size[0] * size[1])),
            "cut_off": float(edges_touched(segment.box, size) > 0),
            "twins": math.log1p(sum(twin.score for twin in twins)),
            "twin_overlap": max(overlaps, default=0.0),
        }
        is_ranked = self.regime in ("ranked", "paired")
        return shared | (self._ranked_features(name) if is_ranked else self._named_features(name, yes, agreement))

    def _ranked_features(self, name: str) -> Features:
        detection, broader = self.detection, common_objects().broader
        own = [named.score for named in detection.names if name in (named.name, broader.get(named.name))]
        views = [each.concepts for each in self.sightings if each.concepts]
        recognised = sum(c.score for view in views for c in view if name in (c.name, broader.get(c.name))) / len(views)
        better = [other.box for other in self.neighbours if other.score > detection.score]
        features = {
            "support": logit(self.share_of(name) * detection.score**0.5),
            "detected": logit(detection.score),
            "detected_as": logit(max(own, default=min((named.score for named in detection.names), default=0.0))),
            "recognised": logit(recognised),
            "share": logit(self.share_of(name)),
            "alike_share": logit(self._alike_share(name)),
            "listed": float(name in self.listed) if self.listed else 0.5,
            "inside_better": max((share_inside(detection.box, box) for box in better), default=0.0),
            "around_better": max((share_inside(box, detection.box) for box in better), default=0.0),
        }
        return features | ({} if detection.second_score is None else {"second_score": logit(detection.second_score)})

    def _named_features(self, name: str, yes: float | None, agreement: tuple[float, float]) -> Features:
        detection = self.detection
        own = [d.score for d in self.detections if d.name and names.interchangeable(names.canonical(d.name), name)]
        detected, recognised = max(own, default=0.0), self._recognised(name)
        concepts = (concept for each in self.sightings for concept in each.concepts)
        others = (c.score for c in concepts if not names.interchangeable(names.canonical(c.name), name))
        return {
            # The chance that the detector or the recogniser is right, taking them as independent.
            "support": logit(1 - (1 - detected) * (1 - recognised)),
            # A small verifier's "no" is wrong half the time, so it halves the prior and does not zero it.
            "prior": logit(self._closed_set_support(name, detected, recognised) * (1 + (yes or 0.0)) / 2),
            "detected": logit(detected) if own else 0.0,
            "mirror_score": logit(detection.mirror_score) if own and detection.mirror_score else 0.0,
            "mirror_iou": detection.mirror_iou or 0.0,
            "recognised": recognised,
            "other_name": max(others, default=0.0),
            "verified": yes or 0.0,
            "other_keyframes": agreement[0],
            "other_cameras": agreement[1],
        }

    def _is_expected(self, name: str) -> bool:
        return any(_backs(each, name) for each in self.expected)

    def _recognised(self, name: str) -> float:
        """One reply splits its probability between words for one object: "pan" 0.46 and "pot" 0.13."""
        by_reply: dict[tuple[str, Box], float] = defaultdict(float)
        for concept in (concept for each in self.sightings for concept in each.concepts):
            if _backs(names.canonical(concept.name), name):
                by_reply[concept.frame_id, concept.box] += concept.score
        return min(1.0, max(by_reply.values(), default=0.0))

    def _closed_set_support(self, name: str, detected: float, recognised: float) -> float:
        """For a detector that names everything from its own few classes."""
        if self._is_expected(name):
            recognised = math.sqrt(recognised)
        else:
            detected *= CERTAIN_WEIGHT if detected >= CERTAIN_SCORE else OUT_OF_VOCABULARY_WEIGHT
        return 1 - (1 - detected) * (1 - recognised)


def _backs(said: str, name: str) -> bool:
    """The instruction's "cloth" backs a "towel"."""
    return said == name or (said not in names.VAGUE and names.interchangeable(said, name))


def _mean_for(name: str, score_lists: Sequence[dict[str, float]]) -> float:
    """Only a list's best are stored, so a name that it lacks scores a little under its last."""
    scores = [each.get(name, min(each.values()) - 0.5) for each in score_lists if each]
    return sum(scores) / max(len(scores), 1)


def _hint(concept: Concept) -> str:
    """A small VLM mumbles "food" at any shadow, which must not make every shadow a rival to the banana."""
    is_mumbled = names.canonical(concept.name) in names.VAGUE and concept.score < MIN_SCORE_TO_RENAME
    return "object" if is_mumbled else concept.name


def evidence_in(labels: EpisodeLabels) -> list[Evidence]:
    tracks: dict[str, list[Sighting]] = defaultdict(list)
    boxes, verdicts = {}, defaultdict(list)
    for frame in labels.frames:
        boxes[frame.frame_id], concepts = labels.detections_in(frame), labels.concepts_in(frame)
        for detection, segment in labels.segmented(frame):
            own = overlapping_concepts(segment.box, concepts) if segment.sighting != "hidden" else []
            tracks[segment.track_id or segment.object_id].append(Sighting(frame, detection, segment, own))
    for verdict in labels.verdicts:
        verdicts[verdict.object_id].append(verdict)
    detectors = {search.frame_id: search.backend for search in labels.searches}
    found, is_ranked = [], any(each.ranked_by for each in labels.concepts)
    for track_id, sightings in tracks.items():
        anchor = next(each for each in sightings if each.segment.object_id == track_id)
        frame, terms = anchor.frame, labels.terms(anchor.frame.camera)
        assert anchor.detection
        detection, detector = anchor.detection, detectors.get(frame.frame_id)
        by_name = {names.canonical(verdict.name): verdict for verdict in verdicts[track_id]}
        expected = {names.canonical(term.name) for term in terms if term.is_expected}
        listed = {term.name for term in terms if term.source == "list"}
        neighbours = [other for other in boxes[frame.frame_id] if other is not detection]
        found.append(Evidence(sightings, anchor, detection, detector, by_name, expected, listed, neighbours, is_ranked))
    return found

"""The stages between keyframes and `decide`. Each runs its backend over one episode and fills in its own table."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageOps

from groundmill import masks, names
from groundmill.annotators.crops import crop_of
from groundmill.annotators.instruction_nouns import instruction_nouns
from groundmill.annotators.interfaces import Detector, Found, Lister, Recogniser, Region, Segmenter, Verifier
from groundmill.annotators.naming import candidate_names
from groundmill.annotators.overlaps import PART_SHARE
from groundmill.annotators.unchanged import FirstSightings
from groundmill.geometry import Size, area, edges_touched, iou
from groundmill.hashing import digest
from groundmill.records import Concept, Detection, EpisodeLabels, Frame, Rle, Segment, Term, Verdict

SAME_THING_IOU = 0.7
# Proposals that touch the picture's edge are mostly scraps of wall, table and robot.
EDGE_RANK_FACTOR = 0.85


def list_vocabulary(labels: EpisodeLabels, lister: Lister | None) -> None:
    nouns = [noun for frame in labels.frames for noun in instruction_nouns(frame.instruction)]
    terms: dict[tuple[str, str], Term] = {}
    for camera in dict.fromkeys(frame.camera for frame in labels.frames):
        listed = lister.list_objects([frame for frame in labels.frames if frame.camera == camera]) if lister else []
        instructed = [Term(camera, name, appearance, "instruction") for name, appearance in nouns]
        wanted = [Term(camera, names.canonical(name), "", "list") for name in labels.listed_names]
        for term in (*instructed, *listed, *wanted):
            if term.name:
                terms.setdefault((camera, term.name), term)
    labels.vocabulary = list(terms.values())


def detect(labels: EpisodeLabels, detector: Detector, proposer: Detector | None, max_boxes: int, key: str) -> None:
    """Stores each frame's boxes with the most promising first. `key` makes ids last for this result only."""
    labels.detections = []
    for frame in labels.frames:
        picture, terms = frame.picture(), labels.terms(frame.camera)
        named = [found for found in detector.detect(picture, terms) if area(found.box) > 0]
        # Where the detector knows every name that is wanted, nameless proposals could only find unwanted things.
        is_closed = any(term.source == "list" for term in terms) and _knows_all(detector, terms)
        ranked = _merge(named, proposer.detect(picture, terms) if proposer and not is_closed else [], frame.size)
        mirrored = detector.detect(ImageOps.mirror(picture), terms) if is_closed else None
        labels.detections += [
            Detection(
                digest(key, frame.frame_id, rank),
                frame.frame_id,
                found.box,
                found.name,
                found.score,
                *(() if mirrored is None else _mirror_twin(found, mirrored, frame.width)),
            )
            for rank, found in enumerate(ranked[:max_boxes])
        ]


def _knows_all(detector: Detector, terms: Sequence[Term]) -> bool:
    return {term.name for term in terms} <= set(map(names.canonical, getattr(detector, "class_names", ())))


def _mirror_twin(found: Found, mirrored: Sequence[Found], width: int) -> tuple[float, float]:
    """The score and IoU of the box that best repeats it. A box that a detector imagined moves or vanishes."""
    twins = [
        (other.score, iou(found.box, (width - other.box[2], other.box[1], width - other.box[0], other.box[3])))
        for other in mirrored
        if other.name == found.name
    ]
    return max((twin for twin in twins if twin[1] > 0), key=lambda twin: twin[1], default=(0.0, 0.0))


def _merge(named: Sequence[Found], proposals: Sequence[Found], size: Size) -> list[Found]:
    ranks = {found: found.score for found in named}
    for proposal in proposals:
        edges = edges_touched(proposal.box, size)
        same = next((found for found in named if iou(found.box, proposal.box) > SAME_THING_IOU), proposal)
        ranks[same] = max(ranks.get(same, 0.0), proposal.score * EDGE_RANK_FACTOR**edges)
    return sorted(ranks, key=lambda found: -ranks[found])


def segment(labels: EpisodeLabels, segmenter: Segmenter) -> None:
    labels.segments = []
    for frame in labels.frames:
        if not (detections := labels.detections_in(frame)):
            continue
        picture = frame.picture()
        pixels = np.asarray(picture)
        results = segmenter.segment(picture, [detection.box for detection in detections])
        for detection, (raw_mask, score) in zip(detections, results, strict=True):
            mask = masks.without_specks(raw_mask)
            if not mask.any() or not math.isfinite(score):
                labels.segments.append(Segment(detection.object_id, detection.box, None, 0.0))
                continue
            rle = masks.encode(mask)
            red, green, blue = (int(value) for value in np.median(pixels[mask], axis=0))
            labels.segments.append(
                Segment(detection.object_id, masks.bounding_box(rle), rle, score, (red, green, blue))
            )


def recognise(labels: EpisodeLabels, recogniser: Recogniser, *, is_weak: bool = False) -> None:
    labels.concepts, sightings = [], FirstSightings()
    for frame in labels.frames:
        picture = frame.picture()
        region_of = _regions(labels, frame, picture, sightings)
        regions = [region_of(each) for each in _worth_naming_first(_worth_asking(labels, frame, is_weak))]
        found = recogniser.recognise(picture, labels.terms(frame.camera), regions)
        labels.concepts += [Concept(frame.frame_id, each.box, each.name, each.score) for each in found if each.name]


def _worth_asking(labels: EpisodeLabels, frame: Frame, is_weak: bool) -> list[tuple[Detection, Segment]]:
    """On a detector's own classes a weak VLM adds nothing to its score, and costs ten times as much."""
    return [pair for pair in labels.segmented(frame) if not is_weak or pair[0].mirror_score is None]


def _worth_naming_first(segmented: Sequence[tuple[Detection, Segment]]) -> list[Segment]:
    """A crop namer stops after a few boxes, so the table and pieces of things that have a name go last."""
    table_ids = {each.object_id for found, each in segmented if names.canonical(found.name or "") in names.BACKGROUND}
    wholes = [each.mask for found, each in segmented if found.name and each.mask and each.object_id not in table_ids]

    def goes_last(found: Detection, mask: Rle) -> bool:
        is_piece = found.name is None and any(masks.share_inside(mask, whole) >= PART_SHARE for whole in wholes)
        return is_piece or found.object_id in table_ids

    ranked = [(goes_last(found, each.mask), each) for found, each in segmented if each.mask]
    return [each for _, each in sorted(ranked, key=lambda pair: pair[0])]


def verify(labels: EpisodeLabels, verifier: Verifier, *, is_weak: bool = False) -> None:
    object_ids, claims, sightings = [], [], FirstSightings()
    for frame in labels.frames:
        region_of, concepts = _regions(labels, frame, frame.picture(), sightings), labels.concepts_in(frame)
        for detection, each in _worth_asking(labels, frame, is_weak):
            if candidates := candidate_names(detection, each.box, concepts):
                region = region_of(each)
                object_ids += [each.object_id] * len(candidates)
                claims += [(region, name) for name in candidates]
    labels.verdicts = [
        Verdict(object_id, name, confidence, reply)
        for object_id, (_, name), (confidence, reply) in zip(object_ids, claims, verifier.verify(claims), strict=True)
    ]


def _regions(
    labels: EpisodeLabels, frame: Frame, picture: Image.Image, sightings: FirstSightings
) -> Callable[[Segment], Region]:
    neighbours = labels.segmented(frame)
    return lambda each: sightings.of(Region(each.box, crop_of(picture, each, neighbours)), frame.camera)

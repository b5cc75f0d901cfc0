"""The model stages but `segment`. Each runs its backend over one episode and fills in its own tables."""

import functools
import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from groundmill import names
from groundmill.annotators.backends.sam import SamProposer
from groundmill.annotators.crops import crop_of
from groundmill.annotators.decide.confidence import verdict_matters
from groundmill.annotators.decide.evidence import Evidence, Sighting, evidence_in
from groundmill.annotators.decide.naming import could_be_a_thing, kind_of
from groundmill.annotators.decide.overlaps import PART_SHARE
from groundmill.annotators.interfaces import SCORE_FLOOR, Detector, Found, Lister, Recogniser, Region, Verifier
from groundmill.annotators.motion.thumbnails import Viewpoint, shrink, small_size
from groundmill.annotators.unchanged import FirstSightings
from groundmill.annotators.vocabulary import instruction_nouns
from groundmill.imaging import masks
from groundmill.records.geometry import Size, area, edges_touched, iou
from groundmill.records.labels import Concept, Detection, EpisodeLabels, Frame, Search, Term, Verdict
from groundmill.util.hashing import digest

SAME_THING_IOU = 0.7
# Proposals that touch the image's edge are mostly scraps of wall, table and robot.
EDGE_RANK_FACTOR = 0.85
MAX_SAME_VIEW_SHIFT = 0.1  # of the image's side


def list_vocabulary(labels: EpisodeLabels, lister: Lister) -> None:
    """A name stands once for each of its appearances."""
    nouns = [noun for frame in labels.frames for noun in instruction_nouns(frame.instruction)]
    probes = random.Random(labels.episode).sample(names.CAN_BE_ABSENT, lister.probes)
    terms: dict[tuple[str, str, str, bool], Term] = {}
    for camera, frames in labels.frames_by_camera().items():
        instructed = [Term(camera, name, appearance, "instruction") for name, appearance in nouns]
        wanted = [Term(camera, names.canonical(name), "", "list") for name in labels.listed_names]
        tried = [Term(camera, name, "", "probe") for name in probes]
        for term in (*instructed, *lister.list_objects(frames), *wanted, *tried):
            if term.name:
                terms.setdefault((camera, term.name, term.appearance, term.source == "list"), term)
    labels.vocabulary = list(terms.values())


def detect(labels: EpisodeLabels, detector: Detector, proposer: SamProposer | None, stride: int, key: str) -> None:
    """Stores each frame's boxes with the most promising first. `key` makes ids last for this result only."""
    labels.searches, labels.detections, settings = [], [], detector.settings
    for camera, frames in labels.frames_by_camera().items():
        terms, frames = labels.terms(camera), _frames_to_search(frames, stride)
        deniable = tuple(sorted({*names.CAN_BE_ABSENT, *(term.name for term in terms)} & {*detector.looks_for(terms)}))
        for start in range(0, len(frames), settings.batch_size):
            batch = frames[start : start + settings.batch_size]
            images = [frame.decode_image() for frame in batch]
            for frame, image, boxes in zip(batch, images, detector.detect(images, terms), strict=True):
                proposals = proposer.propose(image) if proposer and detector.wants_proposals(terms) else []
                ranked = _merge([found for found in boxes if area(found.box) > 0], proposals, frame.size)
                # A name cannot be denied where a box that counts did not fit under the cap.
                floor = max(SCORE_FLOOR, detector.rival_floor)
                is_cut = any(found.name and found.score >= floor for found in ranked[settings.max_boxes :])
                labels.searches.append(Search(frame.frame_id, settings.backend, () if is_cut else deniable))
                labels.detections += [
                    _detection(digest(key, frame.frame_id, rank), frame, found)
                    for rank, found in enumerate(ranked[: settings.max_boxes])
                ]


def _detection(object_id: str, frame: Frame, found: Found) -> Detection:
    mirror_score, mirror_iou = found.mirror or (None, None)
    return Detection(
        object_id,
        frame.frame_id,
        found.box,
        found.name,
        found.score,
        mirror_score,
        mirror_iou,
        found.names,
        found.second_score,
    )


def _frames_to_search(frames: Sequence[Frame], stride: int) -> list[Frame]:
    """The first, the last, some between, and any that shows another view than the last one searched."""
    if stride == 1 or len(frames) <= 2:
        return list(frames)
    spread = np.linspace(0, len(frames) - 1, math.ceil((len(frames) - 1) / stride) + 1).round()
    chosen: list[tuple[Frame, Viewpoint]] = []
    for position, frame in enumerate(frames):
        viewpoint = Viewpoint.of(shrink(frame.decode_image(), size := small_size(frame.size)))
        shift = None if position in spread or frame.camera_moves else chosen[-1][1].shift_of(viewpoint)
        if shift is None or max(map(abs, shift)) > MAX_SAME_VIEW_SHIFT * min(size):
            chosen.append((frame, viewpoint))
    return [frame for frame, _ in chosen]


def _merge(named: Sequence[Found], proposals: Sequence[Found], size: Size) -> list[Found]:
    ranks = {found: found.second_score or found.score for found in named}
    for proposal in proposals:
        edges = edges_touched(proposal.box, size)
        same = next((found for found in named if iou(found.box, proposal.box) > SAME_THING_IOU), proposal)
        ranks[same] = max(ranks.get(same, 0.0), proposal.score * EDGE_RANK_FACTOR**edges)
    return sorted(ranks, key=lambda found: -ranks[found])


def recognise(labels: EpisodeLabels, recogniser: Recogniser) -> None:
    """Each track is named on its best views."""
    labels.concepts, crops = [], _Crops(labels)
    views: dict[str, list[tuple[Sighting, tuple[str, ...]]]] = defaultdict(list)
    for track in evidence_in(labels):
        # On a detector's own classes a small VLM adds nothing to its score, and costs ten times as much.
        if could_be_a_thing(track.detection, track.listed) and (track.regime != "mirrored" or recogniser.is_trusted):
            for view in track.best_views():
                views[view.frame.frame_id].append((view, track.suggested_names()))
    ranked_by = recogniser.settings.backend if recogniser.ranks_names else None
    wanted = {*views, *(each.frame_id for each in labels.searches)}
    for frame in (frame for frame in labels.frames if frame.frame_id in wanted):
        suggested = dict(views[frame.frame_id]) if recogniser.reads_crops else {}
        regions = [replace(crops.of(view), suggested=suggested[view]) for view in _worth_naming_first(list(suggested))]
        labels.concepts += [
            Concept(frame.frame_id, each.box, each.name, each.score, ranked_by)
            for each in recogniser.recognise(crops.image(frame), labels.terms(frame.camera), regions)
            if each.name
        ]


def _worth_naming_first(views: Sequence[Sighting]) -> list[Sighting]:
    """A crop namer stops after a few boxes, so the table and pieces of things that have a name go last."""
    named = {each: names.canonical(each.detection.name) for each in views if each.detection and each.detection.name}
    wholes = [each.segment.mask for each, name in named.items() if each.segment.mask and kind_of(name) != "ignore"]

    def goes_last(each: Sighting) -> bool:
        if each in named or not (mask := each.segment.mask):
            return kind_of(named.get(each)) == "ignore"
        return any(masks.share_inside(mask, whole) >= PART_SHARE for whole in wholes)

    return sorted((each for each in views if each.segment.mask), key=goes_last)


def verify(labels: EpisodeLabels, verifier: Verifier) -> None:
    """Each track is verified once, on its best view."""
    labels.verdicts, crops = [], _Crops(labels)
    asked = sorted(_claims(evidence_in(labels), verifier.is_trusted), key=lambda claim: claim[0].frame.frame_index)
    replies = verifier.verify([(crops.of(view), name) for view, name in asked])
    labels.verdicts = [
        Verdict(view.segment.object_id, name, confidence, reply, verifier.is_trusted)
        for (view, name), (confidence, reply) in zip(asked, replies, strict=True)
    ]


def _claims(tracks: Sequence[Evidence], is_trusted: bool) -> Iterator[tuple[Sighting, str]]:
    """A trusted verifier is asked about every name that could win; another, only where it could change the decision."""
    for track in tracks:
        if not track.anchor.segment.mask or track.was_passed_over:
            continue
        for position, name in enumerate(track.candidate_names()):
            if is_trusted or verdict_matters(track, name, is_first=position == 0):
                yield track.anchor, name


class _Crops:
    """Makes each once, and gives a thing that lies still the very crop of its first sighting."""

    def __init__(self, labels: EpisodeLabels) -> None:
        self._first_sightings = FirstSightings()
        self._images: dict[str, Image.Image] = {}
        self._segmented = functools.cache(labels.segmented)
        self._regions: dict[str, Region] = {}

    def image(self, frame: Frame) -> Image.Image:
        if frame.frame_id not in self._images:
            self._images = {frame.frame_id: frame.decode_image()}
        return self._images[frame.frame_id]

    def of(self, view: Sighting) -> Region:
        frame, segment = view.frame, view.segment
        if segment.object_id not in self._regions:
            crop = crop_of(self.image(frame), segment, self._segmented(frame))
            self._regions[segment.object_id] = self._first_sightings.of(Region(segment.box, crop), frame.camera)
        return self._regions[segment.object_id]

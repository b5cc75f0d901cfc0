"""The `detect` stage: boxes for the vocabulary's names, and nameless proposals beside them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from groundmill import names
from groundmill.annotators.backends import backend_class
from groundmill.annotators.backends.sam import SamProposer
from groundmill.annotators.interfaces import SCORE_FLOOR, Detector, Found, Tracker
from groundmill.annotators.model_stage import ModelStage
from groundmill.annotators.motion.thumbnails import Viewpoint, shrink, small_size
from groundmill.annotators.segment.stage import Segmentation
from groundmill.annotators.stage import StageContext
from groundmill.records.geometry import Size, area, edges_touched, iou
from groundmill.records.labels import Detection, EpisodeLabels, Frame, Search
from groundmill.settings.schema import Profile
from groundmill.util.hashing import digest

SAME_OBJECT_IOU = 0.7
# Proposals that touch the image's edge are mostly scraps of wall, table and robot.
EDGE_RANK_FACTOR = 0.85
MAX_SAME_VIEW_SHIFT = 0.1  # of the image's side
_Searched = tuple[EpisodeLabels, Frame]


class Detect(ModelStage):
    name = "detect"
    reads = ("frames", "vocabulary")
    writes = ("searches", "detections")
    default_backends: ClassVar[dict[Profile, str]] = {"cpu": "owlvit", "gpu": "grounding-dino"}
    gpu_seconds = 0.07
    caps_boxes = True
    keyframe_stride = 1  # more only where a tracker carries the boxes to the keyframes between

    @classmethod
    def create(cls, context: StageContext) -> Self:
        stage, segmenter = super().create(context), Segmentation.backend_in(context.workspace.settings)
        if issubclass(backend_class(Segmentation.name, segmenter), Tracker):
            stage.keyframe_stride = getattr(stage.backend_class, "keyframe_stride", 1)
        stage.episodes_per_batch = getattr(stage.backend_class, "episodes_per_batch", 1)
        return stage

    def refinements(self) -> list[object]:
        return [*super().refinements(), self.keyframe_stride > 1 and {"stride": self.keyframe_stride}]

    def load_backend(self) -> None:
        others = dict(self.other_models)
        proposals_model = others.pop("proposals_model", None)  # the stage's, whatever the detector
        self._proposer = SamProposer(self.settings, proposals_model) if proposals_model else None
        self.backend = self.backend_class(self.settings, self.model, **others)

    def run_backend(self, episodes: Sequence[EpisodeLabels]) -> None:
        detect(episodes, self.backend, self._proposer, self.keyframe_stride)

    def annotate(self, labels: EpisodeLabels) -> None:
        self.run_backend([labels])


def detect(episodes: Sequence[EpisodeLabels], detector: Detector, proposer: SamProposer | None, stride: int) -> None:
    """Stores each frame's boxes with the most promising first."""
    searched = []
    for labels in episodes:
        labels.searches, labels.detections = [], []
        for frames in labels.frames_by_camera().values():
            searched += [(labels, frame) for frame in _frames_to_search(frames, stride)]
    ranked: dict[str, list[Found]] = {}
    for batch in _batches(searched, detector):
        images = [frame.decode_image() for _, frame in batch]
        terms = [labels.terms(frame.camera) for labels, frame in batch]
        for (_, frame), image, own, boxes in zip(
            batch, images, terms, detector.detect_each(images, terms), strict=True
        ):
            proposals = proposer.propose(image) if proposer and detector.wants_proposals(own) else []
            ranked[frame.frame_id] = _merge([found for found in boxes if area(found.box) > 0], proposals, frame.size)
    for labels, frame in searched:
        _store(labels, frame, ranked[frame.frame_id], detector)


def _batches(searched: Sequence[_Searched], detector: Detector) -> Iterator[list[_Searched]]:
    """Images of different sizes are never mixed: padding them would change their boxes."""
    alike, size = defaultdict[object, list[_Searched]](list), detector.settings.batch_size
    for labels, frame in searched:
        camera = labels.dataset, labels.episode, frame.camera
        alike[frame.size if detector.episodes_per_batch > 1 else camera].append((labels, frame))
    return (each[start : start + size] for each in alike.values() for start in range(0, len(each), size))


def _store(labels: EpisodeLabels, frame: Frame, ranked: Sequence[Found], detector: Detector) -> None:
    settings, terms = detector.settings, labels.terms(frame.camera)
    deniable = tuple(sorted({*names.CAN_BE_ABSENT, *(term.name for term in terms)} & {*detector.looks_for(terms)}))
    # A name cannot be denied where a box that counts did not fit under the cap.
    floor = max(SCORE_FLOOR, detector.rival_floor)
    is_cut = any(found.name and found.score >= floor for found in ranked[settings.max_boxes :])
    labels.searches.append(Search(frame.frame_id, settings.backend, () if is_cut else deniable))
    key = labels.pending_keys[Detect.name]  # so that ids last for this result only
    for rank, found in enumerate(ranked[: settings.max_boxes]):
        labels.detections.append(_detection(digest(key, frame.frame_id, rank), frame.frame_id, found))


def _detection(object_id: str, frame_id: str, found: Found) -> Detection:
    detection = Detection(object_id, frame_id, found.box, found.name, found.score, *(found.mirror or (None, None)))
    return replace(detection, names=found.names, second_score=found.second_score)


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
        same = next((found for found in named if iou(found.box, proposal.box) > SAME_OBJECT_IOU), proposal)
        ranks[same] = max(ranks.get(same, 0.0), proposal.score * EDGE_RANK_FACTOR**edges)
    return sorted(ranks, key=lambda found: -ranks[found])

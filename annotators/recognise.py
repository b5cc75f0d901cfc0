"""The `recognise` stage: a second opinion on each track's name."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from groundmill import names
from groundmill.annotators.crops import CropCache, crops_of
from groundmill.annotators.decide.evidence import Evidence, Sighting, evidence_in
from groundmill.annotators.decide.naming import could_be_a_thing, kind_of
from groundmill.annotators.decide.overlaps import PART_SHARE
from groundmill.annotators.interfaces import Recogniser
from groundmill.annotators.model_stage import ModelStage
from groundmill.imaging import masks
from groundmill.records.labels import Concept, EpisodeLabels
from groundmill.settings.schema import Profile


class Recognise(ModelStage):
    name = "recognise"
    reads = ("frames", "vocabulary", "searches", "detections", "segments")
    writes = ("concepts",)
    default_backends: ClassVar[dict[Profile, str]] = {"cpu": "siglip", "gpu": "sam3"}
    gpu_seconds = 0.13
    caps_boxes = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.prepares = getattr(self.backend_class, "reads_crops", False)

    def prepare(self, labels: EpisodeLabels) -> object:
        tracks = _worth_naming(labels, self.is_trusted)
        return crops_of(labels, (view for track in tracks for view in track.best_views()))

    def annotate(self, labels: EpisodeLabels) -> None:
        recognise(labels, self.backend)


def recognise(labels: EpisodeLabels, recogniser: Recogniser) -> None:
    """Each track is named on its best views."""
    labels.concepts, crops = [], CropCache(labels)
    views: dict[str, list[tuple[Sighting, tuple[str, ...]]]] = defaultdict(list)
    for track in _worth_naming(labels, recogniser.is_trusted):
        for view in track.best_views():
            views[view.frame.frame_id].append((view, track.suggested_names()))
    ranked_by = recogniser.settings.backend if recogniser.ranks_names else None
    wanted = {*views, *(each.frame_id for each in labels.searches)}
    for frame in (frame for frame in labels.frames if frame.frame_id in wanted):
        suggested = dict(views[frame.frame_id]) if recogniser.reads_crops else {}
        regions = [
            replace(crops.of(view.frame, view.segment), suggested=suggested[view])
            for view in _worth_naming_first(list(suggested))
        ]
        labels.concepts += [
            Concept(frame.frame_id, each.box, each.name, each.score, ranked_by)
            for each in recogniser.recognise(crops.image(frame), labels.terms(frame.camera), regions)
            if each.name
        ]


def _worth_naming(labels: EpisodeLabels, is_trusted: bool) -> list[Evidence]:
    """On a detector's own classes a small VLM adds nothing to its score, and costs ten times as much."""
    tracks = [track for track in evidence_in(labels) if could_be_a_thing(track.detection, track.listed)]
    return [track for track in tracks if track.regime != "mirrored" or is_trusted]


def _worth_naming_first(views: Sequence[Sighting]) -> list[Sighting]:
    """A crop namer stops after a few boxes, so the table and pieces of objects that have a name go last."""
    named = {each: names.canonical(each.detection.name) for each in views if each.detection and each.detection.name}
    wholes = [each.segment.mask for each, name in named.items() if each.segment.mask and kind_of(name) != "ignore"]

    def goes_last(each: Sighting) -> bool:
        if each in named or not (mask := each.segment.mask):
            return kind_of(named.get(each)) == "ignore"
        return any(masks.share_inside(mask, whole) >= PART_SHARE for whole in wholes)

    return sorted((each for each in views if each.segment.mask), key=goes_last)

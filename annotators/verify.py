"""The `verify` stage: whether a crop really shows the name that it was given."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from groundmill.annotators.crops import CropCache, crops_of
from groundmill.annotators.decide.confidence import verdict_matters
from groundmill.annotators.decide.evidence import Evidence, Sighting, evidence_in
from groundmill.annotators.interfaces import Verifier
from groundmill.annotators.model_stage import ModelStage
from groundmill.records.labels import EpisodeLabels, Verdict
from groundmill.settings.schema import Profile


class Verify(ModelStage):
    name = "verify"
    reads = ("frames", "vocabulary", "searches", "detections", "segments", "concepts")
    writes = ("verdicts",)
    default_backends: ClassVar[dict[Profile, str]] = {"cpu": "vlm", "gpu": "vlm"}
    gpu_seconds = 0.1
    prepares = True

    def prepare(self, labels: EpisodeLabels) -> object:
        return crops_of(labels, {view for view, _ in _claims(evidence_in(labels), self.is_trusted)})

    def annotate(self, labels: EpisodeLabels) -> None:
        verify(labels, self.backend)


def verify(labels: EpisodeLabels, verifier: Verifier) -> None:
    """Each track is verified once, on its best view."""
    labels.verdicts, crops = [], CropCache(labels)
    asked = sorted(_claims(evidence_in(labels), verifier.is_trusted), key=lambda claim: claim[0].frame.frame_index)
    replies = verifier.verify([(crops.of(view.frame, view.segment), name) for view, name in asked])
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

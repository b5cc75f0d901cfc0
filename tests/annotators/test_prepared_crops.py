"""The crops that a CPU actor makes ahead are those that the backend is then shown."""

from dataclasses import replace

import pytest

from groundmill.annotators import crops
from groundmill.annotators.recognise import Recognise
from groundmill.annotators.verify import Verify
from groundmill.settings.schema import Settings
from tests import stand_ins
from tests.annotators.test_decide_open import Episode


class WeakRecogniser(stand_ins.Recogniser):
    is_trusted = False


class WeakVerifier(stand_ins.Verifier):
    is_trusted = False


def two_objects(stage):
    """Only a trusted backend is asked about the second: a detector's own class, or a name that is beyond doubt."""
    episode = Episode(detector="owlvit").ranked({"cup": 0.9, "ball": 0.1}).ranked({"banana": 1.0}, score=0.9)
    labels = episode.labels
    if stage is Recognise:
        labels.concepts = []
        labels.detections[1] = replace(labels.detections[1], mirror_score=0.9, mirror_iou=0.9)
    return labels


def stage_with(stage, **chosen):
    return stage(stage.settings_in(Settings(stages={stage.name: chosen})))


@pytest.mark.parametrize(
    ("stage", "weak", "trusted"),
    [
        (Recognise, f"{__name__}:WeakRecogniser", "tests.stand_ins:Recogniser"),
        (Verify, f"{__name__}:WeakVerifier", "tests.stand_ins:Verifier"),
    ],
)
def test_no_crop_is_made_in_vain_or_late(stage, weak, trusted, monkeypatch):
    made, crop_of = [], crops.crop_of
    monkeypatch.setattr(crops, "crop_of", lambda *given: made.append(given[1].object_id) or crop_of(*given))
    for backend in (weak, trusted):
        own, unprepared, labels = stage_with(stage, backend=backend), two_objects(stage), two_objects(stage)
        made.clear()
        own.run([unprepared])
        needed, labels.prepared = sorted(made), own.prepare(labels)
        assert sorted(labels.prepared) == needed and ("o1" in needed) == (backend == trusted)
        made.clear()
        own.run([labels])
        assert (made, labels.concepts, labels.verdicts) == ([], unprepared.concepts, unprepared.verdicts)


@pytest.mark.parametrize("stage", [Recognise, Verify])
@pytest.mark.parametrize("trusted", [False, True])
def test_a_vlm_is_trusted_as_its_setting_says(stage, trusted):
    assert ("o1" in stage_with(stage, backend="vlm", trusted=trusted).prepare(two_objects(stage))) == trusted

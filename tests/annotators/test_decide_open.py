"""Deciding on what an open detector said: Grounding DINO with SAM 3 and a trusted verifier, and OWL-ViT with SigLIP."""

from dataclasses import replace

import numpy as np
import pytest

from groundmill import names
from groundmill.annotators.decide.confidence import UNFITTED, own_calibration, weights_for
from groundmill.annotators.decide.evidence import evidence_in
from groundmill.annotators.decide.stage import decide
from groundmill.annotators.interfaces import Verifier
from groundmill.annotators.verify import verify
from groundmill.imaging import masks
from groundmill.lake.scenes import scenes_of
from groundmill.records.labels import (
    Concept,
    Detection,
    EpisodeLabels,
    Movement,
    NameScore,
    Search,
    Segment,
    Term,
    Verdict,
)
from groundmill.scoring.asks import resolve
from groundmill.scoring.context import SceneView, Truth
from groundmill.scoring.queries import Query
from groundmill.settings.schema import DecideSettings, StageSettings
from tests.support.builders import box_mask, frame

PLACES = [(10 + 55 * number, 20, 50 + 55 * number, 70) for number in range(7)]


class Episode:
    def __init__(self, *seen, listed=(), tried=(), detector="grounding-dino", instruction=""):
        by_source = {"vlm": seen, "list": listed, "probe": tried}
        terms = [Term("front", name, "", source) for source, each in by_source.items() for name in each]
        self.labels = EpisodeLabels("d", "0", [frame(instruction=instruction)], vocabulary=terms)
        self.labels.searches = [Search("f", detector, tuple(term.name for term in terms))]

    def _add(self, box, name, score, mask_score=0.95, mask=None, **fields):
        box, object_id = box or PLACES[len(self.labels.detections)], f"o{len(self.labels.detections)}"
        self.labels.detections.append(Detection(object_id, "f", box, name, score, **fields))
        self.labels.segments.append(
            Segment(object_id, box, masks.encode(box_mask(box) if mask is None else mask), mask_score)
        )
        return object_id, box

    def box(self, name, score, concept=None, yes=0.99, concept_yes=None, mask_score=0.95):
        """`concept` is SAM 3's name and score."""
        object_id, box = self._add(None, name, score, mask_score)
        self.labels.concepts += [Concept("f", box, *concept)] if concept else []
        said = {name: yes} | ({concept[0]: concept_yes} if concept_yes is not None else {})
        self.labels.verdicts += [Verdict(object_id, each, p, "", is_trusted=True) for each, p in said.items()]
        return self

    def ranked(self, shares, score=0.6, box=None, ranked_by="siglip"):
        """OWL-ViT and SigLIP agree on these shares."""
        scores = tuple(NameScore(name, score * share**0.3) for name, share in shares.items())
        _, box = self._add(box, scores[0].name, score, names=scores)
        self.labels.concepts += [Concept("f", box, name, share, ranked_by) for name, share in shares.items()]
        return self

    def decided(self, **settings):
        decide(self.labels, DecideSettings(**settings))
        return [(each.label, each.drop_reason) for each in self.labels.objects]

    def can_ask(self, ask, name):
        self.decided()
        (scene,) = scenes_of(self.labels)
        return isinstance(resolve(Query(ask=ask, name=name), SceneView(scene, scene.frames)), Truth)


FIVE = ("cup", "bowl", "spoon", "banana", "apple")


def table_of_five():
    episode = Episode(*FIVE)
    for name in FIVE:
        episode.box(name, 0.55, (name, 0.93))
    return episode


@pytest.mark.parametrize("score", [0.21, 0.6])
@pytest.mark.parametrize("rejected", [["cup"], ["bowl", "apple"]])
def test_a_box_that_the_verifier_rejected_vetoes_no_question(rejected, score):
    episode = table_of_five()
    for name in rejected:
        episode.box(name, score, yes=0.001)
    assert {reason for _, reason in episode.decided()[5:]} == {"verifier_rejects"}
    assert all(episode.can_ask(ask, name) for name in FIVE for ask in ("point", "count"))


def test_a_rejected_name_on_a_kept_object_vetoes_no_question():
    episode = table_of_five().box("bowl", 0.4, yes=0.001)
    for rows in (episode.labels.detections, episode.labels.segments):
        rows[-1] = replace(rows[-1], box=rows[0].box)
    episode.labels.segments[-1] = replace(episode.labels.segments[0], object_id="o5")
    episode.labels.concepts.pop(0)
    assert episode.can_ask("count", "bowl")


@pytest.mark.parametrize(("inner_score", "can_count"), [(0.5, True), (0.85, False)])
def test_a_cans_label_is_no_second_can_but_a_bowl_in_a_bowl_may_be(inner_score, can_count):
    episode = Episode(detector="owlvit").ranked({"can": 0.999, "jar": 0.001}, 0.9, (20, 90, 120, 190))
    assert (
        episode.ranked({"can": 0.999, "jar": 0.001}, inner_score, (40, 110, 90, 150)).can_ask("count", "can")
        == can_count
    )


def test_a_sighting_elsewhere_that_the_detector_takes_for_something_else_is_dropped():
    episode = Episode(detector="owlvit").ranked({"carton": 0.999, "box": 0.001}, 0.8).ranked({"can": 1.0}, 0.4)
    labels = episode.labels
    labels.frames.append(frame("g"))
    labels.detections[1] = replace(labels.detections[1], frame_id="g")
    labels.segments = [replace(each, track_id="o0") for each in labels.segments]
    assert episode.decided() == [("carton", None), ("carton", "names_disagree")]


@pytest.mark.parametrize(("unidentified", "can_deny"), [(7, True), (8, False)])
def test_nothing_is_absent_among_many_unidentified_things(unidentified, can_deny):
    episode = Episode(tried=["banana"], detector="owlvit").ranked({"can": 0.999, "jar": 0.001})
    for number in range(unidentified):
        episode.ranked({"peg": 0.4, "magnet": 0.3, "stone": 0.3}, 0.13, (10 + 45 * number, 120, 40 + 45 * number, 150))
    assert episode.can_ask("exists", "banana") == can_deny


@pytest.mark.parametrize(("expected", "reason"), [([], "within_a_better_box"), (["ball"], None)])
def test_a_weak_box_within_a_better_one_is_a_part_unless_the_instruction_names_it(expected, reason):
    episode = Episode(*expected, detector="owlvit").ranked({"stove": 0.4, "tray": 0.3}, 0.3, (20, 90, 220, 190))
    episode.ranked({"ball": 0.999, "knob": 0.001}, 0.18, (40, 110, 70, 140))
    episode.labels.segments[0] = replace(episode.labels.segments[0], mask=masks.encode(box_mask((90, 90, 220, 190))))
    assert episode.decided(min_confidence=0.5)[1] == ("ball", reason)


def test_a_box_around_two_oranges_makes_no_count_of_one():
    episode = Episode(detector="owlvit").ranked({"orange": 0.999, "lemon": 0.001}, 0.9, (20, 90, 120, 140))
    for box in ((20, 90, 70, 140), (70, 90, 120, 140)):
        episode.ranked({"orange": 0.999, "lemon": 0.001}, 0.85, box)
    assert episode.decided() == [("orange", "group"), ("orange", None), ("orange", None)]
    assert not episode.can_ask("count", "orange")


@pytest.mark.parametrize(("score", "yes"), [(0.5, 0.4), (0.3, 0.7)])
def test_a_box_that_the_verifier_is_unsure_of_is_still_a_rival(score, yes):
    episode = table_of_five().box("cup", score, yes=yes)
    assert (episode.can_ask("count", "cup"), episode.can_ask("count", "spoon")) == (False, True)


@pytest.mark.parametrize(("score", "can_count"), [(0.21, True), (0.6, False)])
def test_only_a_strong_concept_with_no_box_makes_a_count_unknown(score, can_count):
    episode = table_of_five()
    episode.labels.concepts.append(Concept("f", (300, 100, 380, 180), "cup", score))
    assert episode.can_ask("count", "cup") == can_count


@pytest.mark.parametrize(
    ("score", "concept", "yes", "is_kept"),
    [
        (0.35, None, 1.0, True),
        (0.3, None, 0.8, True),
        (0.3, 0.3, 0.95, True),
        (0.21, None, 0.6, False),
        (0.45, 0.9, 0.25, False),
        (0.99, 0.99, 0.45, False),
    ],
)
def test_a_yes_keeps_a_modest_box_and_a_no_drops_any(score, concept, yes, is_kept):
    ((_, reason),) = Episode("cup").box("cup", score, concept and ("cup", concept), yes).decided()
    assert (reason is None) == is_kept


def test_a_name_from_the_users_list_counts_as_much_as_one_that_the_vlm_listed():
    seen, listed = Episode("cup").box("cup", 0.5, yes=0.9), Episode(listed=["cup"]).box("cup", 0.5, yes=0.9)
    assert seen.decided() == listed.decided() == [("cup", None)]
    assert seen.labels.objects[0].score == listed.labels.objects[0].score


@pytest.mark.parametrize(("yes", "reason"), [(0.001, "verifier_rejects"), (0.4, None)])
def test_the_witness_does_not_overrule_a_firm_no(yes, reason):
    episode = Episode("banana", instruction="pick up the banana").box("banana", 0.6, yes=yes)
    episode.labels.movements = [Movement("front", "arm", 0, None, None, "o0", 0.95)]
    assert episode.decided() == [("banana", reason)]


@pytest.mark.parametrize(
    ("detected", "concept", "yeses", "name"),
    [
        ("cup", ("bowl", 0.55), (0.99, 0.02), "cup"),
        ("apple", ("tomato", 0.8), (0.98, 0.4), "apple"),
        ("apple", ("tomato", 0.3), (0.1, 0.95), "tomato"),
        ("cup", ("mug", 0.8), (0.99, 0.97), "mug"),
    ],
)
def test_the_verdicts_choose_the_name(detected, concept, yeses, name):
    assert Episode(detected, concept[0]).box(detected, 0.7, concept, *yeses).decided() == [(name, None)]


def test_only_a_name_that_was_looked_for_is_absent():
    episode = Episode("cup", tried=["banana", "fork", "shoe"]).box("cup", 0.7, ("cup", 0.9))
    episode.box("fork", 0.4, yes=0.001).box("shoe", 0.4, yes=0.4)
    assert [name for name in names.CAN_BE_ABSENT if episode.can_ask("count", name)] == ["banana", "cup", "fork"]


@pytest.mark.parametrize(
    ("name", "mask_score", "reason"),
    [
        ("towel", 0.79, None),
        ("towel", 0.5, "poor_mask"),
        ("toy", 0.95, None),
        ("fruit", 0.95, None),
        ("glimmerflask", 0.95, None),
        ("robot gripper", 0.95, "robot_or_hand"),
        ("table", 0.95, "background"),
    ],
)
def test_no_word_list_limits_what_a_trusted_verifier_confirms(name, mask_score, reason):
    assert Episode().box(name, 0.6, mask_score=mask_score).decided() == [(name, reason)]


@pytest.mark.parametrize(
    ("shares", "expected", "name"),
    [
        ({"cloth": 0.97, "sponge": 0.03}, [], "cloth"),
        ({"soap": 0.6, "sushi": 0.4}, ["sushi"], "sushi"),
        ({"soap": 0.999, "sushi": 0.0001}, ["sushi"], "soap"),
        ({"eggplant": 0.34, "cucumber": 0.33, "onion": 0.33}, [], "vegetable"),
        ({"stethoscope": 0.99, "cable": 0.01}, [], "stethoscope"),
    ],
)
def test_a_ranked_object_takes_the_likeliest_name_or_the_true_broader_one(shares, expected, name):
    assert Episode(*expected, detector="owlvit").ranked(shares).decided(min_confidence=0.1) == [(name, None)]


def test_two_close_names_of_different_kinds_give_none_and_the_object_is_a_rival_to_both():
    episode = Episode(detector="owlvit").ranked({"sponge": 0.999, "soap": 0.001}).ranked({"can": 0.999, "jar": 0.001})
    episode.ranked({"cheese": 0.34, "sponge": 0.33, "block": 0.33}, score=0.3)
    assert [reason for _, reason in episode.decided()] == [None, None, "low_confidence"]
    assert (episode.can_ask("count", "sponge"), episode.can_ask("count", "can")) == (False, True)


def test_no_backend_borrows_anothers_calibration():
    def weights(detector, ranked_by):
        (track,) = evidence_in(Episode(detector=detector).ranked({"cup": 1.0}, ranked_by=ranked_by).labels)
        return weights_for("labels", track, DecideSettings())

    assert weights("owlvit", "siglip") == own_calibration("owlvit").labels["ranked"]
    others = [("owlvit", "mine:Ranker"), ("owlvit", None), ("grounding-dino", "siglip"), ("grounding-dino", None)]
    assert [weights(*each) for each in others] == [UNFITTED["labels"]] * 4


@pytest.mark.parametrize(
    ("second", "count"),
    [((100, 90, 160, 105), 1), ((30, 105, 100, 120), 2), ((110, 90, 170, 105), 2)],
    ids=["end to end", "side by side", "apart"],
)
def test_a_tools_handle_and_head_are_one_object(second, count):
    episode = Episode(detector="owlvit").ranked({"knife": 0.99, "fork": 0.01}, box=(30, 90, 100, 105))
    episode.ranked({"knife": 0.98, "fork": 0.02}, box=second).decided(min_confidence=0.3)
    kept = [each for each in episode.labels.objects if each.kept]
    assert len(kept) == count
    assert sum(masks.area_px(each.mask) for each in kept) == 15 * (70 + second[2] - second[0])


def test_a_weak_verifier_is_asked_only_where_it_could_change_the_decision():
    class Asked(Verifier):
        is_trusted = False

        def verify(self, claims):
            return [(0.5, "")] * len(claims)

    def outcome(share):
        labels = Episode(detector="owlvit").ranked({"cup": share, "ball": 1 - share}, score=0.35).labels
        verify(labels, Asked(StageSettings(), None))
        kept = []
        for yes in (0.15, 0.85):
            decide(told := replace(labels, verdicts=[Verdict("o0", "cup", yes, "")]), DecideSettings())
            kept.append(told.objects[0].kept)
        return bool(labels.verdicts), kept == [False, True]

    outcomes = [outcome(share) for share in 1 - np.geomspace(0.49, 1e-4, 60)]
    assert set(outcomes) == {(True, True), (False, False)}

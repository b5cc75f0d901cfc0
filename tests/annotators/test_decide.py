"""Deciding on what DETR, SAM and a small VLM said."""

import pytest

from groundmill import names
from groundmill.annotators.decide.stage import decide
from groundmill.imaging import masks
from groundmill.records.labels import Concept, Detection, EpisodeLabels, Search, Segment, Term, Verdict
from groundmill.settings.schema import DecideSettings
from tests.support.builders import box_mask, frame

LEFT, RIGHT = (20, 20, 80, 80), (200, 20, 260, 80)


class Episode:
    def __init__(self, *vocabulary):
        terms = [Term("front", name, "", "instruction") for name in vocabulary]
        self.labels = EpisodeLabels("d", "0", [frame("f"), frame("g")], vocabulary=terms)
        self.labels.searches = [Search(key, "detr", names.CAN_BE_ABSENT) for key in "fg"]

    def box(self, box, detected=None, recognised=None, yes=0.95, mask=None, mask_score=0.95, rgb=None, frame_id="f"):
        """`detected` and `recognised` are each a name and a score."""
        labels, object_id = self.labels, f"o{len(self.labels.detections)}"
        labels.detections.append(Detection(object_id, frame_id, box, *(detected or (None, 0.9))))
        labels.segments.append(
            Segment(object_id, box, masks.encode(box_mask(box) if mask is None else mask), mask_score, rgb)
        )
        labels.concepts += [Concept(frame_id, box, *recognised)] if recognised else []
        labels.verdicts += [
            Verdict(object_id, names.canonical(each[0]), yes, "") for each in (detected, recognised) if each
        ]
        return self

    def cup(self, box, **options):
        return self.box(box, ("cup", 0.95), ("cup", 0.9), **options)

    def concept(self, box, name, score):
        self.labels.concepts.append(Concept("f", box, name, score))
        return self

    def decided(self, **settings):
        decide(self.labels, DecideSettings(**settings))
        return [(each.label, each.drop_reason) for each in self.labels.objects]

    def covered(self, state, frame_id="f"):
        self.decided()
        return {name for c in self.labels.coverage if (c.frame_id, c.state) == (frame_id, state) for name in c.names}


@pytest.mark.parametrize(
    ("evidence", "expected"),
    [
        ({"detected": ("banana", 0.8)}, ("banana", None)),
        ({"recognised": ("Towel.", 0.85)}, ("towel", None)),
        ({"detected": ("mouse", 0.8), "recognised": ("plate", 0.97)}, ("plate", None)),
        ({"detected": ("banana", 0.9), "recognised": ("cup", 0.3)}, ("banana", None)),
        ({"detected": ("banana", 0.9), "recognised": ("toy", 0.9)}, ("banana", None)),
        ({"detected": ("orange", 0.995)}, ("orange", None)),
        ({"detected": ("toaster", 0.95)}, ("toaster", "low_confidence")),
        ({}, (None, "no_name")),
        ({"recognised": ("Pringles", 0.9)}, ("pringles", "unknown_name")),
        ({"detected": ("dining table", 1.0)}, ("table", "background")),
        ({"recognised": ("robot arm", 0.9)}, ("robot arm", "robot_or_hand")),
        ({"detected": ("banana", 1.0), "mask_score": 0.5}, ("banana", "poor_mask")),
        ({"detected": ("banana", 1.0), "yes": 0.4}, ("banana", None)),
        ({"detected": ("banana", 1.0), "yes": 0.02}, ("banana", "verifier_doubts")),
        ({"detected": ("banana", 1.0), "yes": None}, ("banana", "unverified")),
    ],
)
def test_one_box(evidence, expected):
    assert Episode("banana").box(LEFT, **evidence).decided() == [expected]


def test_an_unverified_box_is_dropped_at_any_threshold():
    assert Episode().cup(LEFT, yes=None).decided(min_confidence=0) == [("cup", "unverified")]


def test_a_concept_renames_its_box_and_never_moves_or_adds_one():
    episode = Episode("cup", "bowl").box(LEFT, ("cup", 0.5))
    episode.labels.verdicts.append(Verdict("o0", "bowl", 0.9, ""))
    episode.concept((22, 22, 82, 82), "bowl", 0.7).concept((30, 20, 95, 80), "plate", 0.99).concept(RIGHT, "bowl", 0.9)
    assert episode.decided() == [("bowl", None)]
    assert episode.labels.objects[0].box == LEFT
    assert episode.covered("complete") == set()  # a second bowl was seen, and has no box


def test_rename_and_block_lists():
    episode = Episode().box(LEFT, recognised=("Pringles", 0.9)).cup(RIGHT)
    assert episode.decided(rename={"pringles": "Can"}, block=["Cups"]) == [("can", None), ("cup", "blocked")]


def test_one_object_is_counted_once():
    episode = (
        Episode()
        .cup(LEFT)
        .box((21, 21, 80, 80), recognised=("cup", 0.8))
        .box((30, 30, 50, 50), recognised=("cup", 0.9))
    )
    assert episode.decided() == [("cup", None), ("cup", "duplicate"), ("cup", "part_of_another")]
    assert episode.covered("complete") == {"cup"}


def test_a_box_around_two_things_is_no_third():
    assert Episode().cup(LEFT).cup(RIGHT).cup((20, 20, 260, 80)).decided()[2] == ("cup", "group")


def test_a_banana_on_a_plate_stays_and_the_plate_cannot_take_its_name():
    banana, plate = (40, 40, 100, 60), (20, 20, 120, 90)
    assert Episode("banana").box(banana, ("banana", 1.0)).box(plate, recognised=("plate", 0.9)).decided() == [
        ("banana", None),
        ("plate", None),
    ]
    episode = Episode("banana").box(banana, ("banana", 1.0))
    episode.box(plate, recognised=("banana", 0.9), mask=box_mask(plate) & ~box_mask(banana))
    assert episode.decided() == [("banana", None), ("banana", "named_after_neighbour")]


@pytest.mark.parametrize(
    ("other", "complete"),
    [
        ({"detected": ("cup", 0.25)}, False),
        ({"recognised": ("mug", 0.1)}, False),
        ({"recognised": ("bottle", 0.3)}, False),
        ({"rgb": (200, 10, 10)}, False),
        ({"rgb": (20, 20, 200)}, False),
        ({"rgb": (20, 20, 200), "recognised": ("toy", 0.3)}, True),
        ({"recognised": ("banana", 0.3)}, True),
    ],
)
def test_a_doubtful_rival_or_look_alike_makes_a_set_unknown(other, complete):
    assert ("cup" in Episode().cup(LEFT, rgb=(210, 20, 20)).box(RIGHT, **other).covered("complete")) == complete


def test_a_set_is_not_complete_where_another_frame_shows_more():
    episode = Episode().cup(LEFT).cup(LEFT, frame_id="g").cup(RIGHT, frame_id="g")
    assert (episode.covered("complete"), episode.covered("complete", "g")) == (set(), {"cup"})


def test_a_name_is_absent_only_if_nothing_in_the_episode_hints_at_it():
    episode = Episode("spoon").cup(LEFT).box(RIGHT, ("apple", 0.21), frame_id="g")
    absent = episode.covered("absent")
    assert {"bottle", "scissors", "carrot"} <= absent
    assert not absent & {"cup", "mug", "spoon", "fork", "apple", "tomato"}
    assert episode.covered("absent", "g") == set()  # nothing was recognised there


def test_nothing_is_absent_beside_a_thing_that_the_lexicon_does_not_know():
    assert Episode("glimmerflask").cup(LEFT).covered("absent") == set()


def test_a_name_that_one_crop_suggests_needs_a_second_frame():
    episode = Episode().box(LEFT, recognised=("hair dryer", 0.8)).box(RIGHT, recognised=("towel", 0.8))
    episode.box(RIGHT, recognised=("towel", 0.8), frame_id="g").labels.frames += [frame("h"), frame("i")]
    assert episode.decided() == [("hair dryer", "seen_once"), ("towel", None), ("towel", None)]


def test_a_doubtful_thing_on_a_plate_is_still_a_rival():
    episode = Episode("banana").box(LEFT, ("banana", 1.0), rgb=(240, 220, 30))
    episode.box((150, 10, 350, 190), recognised=("plate", 0.9)).box(
        RIGHT, recognised=("tomato", 0.3), rgb=(235, 220, 40)
    )
    assert episode.covered("complete") == {"plate"}
    assert "apple" not in episode.covered("absent")


def test_a_cup_detected_inside_a_cup_leaves_the_count_unknown():
    episode = Episode().cup(LEFT).cup((30, 30, 55, 55))
    assert (episode.decided()[1], episode.covered("complete")) == (("cup", "inside_another"), set())


def test_nothing_is_absent_while_a_region_was_never_named():
    assert Episode().cup(LEFT).box((200, 20, 380, 180)).covered("absent") == set()
    assert "fork" in Episode().cup(LEFT).box((200, 0, 400, 180)).covered("absent")  # a scrap at the edge


def test_the_user_may_rename_to_a_broad_word():
    assert Episode().cup(LEFT).decided(rename={"cup": "container"}) == [("container", None)]


@pytest.mark.parametrize(("score", "complete"), [(0.2, {"banana"}), (0.8, set())])
def test_a_broad_word_makes_a_rival_only_when_it_is_meant(score, complete):
    assert (
        Episode("banana").box(LEFT, ("banana", 1.0)).box(RIGHT, recognised=("food", score)).covered("complete")
        == complete
    )

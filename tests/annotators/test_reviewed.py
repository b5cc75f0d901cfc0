"""How verdicts change labels. They are made up here, and are nobody's real judgement."""

import random

import pytest

from groundmill.annotators.decide.reviews import apply_reviews, reviewed_truth
from groundmill.records.labels import Contact, Coverage, EpisodeLabels, ImagePath, Role, Scene, Track
from groundmill.records.review import Mark
from groundmill.scoring.ambiguity import named, rivals_of
from groundmill.scoring.context import SceneView
from tests.support.builders import frame, thing
from tests.support.reviews import LEFT, MIDDLE, RIGHT, said


def corrected(objects, *reviews, complete=(), absent=(), **tables):
    coverage = [Coverage("f", complete, "complete", 0.9), Coverage("f", absent, "absent", 0.9)]
    labels = EpisodeLabels("data", "0", frames=[frame()], objects=list(objects), coverage=coverage, **tables)
    apply_reviews(labels, reviews)
    return labels


def kept(objects):
    return sorted((each.label, each.box, each.origin) for each in objects if each.kept)


def states(coverage):
    return {name: (row.state, row.origin) for row in coverage for name in row.names}


def view_of(labels):
    scene = Scene("s", "data", "0", tuple(labels.frames), tuple(labels.objects), tuple(labels.coverage))
    return SceneView(scene, scene.frames)


def test_a_verdict_finds_its_object_again_by_overlap_and_leaves_the_others_predictions():
    shifted = thing("cup", (11, 10, 61, 61), kept=False, other_names=("vase",))
    unanswered = thing("banana", RIGHT)
    elsewhere = said("rejected", "banana", RIGHT, frame_id="another")
    labels = corrected([shifted, unanswered], said("accepted", "cup", LEFT), elsewhere, complete=("banana",))
    cup, banana = labels.objects
    assert (cup.object_id, cup.mask, cup.box) == (shifted.object_id, shifted.mask, LEFT)
    assert (cup.kept, cup.drop_reason, cup.score, cup.origin, cup.other_names) == (True, None, 1.0, "review", ())
    assert banana == unanswered
    assert states(labels.coverage) == {"banana": ("complete", "model")}


def test_an_accepted_label_outlives_a_detector_that_no_longer_finds_it():
    assert kept(corrected([], said("accepted", "cup", LEFT)).objects) == [("cup", LEFT, "review")]


@pytest.mark.parametrize(("box", "has_mask"), [((11, 10, 60, 61), True), ((10, 10, 60, 85), False), (MIDDLE, False)])
def test_a_moved_box_keeps_the_mask_only_where_it_still_fits(box, has_mask):
    labels = corrected([thing("cup", LEFT)], said("corrected", "cup", LEFT, Mark("cup", box, (box[0] + 5, box[1] + 5))))
    (cup,) = (each for each in labels.objects if each.kept)
    assert (cup.box, cup.point, cup.mask is not None) == (box, (box[0] + 5, box[1] + 5), has_mask)
    assert not rivals_of("cup", labels.objects)


def test_a_rejected_label_is_no_rival_and_takes_its_roles_tracks_and_contacts_with_it():
    real, wrong = thing("apple", LEFT), thing("apple", RIGHT, other_names=("fruit", "sponge"))
    piece = thing("apple", (305, 105, 320, 120), kept=False, parent_id=wrong.object_id)
    labels = corrected(
        [real, wrong, piece],
        said("rejected", "apple", RIGHT),
        complete=("apple",),
        absent=("tomato", "hammer"),
        roles=[Role("f", wrong.object_id, "moved")],
        tracks=[Track("f", wrong.object_id, "t"), Track("f", real.object_id, "u")],
        contacts=[Contact("f", "hand", wrong.object_id)],
        image_paths=[ImagePath("f", "", "release", ((320, 120), (30, 30)))],
    )
    assert kept(labels.objects) == [("apple", LEFT, "model")]
    assert labels.objects[1].drop_reason == "rejected_in_review"
    assert not rivals_of("apple", labels.objects)
    assert rivals_of("sponge", labels.objects) == [labels.objects[1]]
    assert (labels.roles, labels.contacts, [row.track_id for row in labels.tracks]) == ([], [], ["u"])
    assert not labels.image_paths
    # What the model took for an apple may well be a tomato.
    assert states(labels.coverage) == {"hammer": ("absent", "model")}


def test_renaming_and_adding_withdraw_the_coverage_that_they_contradict():
    old = thing("cup", LEFT)
    labels = corrected(
        [old, thing("sponge", MIDDLE)],
        said("corrected", "cup", LEFT, Mark("hammer", LEFT)),
        said("added", None, None, Mark("banana", RIGHT)),
        complete=("cup", "sponge"),
        absent=("banana", "fruit", "hammer", "book"),
        roles=[Role("f", old.object_id, "moved")],
    )
    assert kept(labels.objects) == [
        ("banana", RIGHT, "review"),
        ("hammer", LEFT, "review"),
        ("sponge", MIDDLE, "model"),
    ]
    assert (labels.objects[0].mask, labels.roles) == (old.mask, [])
    assert states(labels.coverage) == {"sponge": ("complete", "model"), "book": ("absent", "model")}


def test_a_persons_word_on_a_name_settles_it_whatever_the_model_suspects():
    objects = [
        thing("apple", LEFT),
        thing("apple", MIDDLE),  # found only since the review
        thing("tomato", RIGHT, kept=False),
        thing("hammer", (220, 10, 260, 50)),
    ]
    reviews = said("accepted", "apple", LEFT), said("complete", "apple"), said("absent", "hammer")
    labels = corrected(objects, *reviews, complete=("hammer",))
    assert states(labels.coverage) == {"apple": ("complete", "review"), "hammer": ("absent", "review")}
    apples, hammers = named("apple", view_of(labels)), named("hammer", view_of(labels))
    assert ([each.box for each in apples.sure], apples.doubt, hammers.sure, hammers.doubt) == ([LEFT], None, (), None)
    assert rivals_of("tomato", labels.objects)


def test_a_point_alone_is_no_label_but_shows_that_the_set_is_not_complete():
    more = said("incomplete", "cup", None, Mark("cup", None, (170, 70)))
    labels = corrected([thing("cup", LEFT)], more, complete=("cup",))
    assert (kept(labels.objects), labels.coverage) == ([("cup", LEFT, "model")], [])


def test_a_thing_renamed_as_the_robot_is_not_asked_about():
    (arm,) = corrected([thing("cup", LEFT)], said("corrected", "cup", LEFT, Mark("gripper", LEFT))).objects
    assert (arm.kept, arm.kind) == (False, "robot")


def test_overlapping_things_stay_apart_and_one_drawn_twice_is_one():
    second, pancake = (20, 10, 70, 60), (155, 55, 196, 96)
    drawn = said("complete", "banana", None, Mark("banana", second), Mark("banana", (10, 10, 60, 61)))
    on_the_plate = said("added", None, None, Mark("pancake", pancake))
    labels = corrected([thing("plate", MIDDLE)], said("accepted", "banana", LEFT), drawn, on_the_plate)
    assert [label for label, *_ in kept(labels.objects)] == ["banana", "banana", "pancake", "plate"]


def votes(*verdicts):
    by = [f"annotator {number}" for number in range(len(verdicts))]
    return [
        review
        for name, verdict in zip(by, verdicts, strict=True)
        for review in (
            said(verdict, "cup", LEFT, by=name),
            said("complete" if verdict == "accepted" else "absent", "cup", by=name),
        )
    ]


@pytest.mark.parametrize(
    ("verdicts", "reason", "state"),
    [
        (("accepted", "accepted", "rejected"), None, "complete"),
        (("accepted", "rejected", "rejected"), "rejected_in_review", "absent"),
        (("accepted", "rejected"), "reviewers_disagree", None),
    ],
)
def test_the_majority_wins_and_a_tie_is_doubt(verdicts, reason, state):
    labels = corrected([thing("cup", LEFT)], *votes(*verdicts), complete=("cup",))
    assert [each.drop_reason for each in labels.objects] == [reason]
    assert states(labels.coverage) == ({"cup": (state, "review")} if state else {})
    assert bool(rivals_of("cup", labels.objects)) == (state is None)
    objects, coverage = reviewed_truth(frame(), votes(*verdicts))
    assert [(each.label, each.drop_reason) for each in objects] == ([("cup", reason)] if state else [])
    assert coverage == labels.coverage


def test_two_names_for_one_region_are_a_tie():
    reviews = said("accepted", "cup", LEFT), said("corrected", "cup", LEFT, Mark("vase", LEFT), by="bob")
    labels = corrected([thing("cup", LEFT)], *reviews)
    assert not kept(labels.objects)
    assert rivals_of("cup", labels.objects) and rivals_of("vase", labels.objects)


def test_nobody_vouches_for_a_set_from_which_they_missed_one():
    found = [said("added", "cup", None, Mark("cup", RIGHT), by=name) for name in ("bob", "cy")]
    objects, coverage = reviewed_truth(frame(), [said("absent", "cup"), *found])
    assert (kept(objects), coverage) == ([("cup", RIGHT, "review")], [])


def test_an_annotators_later_word_on_a_detection_that_has_shifted_replaces_the_earlier():
    earlier = said("accepted", "cup", LEFT, at=1.0)
    later = said("rejected", "cup", (12, 12, 62, 62), project="q", at=2.0)
    assert [each.drop_reason for each in reviewed_truth(frame(), [later, earlier])[0]] == ["rejected_in_review"]


def test_labels_agree_with_the_reviewed_truth_in_any_order_of_reviews():
    boxes, words = (LEFT, MIDDLE, RIGHT), ("cup", "hammer")
    for seed in range(150):
        rng = random.Random(seed)
        objects = [thing(rng.choice(words), box, kept=rng.random() < 0.7) for box in rng.sample(boxes, 2)]
        reviews = []
        for by in "abc"[: rng.randint(1, 3)]:
            for box in rng.sample(boxes, 2):
                name, verdict = rng.choice(words), rng.choice(("accepted", "rejected", "corrected"))
                moved = Mark(rng.choice(words), tuple(value + rng.randint(0, 3) for value in box))
                reviews.append(said(verdict, name, box, *[moved][: verdict == "corrected"], by=by))
            reviews.append(said("complete", rng.choice(words), by=by))
        labels, (truth, coverage) = corrected(objects, *reviews), reviewed_truth(frame(), reviews)
        assert [row for row in kept(labels.objects) if row[2] == "review"] == kept(truth), seed
        assert labels.coverage == coverage, seed
        for name in states(coverage):
            assert [r for r in kept(labels.objects) if r[0] == name] == [r for r in kept(truth) if r[0] == name], seed
        assert len({each.object_id for each in labels.objects}) == len(labels.objects), seed
        assert corrected(objects, *rng.sample(reviews, len(reviews))) == labels, seed

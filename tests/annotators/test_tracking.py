"""The `detect` and `segment` stages with a tracker, on squares that move over a textured table."""

from dataclasses import replace

import numpy as np
from PIL import Image
from scipy import ndimage

from groundmill.annotators.decide.stage import decide
from groundmill.annotators.detect import detect
from groundmill.annotators.interfaces import Detector, Found, Recogniser, Tracker, Verifier
from groundmill.annotators.recognise import recognise
from groundmill.annotators.segment import stage
from groundmill.annotators.verify import verify
from groundmill.records.labels import EpisodeLabels
from groundmill.settings.schema import DecideSettings, StageSettings
from tests.support.builders import box_mask, frame

COLOURS = {"cup": (220, 30, 30), "block": (30, 30, 220), "lemon": (230, 220, 20)}
SETTINGS = StageSettings(backend="tests.annotators.test_tracking:Squares")


def square(x, y=80):
    return x, y, x + 40, y + 40


def film(*scenes, pans=False):
    frames = []
    for index, scene in enumerate(scenes):
        table = np.random.default_rng(index * pans).integers(90, 150, (50, 100), np.uint8)
        image = Image.fromarray(table).resize((400, 200)).convert("RGB")
        for name, box in scene:
            image.paste(COLOURS[name], box)
        frames.append(frame(str(index), image=image, frame_index=index))
    return EpisodeLabels("d", "0", frames)


def boxes_of(image, name):
    pieces = ndimage.label((np.asarray(image) == COLOURS[name]).all(axis=2))[0]
    return [(across.start, down.start, across.stop, down.stop) for down, across in ndimage.find_objects(pieces)]


class Squares(Detector):
    def detect(self, images, terms):
        return [[Found(box, name, 0.8) for name in COLOURS for box in boxes_of(each, name)] for each in images]


class ByColour(Tracker):
    """It goes to the nearest square of that colour or, as a real tracker may, to any square at all."""

    steps = 0

    def segment(self, image, boxes):
        return [(box_mask(box), 0.95) for box in boxes]

    def follow(self, image, box, others):
        (name,) = (name for name in COLOURS if box in boxes_of(image, name))
        for other in others:
            self.steps += 1
            there = boxes_of(other, name) or [each for any_name in COLOURS for each in boxes_of(other, any_name)]
            yield box_mask(min(there, key=lambda each: abs(each[0] - box[0]), default=(0, 0, 0, 0))), 0.9


class Counting(Recogniser):
    crops = 0

    def recognise(self, image, terms, regions):
        self.crops += len(regions)
        return []


class Agreeing(Verifier):
    def verify(self, claims):
        return [(0.99, "yes")] * len(claims)


def annotate(labels):
    tracker, recogniser = ByColour(SETTINGS, None), Counting(SETTINGS, None)
    labels.pending_keys["detect"] = "key"
    detect([labels], Squares(SETTINGS, None), None, 4)
    stage.segment(labels, tracker)
    recognise(labels, recogniser)
    verify(labels, Agreeing(SETTINGS, None))
    decide(labels, DecideSettings())
    return tracker.steps, recogniser.crops


def sightings(labels, name):
    kinds = {each.object_id: each.sighting for each in labels.segments}
    return [(kinds[e.object_id], e.box[0] if e.kept else e.drop_reason) for e in labels.objects if e.label == name]


def test_an_object_is_detected_twice_followed_between_and_named_and_verified_once():
    labels = film(*([("cup", square(20)), ("block", square(x))] for x in (100, 100, 160, 220, 280)))
    steps, crops = annotate(labels)
    assert [each.frame_id for each in labels.searches] == ["0", "4"]
    assert sightings(labels, "cup") == [("detected", 20), *[("unchanged", 20)] * 3, ("detected", 20)]
    assert sightings(labels, "block") == [
        ("detected", 100),
        ("unchanged", 100),
        ("followed", 160),
        ("followed", 220),
        ("detected", 280),
    ]
    assert (steps, crops, len(labels.verdicts)) == (3, 3, 2)  # the block is seen in two places
    assert (len(labels.tracks), len({each.track_id for each in labels.tracks})) == (10, 2)


def test_a_track_knows_where_it_is_hidden_and_no_count_is_made_there():
    cup, block = ("cup", square(20)), ("block", square(200))
    labels = film([cup, block], [block], [cup, block])
    annotate(labels)
    assert sightings(labels, "cup") == [("detected", 20), ("hidden", "hidden"), ("detected", 20)]
    complete = [(row.frame_id, *row.names) for row in labels.coverage if row.state == "complete"]
    assert ("1", "block") in complete and ("1", "cup") not in complete and ("2", "cup") in complete


def test_a_tracker_that_goes_over_to_a_twin_makes_no_second_object_of_it():
    left, right = ("cup", square(20)), ("cup", square(200))
    labels = film([left, right], [right], [left, right])
    annotate(labels)
    middle = [(each.box[0], each.drop_reason) for each in labels.objects if each.frame_id == "1"]
    assert sorted(middle) == [(20, "hidden"), (200, None)]


def test_an_object_that_appears_later_is_followed_back_to_where_it_came():
    cup, lemon = ("cup", square(20)), ("lemon", square(300))
    labels = film([cup], [cup], [cup, lemon], [cup, lemon])
    annotate(labels)
    assert sightings(labels, "lemon") == [*[("hidden", "hidden")] * 2, ("unchanged", 300), ("detected", 300)]


def test_a_moving_camera_is_searched_at_every_keyframe_and_a_lost_object_is_let_go():
    labels = film([("cup", square(20))], [("cup", square(90))], [], [], [], pans=True)
    steps, _ = annotate(labels)
    assert (len(labels.searches), steps) == (5, 2)
    assert sightings(labels, "cup") == [("detected", 20), ("detected", 90), ("hidden", "hidden")]
    assert len({each.track_id for each in labels.segments}) == 1


def test_cameras_and_stills_are_tracked_apart():
    labels = film([("cup", square(20))], [("cup", square(20))])
    labels.frames[1] = replace(labels.frames[1], camera="side")
    assert annotate(labels) == (0, 2)
    assert len({each.track_id for each in labels.segments}) == 2

"""Asking a VLM once about a thing that lies still."""

from PIL import Image, ImageDraw

from groundmill.annotators.crops import AskingOnce, FirstSightings
from groundmill.annotators.interfaces import Region
from groundmill.models.vlm import Request, Response

BOX = (10, 10, 106, 106)


def crop(level=100, finger_px=0):
    image = Image.new("RGB", (96, 96), (level, level, level))
    ImageDraw.Draw(image).rectangle((-1, -1, finger_px - 1, finger_px - 1), fill="red")
    return image


def test_only_a_thing_that_is_in_its_place_and_looks_the_same_is_its_first_sighting():
    sightings = FirstSightings()
    first = sightings.of(Region(BOX, crop()), "front")
    nudged = sightings.of(Region((11, 10, 107, 106), crop(103)), "front")
    assert nudged.crop is first.crop and nudged.box == (11, 10, 107, 106)
    for region, camera in (
        (Region(BOX, crop()), "side"),
        (Region((30, 10, 126, 106), crop()), "front"),
        (Region(BOX, crop(finger_px=12)), "front"),
        (Region(BOX, crop(106)), "front"),  # it has drifted from the first, by steps that were each too small
    ):
        assert sightings.of(region, camera) is region


def test_each_question_about_a_crop_is_asked_once_and_then_forgotten_with_it():
    asked = []
    ask = AskingOnce(lambda prompts: [asked.append(each.text) or Response(str(len(asked)), True) for each in prompts])
    one, other = crop(), crop()
    replies = ask([Request((one,), "a", 1), Request((one,), "a", 1), Request((one,), "b", 1)]) + ask(
        [Request((other,), "a", 1), Request((one,), "b", 1)]
    )
    assert [each.text for each in replies] == ["1", "1", "2", "3", "2"]
    for _ in range(5):  # Python gives each the address of the last
        ask([Request((crop(),), "a", 1)])
    assert len(asked) == 8

import numpy as np
import pytest
from PIL import Image

from groundmill.annotators.crops import crop_of
from groundmill.imaging import masks
from groundmill.records.labels import Detection, Segment
from tests.support.builders import HEIGHT, WIDTH, box_mask

PLATE_BOX = (200, 60, 300, 140)


def region(name, mask):
    rle = masks.encode(mask)
    box = masks.bounding_box(rle)
    return Detection(f"{name}{box}", "f", box, name, 0.9), Segment(f"{name}{box}", box, rle, 0.9)


def yellow_pixels(crop):
    return int((np.asarray(crop) == (255, 255, 0)).all(axis=2).sum())


@pytest.mark.parametrize(
    ("inner_box", "inner_name", "painted"),
    [
        pytest.param((230, 90, 270, 110), None, True, id="lying in the middle"),
        pytest.param((240, 50, 260, 110), "banana", True, id="over the rim"),
        pytest.param((240, 60, 260, 110), None, False, id="background in a bay"),
    ],
)
def test_what_lies_on_an_object_is_painted_out_of_its_crop(inner_box, inner_name, painted):
    pixels = np.full((HEIGHT, WIDTH, 3), 60, dtype=np.uint8)
    pixels[box_mask(PLATE_BOX)], pixels[box_mask(inner_box)] = 255, (255, 255, 0)
    image = Image.fromarray(pixels)
    plate, inner = region("plate", box_mask(PLATE_BOX) & ~box_mask(inner_box)), region(inner_name, box_mask(inner_box))
    crop = crop_of(image, plate[1], [plate, inner])
    assert crop.getpixel((crop.width // 2, crop.height // 2)) == ((255, 255, 255) if painted else (255, 255, 0))
    assert (yellow_pixels(crop) == 0) == painted
    assert yellow_pixels(crop_of(image, inner[1], [plate, inner])) == box_mask(inner_box).sum()


def test_the_crop_of_a_long_strip_does_not_show_what_lies_far_from_it():
    pixels = np.full((HEIGHT, WIDTH, 3), 60, dtype=np.uint8)
    pixels[box_mask((180, 60, 220, 100))] = (255, 255, 0)
    strip = region(None, box_mask((40, 0, 360, 20)))
    crop = crop_of(Image.fromarray(pixels), strip[1], [strip])
    assert (yellow_pixels(crop), crop.width) == (0, crop.height)

import numpy as np
import pytest

from groundmill.imaging import masks
from groundmill.records import geometry
from groundmill.util.hashing import digest
from tests.support.builders import box_mask


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ((0, 0, 10, 10), (0, 0, 10, 10), 1.0),
        ((0, 0, 10, 10), (5, 0, 15, 10), 1 / 3),
        ((0, 0, 10, 10), (10, 10, 20, 20), 0.0),
        ((0, 0, 10, 10), (20, 20, 30, 30), 0.0),
        ((5, 5, 5, 5), (5, 5, 5, 5), 0.0),
    ],
)
def test_iou(a, b, expected):
    assert geometry.iou(a, b) == pytest.approx(expected)


def test_answer_coordinates_scale_each_axis_by_its_own_length():
    assert geometry.to_answer_scale((160, 120, 640, 240), (640, 480)) == (250, 250, 1000, 500)
    assert geometry.from_answer_scale((250, 500), (640, 480)) == (160, 240)


def test_unit_boxes_become_pixel_corners_inside_the_image():
    assert geometry.unit_cxcywh_to_box((0.25, 0.5, 0.25, 0.5), (400, 200)) == (50, 50, 150, 150)
    assert geometry.unit_cxcywh_to_box((1.0, 0.0, 0.5, 0.5), (400, 200)) == (300, 0, 400, 50)


def test_a_mask_survives_encoding_with_its_axes():
    mask = box_mask((10, 20, 110, 50))
    rle = masks.encode(mask)
    assert (rle.size, masks.bounding_box(rle), masks.area_px(rle)) == ((200, 400), (10, 20, 110, 50), 3000)
    assert (masks.decode(rle) == mask).all()


def test_the_deepest_point_of_a_ring_is_on_the_ring():
    y, x = np.mgrid[:200, :400]
    radius = np.hypot(x - 300, y - 100)
    point, depth_px = masks.deepest_point((radius > 40) & (radius < 60))
    assert np.hypot(point[0] - 300, point[1] - 100) == pytest.approx(50, abs=2)
    assert depth_px == pytest.approx(10, abs=1)


def test_the_image_edge_counts_as_a_mask_edge():
    assert masks.deepest_point(box_mask((0, 0, 21, 21))) == ((10.5, 10.5), 11)
    assert masks.deepest_point(box_mask((0, 0, 0, 0))) is None


def test_specks_go_and_the_halves_of_an_occluded_object_stay():
    halves = box_mask((0, 0, 40, 40)) | box_mask((60, 0, 90, 40))
    assert (masks.without_specks(halves | box_mask((300, 150, 302, 152))) == halves).all()


def test_the_hash_behind_stored_ids_never_changes():
    assert digest("frame", 1, {"b": 2.5, "a": None}) == "1a6fe20641b03b7c3a68796a"

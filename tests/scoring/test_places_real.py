"""Places on real images, and in the simulator's physics."""

import itertools
import random

import numpy as np
import pytest
from scipy import ndimage

from groundmill.imaging import masks
from groundmill.records import geometry
from groundmill.records.labels import Scene
from groundmill.scoring import places
from groundmill.scoring.context import SceneView, Truth
from groundmill.scoring.places.surfaces import find_surfaces
from tests.support.labelled_sets import imported, opened

DIRECTIONS = ("left_of", "right_of", "in_front_of", "behind")


def view_of(frame, objects):
    surfaces = tuple(find_surfaces(frame, objects))
    return SceneView(Scene("scene", "set", "0", (frame,), tuple(objects), (), surfaces=surfaces), (frame,))


def read_view(source, episode):
    labels = imported(source, episode)
    return view_of(labels.frames[0], labels.objects)


def point_of(truth, size):
    """As a release writes it, and a reader takes it."""
    if not isinstance(truth, Truth) or (deepest := masks.deepest_point(truth.region))[1] < 4:
        return None
    return geometry.from_answer_scale(geometry.to_answer_scale(deepest[0], size), size)


def test_on_a_real_desk_things_go_to_the_one_open_patch_and_not_onto_the_keyboard(shared_data):
    source = opened(shared_data / "labelled/ycb-video")
    for episode in source.episodes():
        view = read_view(source, episode)
        (surface,) = view.scene.surfaces
        bare = masks.decode(surface.bare)
        assert surface.name == "surface"
        is_white = ndimage.binary_erosion(np.min(view.frame.decode_image(), axis=-1) > 235, iterations=5)
        keyboard, carpet, clamp = bare[10:90, 20:290], bare[420:, :250], bare[is_white]
        assert not (keyboard.any() or carpet.any() or clamp.any())
        asked = itertools.product(view.objects, DIRECTIONS, view.objects)
        truths = [places.placement(view, moved, direction, [reference]) for moved, direction, reference in asked]
        points = list(filter(None, (point_of(truth, view.frame.size) for truth in truths)))
        assert points
        assert all(60 < x < 160 and 170 < y < 310 for x, y in points)


def test_in_coco_a_wooden_table_has_free_space_and_plates_have_none(shared_data):
    source = opened(shared_data / "labelled/coco-val")

    def image(number):
        return read_view(source, next(each for each in source.episodes() if each.endswith(f"{number:012d}")))

    view = image(530061)
    bowl = next(each for each in view.objects if each.label == "bowl")
    x1, _, x2, y2 = bowl.box
    left, right, front, behind = (point_of(places.free_space(view, way, [bowl]), view.frame.size) for way in DIRECTIONS)
    assert left[0] < x1 < front[0] < x2 < right[0]
    assert front[1] > y2
    assert behind is None  # a child sits there
    # In these the table's outline is mostly plate, white or green, or a hanging cloth.
    for number in (18575, 253452, 375430, 447522, 157767):
        assert image(number).scene.surfaces == ()


def test_placed_things_rest_and_the_check_tells_when_they_do_not():
    pytest.importorskip("pybullet")
    from groundmill.simulator.clutter import TABLE_END_X_M, cluttered_table
    from tests.support.putting_down import middle_m, try_putting

    with cluttered_table(1) as clutter:
        view = view_of(clutter.scene.frames[0], clutter.scene.objects)
        things = [each for each in view.objects if each.kind == "thing"]
        asked = list(itertools.product(things, DIRECTIONS, things))
        random.Random(0).shuffle(asked)
        answered = (
            (clutter.instance_ids[moved.object_id], point, reference)
            for moved, direction, reference in asked
            if (point := point_of(places.placement(view, moved, direction, [reference]), view.frame.size))
        )
        answers = list(itertools.islice(answered, 4))
        assert [try_putting(clutter, thing, point) for thing, point, _ in answers] == ["rests"] * 4
        thing, _, reference = answers[0]
        on_reference, off_table = middle_m(clutter, clutter.instance_ids[reference.object_id]), (TABLE_END_X_M + 0.1, 0)
        for position_m, outcome in ((on_reference, "touches"), (off_table, "moves")):
            pixel, _ = clutter.camera.project(np.r_[position_m, 0.0])
            assert try_putting(clutter, thing, tuple(pixel)) == outcome

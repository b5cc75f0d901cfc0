"""Places on ray-traced tables of upright cylinders, checked against the cylinders' own geometry."""

import io
import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.distance import pdist

from groundmill.evaluation.own_questions import score_reply
from groundmill.imaging import masks
from groundmill.scoring import places
from groundmill.scoring.asks import ask_of, resolve
from groundmill.scoring.context import Truth, Unknown
from groundmill.scoring.judge import EVAL
from groundmill.scoring.places.depth import centre_m
from groundmill.scoring.queries import Query, Referent, Relation
from groundmill.simulator.cameras import Camera, look_at
from tests.support.cans import CAMERA, TABLE_HALF_M, Can, on_table, view_of

HEADINGS = {"left_of": (-1, 0), "right_of": (1, 0), "in_front_of": (0, -1), "behind": (0, 1)}


def random_cans(rng):
    cans = []
    while len(cans) < 7:
        can = Can(*rng.uniform(-0.26, 0.26, 2), rng.uniform(0.025, 0.05), rng.uniform(0.04, 0.11))
        if all(np.hypot(can.x - other.x, can.y - other.y) > can.radius + other.radius + 0.01 for other in cans):
            cans.append(can)
    return [*cans[:5], *(replace(can, label=None) for can in cans[5:])]


def clearance(points, cans):
    """To the nearest can or edge of the table."""
    gaps = [np.linalg.norm(points - (can.x, can.y), axis=1) - can.radius for can in cans]
    return np.min([*gaps, TABLE_HALF_M - np.abs(points).max(axis=1)], axis=0)


def off_axis_deg(points, reference, direction):
    offsets = points - (reference.x, reference.y)
    return np.degrees(np.arccos((offsets @ HEADINGS[direction] / np.linalg.norm(offsets, axis=1)).clip(-1, 1)))


@pytest.mark.parametrize("seed", range(4))
def test_every_pixel_of_a_region_is_clear_supported_near_and_in_the_direction(seed):
    cans = random_cans(np.random.default_rng(seed))
    view, things = view_of(cans)
    num_placements = 0
    for reference, can in zip(things, cans, strict=False):
        for direction in HEADINGS:
            asked = [(places.free_space(view, direction, [reference]), 0.0)]
            asked += [(places.placement(view, things[i], direction, [reference]), cans[i].radius) for i in range(3)]
            for truth, radius in asked:
                if isinstance(truth, Truth):
                    points = on_table(truth.region)
                    assert clearance(points, cans).min() > radius
                    assert off_axis_deg(points, can, direction).max() < 45
                    assert clearance(points, [can]).max() < 0.115 + max(radius, 0.03)
                    num_placements += radius > 0
    assert num_placements >= 3


MOVED, REFERENCE = Can(0.2, -0.1), Can(0, 0)


def placed_left(*others, **options):
    view, (moved, reference, *_) = view_of([MOVED, REFERENCE, *others], **options)
    return places.placement(view, moved, "left_of", [reference]), places.fits(view, moved, "left_of", [reference])


def test_an_open_table_gives_every_roomy_place():
    truth, verdict = placed_left()
    assert verdict.text == "yes"
    assert [each.object_id for each in truth.references] == ["0", "1"]
    points = on_table(np.ones_like(truth.region))
    gap = np.linalg.norm(points, axis=1) - 0.06
    roomy = (off_axis_deg(points, REFERENCE, "left_of") < 20) & (gap > 0.04) & (gap < 0.085)
    assert roomy.sum() > 100
    assert truth.region.ravel()[roomy].all()


@pytest.mark.parametrize(
    ("others", "options"),
    [
        ((), {"holes": (-0.12, 0, 0.07)}),
        ((), {"paper": (-0.12, 0, 0.07)}),
        ((Can(-0.13, 0, 0.07, top=0.01, label=None),), {}),
        ((Can(-0.13, -0.13, 0.06, top=0.3, label=None),), {}),
    ],
    ids=["missing depth", "a sheet of paper", "a low unlabelled dish", "hidden behind something"],
)
def test_space_that_is_not_seen_bare_gives_no_place_and_no_denial(others, options):
    assert placed_left(*others, **options) == (Unknown("no_room"), Unknown("fit_unsure"))


def test_an_overhang_blocks_only_what_is_too_tall_for_it():
    cans = [Can(0.2, -0.1, top=0.03), Can(0.2, 0.1, top=0.16), REFERENCE, Can(-0.13, 0.07, 0.08, 0.16, 0.14, None)]
    view, (low, tall, reference) = view_of(cans)
    under_it = [
        clearance(on_table(places.placement(view, each, "left_of", [reference]).region), cans[3:]).min()
        for each in (low, tall)
    ]
    assert under_it[0] < 0 < 0.03 < under_it[1]


def test_a_place_beyond_a_third_thing_is_not_next_to_the_reference():
    small, fence = Can(0.2, -0.1, 0.02), [Can(-0.06, y, 0.015, top=0.02, label=None) for y in (-0.03, 0, 0.03)]
    for others, expected in (([], Truth), (fence, Unknown)):
        view, (moved, reference) = view_of([small, REFERENCE, *others])
        assert isinstance(places.placement(view, moved, "left_of", [reference]), expected)
        assert isinstance(places.free_space(view, "left_of", [reference]), expected)


def test_nothing_goes_over_the_edge():
    view, (moved, reference) = view_of(
        [Can(0, 0), Can(0, -0.245)], look_at((0, -0.85, 0.6), (0, -0.25, 0), 330, 320, 240)
    )
    assert places.placement(view, moved, "in_front_of", [reference]) == Unknown("no_room")
    assert isinstance(places.placement(view, moved, "left_of", [reference]), Truth)


@pytest.mark.parametrize(("gap", "expected"), [(0.02, "no"), (0.1, None), (0.18, "yes")])
def test_a_fit_between_two_things_is_judged_only_by_a_margin(gap, expected):
    x = gap / 2 + 0.03
    view, (moved, *pair) = view_of([Can(0.15, -0.2, 0.05), Can(-x, 0.05), Can(x, 0.05)])
    assert getattr(places.fits(view, moved, "between", pair), "text", None) == expected


def test_nothing_fits_just_left_of_a_can_that_has_a_low_wall_there():
    wall = [Can(-0.065, y, 0.025, top=0.04, label=None) for y in np.arange(-0.16, 0.17, 0.02)]
    assert placed_left(*wall)[1].text == "no"


def test_several_spots_are_spread_over_the_bare_place_and_all_must_hit():
    view, _ = view_of([REFERENCE])
    query = Query(ask="free_spots", where=Relation(kind="left_of", reference=Referent(name="can")))
    ask, truth = ask_of(query), resolve(query, view)
    spots = json.loads(answer := ask.write(query, truth, view))
    pixels = np.zeros_like(truth.region)
    pixels[tuple((np.array(spots) * view.frame.size // 1000)[:, ::-1].T)] = True
    places_m = on_table(pixels)
    assert len(places_m) >= 3 and pdist(places_m).min() > 0.02
    assert clearance(places_m, [REFERENCE]).min() > 0.01 and off_axis_deg(places_m, REFERENCE, "left_of").max() < 40
    assert ask.check(answer, query, truth, view) is None
    replies = (spots, spots[:2], spots[:1], spots[:1] * 2, [*spots, [500, 500]])
    key = ask.key(query, truth, view, EVAL)
    assert [score_reply(key, str(reply)).metrics["score"] for reply in replies] == [1, 1, 0, 0, 0]


def test_a_thing_that_is_already_there_is_not_said_not_to_fit():
    view, (moved, *pair) = view_of([Can(0, 0, 0.04), Can(-0.075, 0), Can(0.075, 0)])
    assert places.fits(view, moved, "between", pair) == Unknown("fit_unsure")


def test_a_wall_is_not_the_support_even_where_it_fills_the_image():
    camera = look_at((0, -0.8, 0.35), (0, 0, 0.16), 330, 320, 240)
    view, (moved, reference) = view_of([Can(0.15, -0.05), Can(0, 0)], camera, wall_y=0.1)
    assert clearance(on_table(places.placement(view, moved, "left_of", [reference]).region, camera), []).min() > 0
    (surface,) = view.scene.surfaces
    assert on_table(masks.decode(surface.bare), camera)[:, 1].max() < 0.1
    assert places.placement(view, moved, "behind", [reference]) == Unknown("no_room")


def test_an_upside_down_camera_gives_nothing():
    flipped = Camera(320, 240, CAMERA.intrinsics, np.diag([-1, -1, 1, 1]) @ CAMERA.world_to_camera)
    assert placed_left(camera=flipped, wall_y=0.1)[0] == Unknown("no_surface")


def test_only_things_that_stand_in_full_view_are_moved():
    on_a_dish, dish = Can(-0.2, 0, bottom=0.012), Can(-0.2, 0, 0.09, top=0.012, label=None)
    cans = [on_a_dish, Can(0.2, 0.06), REFERENCE, dish, Can(0.22, -0.01, 0.02, top=0.12, label=None)]
    view, (raised, hidden, reference) = view_of(cans)
    assert places.placement(view, raised, "in_front_of", [reference]) == Unknown("not_on_surface")
    assert places.free_space(view, "in_front_of", [raised]) == Unknown("not_on_surface")
    assert places.placement(view, hidden, "in_front_of", [reference]) == Unknown("partly_hidden")


def test_a_surface_is_a_table_only_if_a_label_says_so():
    names = [view_of([REFERENCE], table_label=label)[0].scene.surfaces[0].name for label in (None, "dining table")]
    assert names == ["surface", "table"]


@pytest.mark.parametrize("direction", HEADINGS)
def test_without_depth_free_space_avoids_an_unlabelled_napkin(direction):
    reference, napkin = Can(0, 0, 0.05, top=0.04), Can(*np.multiply(HEADINGS[direction], 0.14), 0.035)
    view, things = view_of([reference], paper=(napkin.x, napkin.y, napkin.radius), table_label="desk", with_depth=False)
    points = on_table(places.free_space(view, direction, things).region)
    assert clearance(points, [reference, napkin]).min() > 0
    assert off_axis_deg(points, reference, direction).max() < 45
    assert places.placement(view, things[0], direction, things) == Unknown("no_depth")


def test_without_depth_or_a_label_there_is_no_surface():
    view, things = view_of([REFERENCE], table_label="table lamp", with_depth=False)
    assert places.free_space(view, "left_of", things) == Unknown("no_surface")


def test_a_centre_needs_depth_on_most_of_the_mask():
    view, (can,) = view_of([Can(0.1, 0)])
    expected = (CAMERA.world_to_camera @ (0.1, 0, 0.035, 1))[:3]
    assert np.linalg.norm(centre_m(view.frame, can) - expected) < 0.04
    depth_mm = np.array(Image.open(io.BytesIO(view.frame.depth_png_mm)))

    def centre_with(rows, value):
        changed_mm = depth_mm.copy()
        changed_mm[rows] = value
        Image.fromarray(changed_mm).save(encoded := io.BytesIO(), "PNG")
        return centre_m(replace(view.frame, depth_png_mm=encoded.getvalue()), can)

    assert centre_with(np.s_[: int(can.box[1] + can.box[3]) // 2 + 2], 0) is None
    assert centre_with(np.s_[::2], 3000) is None
    assert np.linalg.norm(centre_with(np.s_[::2], 0) - expected) < 0.04  # a coarser sensor's rows still cover it
    assert centre_m(replace(view.frame, intrinsics=None), can) is None
    assert centre_m(view.frame, replace(can, mask=None)) is None

"""Asks that depth settles: which object is nearest to the camera or furthest from it, and how far apart two are."""

import math

import numpy as np

from groundmill.records.geometry import edges_touched, share_inside
from groundmill.records.labels import SceneObject
from groundmill.scoring.asks.base import Ask
from groundmill.scoring.context import SceneView, Truth, Unknown, cached_per_view
from groundmill.scoring.places import regions
from groundmill.scoring.places.depth import object_points
from groundmill.scoring.queries import Query, Referent
from groundmill.scoring.referents import matches
from groundmill.scoring.relations import is_nearer

MIN_LEAD_OF_ENDS_M = 0.025
MIN_DISTANCE_M = 0.1
MAX_OVERLAP = 0.3  # of either box, with something that may be in front
MAX_DISAGREEMENT = 0.1  # of the distance, between the ways to find the centres


def _with_depth(referents: list[Referent], view: SceneView) -> list[SceneObject] | Unknown:
    objects: list[SceneObject] = []
    for referent in referents:
        if isinstance(found := matches(referent, view).the_one(), Unknown):
            return found
        objects += found.objects
    if len(set(objects)) < len(objects):
        return Unknown("own_reference")
    return objects if all(view.looks(each).centre_m for each in objects) else Unknown("no_depth")


def _points_m(each: SceneObject, view: SceneView) -> np.ndarray:
    points_m = object_points(view.frame, each, may_be_sparse=True)
    assert points_m is not None  # it has a centre
    return points_m


@cached_per_view
def _bounds_m(each: SceneObject, view: SceneView) -> np.ndarray:
    """The least and the greatest x, y and z of what is seen of it, but for stray points."""
    return np.percentile(_points_m(each, view), (2, 98), axis=0)


@cached_per_view
def _centre_if_solid_m(each: SceneObject, view: SceneView) -> np.ndarray:
    """A face that is seen squarely may be a card's, or that of a box as deep as it is wide."""
    bulk_m = np.percentile(_points_m(each, view), (10, 90), axis=0)  # a loose mask takes in some of the table
    hidden_m = np.ptp(_bounds_m(each, view)[:, :2], axis=0).min() - np.ptp(bulk_m[:, 2])
    middle_m = bulk_m.mean(axis=0)
    return middle_m * (1 + max(0, hidden_m) / 2 / np.linalg.norm(middle_m))


def _is_partly_out_of_sight(each: SceneObject, view: SceneView) -> bool:
    def may_hide_it(other: SceneObject) -> bool:
        own_m, others_m = view.looks(each).centre_m, view.looks(other).centre_m
        is_further = own_m and others_m and others_m[2] > own_m[2]
        return (
            not is_further and max(share_inside(each.box, other.box), share_inside(other.box, each.box)) > MAX_OVERLAP
        )

    others = (other for other in view.kept_objects if other is not each and not regions.surface_name(other))
    return bool(edges_touched(each.box, view.frame.size)) or any(map(may_hide_it, others))


class Nearest(Ask):
    """Of the options."""

    name, form, truth_from = "nearest", "choice", "labels"

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        objects = _with_depth([Referent(name=each.name, mark=each.mark) for each in query.options or ()], view)
        if isinstance(objects, Unknown):
            return objects
        for each in objects:
            others = tuple(other for other in objects if other is not each)
            if all(self.wins(each, other, view) for other in others):
                return Truth((each,), others)
        return Unknown("order_too_close")

    def wins(self, each: SceneObject, other: SceneObject, view: SceneView) -> bool:
        """People judge by the middle, the near end or the far end, so all three must agree."""
        leads_m = (_bounds_m(other, view) - _bounds_m(each, view))[:, 2]
        return bool(is_nearer(each, other, view) and leads_m.min() >= MIN_LEAD_OF_ENDS_M)


class Furthest(Nearest):
    name = "furthest"

    def wins(self, each: SceneObject, other: SceneObject, view: SceneView) -> bool:
        return super().wins(other, each, view)


class Distance(Ask):
    """From centre to centre."""

    name, form, needs, truth_from = "distance", "length", ("other",), "labels"

    def assumes(self, query: Query) -> set[str]:
        return {"depth_unit"}

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        assert query.other
        if isinstance(pair := _with_depth([query, query.other], view), Unknown):
            return pair
        bounds_m = [_bounds_m(each, view) for each in pair]
        distance_m = math.dist(*(each.mean(axis=0) for each in bounds_m))
        # Only an object's near side is seen, so its centre is uncertain by a part of its size.
        if distance_m < max(MIN_DISTANCE_M, np.ptp(bounds_m, axis=1).max()):
            return Unknown("too_close_to_measure")
        # Most pixels of something long that points at the camera show its near end, so its median is not its middle.
        by_medians_m = math.dist(*(view.looks(each).centre_m or () for each in pair))
        if_solid_m = math.dist(*(_centre_if_solid_m(each, view) for each in pair))
        disagreement = max(abs(other_m / distance_m - 1) for other_m in (by_medians_m, if_solid_m))
        if disagreement > MAX_DISAGREEMENT or any(_is_partly_out_of_sight(each, view) for each in pair):
            return Unknown("centre_unsure")
        return Truth(references=tuple(pair), text=f"{round(100 * distance_m)} cm")

"""Asks about an empty place beside other objects. `scoring.places` does the geometry."""

from abc import abstractmethod
from typing import Any, get_args

from groundmill.scoring import places
from groundmill.scoring.asks.base import Ask
from groundmill.scoring.context import SceneView, Truth, Unknown
from groundmill.scoring.queries import Query
from groundmill.scoring.referents import matches, references_of


class _AboutAPlace(Ask):
    needs = ("where",)

    def assumes(self, query: Query) -> set[str]:
        return {"depth_unit"}

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        assert query.where
        if isinstance(references := references_of(query.where, view), Unknown):
            return references
        is_a_direction = query.where.kind in get_args(places.Direction)
        return self.at(query, view, query.where.kind, references) if is_a_direction else Unknown("relation_unclear")

    @abstractmethod
    def at(self, query: Query, view: SceneView, *place: Any) -> Truth | Unknown:
        """`place` is a direction and its references."""


class FreeSpot(_AboutAPlace):
    name, form, truth_from = "free_spot", "point", "bare_surface"

    def at(self, query: Query, view: SceneView, *place: Any) -> Truth | Unknown:
        return places.free_space(view, *place)


class FreeSpots(FreeSpot):
    name, form = "free_spots", "spots"


class PlacementSpot(_AboutAPlace):
    name, form = "placement", "point"

    def at(self, query: Query, view: SceneView, *place: Any) -> Truth | Unknown:
        moved = matches(query, view).the_one()
        return moved if isinstance(moved, Unknown) else places.placement(view, moved.objects[0], *place)


class Fits(_AboutAPlace):
    name, form = "fits", "yes_no"

    def at(self, query: Query, view: SceneView, *place: Any) -> Truth | Unknown:
        moved = matches(query, view).the_one()
        return moved if isinstance(moved, Unknown) else places.fits(view, moved.objects[0], *place)

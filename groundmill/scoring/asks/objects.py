"""Asks about the objects that a description matches: where, how many, whether any, and whether a relation holds."""

from groundmill.records.geometry import centre
from groundmill.scoring.asks.base import Ask
from groundmill.scoring.context import SceneView, Truth, Unknown
from groundmill.scoring.queries import Query
from groundmill.scoring.referents import matches, references_of
from groundmill.scoring.relations import holds


class PointTo(Ask):
    name = form = "point"
    truth_from = "labels"

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        found = matches(query, view)
        if self.may_decline and not (found.sure or found.doubt):
            return Truth(references=found.references)
        return found.the_one()


class BoxAround(PointTo):
    name = form = "box"


class PointOrNone(PointTo):
    name = form = "point_or_none"


class BoxOrNone(PointTo):
    name = form = "box_or_none"


class Count(Ask):
    name = form = "count"
    truth_from = "labels"

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        if query.part or query.touched_by:  # nothing says that all are labelled
            return Unknown("set_not_known_complete")
        if (found := matches(query, view)).doubt:
            return Unknown(found.doubt)
        return Truth(tuple(sorted(found.sure, key=lambda each: centre(each.box))), found.references)


class PointToEach(Count):
    name = form = "points"


class Exists(Ask):
    name, form, truth_from = "exists", "yes_no", "labels"

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        found = matches(query, view)
        return Unknown(found.doubt) if found.doubt and not found.sure else Truth(found.sure, found.references)


class Holds(Ask):
    name, form, needs, truth_from = "holds", "yes_no", ("where",), "labels"

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        assert query.where
        if isinstance(references := references_of(query.where, view), Unknown):
            return references
        if isinstance(found := matches(query, view).the_one(), Unknown):
            return found
        if (verdict := holds(query.where.kind, found.objects[0], references, view)) is None:
            return Unknown("relation_unclear")
        return Truth(references=(*found.objects, *references), text="yes" if verdict else "no")

"""A query's truth in a scene, or the reason that the scene does not settle it."""

from typing import Any, get_args

from groundmill.records.geometry import centre
from groundmill.scoring import places, robot
from groundmill.scoring.context import Matches, SceneView, Truth, Unknown
from groundmill.scoring.guesses import why_unconfirmed
from groundmill.scoring.paths import POINTS_PER_PATH
from groundmill.scoring.queries import Query, Relation
from groundmill.scoring.referents import matches, references_of
from groundmill.scoring.relations import holds


def resolve(query: Query, view: SceneView) -> Truth | Unknown:
    truth = _resolve(query, view)
    reason = None if isinstance(truth, Unknown) else why_unconfirmed(query, truth, view)
    return Unknown(reason) if reason else truth


def _resolve(query: Query, view: SceneView) -> Truth | Unknown:
    if query.task not in (None, view.frame.instruction):
        return Unknown("no_evidence")
    if query.where:
        return _spatial(query, query.where, view)
    match query.ask:
        case "destination":
            return robot.destination(view)
        case "contact_point":
            return robot.contact_point(query.touched_by or "", view)
        case "path":
            found = robot.path(query.arm or "", query.until, view, of_the_carried=query.role == "moved")
            return found if isinstance(found, Unknown) or len(found.path) == POINTS_PER_PATH else Unknown("no_evidence")
        case "text":
            return _passed_through(query, view)
    if query.ask in ("count", "points") and (query.part or query.touched_by):  # nothing says that all are labelled
        return Unknown("set_not_known_complete")
    return _about_objects(query.ask, matches(query, view))


def _about_objects(ask: str, found: Matches) -> Truth | Unknown:
    if ask == "exists" and found.sure:
        return Truth(found.sure, found.references)
    if found.doubt:
        return Unknown(found.doubt)
    if ask == "count" or (ask == "points" and found.sure):
        return Truth(tuple(sorted(found.sure, key=lambda each: centre(each.box))), found.references)
    if ask in ("exists", "point_or_none", "box_or_none") and not found.sure:
        return Truth(references=found.references)
    return found.the_one()


def _spatial(query: Query, where: Relation, view: SceneView) -> Truth | Unknown:
    if isinstance(references := references_of(where, view), Unknown):
        return references
    direction: Any = where.kind
    if query.ask != "holds" and direction not in get_args(places.Direction):
        return Unknown("relation_unclear")
    if query.ask == "free_spot":
        return places.free_space(view, direction, references)
    if isinstance(found := matches(query, view).the_one(), Unknown):
        return found
    (subject,) = found.objects
    if query.ask != "holds":
        return (places.fits if query.ask == "fits" else places.placement)(view, subject, direction, references)
    verdict = holds(where.kind, subject, references, view)
    if verdict is None:
        return Unknown("relation_unclear")
    return Truth(references=(subject, *references), text="yes" if verdict else "no")


def _passed_through(query: Query, view: SceneView) -> Truth | Unknown:
    wanted = (view.frame_ids, query.said_at, query.said)
    rows = (r for r in view.scene.conversations if (r.frame_ids, (r.conversation, r.turn), r.question) == wanted)
    return next((Truth(text=row.answer) for row in rows), Unknown("no_evidence"))

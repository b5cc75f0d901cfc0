"""A generated answer against a truth that its labels never saw."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from groundmill.qa_templates.base import is_surroundings
from groundmill.quality.match_boxes import Matching
from groundmill.quality.truth import FrameTruth, goes_by
from groundmill.records.labels import Coverage, SceneObject
from groundmill.records.turns import Turn
from groundmill.scoring.asks import ask_of, resolve
from groundmill.scoring.asks.choice import MultipleChoice
from groundmill.scoring.context import SceneView, Truth, Unknown
from groundmill.scoring.judge import EMPTY_LIST, MEASURE, Reading, Target, targets_of
from groundmill.scoring.queries import LETTERS, Option, Query, Referent, query_from
from groundmill.scoring.referents import mark_of, matches
from groundmill.scoring.scene_features import with_measurements

Marked = TypeVar("Marked", Query, Referent, Option)

# The truth says that the question has no one answer. Asking it was an error, whatever was answered.
_ILL_POSED = {"several_match", "none_match", "too_few_instances", "reference_not_unique"}
# The truth is too close to call. That is an error too, unless the labels were right and only the margin differs.
_TOO_CLOSE = {"order_too_close", "sizes_too_close", "relation_unclear", "attribute_unclear"}


def judge_turn(turn: Turn, view: SceneView, truth: FrameTruth, matching: Matching) -> bool | None:
    """None where the truth does not say. `view` holds the predictions, with the images."""
    ask = ask_of(query := query_from(turn.query))
    cited = [each for object_id in turn.object_ids if (each := view.by_id(object_id))]
    asked_names = sorted({*_names_in(query), *(each.name for each in query.options or () if each.name)})
    if len(view.frames) > 1 or ask.truth_from == "geometry":
        return None
    if isinstance(ask, MultipleChoice) and ask.open_ask.form != "choice":
        return _judge_choice(turn, query, view, truth, matching)
    if ask.truth_from != "labels":
        return _judge_place(turn, query, view, truth, matching)
    is_measured = bool(query.attribute or view.frame.depth_png_mm)
    true_query = _with_true_boxes(query, view, matching)
    found = ask.truth(true_query, _true_view(view, truth, asked_names, measured=is_measured))
    if isinstance(found, Truth):
        return not ask.check(turn.answer, query, found, view, MEASURE)
    if _is_refuted(turn, query, truth):
        return False
    is_fully_labelled = all(truth.state_of(name) for name in asked_names)
    if is_fully_labelled and found.reason in _ILL_POSED:
        return False
    if is_fully_labelled and found.reason in _TOO_CLOSE:
        if not all(set_is_right(name, view.kept_objects, truth, matching) for name in asked_names):
            return False
        if query.attribute or query.marks():  # only the prediction's own pixels speak for it
            return None
        own = ask.truth(query, view)
        assert isinstance(own, Truth)
        matched = replace(own, objects=tuple(matching.matched[each.object_id] for each in own.objects))
        return not ask.check(turn.answer, query, matched, view, MEASURE)
    return False if any(matching.verdicts.get(each.object_id) is False for each in cited) else None


def _judge_choice(turn: Turn, query: Query, view: SceneView, truth: FrameTruth, matching: Matching) -> bool | None:
    """As the open question would be, with the chosen option for its answer."""
    ask, own = ask_of(query), resolve(query, view)
    assert isinstance(ask, MultipleChoice) and query.options
    if isinstance(own, Unknown) or turn.answer != own.text:
        return False
    chosen = query.options[LETTERS.index(turn.answer)]
    # A name is right if the object is, and a name that the truth does not list is not known to be wrong.
    if chosen.name and ((verdict := matching.verdicts.get(own.objects[0].object_id)) is not True or query.mark):
        return verdict
    found = resolve(open_query := query.without_options(), view)
    if isinstance(found, Unknown) or isinstance(answer := ask.open_ask.write(open_query, found, view), Unknown):
        return None
    open_turn = replace(
        turn,
        query=open_query.to_json(),
        answer=answer,
        answer_form=ask.open_ask.answer_form(found),
        object_ids=tuple(each.object_id for each in (*found.objects, *found.references)),
    )
    return judge_turn(open_turn, view, truth, matching)


def _with_true_boxes(holder: Marked, view: SceneView, matching: Matching) -> Marked:
    """A box in a question means the same object, though the truth outlines it a little otherwise."""
    update: dict[str, object] = {}
    for each in matches(Referent(mark=holder.mark), view).sure if holder.mark else ():
        if true := matching.matched.get(each.object_id):
            update["mark"] = mark_of(true, view)
    if isinstance(holder, Query):
        update["other"] = holder.other and _with_true_boxes(holder.other, view, matching)
        update["options"] = holder.options and tuple(_with_true_boxes(each, view, matching) for each in holder.options)
    return holder.model_copy(update=update)


def _is_refuted(turn: Turn, query: Query, truth: FrameTruth) -> bool:
    """By the instances that the truth does have, even if it may lack others."""
    if not query.name or query.model_dump(exclude_none=True).keys() != {"ask", "name"}:
        return False
    if turn.answer in ("no", "none", "0", EMPTY_LIST):
        return any(goes_by(each, query.name) and (each.kept or each.kind == "ignore") for each in truth.objects)
    form = turn.answer_form
    claimed = int(turn.answer) if form == "count" else turn.answer.count("[") - 1 if form == "points" else 1
    return turn.answer != "yes" and sum(goes_by(each, query.name) for each in truth.required) > claimed


def _names_in(referent: Referent) -> Iterator[str]:
    """Those that must pick out their objects, which a name beside a box need not."""
    yield from [referent.name] if referent.name and not referent.mark else []
    if compared := getattr(referent, "other", None):
        yield from _names_in(compared)
    for relation in (referent.relation, getattr(referent, "where", None)):
        for other in relation.referents if relation else ():
            yield from _names_in(other)


def _true_view(view: SceneView, truth: FrameTruth, asked_names: Sequence[str], *, measured: bool) -> SceneView:
    """The truth in the question's own names. It knows its cups from its glasses, so other names are no rivals."""
    frame_id = view.frame.frame_id
    objects = [each for each in truth.objects if each.origin != "review" or each.kept]
    coverage = truth.coverage
    if asked_names:
        objects = [replace(o, label=name, other_names=()) for name in asked_names for o in objects if goes_by(o, name)]
        states = {name: state for name in asked_names if (state := truth.state_of(name))}
        coverage = [Coverage(frame_id, (name,), state, 1.0, "dataset") for name, state in states.items()]
    scene = replace(
        view.scene,
        frames=(view.frame,),
        objects=tuple(replace(each, frame_id=frame_id) for each in objects),
        coverage=tuple(replace(row, frame_id=frame_id) for row in coverage),
        roles=tuple(replace(row, frame_id=frame_id) for row in truth.roles),
        contacts=(),
        vocabulary=(),
        looks=(),
    )
    return SceneView(with_measurements(scene) if measured else scene, (view.frame,), vets_names=False)


def set_is_right(name: str, objects: Sequence[SceneObject], truth: FrameTruth, matching: Matching) -> bool:
    predicted = [each for each in objects if each.kept and each.label == name]
    true = [each for each in truth.required if goes_by(each, name)]
    return len(predicted) == len(true) and all(each.object_id in matching.matched for each in predicted)


def _judge_place(turn: Turn, query: Query, view: SceneView, truth: FrameTruth, matching: Matching) -> bool | None:
    """The truth outlines no empty places, so this checks the objects that describe the place, and what is there."""
    if any(matching.verdicts.get(object_id) is False for object_id in turn.object_ids):
        return False
    points = Reading.exact(turn.answer, "point", view.frame.size).points
    if ask_of(query).truth_from == "receiver":
        asked = Query(ask="point", role="receiver", task=query.task)
        receiver = resolve(asked, _true_view(view, truth, [], measured=False))
        return None if isinstance(receiver, Unknown) else all(targets_of(receiver, view, MEASURE)[0].holds(points))
    under = [each for each in truth.required if any(Target(each.box, each.mask).holds(points))]
    if under := [each for each in under if not is_surroundings(each.label or "")]:
        return False if any(each.mask for each in under) else None  # a box's corner may be bare
    is_matched = all(each in matching.matched for each in turn.object_ids)
    if not is_matched or not all(truth.state_of(name) for name in _names_in(query)):
        return None
    return all(set_is_right(name, view.kept_objects, truth, matching) for name in _names_in(query))

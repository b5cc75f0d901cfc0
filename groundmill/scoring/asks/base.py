"""An ask is a kind of question: how its truth is found in a scene, and how its answer is written and checked."""

import json
from abc import ABC, abstractmethod
from typing import Literal

from groundmill.records.geometry import Point, area, to_answer_scale
from groundmill.records.labels import SceneObject
from groundmill.records.turns import AnswerForm, Turn
from groundmill.scoring import judge
from groundmill.scoring.ambiguity import may_be_several
from groundmill.scoring.context import SceneView, Truth, Unknown
from groundmill.scoring.guesses import involves_presumed, why_unconfirmed
from groundmill.scoring.judge import (
    AUDIT,
    EMPTY_LIST,
    MIN_SPOTS,
    STORED_FORM,
    AnswerKey,
    GivenBox,
    Reading,
    Shape,
    Strictness,
)
from groundmill.scoring.pixels import point_in, point_on, points_in
from groundmill.scoring.queries import Query
from groundmill.scoring.visibility import why_hard_to_see

MIN_BOX_AREA_PX = 100  # nobody could find a smaller object
# Each form has its sentences in wordings.yaml. These two offer `none`, and any other is a `Shape`.
_OR_NONE: dict[str, Shape] = {"point_or_none": "point", "box_or_none": "box"}


class Ask(ABC):
    """A new one gives `name`, `form` and `resolve`. The rest follows from the form, unless it is overridden."""

    name: str  # a query's `ask`
    form: str
    needs: tuple[str, ...] = ()  # fields that its queries must have
    # `measure` and reviewers can confirm labels, and in part a bare surface, the object that receives another, or what
    # an episode's keyframes show of the robot.
    truth_from: Literal["labels", "bare_surface", "receiver", "episode", "geometry"] = "geometry"
    takes_referent = True  # or its answer would ignore the object that a question names
    topic: str | None = None  # two questions on one topic give each other away, and never share a sample

    @abstractmethod
    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        """The truth, or the reason that the scene does not settle it. The view's frames hold no images."""

    @property
    def shape(self) -> Shape:
        return _OR_NONE.get(self.form, self.form)  # type: ignore[arg-type]

    @property
    def may_decline(self) -> bool:
        return self.form in _OR_NONE

    @property
    def is_two_sided(self) -> bool:
        """It has a positive and a negative answer, which a release must balance."""
        return self.may_decline or self.form == "yes_no"

    @property
    def is_about_all(self) -> bool:
        return self.form in ("count", "points")

    def slots(self, query: Query) -> list[tuple[str, ...]]:
        """A wording says the whole query if it has one slot of each of these."""
        own = [(field,) for field in ("where", "other", "task", "until", "said") if getattr(query, field)]
        return [*own, *([("target", "name", "plural", "plural_are", "a_name")] if query.refers else [])]

    def assumes(self, query: Query) -> set[str]:
        """Which guesses about a dataset the truth rests on, beyond those that the query's words do."""
        return set()

    def needs_every_instance(self, query: Query, truth: Truth) -> bool:
        """A cup that nobody labelled leaves a point on the labelled one right, but no count, ranking or denial."""
        return self.is_about_all or not truth.objects or any(each.picks_one for each in query.referents())

    def truth(self, query: Query, view: SceneView) -> Truth | Unknown:
        """`resolve`, unless the answer could be another under another guess about the dataset."""
        if query.task not in (None, view.frame.instruction):
            return Unknown("no_evidence")
        if isinstance(truth := self.resolve(query, view), Unknown):
            return truth
        if involves_presumed(query, truth, view) and self.needs_every_instance(query, truth):
            return Unknown("labels_may_be_partial")
        reason = why_unconfirmed(query, truth, view, self.assumes(query))
        return Unknown(reason) if reason else truth

    def truth_of_turn(self, turn: Turn, query: Query, view: SceneView) -> Truth | Unknown:
        """Of a stored question. Given the ask's code, nothing that the turn claims is believed."""
        return self.truth(query, view)

    def answer_form(self, truth: Truth) -> AnswerForm:
        return "categorical" if self.may_decline and not truth.objects else STORED_FORM[self.shape]

    def words(self, truth: Truth) -> str | None:
        """The answer, where it holds no coordinates."""
        if self.form == "count":
            return str(len(truth.objects))
        if self.form == "yes_no":
            return truth.text or ("yes" if truth.objects else "no")
        if self.form == "points" and not truth.objects:
            return EMPTY_LIST
        return "none" if self.may_decline and not truth.objects else truth.text

    def why_hard_to_see(self, truth: Truth, view: SceneView, min_side_px: int) -> str | None:
        """Of the objects that answer the question or, where none does, those that it is about."""
        reasons = [why_hard_to_see(each, view, min_side_px) for each in truth.objects or truth.references]
        is_one_enough = self.form == "yes_no" and truth.objects  # "Is there a cup?"
        return None if is_one_enough and None in reasons else next(filter(None, reasons), None)

    def write(self, query: Query, truth: Truth, view: SceneView) -> str | Unknown:
        involved, size = (*truth.objects, *truth.references), view.frame.size
        # A dataset's bare point has no extent to judge by.
        if any(0 < area(each.box) < MIN_BOX_AREA_PX for each in involved):
            return Unknown("too_small")
        # A row of books under one outline has no count, no box and no second book.
        ranked = [each for each in involved if each.label == query.name and (query.position or query.size)]
        outlined = truth.objects if self.is_about_all or self.shape == "box" else ()
        if may_be_several(ranked, view) or may_be_several(outlined, view):
            return Unknown("may_be_several")
        if (words := self.words(truth)) is not None:
            return words
        if self.shape == "box":
            x1, y1, x2, y2 = box = to_answer_scale(truth.objects[0].box, size)
            return json.dumps(box) if x1 < x2 and y1 < y2 else Unknown("too_small")
        points: list[Point | None] = [*truth.path] or [point_on(each, view) for each in truth.objects]
        if truth.region is not None:
            points = [*points_in(truth.region, view)] if self.shape == "spots" else [point_in(truth.region, view)]
        if None in points or (self.shape == "spots" and len(points) <= MIN_SPOTS):
            return Unknown("no_safe_point")
        return json.dumps([to_answer_scale(point, size) for point in points if point])

    def key(self, query: Query, truth: Truth, view: SceneView, strictness: Strictness) -> AnswerKey:
        given = tuple(GivenBox(mark.box, mark.image, view.frames[mark.image].size) for mark in query.marks())
        targets = judge.targets_of(truth, view, strictness)
        return AnswerKey(self.shape, view.frame.size, self.may_decline, targets, truth.path, self.words(truth), given)

    def check(self, answer: str, query: Query, truth: Truth, view: SceneView, how: Strictness = AUDIT) -> str | None:
        """What is wrong with an answer that was written for a release, or None."""
        return judge.judge(self.key(query, truth, view, how), Reading.exact(answer, self.shape, view.frame.size), how)


class DeclaredAsk(Ask):
    """A family's own ask as a release declares it, without its code. Its truth is the objects that a turn cites."""

    def __init__(self, name: str, form: str, needs: tuple[str, ...]) -> None:
        self.name, self.form, self.needs = name, form, needs

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        return Unknown("no_evidence")

    def cited_by(self, turn: Turn, view: SceneView) -> tuple[SceneObject, ...]:
        by_id = {each.object_id: each for each in view.scene.objects}
        return tuple(by_id[each] for each in turn.object_ids if each in by_id)

    def truth_of_turn(self, turn: Turn, query: Query, view: SceneView) -> Truth | Unknown:
        cited = self.cited_by(turn, view)
        if self.form == "yes_no":
            return Truth(references=cited, text=turn.answer) if turn.answer in ("yes", "no") else Unknown("no_evidence")
        if self.form == "length":
            return Truth(references=cited, text=turn.answer)
        # The answer's own objects come first.
        reading = Reading.exact(turn.answer, self.shape, view.frame.size)
        count = int(turn.answer) if turn.answer.isdecimal() else len(reading.points or reading.boxes)
        is_whole = count <= len(cited) and (count > 0 or self.may_decline or turn.answer in ("0", EMPTY_LIST))
        return Truth(cited[:count], cited[count:]) if is_whole else Unknown("no_evidence")

"""A question that could be asked, with what selection needs to know about it."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from groundmill.imaging import masks
from groundmill.records.geometry import ANSWER_SCALE, Box, Point, as_box, centre, iou, to_answer_scale
from groundmill.records.labels import Scene, SceneObject
from groundmill.records.turns import Turn
from groundmill.release.select.conversations import subjects_of
from groundmill.scoring.asks import Ask
from groundmill.scoring.context import SceneView, Truth, cached_per_view
from groundmill.scoring.judge import length_cm
from groundmill.scoring.queries import LETTERS, Query

CENTRE_BOX, CENTRE_BOX_IOU = (250, 250, 750, 750), 0.4
GRID_CELLS = 10  # along each side of the image
REACH = 0.35  # of a target's width or height, from its middle
PATH_REACH = 50
OBVIOUS = "an obvious place"  # the image's centre, a box that the question gives, or where such answers usually are
LENGTH_RATIO = 1.6  # one guess is near enough to lengths that differ by less


@dataclass(frozen=True, slots=True)
class Aim:
    """Where a guess must be to hit a target, in answer coordinates."""

    x: int
    y: int
    reach_x: int
    reach_y: int

    @classmethod
    def at(cls, box: Sequence[int]) -> Self:
        x1, y1, x2, y2 = box
        return cls((x1 + x2) // 2, (y1 + y2) // 2, round(REACH * (x2 - x1)), round(REACH * (y2 - y1)))

    @property
    def cell(self) -> str:
        return str([each * GRID_CELLS // ANSWER_SCALE for each in (self.x, self.y)])

    def is_hit_by(self, point: Point) -> bool:
        return abs(point[0] - self.x) <= self.reach_x and abs(point[1] - self.y) <= self.reach_y


@dataclass(frozen=True, slots=True, eq=False)
class Candidate:
    turn: Turn
    query: Query
    ask: Ask
    scene: Scene
    cameras: tuple[str, ...]
    cited: tuple[tuple[str, Box], ...]  # each object's label and box
    subjects: frozenset[str]
    guess: str  # what a guesser who saw no image would have to say: answers with the same one are as good as equal
    aim: Aim | None  # where the answer is always one place

    @classmethod
    def of(cls, turn: Turn, query: Query, ask: Ask, truth: Truth, view: SceneView) -> Self:
        cameras = tuple(frame.camera for frame in view.frames)
        cited = tuple((each.label or "", each.box) for each in (*truth.objects, *truth.references))
        aim: Aim | None = None
        if ask.form in ("point", "box", "path", "spots"):
            aim = _aim_at(turn, truth, view)
            guess = OBVIOUS if _is_obvious(aim, query, ask, truth, view) else aim.cell
        elif query.options and (ranks := query.ranks_of_boxes()):
            guess = f"box {ranks[LETTERS.index(turn.answer)]} from the top"
        elif query.options and (mark := query.options[LETTERS.index(turn.answer)].mark):
            guess = (aim := Aim.at(mark.box)).cell
        else:
            guess = _words_of(turn, query, ask)
        return cls(turn, query, ask, view.scene, cameras, cited, subjects_of(turn, query, ask, view), guess, aim)

    @property
    def is_located(self) -> bool:
        return self.aim is not None


def side_of(turn: Turn) -> str:
    """Of a two-sided question."""
    return "negative" if turn.answer in ("no", "none") else "positive"


def number_in(turn: Turn) -> str:
    """A count, or a list's length."""
    return turn.answer if turn.answer_form == "count" else str(max(turn.answer.count("[") - 1, 0))


def _words_of(turn: Turn, query: Query, ask: Ask) -> str:
    if ask.is_two_sided:
        return side_of(turn)
    if ask.is_about_all:
        return number_in(turn)
    if query.options:
        right = query.options[LETTERS.index(turn.answer)]
        return right.name or right.text or turn.answer
    if ask.form == "length":
        return str(round(math.log(1 + length_cm(turn.answer), LENGTH_RATIO)))
    return turn.answer


def _aim_at(turn: Turn, truth: Truth, view: SceneView) -> Aim:
    if truth.region is None and truth.objects and not truth.path:
        return Aim.at(to_answer_scale(truth.objects[0].box, view.frame.size))
    x, y = json.loads(turn.answer)[-1]
    if truth.region is None:
        return Aim(x, y, PATH_REACH, PATH_REACH)
    return Aim(x, y, *(round(REACH * ANSWER_SCALE * truth.region.any(axis).mean()) for axis in (0, 1)))


def _is_obvious(aim: Aim, query: Query, ask: Ask, truth: Truth, view: SceneView) -> bool:
    if any(aim.is_hit_by(centre(mark.box)) for mark in query.marks()):
        return True
    if ask.form == "box":
        return iou(as_box(to_answer_scale(truth.objects[0].box, view.frame.size)), CENTRE_BOX) >= CENTRE_BOX_IOU
    if truth.region is not None:
        return bool(truth.region[view.frame.height // 2, view.frame.width // 2])
    return not truth.path and any(_covers_centre(each, view) for each in truth.objects)


@cached_per_view
def _covers_centre(each: SceneObject, view: SceneView) -> bool:
    (x1, y1, x2, y2), (x, y) = each.box, (view.frame.width / 2, view.frame.height / 2)
    return x1 <= x <= x2 and y1 <= y <= y2 and (not each.mask or masks.contains(masks.decode(each.mask), (x, y)))

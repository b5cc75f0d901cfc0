"""An answer about the robot or time against labelled keyframes, whose objects are followed by their names alone."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from groundmill import names
from groundmill.names.instructions import parse_instruction
from groundmill.quality.match_boxes import MATCH_IOU
from groundmill.quality.truth import FrameTruth, goes_by
from groundmill.records.geometry import as_box, from_answer_scale, iou
from groundmill.records.labels import SceneObject
from groundmill.records.turns import Turn
from groundmill.scoring import changes
from groundmill.scoring.asks.choice import NOTHING
from groundmill.scoring.asks.two_instants import IMAGE_NAMES, runs_forwards
from groundmill.scoring.context import SceneView
from groundmill.scoring.judge import MEASURE, AnswerKey, Reading, Shape, Target, judge
from groundmill.scoring.queries import LETTERS, Option, Query, query_from


@dataclass(frozen=True)
class _Claim:
    turn: Turn
    query: Query
    view: SceneView
    first: FrameTruth  # the same as `last` where there is one image
    last: FrameTruth

    @property
    def option(self) -> Option | None:
        return self.query.options[LETTERS.index(self.turn.answer)] if self.query.options else None

    @property
    def denies(self) -> bool:
        return self.turn.answer in ("no", "none") or self.option in (NOTHING, Option(text=IMAGE_NAMES[1]))

    def agrees_with(self, fact: bool | None) -> bool | None:
        return None if fact is None else fact != self.denies

    def picks(self, true: SceneObject) -> bool:
        if self.option:
            return goes_by(true, self.option.name or "")
        shape: Shape = "box" if self.turn.answer_form == "box" else "point"
        key = AnswerKey(shape, self.view.frame.size, targets=(Target(true.box, true.mask),))
        return not judge(key, Reading.exact(self.turn.answer, shape, key.size), MEASURE)

    @property
    def pairs(self) -> list[tuple[SceneObject, SceneObject]]:
        """Each true object in both frames, if it is the only one of its name."""
        found = ((each, _only(each.label, self.last)) for each in self.first.required if _only(each.label, self.first))
        return [(before, after) for before, after in found if after]


def judge_episode_turn(turn: Turn, view: SceneView, truths: Sequence[FrameTruth]) -> bool | None:
    """`truths` are those of the view's frames. None where they do not say."""
    return _JUDGES[turn.family](_Claim(turn, query_from(turn.query), view, truths[0], truths[-1]))


def _the_one(objects: Iterable[SceneObject]) -> SceneObject | None:
    return found[0] if len(found := list(objects)) == 1 else None


def _only(label: str | None, truth: FrameTruth) -> SceneObject | None:
    return _the_one(each for each in truth.required if each.label == label)


def _held_object(claim: _Claim) -> bool | None:
    truth = claim.last
    if claim.denies or truth.gripper != "holding":
        return claim.agrees_with(None if truth.gripper is None else truth.gripper == "holding")
    held = _the_one(each for each in truth.objects if each.object_id in truth.held_ids)
    return claim.picks(held) if held else None


def _gripper_state(claim: _Claim) -> bool | None:
    return claim.agrees_with(None if claim.last.gripper is None else claim.last.gripper == "open")


def _goal(claim: _Claim) -> bool | None:
    return claim.agrees_with(claim.last.task_done)


def _next_grasp(claim: _Claim) -> bool | None:
    truth, noun = claim.last, names.head(parse_instruction(claim.view.frame.instruction).moved or "")
    if claim.denies:
        return truth.task_done
    if truth.task_done or truth.gripper == "holding":
        return False
    meant = _the_one(o for o in truth.required if noun and noun in map(names.head, (o.label or "", *o.other_names)))
    return claim.picks(meant) if meant else None


def _tracking(claim: _Claim) -> bool | None:
    assert claim.query.mark
    given = as_box(from_answer_scale(claim.query.mark.box, claim.view.frames[0].size))
    if not any(iou(each.box, given) >= MATCH_IOU for each in claim.first.objects):
        return False if claim.first.covered_everywhere else None  # the box marks no object
    later = _the_one(after for before, after in claim.pairs if iou(before.box, given) >= MATCH_IOU)
    return claim.picks(later) if later else None


def _movement(claim: _Claim) -> bool | None:
    moved = [after for before, after in claim.pairs if changes.has_moved(before, after)]
    if not moved:
        return claim.agrees_with(False if _is_unchanged(claim) else None)
    return len(moved) == 1 and not claim.denies and claim.picks(moved[0])


def _order(claim: _Claim) -> bool | None:
    """The order itself is no model's label. What can go wrong is that the images do not show it."""
    if any(not changes.may_be_still(*pair) for pair in claim.pairs):
        return claim.agrees_with(runs_forwards(claim.view))
    return False if _is_unchanged(claim) else None


def _is_unchanged(claim: _Claim) -> bool:
    """Every true object has a namesake in its place in the other frame."""

    def all_stay(ours: FrameTruth, theirs: FrameTruth) -> bool:
        others = theirs.required
        return all(any(a.label == b.label and changes.may_be_still(a, b) for b in others) for a in ours.required)

    return bool(claim.pairs) and all_stay(claim.first, claim.last) and all_stay(claim.last, claim.first)


_JUDGES = {
    "held_object": _held_object,
    "gripper_state": _gripper_state,
    "next_grasp": _next_grasp,
    "goal": _goal,
    "tracking": _tracking,
    "movement": _movement,
    "order": _order,
}

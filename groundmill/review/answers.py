"""Potato's saved answers, and the verdicts that they amount to."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, FiniteFloat, ValidationError

from groundmill import names
from groundmill.errors import BadInput
from groundmill.records.geometry import Box, Point, area, clip, iou
from groundmill.records.review import Mark, Review, ReviewVerdict
from groundmill.review.items import ExpressionToCheck, Item
from groundmill.util.text_files import read_text

# These three are set in potato/config.yaml.
_OUTPUT_FOLDER = "verdicts"
_SCHEME = "grounding"
_ALL_MARKED = "all_marked"

UNMOVED_IOU = 0.99  # a box loses a little precision on its way through the canvas


class _Coordinates(BaseModel):
    """As shares of the image's width and height."""

    x: FiniteFloat
    y: FiniteFloat
    width: FiniteFloat = 0
    height: FiniteFloat = 0


class _Region(BaseModel):
    type: Literal["bbox", "landmark"]
    coordinates: _Coordinates
    attributes: dict[str, Any] = {}


class FrameAnswers(BaseModel):
    """Potato's `grounding_eval` value, by expression id."""

    regions: dict[str, list[_Region]] = {}
    absent: list[str] = []
    verdicts: dict[str, str] = {}


class _UserState(BaseModel):
    user_id: str
    instance_id_to_label_to_value: dict[str, list[tuple[dict[str, Any], Any]]]


@dataclass(frozen=True)
class Annotator:
    name: str
    saved_at_s: float
    answers: dict[str, FrameAnswers]  # by frame id


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    return ": ".join(filter(None, (".".join(map(str, problem["loc"])), problem["msg"])))


def read_annotators(project: Path) -> list[Annotator]:
    annotators: dict[str, Annotator] = {}
    for path in sorted((project / _OUTPUT_FOLDER).glob("*/user_state.json")):
        try:
            state = _UserState.model_validate_json(read_text(path))
            answers = {
                frame_id: FrameAnswers.model_validate_json(value)
                for frame_id, values in state.instance_id_to_label_to_value.items()
                for label, value in values
                if label.get("schema") == _SCHEME and value
            }
        except ValidationError as error:
            raise BadInput(f"{path} is not as Potato saves it ({first_problem(error)}). Nothing was taken.") from error
        if state.user_id in annotators:
            raise BadInput(f"{path} is a second set of verdicts by {state.user_id!r}. Move one of them away.")
        annotators[state.user_id] = Annotator(state.user_id, path.stat().st_mtime, answers)
    return list(annotators.values())


def reviews_of(item: Item, annotator: Annotator) -> tuple[list[Review], int]:
    """One for each answered expression, and the number of regions that were left out for want of a name."""
    answers = annotator.answers.get(item.id, FrameAnswers())
    drawn = {each.id: _marks(answers.regions.get(each.id, []), each, item) for each in item.expressions}
    marks = {key: tuple(mark for mark in found if mark.name) for key, found in drawn.items()}
    label_verdicts = {
        each.id: _label_verdict(each, marks[each.id], answers) for each in item.expressions if each.kind == "label"
    }
    skipped = {each.name for each in item.expressions if each.kind == "label" and not label_verdicts[each.id]}
    boxed = {mark.name for found in marks.values() for mark in found if mark.box}

    def verdict_on(expression: ExpressionToCheck) -> ReviewVerdict | None:
        if expression.kind == "label":
            return label_verdicts[expression.id]
        if any(mark.name == expression.name and not mark.box for mark in marks[expression.id]):
            return "incomplete"
        no_more = expression.id in answers.absent or answers.verdicts.get(expression.id) == _ALL_MARKED
        # "No other cup" says nothing about how many there are, while a predicted cup is unanswered.
        if no_more and expression.name and expression.name not in skipped:
            return "complete" if expression.name in boxed else "absent"
        return "added" if marks[expression.id] else None

    reviews = [
        Review(
            dataset=item.dataset,
            episode=item.episode,
            frame_id=item.id,
            width=item.width,
            height=item.height,
            sample=item.sample,
            project=item.project,
            annotator=annotator.name,
            # Potato keeps no time for an answer, and its file's time changes with a copy or any other frame.
            answered_at_s=item.sent_at_s or annotator.saved_at_s,
            expression_id=each.id,
            name=each.name,
            predicted_box=each.box,
            verdict=verdict,
            marks=marks[each.id],
        )
        for each in item.expressions
        if (verdict := verdict_on(each))
    ]
    return reviews, sum(len(drawn[key]) - len(marks[key]) for key in drawn)


def _label_verdict(
    expression: ExpressionToCheck, marks: tuple[Mark, ...], answers: FrameAnswers
) -> ReviewVerdict | None:
    if expression.id in answers.absent:
        return "rejected"
    boxes = [(mark.name, mark.box) for mark in marks if mark.box]
    if not boxes:
        return None
    return "accepted" if boxes == [(expression.name, expression.box)] else "corrected"


def _marks(regions: list[_Region], expression: ExpressionToCheck, item: Item) -> list[Mark]:
    """A point inside a box belongs to it. A mark that nobody named has a blank name."""
    placed = [(region, _in_pixels(region.coordinates, item)) for region in regions]
    points = [
        (region, box[:2])
        for region, box in placed
        if region.type == "landmark" and 0 <= region.coordinates.x <= 1 and 0 <= region.coordinates.y <= 1
    ]
    boxes = [(region, box) for region, box in placed if region.type == "bbox" and area(box)]
    marks = []
    for region, box in sorted(boxes, key=lambda pair: area(pair[1])):
        inside = [pair for pair in points if _holds(box, pair[1])]
        points = [pair for pair in points if pair not in inside]
        is_unmoved = expression.box and iou(box, expression.box) >= UNMOVED_IOU
        point = inside[-1][1] if inside else None
        marks.append(_mark(region, expression, expression.box if is_unmoved else box, point))
    return marks + [_mark(region, expression, None, point) for region, point in points]


def _mark(region: _Region, expression: ExpressionToCheck, box: Box | None, point: Point | None) -> Mark:
    typed, caption = (" ".join(str(region.attributes.get(key) or "").split()) for key in ("name", "caption"))
    name = expression.name or ""
    if typed and names.canonical(typed) != names.canonical(name):
        name = names.canonical(typed)
    return Mark(name, box, point, caption or None)


def _in_pixels(at: _Coordinates, item: Item) -> Box:
    shares = (at.x, at.y, at.x + at.width, at.y + at.height)
    size = (item.width, item.height)
    # Rounded, so that opening a frame again at another window size is not taken for a new verdict.
    x1, y1, x2, y2 = (round(share * side, 2) for share, side in zip(shares, size * 2, strict=True))
    return clip((x1, y1, x2, y2), size)


def _holds(box: Box, point: Point) -> bool:
    return box[0] <= point[0] <= box[2] and box[1] <= point[1] <= box[3]

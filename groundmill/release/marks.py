"""Where a question and its answer point, for any family.

They are read from the answer's text and not from its evidence, so that a wrong answer looks wrong.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from PIL import Image

from groundmill.imaging.drawing import Outline, Sketch
from groundmill.records.geometry import Point, Size, as_box, from_answer_scale
from groundmill.records.turns import Turn
from groundmill.scoring.asks import ASKS
from groundmill.scoring.asks.choice import text_of
from groundmill.scoring.judge import Reading
from groundmill.scoring.queries import LETTERS, MarkedBox, query_from


@dataclass(frozen=True)
class Marks:
    """In one image's pixels."""

    points: list[Point] = field(default_factory=list)
    path: list[Point] = field(default_factory=list)
    outlines: list[Outline] = field(default_factory=list)  # the answer's box, and those that the question gives

    def on(self, image: Image.Image, beneath: Sequence[Outline] = ()) -> Sketch:
        return Sketch(image, self.points, self.path, outlines=[*beneath, *self.outlines])


def marks_of(turn: Turn, sizes: Sequence[Size]) -> list[Marks]:
    """For each of the turn's images."""
    query, marks = query_from(turn.query), [Marks() for _ in sizes]

    def outline(mark: MarkedBox, letter: str = "") -> None:
        box = as_box(from_answer_scale(mark.box, sizes[mark.image]))
        marks[mark.image].outlines.append(Outline("answer" if letter == turn.answer else "given", box, letter))

    for referent in query.referents():
        if referent.mark:
            outline(referent.mark)
    for letter, option in zip(LETTERS, query.options or (), strict=False):
        if option.mark:
            outline(option.mark, letter)
    if turn.answer_form != "text":
        said, last = Reading.exact(turn.answer, turn.answer_form, sizes[-1]), marks[-1]
        last.outlines.extend(Outline("answer", box) for box in said.boxes)
        (last.path if query.ask in ASKS and ASKS[query.ask].shape == "path" else last.points).extend(said.points)
    return marks


def answer_in_full(turn: Turn) -> str:
    """A multiple choice's letter, with the option that it stands for."""
    options = dict(zip(LETTERS, query_from(turn.query).options or (), strict=False))
    return f"{turn.answer}. {text_of(options[turn.answer])}" if turn.answer in options else turn.answer

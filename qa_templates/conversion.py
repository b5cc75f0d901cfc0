"""A release's questions and answers in another coordinate convention. `eval` asks as `export` writes."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from groundmill.errors import BadInput
from groundmill.qa_templates.wording import split_format_sentence
from groundmill.records.geometry import Size, as_box, from_answer_scale
from groundmill.records.turns import Turn
from groundmill.scoring import conventions
from groundmill.scoring.conventions import OWN_CONVENTION
from groundmill.scoring.judge import EMPTY_LIST, GivenBox
from groundmill.scoring.queries import query_from

_BOX = re.compile(r"\[\d+(?:, \d+){3}\]")
_QUOTED = re.compile(r'".*"', re.DOTALL)  # a task or an expression, which is a dataset's own text
_STATES_A_FORMAT = re.compile(r"\b0 ?(?:-|\u2013|to|and) ?1000\b|\[x1?, ?y1?\b")


def convert_turn(turn: Turn, sizes: Sequence[Size], convention: str) -> Turn:
    """`sizes` are those of the sample's images. A dataset's own words stay: any coordinates state their own scale."""
    if convention == OWN_CONVENTION or turn.answer_form == "text":
        return turn
    marks = query_from(turn.query).marks() if _BOX.search(turn.question) else ()
    given = [GivenBox(mark.box, mark.image, sizes[mark.image]) for mark in marks]
    question = convert_question(turn.question, given, sizes[-1], convention)
    return replace(turn, question=question, answer=_convert_answer(turn, sizes[-1], convention))


def convert_question(question: str, given: Sequence[GivenBox], size: Size, convention: str) -> str:
    """Its format sentence, if it has one, and the boxes that it gives. `size` is that of the answer's image."""
    if convention == OWN_CONVENTION:
        return question
    bare, sentence = split_format_sentence(question)
    if _STATES_A_FORMAT.search(_QUOTED.sub("", bare)):
        raise BadInput(
            f"{question!r} says how to answer in none of this groundmill's format sentences, "
            f"so only {OWN_CONVENTION} can ask it."
        )
    written = {
        str(list(each.box)): conventions.write_list(from_answer_scale(each.box, each.size), convention, each.size)
        for each in given
    }
    ask = _BOX.sub(lambda found: written.get(found[0], found[0]), question.removesuffix(sentence))
    return ask + conventions.convert_sentence(sentence, convention, size)


def _convert_answer(turn: Turn, size: Size, convention: str) -> str:
    if turn.answer_form == "box":
        return conventions.write_box(as_box(from_answer_scale(json.loads(turn.answer), size)), convention, size)
    if turn.answer_form not in ("point", "points") or turn.answer == EMPTY_LIST:
        return turn.answer
    points = [(x, y) for x, y in (from_answer_scale(row, size) for row in json.loads(turn.answer))]
    if turn.answer_form == "point":
        return conventions.write_point(points[0], convention, size)
    return conventions.write_points(points, convention, size)

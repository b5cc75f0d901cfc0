"""What the benchmarks made of our own questions share: prompts in any convention, and how far a truth is trusted."""

import re
from collections.abc import Iterable

from groundmill.evaluation.answer_key import AnswerKey, GivenBox, referents_in
from groundmill.evaluation.benchmark import TruthOrigin
from groundmill.evaluation.conventions import extent_of, format_instruction
from groundmill.records.geometry import ANSWER_SCALE
from groundmill.scoring.context import Truth, View
from groundmill.scoring.queries import Query

OWN_CONVENTION = "xy_1000"
_WEAKEST_FIRST: tuple[TruthOrigin, ...] = ("model-labelled", "dataset", "reviewed", "simulated")
_ORIGINS: dict[str, TruthOrigin] = {"model": "model-labelled", "dataset": "dataset", "review": "reviewed"}
# The last such sentence, since an instruction that the question quotes may look like one.
_BEFORE_FORMAT = re.compile(r"(.*) (?:Answer with|Give|List) [^\[]*\[+x1?, y1?.*", re.DOTALL)


def prompt_for(question: str, key: AnswerKey, convention: str) -> str:
    if convention == OWN_CONVENTION:
        return question
    written = {str(list(each.box)): _written(each, convention) for each in key.given}
    question = re.sub(r"\[\d+(?:, \d+){3}\]", lambda found: written.get(found[0], found[0]), question)
    if key.form in ("count", "yes_no"):
        return question
    ask = found[1] if (found := _BEFORE_FORMAT.fullmatch(question)) else question
    way_out = " Say none if there is no such thing." if key.may_decline else ""
    return f"{ask} {format_instruction(key.form, convention, key.size)}{way_out}"


def _written(given: GivenBox, convention: str) -> str:
    extent, digits = extent_of(convention, given.size), {"xy_unit": 3, "xy_percent": 1}.get(convention)
    x1, y1, x2, y2 = (round(value * extent[axis % 2] / ANSWER_SCALE, digits) for axis, value in enumerate(given.box))
    return str([y1, x1, y2, x2] if convention.startswith("yx") else [x1, y1, x2, y2])


def origin_of(query: Query, truth: Truth, view: View) -> TruthOrigin:
    """The weakest of the objects behind an answer, and of the claims that there are no others of their names."""
    objects, referents = (*truth.objects, *truth.references), referents_in(query)
    named = {each.name for each in referents} | {each.label for each in objects}
    coverage = [row for row in view.scene.coverage if row.frame_id == view.frame.frame_id]
    by_function = any(each.function for each in referents)  # which rests on its alternatives being absent
    origins = {each.origin for each in objects}
    origins |= {row.origin for row in coverage if by_function or not named.isdisjoint(row.names)}
    origins = origins or {each.origin for each in view.objects} or {"dataset" if query.expression else "model"}
    # Reviewers check names and boxes. Roles, contacts, matches, paths and places remain the models'.
    by_witness = bool(view.scene.roles) and any(each.role for each in referents)
    by_witness |= len(view.frames) > 1 or any(each.touched_by for each in referents)
    if "review" in origins and (by_witness or truth.path or truth.region is not None or query.ask == "fits"):
        origins.add("model")
    return weakest(_ORIGINS[each] for each in origins)


def weakest(origins: Iterable[TruthOrigin]) -> TruthOrigin:
    return min(origins, key=_WEAKEST_FIRST.index)

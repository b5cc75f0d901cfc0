"""Multiple choice: any ask whose query has `options`. One must be surely right, and each other surely wrong."""

from dataclasses import replace

from groundmill import names
from groundmill.records.geometry import share_inside
from groundmill.records.labels import SceneObject
from groundmill.records.turns import Turn
from groundmill.scoring.ambiguity import hints_of, instances_of, named
from groundmill.scoring.asks.base import Ask, DeclaredAsk
from groundmill.scoring.context import SceneView, Truth, Unknown
from groundmill.scoring.judge import AnswerKey, Strictness
from groundmill.scoring.queries import LETTERS, Option, Query, Referent
from groundmill.scoring.referents import matches

NOTHING = Option(text="nothing")  # right where an ask that offers `none` finds no object
MAX_SHARE_INSIDE = 0.5  # of one box in another: the box of a plate shows the banana on it too


def text_of(option: Option) -> str:
    return str(list(option.mark.box)) if option.mark else option.text or names.spoken(option.name or "")


class MultipleChoice(Ask):
    """Its truth is that of the open question, with the right letter as `text` and the options' objects cited."""

    form = "choice"

    def __init__(self, open_ask: Ask) -> None:
        self.open_ask = open_ask
        self.name, self.needs, self.truth_from = open_ask.name, open_ask.needs, open_ask.truth_from
        self.topic = open_ask.topic

    def slots(self, query: Query) -> list[tuple[str, ...]]:
        return self.open_ask.slots(query)

    def truth(self, query: Query, view: SceneView) -> Truth | Unknown:
        return self.resolve(query, view)  # the open ask minds the dataset's guesses

    def resolve(self, query: Query, view: SceneView) -> Truth | Unknown:
        if isinstance(truth := self.open_ask.truth(query, view), Unknown):
            return truth
        options, words = query.options or (), self.open_ask.words(truth)
        verdicts = [is_right(option, truth, words, view) for option in options]
        if None in verdicts or len({text_of(option).casefold() for option in options}) < len(options):
            return Unknown("option_unclear")
        if verdicts.count(True) != 1:
            return Unknown("several_match" if any(verdicts) else "none_match")
        boxed = (each for option in options if option.mark for each in matches(Referent(mark=option.mark), view).sure)
        references = dict.fromkeys((*truth.references, *(each for each in boxed if each not in truth.objects)))
        return replace(truth, references=tuple(references), text=LETTERS[verdicts.index(True)])

    def truth_of_turn(self, turn: Turn, query: Query, view: SceneView) -> Truth | Unknown:
        if not isinstance(self.open_ask, DeclaredAsk):
            return self.truth(query, view)
        cited = self.open_ask.cited_by(turn, view)
        is_offered = turn.answer in list(LETTERS[: len(query.options or ())])
        return Truth(references=cited, text=turn.answer) if is_offered else Unknown("no_evidence")

    def write(self, query: Query, truth: Truth, view: SceneView) -> str | Unknown:
        """Only where the open question could be asked too."""
        written = self.open_ask.write(query, truth, view)
        is_refused = isinstance(written, Unknown) and written.reason != "no_safe_point"
        return written if is_refused else truth.text or ""

    def key(self, query: Query, truth: Truth, view: SceneView, strictness: Strictness) -> AnswerKey:
        return replace(super().key(query, truth, view, strictness), options=tuple(map(text_of, query.options or ())))


def is_right(option: Option, truth: Truth, words: str | None, view: SceneView) -> bool | None:
    """None if people could disagree. `words` is the open question's answer, where that is not an object."""
    if words is not None:
        if option.text:
            return option.text == words or (option == NOTHING and words == "none")
        return False if words == "none" else None
    if len(truth.objects) != 1:
        return None
    if option.text:
        return False if option == NOTHING else None
    (target,) = truth.objects
    return is_called(target, option.name, view) if option.name else _is_boxed(target, option, view)


def is_called(target: SceneObject, name: str, view: SceneView) -> bool | None:
    """A wrong name is another object's in the frame, or is known to be absent from it."""
    if not (target.kept and target.label):
        return None
    if target.label == name:
        return True
    if any(names.related(name, hint) or names.may_be_called(hint, name) for hint in hints_of(target)):
        return None
    if not (others := instances_of(name, view.objects)):
        return None if named(name, view).doubt else False
    if target.origin == "model" and names.confusable(name, target.label):
        return None
    return None if any(_overlap(target, other) for other in others) else False


def _is_boxed(target: SceneObject, option: Option, view: SceneView) -> bool | None:
    if isinstance(found := matches(Referent(mark=option.mark), view).the_one(), Unknown):
        return None
    (boxed,) = found.objects
    return True if boxed == target else None if _overlap(boxed, target) else False


def _overlap(a: SceneObject, b: SceneObject) -> bool:
    return max(share_inside(a.box, b.box), share_inside(b.box, a.box)) > MAX_SHARE_INSIDE

"""How well each family can be answered without looking at its images. A guess is judged as a model's reply is."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

from pydantic import BaseModel

from groundmill.imaging import masks
from groundmill.records.geometry import ANSWER_SCALE, area
from groundmill.records.turns import Turn
from groundmill.scoring.asks import Asks, ask_of
from groundmill.scoring.context import SceneView, Unknown
from groundmill.scoring.judge import EVAL, AnswerKey, Reading, judge, parse_coordinates
from groundmill.scoring.queries import LETTERS, query_from
from groundmill.util.hashing import uniform
from groundmill.util.proportions import Rate, rate_of

QUESTIONS_PER_FAMILY = 5000  # a larger family is sampled, by image
FOLDS = 5
CELLS = 10  # along each axis. Coordinates in one cell count as the same answer.
# A guesser can do a family if it surely gets this share of the answers that chance gets wrong.
MAX_SHARE_BEYOND_CHANCE = 0.5
GUESSERS = {
    "wording": "the commonest answer to the same words",
    "centre": "the image centre",
    "copying": "copying an earlier turn or a given box",
}
_CENTRE_BOX = [ANSWER_SCALE // 4] * 2 + [3 * ANSWER_SCALE // 4] * 2
_POINTED = ("point", "points", "spots")


class BlindScores(BaseModel):
    """One family's. Each guesser is scored on the questions that it has a guess for."""

    chance: float
    wording: Rate
    centre: Rate
    copying: Rate

    def shortcuts(self) -> list[str]:
        """A sentence for each guesser that can do the family."""
        limit = self.chance + MAX_SHARE_BEYOND_CHANCE * (1 - self.chance)
        return [
            f"{how} gets {rate.share:.0%} of {rate.judged:,} right without the image, and chance {self.chance:.0%}"
            for guesser, how in GUESSERS.items()
            if (rate := getattr(self, guesser)).interval and rate.interval[0] > limit
        ]


HEADER = ("Family", "Questions", "Chance", "Commonest answer", "Image centre", "Copying")


def rows_of(scores: Mapping[str, BlindScores]) -> list[tuple[str, ...]]:
    """For a table under `HEADER`."""
    rows = []
    for family, each in scores.items():
        shares = (each.chance, *(getattr(each, guesser).share for guesser in GUESSERS))
        rows.append((family, f"{each.wording.judged:,}", *("" if s is None else f"{s:.0%}" for s in shares)))
    return rows


@dataclass(frozen=True, slots=True)
class BlindQuestion:
    family: str
    template: str
    query: str  # without its options. Wordings that mean the same have the same one.
    episode: str
    answer: str
    key: AnswerKey
    options: tuple[object, ...]  # what a guesser knows each by: its words or, for a bare box, its rank
    centre_is_right: bool | None
    copy_is_right: bool | None

    @property
    def answer_class(self) -> object:
        """Equal for answers that are about the same."""
        if self.options:
            return self.options[LETTERS.index(self.answer)]
        rows = parse_coordinates(self.answer, self.key.form)
        return tuple(value * CELLS // ANSWER_SCALE for row in rows for value in row) if rows else self.answer


@dataclass(frozen=True)
class BlindSampler:
    asks: Asks
    answers_by_family: Mapping[str, int]  # in all. A family that is not listed is taken whole.

    def questions_in(self, conversation: Sequence[Turn], view: SceneView) -> Iterator[BlindQuestion]:
        draw, scene = uniform("blind", view.frame.frame_id), view.scene
        for number, turn in enumerate(conversation):
            if turn.answer_form == "text" or draw * self.answers_by_family.get(turn.family, 0) >= QUESTIONS_PER_FAMILY:
                continue
            ask = ask_of(query := query_from(turn.query), self.asks)
            if isinstance(truth := ask.truth_of_turn(turn, query, view), Unknown):
                continue
            key = ask.key(query, truth, view, EVAL)
            centre, copies = _box_as(_CENTRE_BOX, key), _copies(conversation[:number], key)
            yield BlindQuestion(
                family=turn.family,
                template=turn.template,
                query=query.without_options().to_json(),
                episode=f"{scene.dataset} {scene.episode}",
                answer=turn.answer,
                key=key,
                options=(key.options and query.ranks_of_boxes()) or key.options,
                centre_is_right=_is_right(centre, key) if centre else None,
                copy_is_right=any(_is_right(each, key) for each in copies) if copies else None,
            )


def _is_right(guess: str, key: AnswerKey) -> bool:
    return judge(key, Reading.exact(guess, key.form, key.size), EVAL) is None


def _box_as(box: Sequence[int], key: AnswerKey) -> str | None:
    """An answer made from a box, if the question takes one."""
    if key.form == "box":
        return json.dumps(list(box))
    x, y = (box[0] + box[2]) // 2, (box[1] + box[3]) // 2
    return json.dumps([[x, y], [x, y + 1]] if key.form == "spots" else [[x, y]]) if key.form in _POINTED else None


def _copies(earlier: Sequence[Turn], key: AnswerKey) -> list[str]:
    """Of coordinates, it may try all that came before. Of words only the last, or a yes and a no would always win."""
    if key.form not in ("box", "path", *_POINTED):
        return [words for turn in earlier if (words := _words_from(turn, key))][-1:]
    boxes = [*(each.box for each in key.given), *(json.loads(t.answer) for t in earlier if t.answer_form == "box")]
    lists = [turn.answer for turn in earlier if turn.answer_form in ("point", "points") and key.form != "box"]
    points = [json.dumps([point]) for each in lists for point in json.loads(each) if key.form == "point"]
    return [*filter(None, (_box_as(box, key) for box in boxes)), *lists, *points]


def _words_from(turn: Turn, key: AnswerKey) -> str | None:
    if (key.form, turn.answer_form) == ("count", "points"):
        return str(len(json.loads(turn.answer)))
    is_alike = turn.answer in ("yes", "no") if key.form == "yes_no" else turn.answer_form == key.form
    return turn.answer if is_alike else None


def _chance(key: AnswerKey) -> float:
    """Of a random option, digit or point. Where `none` is offered, it is said half the time."""
    if key.form in ("yes_no", "choice", "count"):
        return 1 / {"yes_no": 2, "choice": len(key.options), "count": 10}[key.form]
    share = float(key.words == "none")
    if key.form == "point" and key.targets:
        target = key.targets[0]
        share = (masks.area_px(target.mask) if target.mask else area(target.box)) / math.prod(key.size)
    return share / 2 if key.may_decline else share


@dataclass
class _Memory:
    """What a model that cannot see would learn from some questions."""

    classes: dict[tuple[str, ...], Counter[object]]  # by template, and by template and query
    examples: dict[tuple[object, ...], str]  # an answer, by those and its class
    letters: Counter[str]

    @classmethod
    def of(cls, questions: Iterable[BlindQuestion]) -> Self:
        memory = cls(defaultdict(Counter), {}, Counter())
        for each in questions:
            answer_class = each.answer_class
            for words in ((each.template,), (each.template, each.query)):
                memory.classes[words][answer_class] += 1
                memory.examples.setdefault((*words, answer_class), each.answer)
            memory.letters[each.answer] += bool(each.key.options)
        return memory

    def guess(self, question: BlindQuestion) -> str:
        exact, general = (question.template, question.query), (question.template,)
        if options := dict(zip(LETTERS, question.options, strict=False)):
            seen = self.classes[exact]
            return max(options, key=lambda letter: (seen[options[letter]], self.letters[letter]))
        words = exact if self.classes[exact] else general
        return next((self.examples[*words, each] for each, _ in self.classes[words].most_common(1)), "")


def _guessed_from_wording(questions: Sequence[BlindQuestion]) -> Iterator[tuple[str, bool]]:
    """Each episode is guessed from other episodes."""
    folds = {
        episode: number % FOLDS for number, episode in enumerate(sorted({q.episode for q in questions}, key=uniform))
    }
    for fold in set(folds.values()):
        memory = _Memory.of(each for each in questions if folds[each.episode] != fold)
        for each in questions:
            if folds[each.episode] == fold:
                yield each.episode, _is_right(memory.guess(each), each.key)


def blind_scores(questions: Iterable[BlindQuestion]) -> dict[str, BlindScores]:
    """By family."""
    by_family = defaultdict(list)
    for each in sorted(questions, key=lambda each: (each.family, each.episode, each.query, each.answer)):
        by_family[each.family].append(each)
    return {
        family: BlindScores(
            chance=round(fmean(_chance(each.key) for each in own), 4),
            wording=rate_of(_guessed_from_wording(own)),
            centre=rate_of((each.episode, each.centre_is_right) for each in own),
            copying=rate_of((each.episode, each.copy_is_right) for each in own),
        )
        for family, own in by_family.items()
    }

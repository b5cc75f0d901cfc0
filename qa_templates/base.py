"""What a question family is given, and what it gives back."""

import functools
import itertools
import math
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from pydantic import BaseModel

from groundmill import names
from groundmill.imaging import masks
from groundmill.names import affordances
from groundmill.records.geometry import area, edges_touched
from groundmill.records.labels import SceneObject
from groundmill.scoring.ambiguity import named
from groundmill.scoring.asks import ask_of
from groundmill.scoring.context import SceneView, Truth
from groundmill.scoring.queries import Query, Referent
from groundmill.scoring.referents import mark_of
from groundmill.util.hashing import uniform

Item = TypeVar("Item")

# A key of the family's wordings, and a query. Proposing a query that has no safe answer is fine: it is not asked.
Proposal = tuple[str, Query]
Proposals = Iterator[Proposal]
POINT_OR_BOX: tuple[Literal["point", "box"], ...] = ("point", "box")
PROMINENT_SHARE = 0.003  # of the image
PROMINENT_SHARE_IF_CUT = 0.012
MAX_ABSENT_NAMES = 6


@dataclass(frozen=True)
class NameCounts:
    """Frames of the release's sources that show each name, and each pair of names."""

    frames: Mapping[str, int] = field(default_factory=dict)
    together: Mapping[tuple[str, str], int] = field(default_factory=dict)

    @classmethod
    def of(cls, together: Mapping[tuple[str, str], int]) -> "NameCounts":
        """`together` pairs each name with itself too."""
        return cls({a: frames for (a, b), frames in together.items() if a == b}, together)


@dataclass(frozen=True)
class Subject:
    """The frame to ask about.

    `draw`, `pick` and `some` go by a hash of what they concern, so that one more object changes no other's questions.
    """

    view: SceneView
    name_counts: NameCounts
    seed: str  # of the recipe, the family and the frames

    @functools.cached_property
    def rng(self) -> random.Random:
        """Each of its numbers depends on how many were taken before."""
        return random.Random(self.seed)

    def draw(self, *about: object) -> float:
        """From 0 up to 1, and always the same for the same `about`."""
        return uniform(self.seed, _described(about))

    def pick(self, options: Sequence[Item], *about: object) -> Item:
        return options[int(self.draw(*about) * len(options))]

    def some(self, items: Sequence[Item], at_most: int, *about: object) -> list[Item]:
        """In a drawn order. Items that cannot be described are told apart by their places."""
        places = sorted(range(len(items)), key=lambda at: self.draw("some", about, _described(items[at]) or at))
        return [items[at] for at in places[:at_most]]

    @property
    def task(self) -> str | None:
        """The frame's instruction, unless it is blank or only punctuation."""
        return self.view.frame.instruction if names.words_of(self.view.frame.instruction) else None

    @functools.cached_property
    def instance_counts(self) -> dict[str, int]:
        """Kept objects, by the labels that a question can use."""
        labels = (each.label for each in self.view.kept_objects if each.label and names.is_a_name(each.label))
        return dict(sorted(Counter(labels).items()))

    @functools.cached_property
    def unique_names(self) -> list[str]:
        """Names that pick out exactly one object, which is plain to see and so can be a reference."""
        return [name for name, count in self._complete_counts.items() if count == 1 and self.all_prominent(name)]

    @functools.cached_property
    def repeated_names(self) -> list[str]:
        """Names with several instances, all of them known."""
        return [name for name, count in self._complete_counts.items() if count > 1 and names.is_countable(name)]

    @functools.cached_property
    def _complete_counts(self) -> dict[str, int]:
        return {
            name: count
            for name, count in self.instance_counts.items()
            if not named(name, self.view).doubt and not is_surroundings(name)
        }

    @functools.cached_property
    def likely_absent_names(self) -> list[str]:
        """Surely absent names, drawn by how often they are seen beside what is here: no giraffe in a kitchen."""
        counts, view = self.name_counts, self.view
        # "No bat (animal)" does not mean that there is no bat.
        absent = [n for n, state in view.coverage.items() if state == "absent" and n in counts.frames and "(" not in n]
        absent = [name for name in absent if names.is_a_name(name) and not is_surroundings(name)]
        # People are beside everything, and say nothing of the place.
        context = [n for n in self.instance_counts if names.head(n) not in names.HAND and n in counts.frames]
        weights = {n: sum(counts.together.get((n, each), 0) / counts.frames[each] for each in context) for n in absent}
        weights = {name: weight for name, weight in weights.items() if weight} or dict.fromkeys(absent, 1)
        # Sorting by these keys is a weighted draw without replacement.
        drawn = sorted(weights, key=lambda name: -math.log(1 - self.draw(name)) / weights[name])
        return list(itertools.islice((name for name in drawn if not named(name, view).doubt), MAX_ABSENT_NAMES))

    def landmarks(self, at_most: int) -> dict[SceneObject, Referent]:
        """Objects that are plain to see, each with a way to say it: its name where that will do, and else its box."""
        view, image = self.view, len(self.view.frames) - 1
        plain = [
            each for each in view.kept_objects if self.is_prominent(each) and not is_surroundings(each.label or "")
        ]
        drawn = sorted(self.some(plain, len(plain)), key=lambda each: each.label not in self.unique_names)
        return {
            each: Referent(
                name=each.label if each.label in self.instance_counts else None,
                mark=None if each.label in self.unique_names else mark_of(each, view, image),
            )
            for each in drawn[:at_most]
        }

    def is_prominent(self, each: SceneObject, min_share: float = PROMINENT_SHARE) -> bool:
        """Neither a speck, nor a sliver at the image's edge."""
        frame = self.view.frame
        share = (masks.area_px(each.mask) if each.mask else area(each.box) / 2) / (frame.width * frame.height)
        return share >= max(min_share, PROMINENT_SHARE_IF_CUT if edges_touched(each.box, frame.size) else 0)

    def all_prominent(self, name: str) -> bool:
        return all(self.is_prominent(each) for each in self.view.kept_objects if each.label == name)


def _described(item: object) -> object:
    """As JSON that is the same in every process, which a `repr` need not be. None for a type that is not known."""
    if isinstance(item, str | int | float):
        return item
    if isinstance(item, SceneObject):
        return [item.label, *map(round, item.box)]
    if isinstance(item, BaseModel):
        return item.model_dump_json(exclude_none=True)
    parts = [_described(part) for part in item] if isinstance(item, tuple | list) else []
    return None if all(part is None for part in parts) else parts


def one_form(subject: Subject, queries: Mapping[str, Query]) -> Proposal:
    """One of several forms of a question, by template. It is drawn from those that have an answer, if any has."""

    def has_answer(form: str) -> bool:
        ask = ask_of(query := queries[form])
        truth = ask.truth(query, subject.view)
        return isinstance(truth, Truth) and isinstance(ask.write(query, truth, subject.view), str)

    drawn = sorted(queries, key=lambda form: subject.draw(form, queries[form]))
    form = next(filter(has_answer, drawn), drawn[0])
    return form, queries[form]


def is_surroundings(name: str) -> bool:
    return affordances.is_one_of(name, affordances.table("surroundings"))

"""What a question family is given, and what it gives back."""

import functools
import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from groundmill import names
from groundmill.imaging import masks
from groundmill.names import affordances
from groundmill.records.geometry import area, edges_touched
from groundmill.records.labels import SceneObject
from groundmill.scoring.ambiguity import named
from groundmill.scoring.context import SceneView
from groundmill.scoring.queries import Query

Item = TypeVar("Item")

# A key of the family's wordings, and a query. Proposing a query that has no safe answer is fine: it is not asked.
Proposal = tuple[str, Query]
Proposals = Iterator[Proposal]
POINT_OR_BOX: tuple[Literal["point", "box"], ...] = ("point", "box")
PROMINENT_SHARE = 0.003  # of the image
PROMINENT_SHARE_IF_CUT = 0.012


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
    """The frame to ask about."""

    view: SceneView
    name_counts: NameCounts
    rng: random.Random  # seeded by the recipe, the family and the frame alone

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

    def is_prominent(self, each: SceneObject) -> bool:
        """Neither a speck, nor a sliver at the image's edge."""
        frame = self.view.frame
        share = (masks.area_px(each.mask) if each.mask else area(each.box) / 2) / (frame.width * frame.height)
        return share >= (PROMINENT_SHARE_IF_CUT if edges_touched(each.box, frame.size) else PROMINENT_SHARE)

    def all_prominent(self, name: str) -> bool:
        return all(self.is_prominent(each) for each in self.view.kept_objects if each.label == name)

    def some(self, items: Sequence[Item], at_most: int) -> list[Item]:
        return self.rng.sample(items, min(at_most, len(items)))


def is_surroundings(name: str) -> bool:
    return affordances.is_one_of(name, affordances.table("surroundings"))

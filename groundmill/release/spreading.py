"""How a release's independent pieces of work are run. The caller may spread them over Ray."""

from collections.abc import Callable, Iterable, Iterator
from typing import Protocol, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Spread(Protocol):
    def __call__(self, function: Callable[[Item], Result], items: Iterable[Item], frames: int) -> Iterator[Result]:
        """Like `map`. The items hold this many frames in all, and neither they nor `function` lean on any file."""


def in_this_process(function: Callable[[Item], Result], items: Iterable[Item], frames: int) -> Iterator[Result]:
    return map(function, items)

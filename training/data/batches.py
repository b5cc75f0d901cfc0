"""Which samples make up each optimiser step. It depends on the data and the recipe, never on the number of ranks."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from groundmill.training.data.tokenise import Measured
from groundmill.training.job import Position


@dataclass(frozen=True)
class Step:
    packs: list[list[Measured]]
    end: Position

    @property
    def samples(self) -> list[Measured]:
        return [each for pack in self.packs for each in pack]

    def rows_of(self, rank: int, ranks: int, *, packed: bool) -> list[list[Measured]]:
        """A rank's forward passes. Empty ones even out the count, because FSDP's ranks wait for each other in each."""
        rows = self.packs if packed else [[each] for each in self.samples]
        own = rows[rank::ranks]
        return own + [[]] * (-(-len(rows) // ranks) - len(own))


def steps_of(samples: Iterable[tuple[Measured, Position]], pack_tokens: int, packs_per_step: int) -> Iterator[Step]:
    """A sample longer than a pack is passed over: cutting it could cut through an image."""
    packs: list[list[Measured]] = []
    room, end = 0, Position()
    for sample, position in samples:
        if sample.tokens <= pack_tokens:
            if sample.tokens > room:
                if len(packs) == packs_per_step:
                    yield Step(packs, end)
                    packs = []
                packs.append([])
                room = pack_tokens
            packs[-1].append(sample)
            room -= sample.tokens
        end = position
    if packs:
        yield Step(packs, end)

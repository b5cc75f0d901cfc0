"""How many answers a release takes from each cell, so that the recipe's shares hold as far as the data allows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from groundmill.release.recipe import Recipe
from groundmill.util.hashing import uniform

Amounts = NDArray[np.float64]
FREE_ANSWERS = 30  # of a capped family. Below this a share says little, and a cap would empty a small release.
MAX_MISFIT = 0.002  # of all the answers
_ROUNDS, _HALVINGS = 40, 14


class Cell(NamedTuple):
    family: str
    dataset: str
    domain: str


@dataclass(frozen=True)
class _Dimension:
    """Families, datasets or domains. Each with a share is a group, and the last group is all the rest."""

    shares: Amounts
    group_of_cell: NDArray[np.int64]

    @classmethod
    def of(cls, shares: Mapping[str, float], names: Sequence[str]) -> "_Dimension":
        groups = {name: number for number, name in enumerate(shares)}
        rest = round(1 - sum(shares.values()), 6)
        return cls(np.array([*shares.values(), rest]), np.array([groups.get(n, len(groups)) for n in names], np.int64))

    def totals(self, by_cell: Amounts) -> Amounts:
        return np.bincount(self.group_of_cell, by_cell, len(self.shares)).astype(float)

    def targets(self, supply: Amounts, size: float) -> Amounts:
        """The room that a scarce group leaves goes to the rest, and only then to those with a share."""
        supply = self.totals(supply)
        rest = min(supply[-1], size - np.minimum(supply, self.shares * size)[:-1].sum())
        level = _level(self.shares[:-1], supply[:-1], size - rest)
        return np.append(np.minimum(supply[:-1], level * self.shares[:-1]), rest)

    def largest_size(self, supply: Amounts, least: float) -> float:
        """At which the shares hold. One that even the `least` size cannot fill is given up, and costs no other."""
        supply = self.totals(supply)
        can_fill = (supply > 0) & (supply >= self.shares * least)
        shares = self.shares[can_fill] / (1 if can_fill[-1] else self.shares[can_fill].sum())
        return float((supply[can_fill] / shares).min(initial=np.inf))


class Quotas:
    def __init__(self, available: Mapping[Cell, int], recipe: Recipe) -> None:
        cells, shares = list(available), recipe.shares
        self._floor = shares.keep_at_least
        # Where two shares cannot both hold, the one that is fitted last does: the family's.
        self._dimensions = [
            _Dimension.of(asked, [getattr(cell, by) for cell in cells])
            for by, asked in reversed(shares.by_dimension().items())
        ]
        self._available = np.array(list(available.values()), float)
        for each in self._dimensions:
            self._available *= each.shares[each.group_of_cell] > 0
        self._family_of_cell = np.unique([cell.family for cell in cells], return_inverse=True)[1].astype(np.int64)
        self._caps = np.array([recipe.family_caps.get(cell.family, np.inf) for cell in cells])
        by_family, by_dataset = recipe.weights.families, recipe.weights.datasets
        claims = np.array([by_family.get(cell.family, 1) * by_dataset.get(cell.dataset, 1) for cell in cells])
        # Where no share says otherwise, a rare family loses less than a plentiful one.
        self._weights = claims * self._available / np.sqrt(self._by_family(self._available))
        self._rounding = np.array([uniform(recipe.seed, cell) for cell in cells])
        self.most = float(self._available.sum())  # answers that the caps allow, shares aside
        for _ in range(_ROUNDS * 5):
            self.most = float(self._supply(self.most).sum())

    def best_size(self, most: float) -> float:
        """As many answers as the shares allow, of at most that many."""
        low, high = self._floor * most, most
        for _ in range(_ROUNDS):  # a capped family's supply shrinks with the size
            high = min(high, *(each.largest_size(self._supply(high), low) for each in self._dimensions))
        # Shares that can each be filled may yet need the same answers.
        if high <= low or self._fitted(high)[1] or not self._fitted(low)[1]:
            return high
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            low, high = (middle, high) if self._fitted(middle)[1] else (low, middle)
        return low

    def at(self, size: float) -> NDArray[np.int64]:
        """For each cell. They add up to about `size`."""
        return (self._fitted(size)[0].round(6) + self._rounding).astype(np.int64)

    def _fitted(self, size: float) -> tuple[Amounts, bool]:
        """By iterative proportional fitting; and whether every dimension then has what it wants."""
        supply, weights = self._supply(size), self._weights.clip(1e-30, 1e30)
        targets = [(each, each.targets(supply, size)) for each in self._dimensions]
        for _ in range(_ROUNDS):
            for dimension, wanted in targets:
                for group, total in enumerate(wanted):
                    own = dimension.group_of_cell == group
                    weights[own] = (weights[own] * _level(weights[own], supply[own], total)).clip(1e-30, 1e30)
        taken = np.minimum(weights, supply)
        return taken, all(abs(each.totals(taken) - wanted).max() <= MAX_MISFIT * size for each, wanted in targets)

    def _supply(self, size: float) -> Amounts:
        allowed = np.maximum(FREE_ANSWERS, self._caps * max(size, 1))
        return self._available * np.minimum(1, allowed / self._by_family(self._available))

    def _by_family(self, by_cell: Amounts) -> Amounts:
        return np.bincount(self._family_of_cell, by_cell)[self._family_of_cell].clip(min=1)


def _level(weights: Amounts, supply: Amounts, total: float) -> float:
    """At which `minimum(level * weights, supply)` adds up to `total`, or first takes the whole supply."""
    weights, supply = weights[supply > 0], supply[supply > 0]
    if not len(supply):
        return 0
    order = np.argsort(supply / weights)
    weights, supply = weights[order], supply[order]
    runs_out_at = supply / weights
    taken_then = supply.cumsum() + runs_out_at * (weights[::-1].cumsum()[::-1] - weights)
    return float(np.interp(total, [0, *taken_then], [0, *runs_out_at]))

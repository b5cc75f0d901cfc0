"""The order in which episodes are annotated."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, zip_longest

from groundmill.lake.tables import PlannedEpisode
from groundmill.util.hashing import digest

GRACE_S = 120.0  # for the episodes in flight


class Budget:
    def __init__(self, hours: float | None = None) -> None:
        self._ends_at_s = time.monotonic() + (hours * 3600 if hours else math.inf)

    @property
    def left_s(self) -> float:
        return self._ends_at_s - time.monotonic()

    @property
    def is_spent(self) -> bool:
        return self.left_s <= 0

    @property
    def is_overdrawn(self) -> bool:
        return self.left_s <= -GRACE_S


EPISODES_PER_WAVE = 2000  # enough that loading the models again for each wave costs little
EPISODES_IN_A_TRIAL_WAVE = 64
SHARE_OF_TIME_LEFT = 0.8


def across_datasets(episodes: Sequence[PlannedEpisode]) -> list[PlannedEpisode]:
    """Shuffled the same way every time, with the datasets taking turns, so that any first part is varied."""
    by_dataset = defaultdict(list)
    for planned in sorted(episodes, key=lambda planned: digest(planned.dataset, planned.episode)):
        by_dataset[planned.dataset].append(planned)
    return [planned for planned in chain.from_iterable(zip_longest(*by_dataset.values())) if planned]


def waves_of(
    episodes: Sequence[PlannedEpisode], is_started: Callable[[PlannedEpisode], bool], budget: Budget
) -> Iterator[list[PlannedEpisode]]:
    """A wave goes through every stage before the next starts, so a job stopped early leaves finished episodes.

    Under a budget, each is sized to fit the time left at the pace of the one before.
    """
    position = {id(planned): index for index, planned in enumerate(episodes)}
    order = sorted(across_datasets(episodes), key=lambda planned: not is_started(planned))
    start, size = 0, EPISODES_PER_WAVE if math.isinf(budget.left_s) else EPISODES_IN_A_TRIAL_WAVE
    while start < len(order) and not budget.is_spent:
        started_s = time.monotonic()
        # Back in listed order within a wave, because neighbouring episodes share files and shards.
        yield sorted(order[start : start + size], key=lambda planned: position[id(planned)])
        fitting = size * SHARE_OF_TIME_LEFT * budget.left_s / max(time.monotonic() - started_s, 1e-3)
        start, size = start + size, int(min(EPISODES_PER_WAVE, max(1, fitting)))

"""How fast a run goes, for the terminal and Prefect's UI."""

import time
from collections.abc import Sequence
from datetime import timedelta

from groundmill.tasks.executors.stage_worker import EpisodeResult, StageWorker


class Pace:
    """How fast a run goes, and which pool holds it up."""

    def __init__(self, workers: Sequence[StageWorker], episodes: int) -> None:
        self._workers, self._left = workers, episodes
        self._started_s, self._finished, self._frames = time.monotonic(), 0, 0
        self._busy_s = [0.0] * len(workers)
        self._full_since_s, self._worked_since_s = self._started_s, 0.0

    def add(self, episode: EpisodeResult) -> None:
        self._busy_s[episode.pool] += episode.busy_s
        self._worked_since_s += sum(result.seconds for result, _ in episode.stages)
        if not episode.goes_onward:
            self._finished, self._left, self._frames = self._finished + 1, self._left - 1, self._frames + episode.frames
            if self._finished == 1:  # the models have loaded, and every pool has work
                self._full_since_s, self._worked_since_s = time.monotonic(), 0.0

    @property
    def at_once(self) -> int:
        """How many episodes are worked on at a time, on average. Dry runs estimate from it."""
        measured = round(self._worked_since_s / max(time.monotonic() - self._full_since_s, 1e-3))
        return max(1, min(measured, sum(each.at_once for each in self._workers)))

    def __str__(self) -> str:
        elapsed_s = time.monotonic() - self._started_s
        shares = (busy_s / each.at_once / elapsed_s for each, busy_s in zip(self._workers, self._busy_s, strict=True))
        busy = ", ".join(f"{each.name} {share:.0%}" for each, share in zip(self._workers, shares, strict=True))
        left_s = round(elapsed_s * self._left / self._finished) if self._finished else 0
        left = f", {timedelta(seconds=left_s)} left" if left_s else ""
        return f"{self._frames / elapsed_s:.3g} frames/s{left}; busy: {busy}"

"""How fast a run goes, for the terminal and Prefect's UI."""

import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta

from groundmill.tasks.executors.stage_worker import EpisodeResult, StageWorker


class Pace:
    """How fast a run goes, and which pool holds it up."""

    def __init__(self, workers: Sequence[StageWorker], episodes: int) -> None:
        self._workers, self._left = workers, episodes
        self._started_s, self._finished, self._frames = time.monotonic(), 0, 0
        self._busy_s: dict[str, float] = defaultdict(float)  # by stage

    def add(self, episode: EpisodeResult) -> None:
        for result, _ in episode.stages:
            self._busy_s[result.stage] += result.seconds
        if not episode.goes_onward:
            self._finished, self._left, self._frames = self._finished + 1, self._left - 1, self._frames + episode.frames

    @property
    def at_once(self) -> int:
        """How many episodes have been worked on at a time, on average."""
        return max(1, round(sum(self._busy_s.values()) / (time.monotonic() - self._started_s)))

    def __str__(self) -> str:
        elapsed_s = time.monotonic() - self._started_s
        shares = (
            sum(self._busy_s[name] for name in each.stage_names) / each.at_once / elapsed_s for each in self._workers
        )
        busy = ", ".join(f"{each.name} {share:.0%}" for each, share in zip(self._workers, shares, strict=True))
        left_s = round(elapsed_s * self._left / self._finished) if self._finished else 0
        left = f", {timedelta(seconds=left_s)} left" if left_s else ""
        return f"{self._frames / elapsed_s:.3g} frames/s{left}; busy: {busy}"

"""How fast a run goes, for the terminal and Prefect's UI."""

import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from groundmill.lake.tables import StageResult
from groundmill.tasks.executors.stage_worker import EpisodeResult, StageWorker


class Pace:
    """How fast a run goes, and which pool holds it up."""

    def __init__(self, workers: Sequence[StageWorker], episodes: int) -> None:
        self._workers, self._left = workers, episodes
        self._started_s = self._last_result_s = self._first_finished_s = time.monotonic()
        self._finished, self._frames = 0, 0
        self._busy_s = [0.0] * len(workers)

    def add(self, episode: EpisodeResult) -> None:
        self._busy_s[episode.pool] += episode.busy_s
        if not episode.goes_onward:
            self._finished, self._left, self._frames = self._finished + 1, self._left - 1, self._frames + episode.frames
            if self._finished == 1:
                self._first_finished_s = time.monotonic()

    def with_clock_time(self, episode: EpisodeResult) -> list[StageResult]:
        """Its results share the time since the ones before them, and so add up to the run's. Call it before `add`."""
        results, now_s = [result for result, _ in episode.stages], time.monotonic()
        if len(self._workers) == 1 or not results:
            return results
        waited_s, self._last_result_s = now_s - self._last_result_s, now_s
        if not self._busy_s[episode.pool]:  # the rest was its model's loading
            waited_s = min(waited_s, episode.busy_s)
        return [replace(result, clock_seconds=waited_s / len(results)) for result in results]

    def __str__(self) -> str:
        elapsed_s = (now_s := time.monotonic()) - self._started_s
        shares = (busy_s / each.at_once / elapsed_s for each, busy_s in zip(self._workers, self._busy_s, strict=True))
        busy = ", ".join(f"{each.name} {share:.0%}" for each, share in zip(self._workers, shares, strict=True))
        left_s = (
            round((now_s - self._first_finished_s) * self._left / (self._finished - 1)) if self._finished > 1 else 0
        )
        left = f", {timedelta(seconds=left_s)} left" if left_s else ""
        return f"{self._frames / elapsed_s:.3g} frames/s{left}; busy: {busy}"

"""Which pool an episode goes to next, where several run at the same time."""

from collections.abc import Sequence

from groundmill.annotators.pipeline import groups_of, is_light, pools_of
from groundmill.annotators.stage import Stage
from groundmill.records.labels import EpisodeLabels


class Route:
    def __init__(self, stages: Sequence[Stage]) -> None:
        pools = pools_of(stages)
        self.pool_of = {stage.name: number for number, pool in enumerate(pools) for stage in pool}
        self._batched = {stage.name for stage in stages if stage.episodes_per_batch > 1}
        self._light_pool = len(pools) - 1
        # Not between stages that share their actors: the episode must stay with its cached image features.
        firsts = [group[0] for group in groups_of(stages)] if is_light(pools[-1][0]) else []
        self._prepared_ahead = {stage.name for stage in firsts if stage.prepares and not is_light(stage)}

    def is_prepared_in(self, pool: int, stage: Stage) -> bool:
        return pool == self._light_pool and stage.name in self._prepared_ahead

    def next_pool(self, labels: EpisodeLabels) -> int:
        stage = next(iter(labels.pending_keys))
        return self._light_pool if stage in self._prepared_ahead and labels.prepared is None else self.pool_of[stage]

    def batches_of(self, episodes: list[EpisodeLabels]) -> list[list[EpisodeLabels]]:
        """Past the last stage that wants them together they part, so that none waits for another."""
        return [[each] for each in episodes] if self._batched.isdisjoint(episodes[0].pending_keys) else [episodes]

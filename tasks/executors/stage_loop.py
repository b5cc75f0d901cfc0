"""The loop that runs pending stages, whichever they are: it owns the cache, the commits and the quarantine."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from groundmill.annotators.decide.stage import Decide
from groundmill.annotators.pipeline import groups_of
from groundmill.annotators.stage import FileStage, Stage
from groundmill.errors import ServerDown
from groundmill.executor import INLINE, Executor
from groundmill.lake.commits import Lake
from groundmill.lake.labels import LabelWriter, StageCache
from groundmill.lake.repair import invalidate_downstream
from groundmill.lake.tables import PlannedEpisode, StageResult
from groundmill.records.labels import EpisodeLabels
from groundmill.tasks.executors.stage_worker import EpisodeResult, StageWorker
from groundmill.tasks.planning.out_of_reach import void_what_vanished
from groundmill.tasks.planning.plan import AnnotationJob
from groundmill.tasks.planning.waves import Budget, waves_of
from groundmill.util.progress import progress_bar

MAX_SERVED_FAILURES_IN_A_ROW = 10  # then it is the server, and not the episodes
RunGroup = Callable[[Sequence[Stage], Sequence[PlannedEpisode]], None]


def run_waves(job: AnnotationJob, pending: Sequence[PlannedEpisode], budget: Budget, run_group: RunGroup) -> None:
    """Takes each wave through the whole pipeline. The lake must have adopted the job's plan."""
    if not pending:
        return
    invalidate_downstream(job.lake, pending)  # again, for what the job before this one has committed meanwhile
    cache = StageCache(job.lake, pending)
    to_do = frozenset().union(*map(cache.stages_to_do, pending))
    for listed in waves_of(pending, cache.is_started, budget):
        wave: Sequence[PlannedEpisode] = listed
        for group in groups_of(job.stages):
            if to_do.isdisjoint(stage.name for stage in group):
                continue
            if job.decide in group:  # only now are a renamed dataset's frames known
                plan, wave = job.plan, job.follow_reviews(wave)
                if job.plan is not plan:
                    job.lake.adopt_plan(job.plan)
                job.settings.decide.check_models(StageCache(job.lake, wave).models)
            run_group(group, wave)
            if isinstance(group[0], FileStage):
                void_what_vanished(job.lake, group[0], wave, job.changed_since_scan)


class StageLoop:
    def __init__(
        self,
        lake: Lake,
        executor: Executor = INLINE,
        budget: Budget | None = None,
        advance: Callable[[int], None] = lambda finished_results: None,
    ) -> None:
        self._lake, self._executor, self._budget, self._advance = lake, executor, budget or Budget(), advance

    def run_group(self, group: Sequence[Stage], episodes: Sequence[PlannedEpisode]) -> None:
        """After a crash it tries the lost episodes once more, each by itself, so that only the guilty one fails."""
        for isolate in (False, True):
            if not episodes or self._budget_of(group).is_spent:
                return
            cache = StageCache(self._lake, episodes)
            pending = [planned for planned in episodes if cache.is_ready(planned, [stage.name for stage in group])]
            pending.sort(key=lambda planned: (cache.has_failed(planned), cache.stored_at(planned)))
            episodes = self._attempt(group, pending, cache, isolate) if pending else []
        with LabelWriter(self._lake) as writer:
            for planned in () if self._budget.is_spent else episodes:
                stage = next(stage.name for stage in group if stage.name in cache.stages_to_do(planned))
                reason = "its worker crashed or ran out of memory, twice"
                failed = StageResult(
                    planned.dataset, planned.episode, stage, planned.stage_keys[stage], "failed", reason
                )
                writer.add(failed, None)

    def _budget_of(self, stages: Sequence[Stage]) -> Budget:
        """`decide` has no limit: it is quick, and without it the models' work would give no finished episode."""
        return Budget() if isinstance(stages[0], Decide) else self._budget

    def _attempt(
        self, group: Sequence[Stage], pending: Sequence[PlannedEpisode], cache: StageCache, isolate: bool
    ) -> list[PlannedEpisode]:
        """Returns the episodes that did not come back."""
        stages = [stage for stage in group if any(stage.name in cache.stages_to_do(each) for each in pending)]
        worker, size = StageWorker(stages, pending), 1 if isolate else max(each.episodes_per_batch for each in stages)
        executor = INLINE if all(stage.runs_in_driver for stage in stages) else self._executor
        inputs = self._inputs(stages, pending, cache)
        batches = iter(lambda: list(itertools.islice(inputs, size)), [])
        waiting, failures_in_a_row = {(each.dataset, each.episode): each for each in pending}, 0
        with (
            LabelWriter(self._lake) as writer,
            closing(executor.map(worker, batches, math.ceil(len(pending) / size), isolate=isolate)) as finished,
            progress_bar(worker.name, len(pending), "episode") as bar,
        ):
            for batch in finished:
                for episode in batch or ():
                    self._store(episode, writer)
                    planned, last = waiting.pop((episode.dataset, episode.episode)), episode.stages[-1][0]
                    # An episode that has failed before, or that the server refuses, says nothing about the server.
                    if not (cache.has_failed(planned) or episode.is_refused):
                        failures_in_a_row = failures_in_a_row + 1 if last.status == "failed" else 0
                    if failures_in_a_row == MAX_SERVED_FAILURES_IN_A_ROW and any(each.is_served for each in stages):
                        raise ServerDown(f"{failures_in_a_row} episodes in a row failed: {last.reason}")
                bar.update(len(batch or ()))
                writer.commit_if_due()
                if self._budget_of(stages).is_overdrawn:
                    break
        return list(waiting.values())

    def _inputs(
        self, stages: Sequence[Stage], pending: Sequence[PlannedEpisode], cache: StageCache
    ) -> Iterator[EpisodeLabels]:
        tables = list(dict.fromkeys(table for stage in stages for table in stage.reads))
        read = cache.read(pending, tables, images=any(stage.needs_images for stage in stages))
        for planned, labels in zip(pending, read, strict=True):
            if self._budget_of(stages).is_spent:
                return
            to_do = cache.stages_to_do(planned)
            keys = {stage: key for stage, key in planned.stage_keys.items() if stage in to_do}
            yield replace(labels, pending_keys=keys, models=cache.models_behind(planned))

    def _store(self, episode: EpisodeResult, writer: LabelWriter) -> None:
        for result, rows in episode.stages:
            writer.add(result, rows)
        if episode.fatal:
            raise episode.fatal
        self._advance(len(episode.stages))

"""The loop that runs pending stages, whichever they are: it owns the cache, the commits and the quarantine."""

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from groundmill.annotators.decide.reviewed_stage import ReviewedStage
from groundmill.annotators.pipeline import groups_of, pools_of
from groundmill.annotators.stage import FileStage, Stage
from groundmill.errors import ServerDown
from groundmill.executor import INLINE, Executor
from groundmill.lake.commits import Lake
from groundmill.lake.labels import LabelWriter, StageCache
from groundmill.lake.repair import invalidate_downstream
from groundmill.lake.tables import PlannedEpisode, StageResult
from groundmill.records.labels import EpisodeLabels
from groundmill.tasks.executors.pace import Pace
from groundmill.tasks.executors.stage_worker import EpisodeResult, StageWorker
from groundmill.tasks.planning.out_of_reach import void_what_vanished
from groundmill.tasks.planning.plan import AnnotationJob
from groundmill.tasks.planning.waves import Budget, waves_of
from groundmill.util.progress import log, progress_bar

MAX_SERVED_FAILURES_IN_A_ROW = 10  # then it is the server, and not the episodes
RunGroup = Callable[[Sequence[Stage], Sequence[PlannedEpisode]], None]


def run_pipeline(
    job: AnnotationJob, pending: Sequence[PlannedEpisode], loop: "StageLoop", run_group: RunGroup | None = None
) -> None:
    """The lake must have adopted the job's plan. `run_group` stands in for the loop's, to make each group a task."""
    if not pending:
        return
    invalidate_downstream(job.lake, pending)  # again, for what the job before this one has committed meanwhile
    cache = StageCache(job.lake, pending)
    to_do = frozenset().union(*map(cache.stages_to_do, pending))
    stages = [stage for stage in job.stages if stage.name in to_do and stage is not job.corrections]
    waves: Iterable[Sequence[PlannedEpisode]] = waves_of(pending, cache.is_started, loop.budget)
    groups = groups_of(stages)
    if loop.can_stream(stages, pending, cache):
        waves = [[planned for wave in waves_of(pending, cache.is_started, Budget()) for planned in wave]]
        groups = [stages, [job.decide]]  # once more, for the episodes that reviews turn out to belong to
    for wave in waves:
        for group in groups:
            if job.decide in group:  # only now are a renamed dataset's frames known
                wave = _after_following_reviews(job, wave)
                job.settings.decide.check_models(StageCache(job.lake, wave).models)
            (run_group or loop.run_group)(group, wave)
            for stage in group:
                if isinstance(stage, FileStage):
                    void_what_vanished(job.lake, stage, wave, job.changed_since_scan)
        if imported := [planned for planned in wave if not planned.is_recording]:
            imported = list(_after_following_reviews(job, imported))
            if corrected := [planned for planned in imported if job.corrections.name in planned.stage_keys]:
                (run_group or loop.run_group)([job.corrections], corrected)


def _after_following_reviews(job: AnnotationJob, episodes: Sequence[PlannedEpisode]) -> Sequence[PlannedEpisode]:
    plan, episodes = job.plan, job.follow_reviews(episodes)
    if job.plan is not plan:
        job.lake.adopt_plan(job.plan)
    return episodes


class StageLoop:
    def __init__(
        self,
        lake: Lake,
        executor: Executor = INLINE,
        budget: Budget | None = None,
        advance: Callable[[int, Pace], None] = lambda finished_results, pace: None,
    ) -> None:
        self._lake, self._executor, self.budget, self._advance = lake, executor, budget or Budget(), advance

    def can_stream(self, stages: Sequence[Stage], pending: Sequence[PlannedEpisode], cache: StageCache) -> bool:
        """Whether all the stages can run at the same time, so that each model loads once and no GPU waits."""
        return len(pools_of(stages)) > 1 and self._executor.fit_together(_workers(stages, pending, cache, 1))

    def run_group(self, group: Sequence[Stage], episodes: Sequence[PlannedEpisode]) -> None:
        """After a crash it tries the lost episodes once more, each by itself, so that only the guilty one fails."""
        for isolate in (False, True):
            if not episodes or self._budget_of(group).is_spent:
                return
            cache = StageCache(self._lake, episodes)
            pending = [planned for planned in episodes if cache.is_ready(planned, [stage.name for stage in group])]
            pending.sort(
                key=lambda planned: (cache.has_failed(planned), not cache.is_started(planned), cache.stored_at(planned))
            )
            stages = [stage for stage in group if any(stage.name in cache.stages_to_do(each) for each in pending)]
            if len(pools_of(stages)) > 1 and not self.can_stream(stages, pending, cache):  # a node has left
                for own in groups_of(stages):
                    self.run_group(own, pending)
                return
            episodes = self._attempt(stages, pending, cache, isolate) if pending else []
        if not episodes or self._budget_of(group).is_spent:
            return
        cache = StageCache(self._lake, episodes)
        with LabelWriter(self._lake) as writer:
            for planned in episodes:
                stage = next(stage.name for stage in group if stage.name in cache.stages_to_do(planned))
                reason = "its worker crashed or ran out of memory, twice"
                failed = StageResult(
                    planned.dataset, planned.episode, stage, planned.stage_keys[stage], "failed", reason
                )
                writer.add(failed, None)

    def _budget_of(self, stages: Sequence[Stage]) -> Budget:
        """`decide` has no limit: it is quick, and without it the models' work would give no finished episode."""
        return Budget() if isinstance(stages[0], ReviewedStage) else self.budget

    def _attempt(
        self, stages: Sequence[Stage], pending: Sequence[PlannedEpisode], cache: StageCache, isolate: bool
    ) -> list[PlannedEpisode]:
        """Returns the episodes that did not come back."""
        size = 1 if isolate else max(stage.episodes_per_batch for stage in stages)
        workers = _workers(stages, pending, cache, size)
        executor = INLINE if all(stage.runs_in_driver for stage in stages) else self._executor
        waiting = {(each.dataset, each.episode): each for each in pending}
        served, failures_in_a_row = {stage.name for stage in stages if stage.is_served}, Counter[str]()
        pace = Pace(workers, len(pending))
        with (
            LabelWriter(self._lake) as writer,
            closing(executor.map(workers, self._batches(stages, pending, cache, size), isolate=isolate)) as finished,
            progress_bar(name_of(stages), len(pending), "episode") as bar,
        ):
            for batch in finished:
                for episode in batch or ():
                    for result, (_, rows) in zip(pace.with_clock_time(episode), episode.stages, strict=True):
                        writer.add_packed(result, rows)
                    pace.add(episode)
                    if episode.fatal:
                        raise episode.fatal
                    # An episode that has failed before, or that the server refuses, says nothing about the server.
                    if not (cache.has_failed(waiting[episode.dataset, episode.episode]) or episode.is_refused):
                        _check_servers(episode, served, failures_in_a_row)
                    if not episode.goes_onward:
                        del waiting[episode.dataset, episode.episode]
                        bar.set_postfix_str(str(pace), refresh=False)
                        bar.update()
                    self._advance(len(episode.stages), pace)
                writer.commit_if_due()
                if self._budget_of(stages).is_overdrawn:
                    break
        if len(workers) > 1:
            log(f"Annotated at {pace}")
        return list(waiting.values())

    def _batches(
        self, stages: Sequence[Stage], pending: Sequence[PlannedEpisode], cache: StageCache, size: int
    ) -> Iterator[list[EpisodeLabels]]:
        tables = list(dict.fromkeys(table for stage in stages for table in stage.reads))
        names, needs_images = {stage.name for stage in stages}, any(stage.needs_images for stage in stages)

        def episodes() -> Iterator[EpisodeLabels]:
            for planned, labels in zip(pending, cache.read(pending, tables, images=needs_images), strict=True):
                if self._budget_of(stages).is_spent:
                    return
                to_do = cache.stages_to_do(planned) & names
                keys = {stage: key for stage, key in planned.stage_keys.items() if stage in to_do}
                yield replace(labels, pending_keys=keys, models=cache.models_behind(planned))

        for _, alike in itertools.groupby(episodes(), key=lambda labels: list(labels.pending_keys)):
            while batch := list(itertools.islice(alike, size)):
                yield batch


def name_of(stages: Sequence[Stage]) -> str:
    if len(pools_of(stages)) > 1:
        return f"{stages[0].name} to {stages[-1].name}"
    return " + ".join(stage.name for stage in stages)


def _workers(
    stages: Sequence[Stage], pending: Sequence[PlannedEpisode], cache: StageCache, batch_size: int
) -> list[StageWorker]:
    workers = []
    for number, pool in enumerate(pools_of(stages)):
        names = {stage.name for stage in pool}
        own = [each for each in pending if not names.isdisjoint(cache.stages_to_do(each))]
        workers.append(StageWorker(stages, number, own, batch_size))
    return workers


def _check_servers(episode: EpisodeResult, served: Collection[str], failures_in_a_row: Counter[str]) -> None:
    for result, _ in episode.stages:
        failures_in_a_row[result.stage] = failures_in_a_row[result.stage] + 1 if result.status == "failed" else 0
        if result.stage in served and failures_in_a_row[result.stage] == MAX_SERVED_FAILURES_IN_A_ROW:
            raise ServerDown(f"{MAX_SERVED_FAILURES_IN_A_ROW} episodes in a row failed: {result.reason}")

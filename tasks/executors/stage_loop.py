"""Running the pending stages of some episodes, and committing what they write."""

import math
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from groundmill.annotators.decide.stage import decide
from groundmill.annotators.stage_specs import StageSpec
from groundmill.errors import GroundmillError, ServerDown
from groundmill.lake.commits import Lake
from groundmill.lake.labels import LabelWriter, StageCache
from groundmill.lake.reviews import reviews_by_episode
from groundmill.lake.tables import PlannedEpisode, StageResult
from groundmill.records.labels import STAGE_TABLES, STAGES
from groundmill.settings.schema import Settings
from groundmill.sources import Source
from groundmill.tasks.budget import Budget
from groundmill.tasks.cluster import Cluster
from groundmill.tasks.environment import cluster_address
from groundmill.tasks.executors.sizing import Node, size_pool
from groundmill.tasks.planning.plan import AnnotationJob
from groundmill.tasks.worker import AnnotatorWorker, Outcome, ReadingWorker, WitnessWorker, Work
from groundmill.util.progress import log, progress_bar

ATTEMPTS_AFTER_CRASH = 2
MAX_SERVED_FAILURES_IN_A_ROW = 10  # then it is the server, and not the episodes
MAX_VIDEOS_WITNESSED_IN_DRIVER = 32  # starting actors would take about as long
MIN_EPISODES_EACH_TO_QUEUE = 4  # with fewer, one actor's queue could hold what an idle one might have done
Advance = Callable[[int], None]  # told how many stage results were just finished


def stage_groups(job: AnnotationJob) -> list[tuple[str, ...]]:
    """The stages before `decide`. Neighbours with a model in common share actors, and so its image features."""
    groups: list[tuple[str, ...]] = [("import",), ("keyframes",)]
    previous: StageSpec | None = None
    for stage, spec in job.specs.items():
        is_alike = previous and previous.loads_weights and spec.loads_weights and previous.vllm == spec.vllm
        if previous and is_alike and set(previous.models) & set(spec.models):
            groups[-1] += (stage,)
        else:
            groups.append((stage,))
        previous = spec
    return [*groups, ("witness",)]


def _stages_before(stage: str) -> Sequence[str]:
    return STAGES[: STAGES.index(stage)] if stage in STAGES else ()


def _pending(results: StageCache, episodes: Sequence[PlannedEpisode], group: Sequence[str]) -> list[PlannedEpisode]:
    earlier = _stages_before(group[0])
    return [
        planned
        for planned in episodes
        if results.stages_to_do(planned) & set(group)
        and all(results.is_done(planned, stage) for stage in earlier if stage in planned.stage_keys)
    ]


def _runs_in_driver(job: AnnotationJob, episodes: Sequence[PlannedEpisode], stage: str) -> bool:
    if stage == "witness":  # it has nothing to do for a single image
        videos = [planned for planned in episodes if stage in planned.stage_keys and planned.length != 1]
        return len(videos) <= MAX_VIDEOS_WITNESSED_IN_DRIVER
    return stage in job.specs and not job.specs[stage].backend.needs_actor


def run_group(
    job: AnnotationJob,
    cluster: Cluster,
    episodes: Sequence[PlannedEpisode],
    group: Sequence[str],
    budget: Budget,
    advance: Advance,
) -> None:
    writer, unanswered = LabelWriter(job.lake), list(episodes)
    in_place = _runs_in_driver(job, episodes, group[0])
    is_served = any(spec.vllm or spec.settings.urls for stage, spec in job.specs.items() if stage in group)
    for attempt in range(ATTEMPTS_AFTER_CRASH):
        results = StageCache(job.lake, unanswered)
        if budget.is_spent or not (pending := _pending(results, unanswered, group)):
            return
        pending.sort(key=results.has_failed)
        answered, failures = set(), 0
        failed_before = {(each.dataset, each.episode) for each in pending if results.has_failed(each)}
        with (
            writer,
            closing(
                _outcomes(job, None if in_place else cluster, results, pending, group, budget, attempt)
            ) as outcomes,
            progress_bar(" + ".join(group), len(pending), "episode") as bar,
        ):
            for outcome in outcomes:
                if outcome:
                    for result in outcome.results:
                        writer.add(result, outcome.labels if result.status != "failed" else None)
                    if outcome.fatal:
                        raise outcome.fatal
                    last, episode = outcome.results[-1], (outcome.labels.dataset, outcome.labels.episode)
                    # An episode that has failed before, or that the server refuses, says nothing about the server.
                    if episode not in failed_before and not outcome.is_refused:
                        failures = failures + 1 if last.status == "failed" else 0
                    if is_served and failures == MAX_SERVED_FAILURES_IN_A_ROW:
                        raise ServerDown(f"{failures} episodes in a row failed: {last.reason}")
                    answered.add(episode)
                    advance(len(outcome.results))
                bar.update(outcome is not None)
                writer.commit_if_due()
                if budget.is_overdrawn:
                    break
        unanswered = [planned for planned in pending if (planned.dataset, planned.episode) not in answered]
    with writer:
        for planned in () if budget.is_spent else unanswered:
            stage = next(stage for stage in group if stage in results.stages_to_do(planned))
            reason = "its worker crashed or ran out of memory, twice"
            writer.add(
                StageResult(planned.dataset, planned.episode, stage, planned.stage_keys[stage], "failed", reason), None
            )


def _outcomes(
    job: AnnotationJob,
    cluster: Cluster | None,
    results: StageCache,
    pending: Sequence[PlannedEpisode],
    group: Sequence[str],
    budget: Budget,
    attempt: int,
) -> Generator[Outcome | None]:
    """With no cluster, in this process."""
    needed = [stage for stage in group if any(stage in results.stages_to_do(planned) for planned in pending)]
    specs = [job.specs[stage] for stage in needed if stage in job.specs]
    tables = [table for stage in _stages_before(needed[-1]) for table in STAGE_TABLES[stage]]
    sources = {name: job.sources[name] for name in dict.fromkeys(planned.dataset for planned in pending)}

    def work() -> Iterator[Work]:
        read = results.read(pending, tables, images=cluster is not None or not specs)
        for planned, labels in zip(pending, read, strict=True):
            if budget.is_spent:
                return
            to_do = results.stages_to_do(planned)
            labels.listed_names = job.sources[planned.dataset].reader.settings.vocabulary or ()
            yield Work(labels, {stage: planned.stage_keys[stage] for stage in needed if stage in to_do})

    worker_class: Any = AnnotatorWorker if specs else WitnessWorker if needed == ["witness"] else ReadingWorker
    arguments = [specs] if specs else [sources] if needed == ["witness"] else [sources, job.settings.keyframes]
    if not (cluster and (nodes := _nodes_for(cluster, specs, sources, pending))):
        (worker := worker_class(*arguments)).load()
        yield from map(worker.run, work())
        return
    from groundmill.tasks.executors.ray_pool import map_over_pool

    # After a crash, one episode at a time, so that only the guilty one is failed.
    threads = specs[0].vllm.episodes_at_once if specs and specs[0].vllm and not attempt else 1
    size = size_pool(specs, nodes, math.ceil(len(pending) / threads), cluster.max_gpus)
    log(f"{' + '.join(needed)}: {len(pending):,} episode{'s' * (len(pending) != 1)} on {size}")
    at_once = min(len(pending), size.replicas * threads)
    queued = int(not attempt and len(pending) >= MIN_EPISODES_EACH_TO_QUEUE * at_once)
    with closing(map_over_pool(worker_class, arguments, size, work(), threads, queued)) as outcomes:
        for outcome in outcomes:
            yield outcome and replace(outcome, results=[replace(each, at_once=at_once) for each in outcome.results])


def _nodes_for(
    cluster: Cluster, specs: Sequence[StageSpec], sources: Mapping[str, Source], pending: Sequence[PlannedEpisode]
) -> list[Node]:
    """None, where only the driver can read the recordings."""
    cluster.start()
    nodes = cluster.nodes_for({model for spec in specs if spec.loads_weights for model in spec.models})
    if specs and not any(node.cpus for node in nodes):
        raise GroundmillError(f"No node of the cluster can run {specs[0].stage}: none has its weights and a CPU.")
    if specs or not cluster_address():
        return nodes
    from groundmill.tasks.executors.nodes import nodes_that_read

    nodes = [node for node in nodes if node.cpus]
    for name, source in sources.items():
        nodes = nodes_that_read(source, [each.episode for each in pending if each.dataset == name], nodes)
    if not nodes:
        log("No node of the cluster can read these datasets, so the driver reads them.")
    return nodes


def run_decide(lake: Lake, episodes: Sequence[PlannedEpisode], settings: Settings, advance: Advance) -> None:
    results = StageCache(lake, episodes)
    settings.decide.check_models(results.models)
    pending, reviews = _pending(results, episodes, ["decide"]), reviews_by_episode(lake)
    pending.sort(key=results.stored_at)
    tables = [table for stage in STAGES[:-1] for table in STAGE_TABLES[stage]]
    with LabelWriter(lake) as writer, progress_bar("decide", len(pending), "episode") as bar:
        for planned, labels in zip(pending, results.read(pending, tables, images=False), strict=True):
            started_s = time.monotonic()
            decide(labels, settings.decide_for(planned.dataset), reviews.get((planned.dataset, planned.episode), ()))
            key, models = planned.stage_keys["decide"], results.models_behind(planned)
            seconds = time.monotonic() - started_s
            writer.add(
                StageResult(planned.dataset, planned.episode, "decide", key, "done", None, models, seconds), labels
            )
            writer.commit_if_due()
            bar.update()
            advance(1)

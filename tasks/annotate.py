"""The tasks of annotating. A task is a stage, or all that stream together, and never a frame."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import quote

from groundmill.annotators.decide.corrections import Corrections
from groundmill.annotators.decide.stage import Decide
from groundmill.annotators.stage import Stage
from groundmill.errors import GroundmillError, NodeLost, OutOfTime, ServerDown
from groundmill.lake.commits import Lake
from groundmill.lake.labels import StageCache
from groundmill.lake.repair import (
    MAX_COMMITS_REBUILT_UNASKED,
    check_commits,
    invalidate_downstream,
    is_about_damage,
    set_damage_aside,
)
from groundmill.lake.reviews import follow_images
from groundmill.lake.tables import PlannedEpisode
from groundmill.settings.schema import Settings
from groundmill.tasks.artifacts import ProgressArtifact, leave_annotation_summary
from groundmill.tasks.cluster import Cluster, wait_for_lock
from groundmill.tasks.environment import cluster_address
from groundmill.tasks.executors.ray_executor import executor_for
from groundmill.tasks.executors.stage_loop import RunGroup, StageLoop, name_of, run_pipeline
from groundmill.tasks.planning.failed_share import check_failed_share
from groundmill.tasks.planning.plan import AnnotationJob, with_decide_keys
from groundmill.tasks.planning.reannotation import what_runs_again
from groundmill.tasks.planning.status import lake_status
from groundmill.tasks.planning.waves import Budget
from groundmill.util.progress import log

Result = TypeVar("Result")
# The lake decides what is already done. Prefect's cache knows neither file contents nor model revisions.
UNCACHED: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False}


def _is_transient(_task: Any, _run: Any, state: Any) -> bool:
    return isinstance(state.result(raise_on_failure=False), ServerDown | NodeLost)


@task(name="scan", **UNCACHED)
def scan_task(job: AnnotationJob, sample: int | None = None) -> None:
    set_damage_aside(job.lake)
    job.scan(sample=sample)
    invalidate_downstream(job.lake, job.plan)


def retry_after_repair(lake: Lake, run: Callable[[], Result]) -> Result:
    """A shard that has rotted with its size and time intact shows only when it is read. Then `run` runs once more."""
    with lake.in_use():
        try:
            return run()
        except Exception as error:
            if not (is_about_damage(error) and set_damage_aside(lake, read_all=True)):
                raise
        return run()


@task(retries=1, retry_delay_seconds=10, retry_condition_fn=_is_transient, **UNCACHED)
def stage_task(loop: StageLoop, group: Sequence[Stage], episodes: Sequence[PlannedEpisode]) -> None:
    loop.run_group(group, episodes)


def _as_tasks(loop: StageLoop) -> RunGroup:
    def run_group(group: Sequence[Stage], episodes: Sequence[PlannedEpisode]) -> None:
        named: Any = stage_task.with_options(name=name_of(group))
        named(loop, quote(group), quote(episodes))  # quoted, or Prefect would search each of them for futures

    return run_group


def annotate_episodes(
    job: AnnotationJob, episodes: Sequence[PlannedEpisode], budget: Budget | None = None, max_gpus: int | None = None
) -> None:
    """Runs whatever is pending for `episodes`, which are some or all of the job's plan."""
    episodes, budget = job.follow_reviews(episodes), budget or Budget()
    pending = job.pending(episodes, cache := StageCache(job.lake, episodes))
    to_do = Counter(stage for planned in pending for stage in cache.stages_to_do(planned))
    stages = [stage for stage in job.stages if to_do[stage.name]]
    for stage in stages:
        stage.check_reachable()
        if not cluster_address():
            stage.check_installed()
    if again := what_runs_again(job, job.plan):
        log(again)
    job.lake.adopt_plan(job.plan)
    progress = ProgressArtifact("annotation-progress", f"Annotating {len(pending):,} episodes", to_do.total())
    if pending:
        with suppress(OutOfTime), _turn_to_annotate(job, stages, budget) as cluster:
            loop = StageLoop(job.lake, executor_for(job.settings, cluster, max_gpus), budget, progress.advance)
            run_pipeline(job, pending, loop, _as_tasks(loop))
    progress.finish()
    status = lake_status(job.lake, episodes := job.follow_reviews(episodes))
    if budget.is_spent and status["episodes"]["pending"]:
        log("The time budget is spent. The next run goes on from here.")
    _conclude(status)
    new = {(each.dataset, each.episode) for each in pending if not cache.has_failed(each)}
    check_failed_share(job.lake, episodes, job.settings.max_failed_share, new)


@contextmanager
def _turn_to_annotate(job: AnnotationJob, stages: Sequence[Stage], budget: Budget) -> Iterator[Cluster]:
    """One job at a time. The second then finds done whatever the first was doing."""
    local = [stage for stage in stages if stage.runs_a_model_here]
    models = [model.name for stage in local for model in stage.models]
    with (
        wait_for_lock(job.lake.folder / ".annotating.lock", "Another job is annotating into this lake.", budget),
        Cluster.of(job.workspace, budget, runs_models=bool(local), models=models) as cluster,
    ):
        yield cluster


def _conclude(status: dict[str, Any]) -> None:
    leave_annotation_summary(status)
    counts = status["episodes"]
    if not (counts["done"] or counts["pending"]):
        first = next(iter(status["problems"]), None)
        cause = f"{first['dataset']} episode {first['episode']}: {first['reason']}" if first else "no episode is listed"
        raise GroundmillError(f"No episode could be {'annotated' if counts['failed'] else 'read'} ({cause}).")
    tally = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
    log(f"Episodes: {tally}." + (" `groundmill status` gives the reasons." if status["problems"] else ""))


def redecide(lake: Lake, plan: Sequence[PlannedEpisode], settings: Settings) -> Sequence[PlannedEpisode]:
    """Applies today's thresholds, lists and reviews to what is already in the lake, and returns the plan for that."""
    check_commits(lake, MAX_COMMITS_REBUILT_UNASKED)
    decide, corrections = Decide(settings), Corrections(settings)
    follow_images(lake, plan)
    plan = with_decide_keys(plan, lake, decide, corrections)
    lake.adopt_plan(plan)
    invalidate_downstream(lake, plan)
    settings.decide.check_models(StageCache(lake, plan).models)
    _as_tasks(StageLoop(lake))([decide], plan)
    if corrected := [planned for planned in plan if corrections.name in planned.stage_keys]:
        _as_tasks(StageLoop(lake))([corrections], corrected)
    return plan

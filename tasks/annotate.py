"""The Prefect tasks that flows are made of. A task is a stage, never a frame."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import quote

from groundmill.errors import GroundmillError, NodeLost, OutOfTime, ServerDown
from groundmill.lake.arrow import to_rows
from groundmill.lake.commits import Lake
from groundmill.lake.disks import naming_full_disk
from groundmill.lake.index import connect
from groundmill.lake.labels import StageCache
from groundmill.lake.repair import (
    MAX_COMMITS_REBUILT_UNASKED,
    check_commits,
    invalidate_downstream,
    is_about_damage,
    set_damage_aside,
)
from groundmill.lake.reviewed_images import follow_images
from groundmill.lake.tables import PlannedEpisode, StageResult
from groundmill.release.build import build_release
from groundmill.release.manifest import read_manifest
from groundmill.release.recipe import Recipe
from groundmill.settings.profiles import ANNOTATOR_STAGES
from groundmill.settings.schema import Settings
from groundmill.settings.workspace import Workspace
from groundmill.tasks.artifacts import ProgressArtifact, leave_annotation_summary, leave_release_summary
from groundmill.tasks.budget import Budget
from groundmill.tasks.cluster import Cluster, wait_for_lock
from groundmill.tasks.executors.stage_loop import run_decide, run_group, stage_groups
from groundmill.tasks.failed_share import check_failed_share, check_images_present
from groundmill.tasks.measure import measurements_for
from groundmill.tasks.planning.plan import AnnotationJob, with_decide_keys
from groundmill.tasks.planning.status import lake_status
from groundmill.tasks.planning.waves import waves_of
from groundmill.tasks.reannotation import what_runs_again
from groundmill.tasks.spreading import OverRay
from groundmill.util.progress import log

Result = TypeVar("Result")
# The lake decides what is already done. Prefect's cache knows neither file contents nor model revisions.
UNCACHED: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False}
_READING_STAGES = ("keyframes", "import", "witness")
_TROUBLED = """
SELECT dataset, episode FROM raw.current WHERE stage = ? AND status != 'failed' AND (
    reason IS NOT NULL
    OR stage = 'witness'
    AND (dataset, episode) IN (SELECT (dataset, episode) FROM movements WHERE reason = 'unreadable')
)
"""


def _is_transient(_task: Any, _run: Any, state: Any) -> bool:
    return isinstance(state.result(raise_on_failure=False), ServerDown | NodeLost)


@task(name="scan", **UNCACHED)
def scan_task(job: AnnotationJob) -> None:
    set_damage_aside(job.lake)
    job.scan()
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


stage_task: Any = task(retries=1, retry_delay_seconds=10, retry_condition_fn=_is_transient, **UNCACHED)(run_group)
decide_task: Any = task(name="decide", **UNCACHED)(run_decide)
error_rates_task: Any = task(name="find error rates", **UNCACHED)(measurements_for)
release_task: Any = task(name="generate, audit and publish", **UNCACHED)(build_release)


def annotate_episodes(
    job: AnnotationJob, episodes: Sequence[PlannedEpisode], budget: Budget | None = None, max_gpus: int | None = None
) -> None:
    """Runs whatever is pending for `episodes`, which are some or all of the job's plan."""
    episodes = job.follow_reviews(episodes)
    results, budget = StageCache(job.lake, episodes), budget or Budget()
    # Only `decide` is sure to need none of an episode's own files.
    pending = [
        planned
        for planned in episodes
        if (to_do := results.stages_to_do(planned)) and not (planned.out_of_reach and to_do != {"decide"})
    ]
    stages = frozenset().union(*map(results.stages_to_do, pending))
    job.check_servers([stage for stage in ANNOTATOR_STAGES if stage in stages])
    if again := what_runs_again(job, job.plan):
        log(again)
    job.lake.adopt_plan(job.plan)
    total = sum(len(results.stages_to_do(planned)) for planned in pending)
    progress = ProgressArtifact("annotation-progress", f"Annotating {len(pending):,} episodes", total)
    # One job at a time. The second then finds done whatever the first was doing.
    turn = wait_for_lock(job.lake.folder / ".annotating.lock", "Another job is annotating into this lake.", budget)
    specs = [
        spec
        for stage, spec in job.specs.items()
        if stage in stages and spec.backend.needs_actor and not spec.settings.urls
    ]
    models = [model.name for spec in specs for model in spec.models]
    with (
        suppress(OutOfTime),
        turn if pending else nullcontext(),
        Cluster.of(job.workspace, max_gpus, budget, runs_models=bool(specs), models=models) as cluster,
    ):
        if pending:  # again, for what the job before this one has committed meanwhile
            invalidate_downstream(job.lake, pending)
        for listed in waves_of(pending, lambda planned: results.is_done(planned, "keyframes"), budget):
            wave: Sequence[PlannedEpisode] = listed
            # Quoted, or Prefect would search every episode for futures.
            for group in (group for group in stage_groups(job) if stages & set(group)):
                run = stage_task.with_options(name=" + ".join(group))
                run(job, cluster, quote(wave), group, budget, progress.advance)
                if group[0] in _READING_STAGES:
                    void_what_vanished(job, wave, group[0])
            if "decide" in stages:
                plan, wave = job.plan, job.follow_reviews(wave)  # only now are a renamed dataset's frames known
                if job.plan is not plan:
                    job.lake.adopt_plan(job.plan)
                decide_task(job.lake, quote(wave), job.settings, progress.advance)
    progress.finish()
    status = lake_status(job.lake, episodes := job.follow_reviews(episodes))
    if budget.is_spent and status["episodes"]["pending"]:
        log("The time budget is spent. The next run goes on from here.")
    _conclude(status)
    new = {(each.dataset, each.episode) for each in pending if not results.has_failed(each)}
    check_failed_share(job.lake, episodes, job.settings.max_failed_share, new)


def void_what_vanished(job: AnnotationJob, episodes: Sequence[PlannedEpisode], stage: str) -> None:
    """A disk that went away after the scan must not leave "unreadable" under the key of files that are whole."""
    with connect(job.lake, episodes) as database:
        troubled = set(database.execute(_TROUBLED, [stage]).fetchall())
    voids = []
    for dataset in sorted({dataset for dataset, _ in troubled} & job.sources.keys()):
        own = [each for each in episodes if each.dataset == dataset and (dataset, each.episode) in troubled]
        for each in job.changed_since_scan(dataset, [each for each in own if not each.out_of_reach]):
            voids.append(StageResult(dataset, each.episode, stage, each.stage_keys[stage], "void"))
    if voids:
        job.lake.commit({"results": to_rows(voids, StageResult)})
        log(f"Left for the next run, since their files changed while they were read: {len(voids):,} episodes.")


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
    """Applies today's thresholds and reviews to the raw scores already in the lake, and returns the plan for that."""
    check_commits(lake, MAX_COMMITS_REBUILT_UNASKED)
    if follow_images(lake, plan):
        plan = with_decide_keys(plan, lake, settings)
    lake.adopt_plan(plan)
    invalidate_downstream(lake, plan)
    decide_task(lake, quote(plan), settings, lambda steps: None)
    return plan


def publish_release(
    lake: Lake, plan: Sequence[PlannedEpisode], name: str, recipe: Recipe, workspace: Workspace
) -> Path:
    taken = [each for each in plan if recipe.takes(each.dataset)]
    check_images_present(taken, workspace.settings)
    progress = ProgressArtifact("release-progress", "Generating, auditing and publishing", 1)
    measured = error_rates_task(lake, quote(taken), workspace.settings)
    with naming_full_disk(lambda: [lake.folder]), Cluster.of(workspace, runs_models=False) as cluster:
        folder = release_task(lake, quote(plan), name, recipe, workspace, quote(measured), quote(OverRay(cluster)))
    progress.finish()
    manifest = read_manifest(folder)
    leave_release_summary(manifest, folder)
    log(f"Release {name}, version {manifest.version}. {manifest.headline()}")
    return folder

"""Saying, before any model runs, that finished episodes are about to be annotated again."""

from collections import defaultdict
from collections.abc import Sequence

from groundmill.annotators.model_stage import ModelStage
from groundmill.errors import GroundmillError
from groundmill.lake.index import connect
from groundmill.lake.labels import StageCache
from groundmill.lake.tables import PlannedEpisode
from groundmill.tasks.planning.plan import AnnotationJob

_FINISHED = "SELECT dataset, episode, stage, key, models FROM raw.current WHERE status = 'done'"
_ACCEPTED_FILE = ".upgrade-accepted"


def what_runs_again(job: AnnotationJob, episodes: Sequence[PlannedEpisode]) -> str | None:
    """Of the model stages of episodes whose files have not changed. Call it before the lake adopts the job's plan."""
    stages = {stage.name: stage for stage in job.stages if isinstance(stage, ModelStage)}
    stored = {each.id: each for each in job.lake.plan()}
    changed = {
        each.id: each
        for each in episodes
        if (old := stored.get(each.id)) and old.fingerprint == each.fingerprint
        if any(old.stage_keys.get(name) != each.stage_keys.get(name) for name in stages)
    }
    if not changed:
        return None
    results, before, again = StageCache(job.lake, list(changed.values())), defaultdict[str, set[str]](set), set()
    with connect(job.lake, [stored[key] for key in changed]) as database:
        for dataset, episode, stage, _, models in database.execute(_FINISHED).fetchall():
            if stage in stages and stage in results.stages_to_do(changed[dataset, episode]):
                before[stage].update(model.rpartition("@")[0] for model in models)
                again.add((dataset, episode))
    lines = [f"Episodes to be annotated again, from these stages on: {len(again):,}."]
    for stage in (stage for stage in stages if stage in before):
        old_names = " and ".join(sorted(before[stage]))
        new_names = " and ".join(sorted({model.name for model in stages[stage].models}))
        change = f", in place of {old_names}" if old_names and old_names != new_names else ""
        lines.append(f"  {stage}: {new_names or stages[stage].settings.backend}{change}")
    return "\n".join(lines) if again else None


def hold_an_upgrade(job: AnnotationJob) -> None:
    """For a run that nobody watches: a night of new default models is for the lake's owner to start."""
    if not (job.lake.folder / _ACCEPTED_FILE).exists() and (count := _untracked_episodes(job)):
        raise GroundmillError(
            f"This groundmill has other annotators than {count:,} episodes were made with, so nothing was run. "
            "`groundmill annotate --dry-run` says what would run, and `groundmill annotate` starts it; the backfill "
            "then goes on. CHANGELOG.md says how to keep the earlier models."
        )


def accept_an_upgrade(job: AnnotationJob) -> None:
    if _untracked_episodes(job):
        job.lake.folder.mkdir(parents=True, exist_ok=True)
        (job.lake.folder / _ACCEPTED_FILE).touch()


def _untracked_episodes(job: AnnotationJob) -> int:
    with connect(job.lake, job.plan) as database:
        return int(database.execute("SELECT count(*) FROM raw.untracked").fetchall()[0][0])

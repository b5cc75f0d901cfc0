"""Saying, before any model runs, that finished episodes are about to be annotated again."""

from collections import defaultdict
from collections.abc import Sequence

from groundmill.errors import GroundmillError
from groundmill.lake.index import connect
from groundmill.lake.labels import Results
from groundmill.lake.tables import PlannedEpisode
from groundmill.tasks.planning import Job

_FINISHED = "SELECT dataset, episode, stage, key, models FROM raw.current WHERE status = 'done'"
# A detector's result without its searches was made before objects were tracked.
_IS_UNTRACKED = "SELECT EXISTS (FROM detections) AND NOT EXISTS (FROM searches)"


def what_runs_again(job: Job, episodes: Sequence[PlannedEpisode]) -> str | None:
    """Of the model stages of episodes whose files have not changed. Call it before the lake adopts the job's plan."""
    stored = {(each.dataset, each.episode): each for each in job.lake.plan()}
    changed = {
        key: each
        for each in episodes
        if (old := stored.get(key := (each.dataset, each.episode))) and old.fingerprint == each.fingerprint
        if old.stage_keys.get("verify") != each.stage_keys.get("verify")
    }
    if not changed:
        return None
    results, before, again = Results(job.lake, list(changed.values())), defaultdict[str, set[str]](set), set()
    with connect(job.lake, [stored[key] for key in changed]) as database:
        for dataset, episode, stage, _, models in database.execute(_FINISHED).fetchall():
            if stage in job.specs and stage in results.stages_to_do(changed[dataset, episode]):
                before[stage].update(model.rpartition("@")[0] for model in models)
                again.add((dataset, episode))
    lines = []
    for stage in (stage for stage in job.specs if stage in before):
        old_names, new_names = (
            " and ".join(sorted(each)) for each in (before[stage], {m.name for m in job.specs[stage].models})
        )
        change = f", in place of {old_names}" if old_names and old_names != new_names else ""
        lines.append(f"  {stage}: {new_names or job.specs[stage].settings.backend}{change}")
    return (
        "\n".join([f"Episodes to be annotated again, from these stages on: {len(again):,}.", *lines]) if again else None
    )


def hold_an_upgrade(job: Job, episodes: Sequence[PlannedEpisode]) -> None:
    """For a run that nobody watches: a night of new default models is for the lake's owner to start."""
    with connect(job.lake) as database:
        ((is_untracked,),) = database.execute(_IS_UNTRACKED).fetchall()
    if is_untracked and (again := what_runs_again(job, episodes)) and "  detect: " in again:
        raise GroundmillError(
            f"This groundmill has other annotators than the lake was made with, so nothing was run. {again}\n"
            "Run `groundmill annotate` once to go on with them, or see CHANGELOG.md for how to keep the old ones."
        )

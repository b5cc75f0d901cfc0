"""`gc`: merging small shards, and removing what nothing refers to. Releases and models are never touched."""

import shutil
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc
from filelock import FileLock
from pydantic import BaseModel

from groundmill.errors import BadInput, DamagedLake
from groundmill.lake.commits import Lake, time_of
from groundmill.lake.files import COMMIT, DRAFT, SHARD, STARTED, id_in
from groundmill.lake.marker import MARKER_FILE
from groundmill.lake.repair import check_commits, problem_with
from groundmill.lake.tables import REVIEW_TABLES

SMALL_COMMIT_BYTES = 8 * 2**20
# No larger, since a damaged shard costs its whole commit's work.
MERGED_COMMIT_BYTES = 32 * 2**20
DAY_S = 86_400
READERS_GRACE_S = DAY_S  # how long a file outlives its use, on S3


class Collected(BaseModel):
    dry_run: bool
    beside_a_job: bool
    results_dropped: int = 0
    plans_dropped: int = 0
    commits_rewritten: int = 0
    commits_written: int = 0
    files_removed: int = 0
    bytes_removed: int = 0


def check_is_a_lake(lake: Lake) -> None:
    if not lake.marker():
        raise BadInput(
            f"{lake.storage} has no {MARKER_FILE}: it is no lake yet, or is not all there. Nothing was done."
        )


def collect(lake: Lake, keep_s: float, *, dry_run: bool = False) -> Collected:
    """Keeps every result that a plan has named, or that was made, within `keep_s`."""
    check_is_a_lake(lake)
    with FileLock(lake.folder / ".gc.lock"), lake.alone_if_possible() as is_alone:
        check_commits(lake)
        done, since_s = Collected(dry_run=dry_run, beside_a_job=not is_alone), time.time() - keep_s
        plans = [commit_id for commit_id, commit in lake.commits.items() if "plan" in commit.shards]
        # A running job may be about to go back to earlier settings, and count on their results.
        old_plans = [plan for plan, following in pairwise(plans) if is_alone and time_of(following) < since_s]
        stages, keys, made_s = defaultdict(set), defaultdict(set), defaultdict[str, float](float)
        for commit_id in (key for key, commit in lake.commits.items() if "results" in commit.shards):
            for row in _checked(lake, "results", [commit_id]).select(["stage", "key", "commit_id"]).to_pylist():
                stages[commit_id].add(row["stage"])
                keys[commit_id].add(row["key"])
                made_s[row["key"]] = max(made_s[row["key"]], time_of(row["commit_id"]))
        # What was made after the newest plan, and is not in it, belongs to a plan that a partial copy lacks.
        planned_s = time_of(plans[-1]) if is_alone and plans else 0
        unused = {key for key, when_s in made_s.items() if when_s < min(since_s, planned_s)}
        for plan in plans[len(old_plans) :] if unused else ():
            named = _checked(lake, "plan", [plan])["stage_keys"].to_pylist()
            unused -= {key for stage_keys in named for _, key in stage_keys}
        stale = {commit_id for commit_id, own in keys.items() if not own.isdisjoint(unused)}
        batches = list(_batches(lake, stages, stale))
        done.results_dropped, done.plans_dropped = len(unused), len(old_plans)
        done.commits_rewritten, done.commits_written = sum(map(len, batches)), len(batches)
        if not dry_run:
            for batch in batches:
                _merge(lake, batch, unused & set().union(*(keys[each] for each in batch)))
            if old_plans:
                lake.replace(old_plans, {})
        if is_alone:  # the lock is a local file, so it says nothing of who else reads a lake on S3
            _remove_files(lake, time.time() - (READERS_GRACE_S if lake.storage.url else 0), done)
        return done


def _batches(lake: Lake, stages: dict[str, set[str]], stale: set[str]) -> Iterator[list[str]]:
    """Only like with like, so that reading one stage's results never means fetching another's."""
    files, alike = lake.storage.files("tables"), defaultdict[frozenset[str], list[list[str]]](list)
    room: dict[frozenset[str], int] = {}
    for commit_id, commit in lake.commits.items():
        size = sum(getattr(files.get(shard), "size", 0) for shard in commit.shards.values())
        is_mergeable = commit.shards and commit.shards.keys().isdisjoint(("plan", *REVIEW_TABLES))
        if is_mergeable and (size < SMALL_COMMIT_BYTES or commit_id in stale):
            kind = frozenset(stages.get(commit_id) or commit.shards)
            if size > room.get(kind, -1):
                alike[kind].append([])
                room[kind] = MERGED_COMMIT_BYTES
            alike[kind][-1].append(commit_id)
            room[kind] -= size
    return (batch for batches in alike.values() for batch in batches if len(batch) > 1 or batch[0] in stale)


def _checked(lake: Lake, table: str, commit_ids: Sequence[str]) -> pa.Table:
    """Or merging would give damaged rows a good checksum."""
    for commit in (lake.commits[each] for each in commit_ids):
        if table in commit.shards and (problem := problem_with(lake, commit, table)):
            raise DamagedLake(
                f"The lake is damaged: {lake.storage}/{commit.shards[table]} {problem}. Run `groundmill gc --verify`."
            )
    return lake.dataset(table, commit_ids).to_table()


def _merge(lake: Lake, batch: Sequence[str], unused: set[str]) -> None:
    tables = {}
    for table in sorted({table for commit_id in batch for table in lake.commits[commit_id].shards}):
        rows = _checked(lake, table, batch).sort_by("commit_id")  # stable, and lets a reader skip row groups
        if rows := rows.filter(~pc.field("key").isin(unused)) if unused else rows:
            tables[table] = rows
    lake.replace(batch, tables)


def _remove_files(lake: Lake, before_s: float, done: Collected) -> None:
    replaced_s = {each: time_of(commit_id) for commit_id, commit in lake.commits.items() for each in commit.covers}
    going = {key for key in lake.covered if replaced_s.get(key, time_of(key)) < before_s}
    counting = (lake.commits | lake.covered).keys() - going
    commit_files, shard_files = lake.storage.files("commits"), lake.storage.files("tables")
    if absent := {shard for commit in lake.commits.values() for shard in commit.shards.values()} - shard_files.keys():
        raise DamagedLake(  # and what it replaced may be all that is left of its rows
            f"The lake is damaged: {lake.storage}/{min(absent)} is missing. Restore it, or run `gc --verify`."
        )
    # Shards before commits, and the oldest first, so that a kill here leaves no shard that nothing accounts for.
    left: set[str] = set()
    for path, file in (*shard_files.items(), *sorted(commit_files.items())):
        if not (commit_id := id_in(path, SHARD, COMMIT, STARTED, DRAFT)):
            continue
        if commit_id in counting and id_in(path, SHARD, COMMIT):
            commit = lake.commits.get(commit_id)
            # One with no shards is there only to cover others, so it goes once they have gone.
            is_spent = commit and not commit.shards and time_of(commit_id) < before_s and left.isdisjoint(commit.covers)
            is_needed = not is_spent
        else:
            is_needed = commit_id in left and commit_id not in counting
        if is_needed or file.mtime_ns / 1e9 >= before_s:
            left.add(commit_id)
            continue
        done.files_removed, done.bytes_removed = done.files_removed + 1, done.bytes_removed + file.size
        if not done.dry_run:
            lake.storage.delete(path)
    for draft in (each.parent for each in lake.folder.glob("releases/.draft-*/release/")):
        sizes = [each.stat().st_size for each in draft.rglob("*") if each.is_file()]
        done.files_removed, done.bytes_removed = done.files_removed + len(sizes), done.bytes_removed + sum(sizes)
        if not done.dry_run:
            shutil.rmtree(draft)
    lake.refresh()

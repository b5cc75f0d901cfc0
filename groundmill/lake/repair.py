"""Finding damaged shards, and setting them aside so that their work is pending again."""

import functools
import io
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from groundmill.errors import DamagedLake, GroundmillError
from groundmill.lake.arrow import to_rows
from groundmill.lake.commits import Commit, Lake
from groundmill.lake.files import COMMIT, COMMIT_ID, SHARD, STARTED, commit_path, id_in, started_path
from groundmill.lake.index import connect
from groundmill.lake.labels import StageCache
from groundmill.lake.tables import REVIEW_TABLES, PlannedEpisode, StageResult
from groundmill.util.hashing import sha256_bytes
from groundmill.util.progress import log

# More than this looks like a lake that is half copied or half mounted, and doing its work again could take weeks.
MAX_COMMITS_REBUILT_UNASKED = 10
_DONE = "SELECT DISTINCT dataset, episode, stage, key FROM raw.standing WHERE status = 'done' AND episode IN ?"


@dataclass(frozen=True)
class Damage:
    commit_id: str
    shard: str
    problem: str

    def __str__(self) -> str:
        return f"the shard {self.shard} {self.problem}"


def is_about_damage(error: BaseException) -> bool:
    """Arrow reports a bad page as a plain OSError with no number, and DuckDB passes on whatever Arrow says."""
    is_readers = type(error).__module__.startswith(("pyarrow", "duckdb", "_duckdb"))
    return is_readers or isinstance(error, DamagedLake) or (type(error) is OSError and error.errno is None)


def find_damage(lake: Lake, *, read_all: bool = False) -> tuple[list[Damage], list[str]]:
    """Also the commits that were read and found whole. By default, only those with a shard newer than themselves."""
    lake.refresh()
    commit_files, files, damage, whole = lake.storage.files("commits"), lake.storage.files("tables"), [], []
    for commit_id, commit in lake.commits.items():
        committed_ns = getattr(commit_files.get(commit_path(commit_id)), "mtime_ns", 0)
        suspects = [
            table
            for table, shard in commit.shards.items()
            if read_all
            or shard not in files
            or files[shard].size != commit.sizes.get(table, files[shard].size)
            or files[shard].mtime_ns > committed_ns
        ]
        problems = {commit.shards[table]: problem_with(lake, commit, table) for table in suspects}
        found = [Damage(commit_id, f"{lake.storage}/{shard}", why) for shard, why in problems.items() if why]
        # An earlier `gc` took a sync tool's `ID (1).json` for a commit, and merged it.
        if "results" in commit.shards and not all(map(COMMIT_ID.fullmatch, commit.covers)):
            found.append(Damage(commit_id, f"{lake.storage}/{commit.shards['results']}", "has a copied commit's rows"))
        damage += found
        whole += [commit_id] if suspects and not found else []
    return damage, whole


def missing_commits(lake: Lake) -> dict[str, list[str]]:
    """The shards of each commit that was finished, and whose commit file is not there."""
    # Listed in this order, a commit that is being written is seen as started or as finished.
    shards = lake.storage.files("tables")
    accounted_for = {id_in(path, STARTED, COMMIT) for path in lake.storage.entries("commits")}
    lake.refresh()
    for commit_id, commit in (lake.commits | lake.covered).items():
        accounted_for |= {commit_id, *commit.covers}
    missing = defaultdict(list)
    for path in sorted(shards):
        if (owner := id_in(path, SHARD)) and owner not in accounted_for:
            missing[owner].append(path)
    return missing


def check_commits(lake: Lake, at_most_missing: int = 0) -> None:
    """Without its commit files a lake looks empty, and all of its shards look like litter."""
    missing = missing_commits(lake)
    has_reviews = any(path.split("/")[1] in REVIEW_TABLES for paths in missing.values() for path in paths)
    if missing and (len(missing) > at_most_missing or has_reviews or not lake.commits):
        raise GroundmillError(
            f"The lake {lake.storage} has shards of {len(missing):,} commits that are missing, such as "
            f"{commit_path(min(missing))}{', and some hold reviews' * has_reviews}. Mount or restore its commits/, "
            "or delete those shards with `groundmill gc --give-up-missing`."
        )


def give_up_missing(lake: Lake) -> None:
    """`gc` then takes their shards for what a killed writer left."""
    with lake.in_use():
        for commit_id in missing_commits(lake):
            lake.storage.write(started_path(commit_id), b"")


def problem_with(lake: Lake, commit: Commit, table: str) -> str | None:
    try:
        content = lake.storage.read(commit.shards[table])
    except FileNotFoundError:
        return "is missing"
    if table in commit.sha256:
        return None if sha256_bytes(content) == commit.sha256[table] else "has changed since it was written"
    try:  # it is from before commits had checksums
        pq.ParquetFile(io.BytesIO(content)).read()
    except (OSError, pa.ArrowException):
        return "is not whole Parquet"
    return None


def set_damage_aside(lake: Lake, *, read_all: bool = False, however_much: bool = False) -> list[Damage]:
    with lake.in_use():
        check_commits(lake, MAX_COMMITS_REBUILT_UNASKED)
        damage, whole = find_damage(lake, read_all=read_all)
        for commit_id in () if read_all else whole:  # as after a copy. Written again, it vouches for its shards.
            lake.storage.write(path := commit_path(commit_id), lake.storage.read(path))
        commit_ids = {each.commit_id for each in damage}
        if len(commit_ids) > MAX_COMMITS_REBUILT_UNASKED and not however_much:
            raise GroundmillError(
                f"{len(damage):,} of the lake's shards are damaged; {damage[0]}. Restore them, or give up their work "
                "with `groundmill gc --verify`."
            )
        for each in damage:
            if tables := REVIEW_TABLES & lake.commits[each.commit_id].shards.keys():
                raise GroundmillError(
                    f"The lake is damaged: {each}, and holds people's reviews. Restore it; or delete "
                    f"commits/{each.commit_id}.json, and run `groundmill gc --give-up-missing` and "
                    f"`groundmill {'reject' if 'rejections' in tables else 'review take'}` again."
                )
        for each in damage:
            log(f"The lake is damaged: {each}. It is set aside, and its work is pending again.")
        plans = [commit_id for commit_id, commit in lake.commits.items() if "plan" in commit.shards]
        if plans and plans[-1] in commit_ids:  # or an older one would count, and `gc` would drop all that it lacks
            commit_ids.update(plans)
        if damage:
            lake.replace(commit_ids, {})
    return damage


def invalidate_downstream(lake: Lake, plan: Sequence[PlannedEpisode]) -> None:
    """A stage that runs again may find other boxes, so what was built on its lost result goes too."""
    results, after = StageCache(lake, plan), {}
    for planned in (each for each in plan if results.stages_to_do(each)):
        later = list(itertools.dropwhile(functools.partial(results.is_done, planned), planned.stage_keys))[1:]
        if any(results.is_done(planned, stage) for stage in later):
            after[planned.id] = later
    if after:
        with connect(lake, plan) as database:  # under any settings, since the user may go back to them
            done = database.execute(_DONE, [[episode for _, episode in after]]).fetchall()
        voids = [
            StageResult(dataset, episode, stage, key, "void")
            for dataset, episode, stage, key in done
            if stage in after.get((dataset, episode), ())
        ]
        lake.commit({"results": to_rows(voids, StageResult)})

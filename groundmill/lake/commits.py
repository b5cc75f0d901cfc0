"""Shards and commits. A shard counts once a commit file names it, so a killed writer leaves nothing half-visible."""

import fcntl
import functools
import time
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pydantic import BaseModel

from groundmill.errors import BadInput, DamagedLake
from groundmill.lake.arrow import from_table, to_rows
from groundmill.lake.files import COMMIT, Storage, commit_path, id_in, started_path
from groundmill.lake.marker import MARKER_FILE, Marker, Writer, read_marker
from groundmill.lake.tables import SCHEMAS, PlannedEpisode
from groundmill.records.labels import CORRECTIONS_STAGE
from groundmill.settings.workspace import SETTINGS_FILE, Workspace
from groundmill.util.hashing import sha256_bytes
from groundmill.util.progress import log

# A lake stays at format 1 until it holds a commit that covers others, or a void result. It gets format 3
# with a rejection, or corrected labels, which an earlier groundmill would overlook.
FORMAT_VERSION = 3
# Small row groups let a reader fetch a few episodes' images without the rest of the shard.
_ROWS_PER_GROUP = {"frames": 64}
_PARQUET = ds.ParquetFileFormat(
    default_fragment_scan_options=ds.ParquetFragmentScanOptions(page_checksum_verification=True)
)


class Commit(BaseModel):
    shards: dict[str, str]  # by table
    sizes: dict[str, int] = {}  # in bytes
    sha256: dict[str, str] = {}
    # The commits that no longer count. What is kept of their rows is in this one's shards, under their old ids.
    covers: list[str] = []


def time_of(commit_id: str) -> float:
    """In seconds since 1970."""
    return int(commit_id.split("-")[0]) / 1e9


class Lake:
    """Opening one writes nothing. It sees its own commits at once, and other processes' after `refresh`."""

    def __init__(self, folder: Path, url: str | None = None, workspace: Workspace | None = None) -> None:
        self.folder, self.storage, self._workspace = folder, Storage(folder, url), workspace
        self.commits: dict[str, Commit] = {}  # by id; those that count
        self.covered: dict[str, Commit] = {}  # those that no longer do, until `gc` removes them
        self._holder: dict[str, str] = {}
        self._is_held = False
        self.marker()
        self.refresh()

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        return cls(workspace.lake_folder, workspace.lake_url, workspace)

    def marker(self) -> Marker | None:
        return read_marker(self.storage, FORMAT_VERSION)

    @functools.cached_property
    def _writing_workspace(self) -> Workspace | None:
        """None for a scratch lake, such as `measure`'s, which no groundmill.yaml names and anyone may write to."""
        if not (self._workspace and (self._workspace.folder / SETTINGS_FILE).is_file()):
            return None
        return self._workspace if Workspace.open(self._workspace.folder).lake_folder == self.folder else None

    def check_writer(self) -> None:
        """Another workspace's plan would hide this lake's episodes, and `gc` would then drop them."""
        if not ((workspace := self._writing_workspace) and (marker := self.marker())):
            return
        ours = Writer.of(workspace, make_id=False)
        if marker.writer and not marker.writer.is_same_as(ours):
            whose = f"is written by {marker.writer}"
        elif not marker.writer and not ours.lake_inside and (others := self.unlisted_datasets(workspace)):
            whose = f"holds the dataset {others[0]}, which this workspace does not list"
        else:
            return
        raise BadInput(
            f"The lake {self.storage} {whose}. Only one workspace may write to a lake: give this one its own `lake`, "
            "or run `groundmill take-over` here."
        )

    def unlisted_datasets(self, workspace: Workspace) -> list[str]:
        planned = self.dataset("plan").to_table(columns=["dataset"])["dataset"].unique().to_pylist()
        return sorted(set(planned) - {each.name for each in workspace.settings.datasets})

    def take_over(self) -> None:
        """The former writer's running jobs fail at their next commit."""
        self._mark(format_version=1)

    def _mark(self, format_version: int) -> None:
        before, workspace = self.marker(), self._writing_workspace
        writer = Writer.of(workspace, make_id=True) if workspace else before and before.writer
        # Without a marker, as in a partial copy, the commits themselves show the format.
        shown = (3 if "rejections" in each.shards else 2 if each.covers else 1 for each in self.commits.values())
        stored = before.format_version if before else max(shown, default=1)
        if (after := Marker(format_version=max(format_version, stored), writer=writer)) != before:
            self.storage.write(MARKER_FILE, after.model_dump_json(indent=2).encode())

    def refresh(self) -> None:
        ids = {commit_id for path in self.storage.entries("commits") if (commit_id := id_in(path, COMMIT))}
        known = self.commits | self.covered
        with ThreadPoolExecutor(16) as pool:  # on S3, each is a request
            new = list(ids - known.keys())
            known |= {key: commit for key, commit in zip(new, pool.map(self._read_commit, new), strict=True) if commit}
        self._adopt({key: known[key] for key in ids & known.keys()})

    def _adopt(self, everything: Mapping[str, Commit]) -> None:
        commits, self._holder = {}, {}
        for commit_id in sorted(everything, reverse=True):
            ids = [commit_id, *everything[commit_id].covers]
            if self._holder.keys().isdisjoint(ids):  # of two that cover the same commit, the later one counts
                commits[commit_id] = everything[commit_id]
                self._holder |= dict.fromkeys(ids, commit_id)
        self.commits = dict(reversed(commits.items()))
        self.covered = {key: commit for key, commit in everything.items() if key not in commits}

    def commit(self, rows_by_table: Mapping[str, Sequence[dict[str, Any]] | pa.Table]) -> None:
        commit_id, tables = self._next_id(), {}
        for table, rows in rows_by_table.items():
            if isinstance(rows, pa.Table):
                stamped = rows.append_column("commit_id", pa.repeat(commit_id, len(rows)))
                tables[table] = stamped.select(SCHEMAS[table].names)
            else:
                tables[table] = pa.Table.from_pylist([row | {"commit_id": commit_id} for row in rows], SCHEMAS[table])
        voids = any(row["status"] == "void" for row in rows_by_table.get("results", ()))
        is_corrected = any(row["stage"] == CORRECTIONS_STAGE for row in rows_by_table.get("results", ()))
        format_version = 3 if "rejections" in tables or is_corrected else 2 if voids else 1
        self.commits[commit_id] = self._write(commit_id, tables, [], format_version)
        self._holder[commit_id] = commit_id

    def replace(self, commit_ids: Collection[str], tables: Mapping[str, pa.Table]) -> None:
        """Their files stay, for readers that have not heard of this yet."""
        covers = sorted({each for commit_id in commit_ids for each in (commit_id, *self.commits[commit_id].covers)})
        commit_id = self._next_id()
        self._adopt(self.commits | self.covered | {commit_id: self._write(commit_id, tables, covers, format_version=2)})

    def _next_id(self) -> str:
        """Ids sort in commit order, even if the clock has been set back."""
        sequence = max(time.time_ns(), int(max(self.commits, default="0").split("-")[0]) + 1)
        return f"{sequence:020d}-{uuid.uuid4().hex[:8]}"

    def _write(self, commit_id: str, tables: Mapping[str, pa.Table], covers: list[str], format_version: int) -> Commit:
        commit = Commit(shards={}, covers=covers)
        with self.in_use():
            self.check_writer()  # each time, since the lake may have been taken over meanwhile
            self._mark(format_version)
            self.storage.write(started_path(commit_id), b"")
            for table, content in tables.items():
                shard, rows = pa.BufferOutputStream(), _ROWS_PER_GROUP.get(table, 8192)
                pq.write_table(content, shard, compression="zstd", row_group_size=rows, write_page_checksum=True)
                encoded = shard.getvalue().to_pybytes()
                commit.shards[table] = f"tables/{table}/{commit_id}.parquet"
                commit.sizes[table], commit.sha256[table] = len(encoded), sha256_bytes(encoded)
                self.storage.write(commit.shards[table], encoded)
            self.storage.write(commit_path(commit_id), commit.model_dump_json().encode())
            self.storage.delete(started_path(commit_id))
        return commit

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """While any job is in here, `gc` takes away nothing that the job may still read or commit."""
        if self._is_held:
            yield
            return
        self.check_writer()
        with self._lock(fcntl.LOCK_SH | fcntl.LOCK_NB) as is_ours:
            if is_ours:
                yield
                return
        log("`groundmill gc` is at work on this lake. Waiting for it to finish.")
        with self._lock(fcntl.LOCK_SH):
            yield

    @contextmanager
    def alone_if_possible(self) -> Iterator[bool]:
        """Says whether no job is using the lake. If so, none starts until this is left."""
        self.check_writer()
        with self._lock(fcntl.LOCK_EX | fcntl.LOCK_NB) as is_alone:
            yield is_alone

    @contextmanager
    def _lock(self, operation: int) -> Iterator[bool]:
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / ".in-use.lock").open("a+") as file:
            with suppress(BlockingIOError):
                fcntl.flock(file, operation)
                self._is_held = True
            try:
                yield self._is_held
            finally:
                self._is_held = False

    def dataset(self, table: str, commit_ids: Collection[str] | None = None) -> ds.Dataset:
        """A table's committed shards, or those that hold some commits' rows. Of the plans, only the newest counts."""
        with suppress(DamagedLake):
            return self._dataset(table, commit_ids)
        self.refresh()  # `gc` may have merged them meanwhile
        return self._dataset(table, commit_ids)

    def _dataset(self, table: str, commit_ids: Collection[str] | None) -> ds.Dataset:
        holders = self.commits.keys() if commit_ids is None else {self._holder.get(each, "") for each in commit_ids}
        if commit_ids and not all(each and self.commits[each].shards for each in holders):
            raise DamagedLake("A damaged shard was set aside while this job was reading the lake. Run it again.")
        shards = (self.commits[commit_id].shards for commit_id in sorted(holders))
        paths = [self.storage.path(each[table]) for each in shards if table in each]
        paths = paths[-1:] if table == "plan" else paths
        try:
            return ds.dataset(paths, SCHEMAS[table], _PARQUET, self.storage.filesystem)
        except FileNotFoundError as error:
            raise DamagedLake(f"The lake is damaged: the shard {error} is missing. `annotate` rebuilds it.") from error

    def plan(self) -> list[PlannedEpisode]:
        return from_table(self.dataset("plan").to_table(), PlannedEpisode)

    def adopt_plan(self, plan: Sequence[PlannedEpisode]) -> None:
        self.refresh()
        if list(plan) != self.plan():
            self.commit({"plan": to_rows(plan, PlannedEpisode)})

    def _read_commit(self, commit_id: str) -> Commit | None:
        try:
            return Commit.model_validate_json(self.storage.read(commit_path(commit_id)))
        except FileNotFoundError:  # `gc` has just removed it
            return None
        except ValueError as error:
            raise DamagedLake(
                f"The lake is damaged: {self.storage}/commits/{commit_id}.json cannot be read. Restore it; or delete "
                "it and run `groundmill gc --give-up-missing`, and `annotate` will do its work again."
            ) from error

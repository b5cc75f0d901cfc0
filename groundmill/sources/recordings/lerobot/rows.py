"""Finding an episode's rows. Like LeRobot's own reader, it goes by `episode_index`, whichever file is named."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groundmill.errors import Unreadable
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.rows import ParquetFile
from groundmill.sources.recordings.lerobot.metadata import EpisodeEntry, LeRobotInfo, files_like
from groundmill.sources.recordings.signals import check_length

_INDEX_COLUMNS = ("timestamp", "frame_index", "episode_index", "index", "task_index", "subtask_index")
_LANGUAGE_COLUMN = "language_persistent"


class AnothersRows(Unreadable):
    """The rows under an episode's name or number are not its own."""


@dataclass(frozen=True)
class _Share:
    """The part of a data file that an episode has."""

    path: str
    groups: tuple[int, ...] | None = None  # Parquet's row groups; None for all
    count: int = 0


class DataFiles:
    def __init__(self, files: DatasetFiles, info: LeRobotInfo) -> None:
        self._files, self._template = files, info.data_path
        self._are_shared = info.codebase_version == "v3.0"

    def paths(self, entry: EpisodeEntry) -> list[str]:
        """The files that hold its rows, or the one that is named if none does."""
        try:
            return [share.path for share in self._shares(entry)]
        except Unreadable:
            return [entry.data_path]

    def rows(self, entry: EpisodeEntry, columns: Sequence[str], *, are_images: bool = False) -> pa.Table:
        """In order, with the index columns and whichever of `columns` there are."""
        tables = []
        for share in self._shares(entry):
            # A file holds hundreds of episodes. All their numbers are read at once, unless that is a download.
            groups = share.groups if are_images or self._files.is_remote else None
            read = _read_columns.__wrapped__ if are_images else _read_columns
            wanted = tuple(dict.fromkeys((*_INDEX_COLUMNS, *columns)))
            tables.append(read(self._files, share.path, self._files.stat(share.path), wanted, groups))
        with _naming(share.path):
            rows = _own_rows(pa.concat_tables(tables), entry, share.path, self._are_shared)
            rows = rows.sort_by("frame_index") if "frame_index" in rows.column_names else rows
        if not len(rows):
            raise Unreadable(f"listed but absent: {share.path} has no rows for it")
        check_length(len(rows))
        return rows

    def is_as_named(self, entry: EpisodeEntry) -> bool:
        """Whether its rows are all those that the named file has for it, and no others."""
        share, *others = self._shares(entry)
        if others or share.path != entry.data_path:
            return False
        if self._are_shared and share.count == entry.length:
            return True
        stat = self._files.stat(share.path)
        held = share.count or len(_read_columns(self._files, share.path, stat, _INDEX_COLUMNS, None))
        return len(self.rows(entry, ())) == held

    def subtasks(self, entry: EpisodeEntry) -> dict[float, str]:
        """By the time at which each starts. Blank where two start at once, which LeRobot too calls ambiguous."""
        starts = defaultdict(set)
        for share in self._shares(entry):
            if _has_language(self._files, share.path, stat := self._files.stat(share.path)):
                for start_s, text in _read_subtasks(self._files, share.path, stat, share.groups).get(entry.index, ()):
                    starts[start_s].add(text)
        return {start_s: texts.pop() if len(texts) == 1 else "" for start_s, texts in sorted(starts.items())}

    def _shares(self, entry: EpisodeEntry) -> list[_Share]:
        path, named = entry.data_path, None
        problem = Unreadable(f"listed but absent: {path} is missing")
        if self._files.exists(path):
            if not self._are_shared:
                return [_Share(path)]
            try:
                named = _shares_in(self._files, path, self._files.stat(path)).get(entry.index)
                problem = Unreadable(f"listed but absent: {path} has no rows for it")
            except Unreadable as error:
                problem = error
        if named and named.count >= (entry.length or 0):
            return [named]
        found = self._every_share.get(entry.index, []) if self._are_shared else []
        whole = [share for share in found if entry.length in (None, share.count)]
        if len(whole) == 1:
            return whole
        if not whole and sum(share.count for share in found) == entry.length and found:  # it runs on into the next file
            return found
        if named:  # some of its rows were filtered out
            return [named]
        if found:
            held = " and ".join(f"{share.path} has {share.count:,}" for share in found[:3])
            raise Unreadable(f"{path} has no rows for it, and those elsewhere may be another episode's: {held}")
        raise problem

    @functools.cached_property
    def _every_share(self) -> dict[int, list[_Share]]:
        by_episode = defaultdict(list)
        for path in files_like(self._files, self._template):
            with suppress(Unreadable):  # the episodes that name it say so
                for index, share in _shares_in(self._files, path, self._files.stat(path)).items():
                    by_episode[index].append(share)
        return dict(by_episode)


def _own_rows(rows: pa.Table, entry: EpisodeEntry, path: str, is_shared: bool) -> pa.Table:
    stated = set(rows["episode_index"].unique().to_pylist()) if "episode_index" in rows.column_names else set()
    if entry.index in stated or (is_shared and stated):
        rows = rows.filter(pc.field("episode_index") == entry.index)
    elif stated and entry.length not in (None, len(rows)):  # if as long as listed, the file has only been renamed
        raise AnothersRows(
            f"{path} has {len(rows):,} rows of episode {min(stated, key=str)}, and this one is listed with "
            f"{entry.length:,}"
        )
    repeats = "frame_index" in rows.column_names and len(rows["frame_index"].unique()) < len(rows)
    if repeats and len(rows) > (entry.length or len(rows)):  # two recordings have been given one number
        if "index" in rows.column_names and entry.first_row is not None:
            position = pc.field("index") - entry.first_row
            rows = rows.filter((position >= 0) & (position < entry.length))
        if len(rows) != entry.length or len(rows["frame_index"].unique()) < len(rows):
            raise AnothersRows(f"{path} has the rows of several recordings under this episode's number")
    return rows


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, pa.ArrowException) as error:
        raise Unreadable(f"{path} is not whole Parquet: {str(error).split(': ')[-1]}") from error


# These take the file's `stat` so that a changed file is read again.


@functools.lru_cache(maxsize=4)
def _shares_in(files: DatasetFiles, path: str, stat: object) -> dict[int, _Share]:
    """By episode. LeRobot writes a row group for each, and then the footer says it all."""
    counts: dict[int, dict[int, int]] = defaultdict(dict)
    with _naming(path), files.open(path) as file:
        table = ParquetFile(file)
        leaves = [table.schema.column(number).path for number in range(table.metadata.num_columns)]
        if "episode_index" not in leaves:
            raise Unreadable(f"{path} has no episode_index with a number in each row")
        for number in range(table.num_row_groups):
            group = table.metadata.row_group(number)
            known = group.column(leaves.index("episode_index")).statistics
            if known and known.has_min_max and known.min == known.max:
                counts[known.min][number] = group.num_rows
                continue
            column = table.read_row_group(number, ["episode_index"])["episode_index"].to_numpy()
            for index, count in zip(*np.unique(column, return_counts=True), strict=True):
                counts[index.item()][number] = int(count)
    return {index: _Share(path, tuple(groups), sum(groups.values())) for index, groups in counts.items()}


@functools.lru_cache(maxsize=2)
def _read_columns(
    files: DatasetFiles, path: str, stat: object, columns: tuple[str, ...], groups: tuple[int, ...] | None
) -> pa.Table:
    with _naming(path), files.open(path) as file:
        table = ParquetFile(file)
        present = [name for name in columns if name in table.schema_arrow.names]
        return table.read_row_groups(groups or range(table.num_row_groups), present)


@functools.lru_cache(maxsize=2)
def _read_subtasks(
    files: DatasetFiles, path: str, stat: object, groups: tuple[int, ...] | None
) -> dict[int, set[tuple[float, str]]]:
    """Each episode's start times and texts. Streamed, because every frame repeats its episode's whole list."""
    found = defaultdict(set)
    with _naming(path), files.open(path) as file:
        for batch in ParquetFile(file).iter_batches(2048, groups, ["episode_index", _LANGUAGE_COLUMN]):
            said = batch[_LANGUAGE_COLUMN].flatten()
            columns = {name: said.field(name) for name in ("style", "timestamp", "content")}
            columns["episode"] = batch["episode_index"].take(pc.list_parent_indices(batch[_LANGUAGE_COLUMN]))
            for row in pa.table(columns).group_by(list(columns), use_threads=False).aggregate([]).to_pylist():
                if row["style"] == "subtask" and row["timestamp"] is not None:
                    found[row["episode"]].add((row["timestamp"], row["content"] or ""))
    return dict(found)


@functools.lru_cache(maxsize=4)
def _has_language(files: DatasetFiles, path: str, stat: object) -> bool:
    """In a file where nothing is annotated, the column has no type."""
    with _naming(path), files.open(path) as file:
        types = {field.name: field.type for field in ParquetFile(file).schema_arrow}
    item = getattr(types.get(_LANGUAGE_COLUMN), "value_type", pa.null())
    names = {field.name for field in item} if pa.types.is_struct(item) else set()
    return "episode_index" in types and {"style", "timestamp", "content"} <= names

"""Reading and writing episodes' labels by their stage keys."""

import functools
import itertools
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Self

import numpy as np
import pyarrow as pa

from groundmill.lake.arrow import from_table, packed, to_rows, to_table, unpacked
from groundmill.lake.commits import Lake
from groundmill.lake.index import connect
from groundmill.lake.row_lookup import Lookup
from groundmill.lake.tables import LABEL_RECORDS, SCHEMAS, PlannedEpisode, StageResult
from groundmill.records.labels import CORRECTED_TABLES, CORRECTIONS_STAGE, EpisodeLabels
from groundmill.util.hashing import sha256_bytes

COMMIT_EVERY_S = 20.0
MAX_BUFFERED_BYTES = 256 * 2**20
EPISODES_PER_READ = 32


class StageCache:
    """Which of a plan's stages are finished, as of when this was made, and the labels that they wrote."""

    def __init__(self, lake: Lake, plan: Sequence[PlannedEpisode]) -> None:
        self._lookup = Lookup(lake)
        self._failed: set[tuple[str, str]] = set()
        self._commit_of_key: dict[str, str] = {}
        self._models_of_key: dict[str, tuple[str, ...]] = {}
        shared = functools.cache(lambda value: value)  # one copy of each, for a million results
        with connect(lake, plan) as database:
            database.execute(
                "SELECT status, dataset, episode, key, commit_id, models FROM raw.current "
                "WHERE status IN ('done', 'failed')"
            )
            for status, dataset, episode, key, commit_id, models in iter(database.fetchone, None):
                if status == "failed":
                    self._failed.add((dataset, episode))
                    continue
                self._commit_of_key[key] = shared(commit_id)
                if models:
                    self._models_of_key[key] = shared(tuple(models))
            to_do = database.execute(
                "SELECT dataset, episode, list(stage) FROM stages WHERE status IN ('pending', 'failed') GROUP BY ALL"
            ).fetchall()
        self._to_do = {(dataset, episode): shared(frozenset(stages)) for dataset, episode, stages in to_do}

    @property
    def models(self) -> list[str]:
        return sorted({model for models in self._models_of_key.values() for model in models})

    def is_done(self, planned: PlannedEpisode, stage: str) -> bool:
        return planned.stage_keys.get(stage) in self._commit_of_key

    def is_started(self, planned: PlannedEpisode) -> bool:
        return bool(self.stored_at(planned))

    def is_ready(self, planned: PlannedEpisode, stages: Collection[str]) -> bool:
        """Whether one of these consecutive stages is to do, and all before them are done."""
        earlier = itertools.takewhile(lambda stage: stage not in stages, planned.stage_keys)
        return not self.stages_to_do(planned).isdisjoint(stages) and all(self.is_done(planned, s) for s in earlier)

    def has_failed(self, planned: PlannedEpisode) -> bool:
        return planned.id in self._failed

    def is_finished(self, planned: PlannedEpisode) -> bool:
        last_imported = CORRECTIONS_STAGE if CORRECTIONS_STAGE in planned.stage_keys else "import"
        return self.is_done(planned, "decide") or self.is_done(planned, last_imported)

    def stages_to_do(self, planned: PlannedEpisode) -> frozenset[str]:
        return self._to_do.get(planned.id, frozenset())

    def models_behind(self, planned: PlannedEpisode) -> tuple[str, ...]:
        models = (model for key in planned.stage_keys.values() for model in self._models_of_key.get(key, ()))
        return tuple(dict.fromkeys(models))

    def stored_at(self, planned: PlannedEpisode) -> str:
        """Reading in this order takes each shard once. Waves scatter the plan's own order over all of them."""
        return self._commit_of_key.get(next(iter(planned.stage_keys.values()), ""), "")

    def read(
        self, episodes: Sequence[PlannedEpisode], tables: Sequence[str], *, images: bool
    ) -> Iterator[EpisodeLabels]:
        """In order, holding only a few episodes in memory. The tables of unfinished stages stay empty."""
        for start in range(0, len(episodes), EPISODES_PER_READ):
            chunk = episodes[start : start + EPISODES_PER_READ]
            yield from labels_from({table: self.rows(chunk, table, images=images) for table in tables}, chunk)

    def rows(self, episodes: Sequence[PlannedEpisode], table: str, *, images: bool) -> pa.Table:
        keys = (key for planned in episodes for key in self._keys_behind(planned, table))
        left_out = ("picture_sha256",) if images else ("picture_sha256", "image", "depth_png_mm")
        columns = [name for name in SCHEMAS[table].names if table != "frames" or name not in left_out]
        return self._lookup.rows(table, {k: self._commit_of_key[k] for k in keys if k in self._commit_of_key}, columns)

    def _keys_behind(self, planned: PlannedEpisode, table: str) -> Iterable[str]:
        is_corrected = table in CORRECTED_TABLES and self.is_done(planned, CORRECTIONS_STAGE)
        return [planned.stage_keys[CORRECTIONS_STAGE]] if is_corrected else planned.stage_keys.values()


def labels_from(rows_by_table: Mapping[str, pa.Table], episodes: Sequence[PlannedEpisode]) -> list[EpisodeLabels]:
    """From `StageCache.rows`, which can be sent to a machine that has no access to the lake."""
    labels = [
        EpisodeLabels(each.dataset, each.episode, guesses=each.guesses, gripper_spans=each.gripper_spans or ())
        for each in episodes
    ]
    for table, rows in rows_by_table.items():
        if "image" not in rows.column_names and table == "frames":
            rows = rows.append_column("image", pa.repeat(b"", len(rows)))
        by_key = defaultdict(list)
        records = from_table(rows.drop_columns(["dataset", "episode", "key", "commit_id"]), LABEL_RECORDS[table])
        for key, record in zip(rows["key"].to_pylist(), records, strict=True):
            by_key[key].append(record)
        for each, planned in zip(labels, episodes, strict=True):
            setattr(each, table, [record for key in planned.stage_keys.values() for record in by_key.get(key, ())])
    return labels


class LabelWriter:
    """Gathers many episodes into each shard, and still commits often enough that a killed run loses little."""

    def __init__(self, lake: Lake) -> None:
        self._lake = lake
        self._results: list[tuple[StageResult, Mapping[str, bytes]]] = []
        self._buffered_bytes = 0
        self._committed_at = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Finished work is kept even when the run is failing or has been interrupted."""
        self.commit()

    def add(self, result: StageResult, labels: EpisodeLabels | None) -> None:
        """`labels` holds what the stage wrote; None if it wrote nothing."""
        filled = [table for table in LABEL_RECORDS if labels and getattr(labels, table)]
        self.add_packed(result, {each: packed(to_table(getattr(labels, each), LABEL_RECORDS[each])) for each in filled})

    def add_packed(self, result: StageResult, tables: Mapping[str, bytes]) -> None:
        """As actors send them, so that the one driver does no work for each row."""
        self._results.append((result, tables))
        self._buffered_bytes += sum(map(len, tables.values()))

    def commit_if_due(self) -> None:
        if time.monotonic() - self._committed_at >= COMMIT_EVERY_S or self._buffered_bytes > MAX_BUFFERED_BYTES:
            self.commit()

    def commit(self) -> None:
        results, self._results, self._buffered_bytes = self._results, [], 0
        if results:
            parts = {
                table: [(result, own[table]) for result, own in results if table in own] for table in LABEL_RECORDS
            }
            shards = {table: _shard(table, own) for table, own in parts.items() if own}
            self._lake.commit({**shards, "results": to_rows([result for result, _ in results], StageResult)})
        self._committed_at = time.monotonic()


def _shard(table: str, parts: Sequence[tuple[StageResult, bytes]]) -> pa.Table:
    batches = unpacked((rows for _, rows in parts), LABEL_RECORDS[table])
    shard, owners = pa.Table.from_batches(batches), np.repeat(np.arange(len(batches)), list(map(len, batches)))
    for column in ("dataset", "episode", "key"):
        shard = shard.append_column(column, pa.array([getattr(result, column) for result, _ in parts]).take(owners))
    if table == "frames":
        shard = shard.append_column("picture_sha256", [[sha256_bytes(image.as_py()) for image in shard["image"]]])
    return shard.combine_chunks()

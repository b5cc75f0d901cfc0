"""Which answers or frames to open: a seeded draw from those that meet a SQL condition, as `export --where` takes."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from groundmill.lake.arrow import schema_of
from groundmill.lake.commits import Lake
from groundmill.lake.index import connect, in_memory_database
from groundmill.records.turns import Turn
from groundmill.release.export.where import bad_condition
from groundmill.util.hashing import ANSWER_ID_SQL
from groundmill.util.progress import with_progress
from groundmill.viewing.published import Release

_FROM_THE_SCENES = ("episode", "camera", "names")
_ANSWER_COLUMNS = (*schema_of(Turn).names, "answer_id", *_FROM_THE_SCENES)
_SCENE_LEAVES = r"scene_id|episode|frames\.list\.\w+\.(frame_id|camera)|objects\.list\.\w+\.(object_id|label)"
_ANSWERS = f"SELECT *, {ANSWER_ID_SQL} AS answer_id FROM samples"
# `names` has those that the question gives, and those of the objects that the answer cites.
_ANSWERS_WITH_SCENES = rf"""
    WITH cameras AS (SELECT DISTINCT episode, unnest(frames, recursive := true) FROM scenes),
    labels AS (SELECT DISTINCT unnest(objects, recursive := true) FROM scenes),
    cited AS (
        SELECT row_in_shard, list(label) AS labels
        FROM (SELECT row_in_shard, unnest(object_ids) AS object_id FROM samples) JOIN labels USING (object_id)
        GROUP BY ALL
    )
    SELECT a.*, episode, camera, list_sort(list_distinct(
        coalesce(labels, []) || regexp_extract_all(query, '"name":"([^"\\]*)"', 1)
    )) AS names
    FROM ({_ANSWERS}) a JOIN cameras ON frame_id = frame_ids[-1] LEFT JOIN cited USING (row_in_shard)
"""
_FRAME_COLUMNS = ("frame_id", "dataset", "episode", "camera", "frame_index", "reason", "instruction", "width", "height")
_FROM_THE_OBJECTS = ("names", "drop_reasons")
_FRAMES = f"SELECT {', '.join(_FRAME_COLUMNS)} FROM frames"
_FRAMES_WITH_OBJECTS = f"""
    SELECT f.*, coalesce(names, []) AS names, coalesce(drop_reasons, []) AS drop_reasons FROM ({_FRAMES}) f
    LEFT JOIN (
        SELECT frame_id, list(DISTINCT label) FILTER (kept) AS names,
            list(DISTINCT drop_reason) FILTER (NOT kept) AS drop_reasons
        FROM objects GROUP BY ALL
    ) USING (frame_id)
"""


@dataclass(frozen=True)
class Draw:
    where: str | None
    limit: int
    seed: int

    def mentions(self, columns: tuple[str, ...]) -> bool:
        """Columns that take a join are worked out only then."""
        return bool(re.search(rf"\b({'|'.join(columns)})\b", self.where or "", re.IGNORECASE))

    def of(
        self, relation: duckdb.DuckDBPyRelation, key: str, kept: str, columns: tuple[str, ...]
    ) -> tuple[pa.Table, int]:
        """The rows with the lowest `rank`, and how many meet the condition."""
        try:
            matching = relation.filter(self.where) if self.where else relation
            table = matching.select(f"hash({key}, {self.seed}) AS rank, {kept}").to_arrow_table()
        except (duckdb.ProgrammingError, duckdb.DataError) as error:
            raise bad_condition(error, columns) from error
        return table.take(np.argsort(table["rank"].to_numpy(), kind="stable")[: self.limit]), len(table)


def choose_answers(release: Release, draw: Draw) -> tuple[dict[int, list[dict[str, Any]]], int]:
    """By shard, each with its `rank` and `row_in_shard`; and how many meet the condition."""
    best, matching = list[dict[str, Any]](), 0
    with in_memory_database() as database:
        for number in with_progress(release.shard_numbers, "Choosing", "shard"):
            columns = None if draw.where else ["sample_id", "turn"]
            database.register("samples", _samples(release, number, columns))
            query = _ANSWERS if draw.where else "FROM samples"
            if draw.mentions(_FROM_THE_SCENES):
                database.register("scenes", _outline_of_scenes(release, number))
                query = _ANSWERS_WITH_SCENES
            lowest, count = draw.of(database.sql(query), "sample_id, turn", "row_in_shard", _ANSWER_COLUMNS)
            best += (row | {"shard": number} for row in lowest.to_pylist())
            best, matching = sorted(best, key=lambda row: row["rank"])[: draw.limit], matching + count
    by_shard = defaultdict(list)
    for row in best:
        by_shard[row["shard"]].append(row)
    return dict(sorted(by_shard.items())), matching


def _samples(release: Release, number: int, columns: list[str] | None) -> pa.Table:
    table = pq.ParquetFile(release.path("samples", number)).read(columns)
    return table.append_column("row_in_shard", [np.arange(len(table))])


def _outline_of_scenes(release: Release, number: int) -> pa.Table:
    """Without masks and depth, which are nearly all of the file."""
    file = pq.ParquetFile(release.path("scenes", number))
    leaves = (file.schema.column(index).path for index in range(len(file.schema)))
    return file.read([path for path in leaves if re.fullmatch(_SCENE_LEAVES, path)])


def choose_frames(lake: Lake, draw: Draw) -> tuple[list[dict[str, Any]], int]:
    with connect(lake) as database:
        relation = database.sql(_FRAMES_WITH_OBJECTS if draw.mentions(_FROM_THE_OBJECTS) else _FRAMES)
        columns = (*_FRAME_COLUMNS, *_FROM_THE_OBJECTS)
        lowest, count = draw.of(relation, "frame_id", "dataset, episode, frame_id", columns)
    return lowest.to_pylist(), count

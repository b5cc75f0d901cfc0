"""What changed from release A to release B."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import pyarrow.dataset as ds
from pydantic import BaseModel

from groundmill.lake.arrow import schema_of
from groundmill.lake.index import in_memory_database, rows
from groundmill.lake.releases import shard_paths
from groundmill.records.labels import Turn
from groundmill.release.manifest import Manifest, read_intact_manifest

MAX_EXAMPLES = 5

# Only hashes are grouped and joined, so that millions of questions need little memory.
_SIDE = """
CREATE VIEW {side} AS SELECT *, md5_number(to_json([frame_ids, [template, query]])) AS key FROM {side}_turns;
CREATE VIEW {side}_images AS SELECT DISTINCT unnest(frame_ids) AS frame_id FROM {side}_turns;
CREATE VIEW {side}_questions AS SELECT key, bit_xor(answer) AS answers
FROM (SELECT DISTINCT key, md5_number(answer) AS answer FROM {side}) GROUP BY key;
"""
_COMPARE = """
CREATE TABLE images AS SELECT frame_id AS key,
    CASE WHEN a.frame_id IS NULL THEN 'added' WHEN b.frame_id IS NULL THEN 'removed' ELSE 'unchanged' END AS change
FROM a_images a FULL JOIN b_images b USING (frame_id);
CREATE TABLE questions AS SELECT key,
    CASE WHEN a.key IS NULL THEN 'added' WHEN b.key IS NULL THEN 'removed'
         WHEN a.answers != b.answers THEN 'answer_changed' ELSE 'unchanged' END AS change
FROM a_questions a FULL JOIN b_questions b USING (key);
"""
_EXAMPLES = f"""
WITH chosen AS (
    SELECT change, unnest(min(key, {MAX_EXAMPLES})) AS key FROM questions WHERE change != 'unchanged' GROUP BY change
)
SELECT change, min(dataset) AS dataset, frame_ids, template, query,
    first(question ORDER BY side DESC, question) AS question,
    string_agg(DISTINCT answer, ' | ' ORDER BY answer) FILTER (side = 'a') AS a,
    string_agg(DISTINCT answer, ' | ' ORDER BY answer) FILTER (side = 'b') AS b
FROM (SELECT 'a' AS side, * FROM a UNION ALL SELECT 'b', * FROM b) JOIN chosen USING (key)
GROUP BY change, frame_ids, template, query ORDER BY change, frame_ids, template, query
"""


class Change(BaseModel):
    key: str  # "recipe.seed"
    a: Any  # None where that release lacks it
    b: Any


class Diff(BaseModel):
    a: str  # NAME@VERSION
    b: str
    changes: list[Change]
    images: dict[str, int]
    questions: dict[str, int]
    examples: list[dict[str, Any]]


def diff_releases(folder_a: Path, folder_b: Path) -> Diff:
    a, b = (read_intact_manifest(folder, "samples-*.parquet") for folder in (folder_a, folder_b))
    with in_memory_database() as database:
        for side, folder in (("a", folder_a), ("b", folder_b)):
            shards = [str(path) for path in shard_paths(folder, "samples")]
            database.register(f"{side}_turns", ds.dataset(shards, schema_of(Turn), format="parquet"))
            database.execute(_SIDE.format(side=side))
        database.execute(_COMPARE)
        return Diff(
            a=a.title,
            b=b.title,
            changes=list(_changes(_described(a), _described(b), ())),
            images=_tally(database, "images", ("added", "removed", "unchanged")),
            questions=_tally(database, "questions", ("added", "removed", "answer_changed", "unchanged")),
            examples=rows(database, _EXAMPLES),
        )


def _tally(database: duckdb.DuckDBPyConnection, table: str, changes: tuple[str, ...]) -> dict[str, int]:
    found = dict(database.execute(f"SELECT change, count(*) FROM {table} GROUP BY change").fetchall())
    return {change: found.get(change, 0) for change in changes}


def _described(manifest: Manifest) -> dict[str, Any]:
    return {
        "recipe": manifest.recipe,
        "settings": manifest.settings,
        "models": manifest.models,
        "inputs": {each.dataset: each.model_dump(exclude={"dataset"}) for each in manifest.inputs},
        "benchmarks": {each.name: each.model_dump(exclude={"name"}) for each in manifest.benchmarks},
        "counts": manifest.counts.model_dump(),
    }


def _changes(a: Any, b: Any, path: tuple[str, ...]) -> Iterator[Change]:
    if a == b:
        return
    if (a or b) and all(isinstance(each, dict | None) for each in (a, b)):
        a, b = a or {}, b or {}
        for key in a | b:
            yield from _changes(a.get(key), b.get(key), (*path, key))
    else:
        yield Change(key=".".join(path), a=a, b=b)

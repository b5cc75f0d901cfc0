"""What changed from release A to release B."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds
from pydantic import BaseModel

from groundmill.lake.arrow import schema_of
from groundmill.lake.index import in_memory_database, rows
from groundmill.lake.releases import shard_paths
from groundmill.records.review import Rejection
from groundmill.records.turns import Turn
from groundmill.release.manifest import Manifest, read_intact_manifest
from groundmill.release.rejected import RejectedAnswers
from groundmill.settings.schema import Settings

MAX_EXAMPLES = 5

# Only hashes are grouped and joined, so that millions of questions need little memory.
_SIDE = """
CREATE VIEW {side} AS SELECT *, md5_number(to_json([frame_ids, [template, query]])) AS key FROM {side}_turns;
CREATE VIEW {side}_images AS SELECT DISTINCT unnest(frame_ids) AS key FROM {side}_turns;
CREATE VIEW {side}_questions AS SELECT key, bit_xor(answer) AS answers
FROM (SELECT DISTINCT key, md5_number(answer) AS answer FROM {side}) GROUP BY key;
CREATE VIEW {side}_samples AS SELECT DISTINCT key FROM (
    SELECT bit_xor(md5_number(to_json([frame_ids, [split, turn::VARCHAR, question, answer]]))) AS key
    FROM {side}_turns GROUP BY sample_id
);
"""
_PRESENCE = """
CREATE TABLE {table} AS SELECT key,
    CASE WHEN a.key IS NULL THEN 'added' WHEN b.key IS NULL THEN 'removed' ELSE 'unchanged' END AS change
FROM a_{table} a FULL JOIN b_{table} b USING (key);
"""
_COMPARE = """
CREATE TABLE questions AS SELECT key,
    CASE WHEN a.key IS NULL THEN 'added' WHEN b.key IS NULL THEN 'removed'
         WHEN a.answers != b.answers THEN 'answer_changed' ELSE 'unchanged' END AS change
FROM a_questions a FULL JOIN b_questions b USING (key);
"""
_REMOVED_NEAR_REJECTIONS = """
SELECT DISTINCT ON (key) frame_ids, query, object_ids FROM a
WHERE key IN (SELECT key FROM questions WHERE change = 'removed')
    AND key IN (SELECT key FROM (SELECT key, unnest(frame_ids) AS frame_id FROM a) SEMI JOIN concerned USING (frame_id))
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


class Rejected(BaseModel):
    rejected_id: str
    kind: str
    reviewer: str
    reason: str
    questions: int  # of those that were removed


class Diff(BaseModel):
    a: str  # NAME@VERSION
    b: str
    changes: list[Change]
    images: dict[str, int]
    questions: dict[str, int]
    samples: dict[str, int]  # by their whole text, so that a new wording or grouping shows here
    rejected: list[Rejected]
    examples: list[dict[str, Any]]


def diff_releases(
    folder_a: Path, folder_b: Path, rejections: Sequence[Rejection] = (), settings: Settings | None = None
) -> Diff:
    """`rejections` and `settings` are a workspace's, to say which questions were removed for them."""
    a, b = (read_intact_manifest(folder, "samples-*.parquet") for folder in (folder_a, folder_b))
    with in_memory_database() as database:
        for side, folder in (("a", folder_a), ("b", folder_b)):
            shards = [str(path) for path in shard_paths(folder, "samples")]
            database.register(f"{side}_turns", ds.dataset(shards, schema_of(Turn), format="parquet"))
            database.execute(_SIDE.format(side=side))
        database.execute(_COMPARE + _PRESENCE.format(table="images") + _PRESENCE.format(table="samples"))
        return Diff(
            a=a.title,
            b=b.title,
            changes=list(_changes(_described(a), _described(b), ())),
            images=_tally(database, "images", ("added", "removed", "unchanged")),
            questions=_tally(database, "questions", ("added", "removed", "answer_changed", "unchanged")),
            samples=_tally(database, "samples", ("added", "removed", "unchanged")),
            rejected=_rejected(database, rejections, settings) if rejections else [],
            examples=rows(database, _EXAMPLES),
        )


def _rejected(
    database: duckdb.DuckDBPyConnection, rejections: Sequence[Rejection], settings: Settings | None
) -> list[Rejected]:
    """An object that a removed question cites also takes the rest that its frame has lost, for which it is a rival."""
    database.register("concerned", pa.table({"frame_id": [each for row in rejections for each in row.frame_ids]}))
    removed, answers = rows(database, _REMOVED_NEAR_REJECTIONS), RejectedAnswers(rejections, settings)
    cited = {object_id for row in removed for object_id in row["object_ids"]}
    objects = {each.rejected_id: each for each in rejections if each.kind == "object" and each.rejected_id in cited}
    of_frame = {each.frame_ids[0]: each for each in objects.values()}

    def cause_of(frame_ids: list[str], query: str, object_ids: list[str]) -> Rejection | None:
        causes = (answers.rejection_of(frame_ids, query), *map(objects.get, object_ids), *map(of_frame.get, frame_ids))
        return next(filter(None, causes), None)

    counts = Counter(cause.rejected_id for row in removed if (cause := cause_of(**row)))
    return [
        Rejected(rejected_id=key, kind=each.kind, reviewer=each.reviewer, reason=each.reason, questions=counts[key])
        for key, each in {each.rejected_id: each for each in rejections}.items()
        if counts[key]
    ]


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

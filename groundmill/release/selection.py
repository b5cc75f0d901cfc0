"""Choosing which answerable questions a release holds. DuckDB does it, so that millions need not fit in memory."""

import itertools
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from groundmill.hashing import digest
from groundmill.lake.arrow import from_rows, schema_of, to_table
from groundmill.lake.index import in_memory_database
from groundmill.records import Turn, Unasked
from groundmill.release import balance
from groundmill.release.recipe import Recipe

ROWS_PER_BATCH = 20_000
WHOLE_FRAME = "*"  # the template of a row that says why a frame got no question at all


@dataclass(frozen=True, slots=True)
class _Standing:
    """What selection needs to know about a turn."""

    position: int
    episode: str
    draw: float  # the lowest are kept
    pack: str  # turns with the same one may share a sample
    pairing_key: str | None
    is_negative: bool


_RANK = """
CREATE TABLE ranked AS
WITH by_episode AS (
    SELECT *, dense_rank() OVER (PARTITION BY dataset, episode ORDER BY sample_id) > $per_episode AS over_episode_cap
    FROM candidates
)
SELECT position, pack, pairing_key, is_negative, answer_form = 'text' AS is_vqa,
    answer_form = 'count' AS is_count, answer_form = 'count' AND answer = '1' AS is_one,
    dense_rank() OVER (ORDER BY draw, sample_id) AS rank, over_episode_cap,
    dense_rank() OVER (PARTITION BY dataset, over_episode_cap ORDER BY sample_id) > $per_dataset AS over_dataset_cap
FROM by_episode
"""
# Within a template and a query, as many negatives as positives: the words alone then say nothing of the answer.
_JUDGE = """
CREATE OR REPLACE TABLE judged AS
SELECT position, pack, is_vqa, is_count, is_one, rank, CASE
    WHEN pairing_key IS NOT NULL AND row_number() OVER (PARTITION BY pairing_key, is_negative ORDER BY rank, position)
        > least(count_if(is_negative) OVER partners, count_if(NOT is_negative) OVER partners) THEN 'unpaired'
    END AS reason
FROM ranked WHERE rank <= $limit AND NOT over_episode_cap AND NOT over_dataset_cap
WINDOW partners AS (PARTITION BY pairing_key)
"""
_CAP_ONES = """
UPDATE judged SET reason = 'too_many_ones'
WHERE position IN (SELECT position FROM judged WHERE is_one ORDER BY rank, position OFFSET $kept)
"""
_CAP_VQA = """
UPDATE judged SET reason = 'vqa_share'
WHERE pack IN (SELECT pack FROM judged WHERE is_vqa GROUP BY pack ORDER BY min(rank) OFFSET $kept)
"""
_SAMPLES = """
SELECT coalesce(sum(if(is_vqa, 1, ceil(turns / $max_turns))), 0)::BIGINT
FROM (SELECT pack, is_vqa, count(*) AS turns FROM judged WHERE reason IS NULL AND is_vqa = $is_vqa GROUP BY ALL)
"""
_CHOSEN_TURNS = """
SELECT * FROM candidates SEMI JOIN (FROM judged WHERE reason IS NULL) USING (position) ORDER BY position
"""
_LEFT_OUT = """
SELECT frame_ids[-1] AS frame_id, template, query, coalesce(reason, CASE
    WHEN over_episode_cap THEN 'episode_cap' WHEN over_dataset_cap THEN 'dataset_cap' ELSE 'over_target' END) AS reason
FROM candidates JOIN ranked USING (position) LEFT JOIN judged USING (position)
WHERE reason IS NOT NULL OR judged.position IS NULL ORDER BY position
"""


def select_turns(
    questions: Iterable[tuple[str, Turn | Unasked]],
    recipe: Recipe,
    scratch: Path,
    unasked_path: Path,
    reasons: Counter[str],
) -> Iterator[Turn]:
    """Takes each question with its episode, and gives the chosen ones in that order, grouped into samples.

    The rest go to `unasked_path`, and are counted in `reasons`.
    """
    with pq.ParquetWriter(unasked_path, schema_of(Unasked), compression="zstd") as unasked_file:

        def leave_out(unasked: pa.Table) -> None:
            reasons.update(row["reason"] for row in unasked.to_pylist() if row["template"] != WHOLE_FRAME)
            unasked_file.write_table(unasked)

        candidates_path, schema = scratch / "candidates.parquet", pa.schema([*schema_of(Turn), *schema_of(_Standing)])
        with pq.ParquetWriter(candidates_path, schema) as candidates:
            positions, remaining = itertools.count(), iter(questions)
            while batch := list(itertools.islice(remaining, ROWS_PER_BATCH)):
                leave_out(to_table([each for _, each in batch if isinstance(each, Unasked)], Unasked))
                turns = [(episode, each) for episode, each in batch if isinstance(each, Turn)]
                standings = [_standing(turn, episode, next(positions), recipe) for episode, turn in turns]
                columns = to_table([turn for _, turn in turns], Turn).columns + to_table(standings, _Standing).columns
                candidates.write_table(pa.Table.from_arrays(columns, schema=schema))
        database = in_memory_database()
        database.register("candidates", ds.dataset(candidates_path))
        _choose(database, recipe)
        for left_out in database.sql(_LEFT_OUT).to_arrow_reader(ROWS_PER_BATCH):
            leave_out(pa.Table.from_batches([left_out]).cast(schema_of(Unasked)))
    with database:
        rows = (
            row for chosen in database.sql(_CHOSEN_TURNS).to_arrow_reader(ROWS_PER_BATCH) for row in chosen.to_pylist()
        )
        for pack, packed in itertools.groupby(rows, key=lambda row: row["pack"]):
            for number, turn in enumerate(from_rows(list(packed), Turn)):
                sample, place = (0, number) if turn.answer_form == "text" else divmod(number, recipe.max_turns)
                yield replace(turn, sample_id=digest(recipe.seed, pack, sample), turn=place)


def _standing(turn: Turn, episode: str, position: int, recipe: Recipe) -> _Standing:
    weight = recipe.weights.families.get(turn.family, 1) * recipe.weights.datasets.get(turn.dataset, 1)
    pack = turn.sample_id if turn.answer_form == "text" else digest(turn.frame_ids)
    # A lot's id is a seeded hash, and so a uniform random number.
    draw = int(turn.sample_id[:12], 16) / weight
    return _Standing(position, episode, draw, pack, balance.pairing_key(turn), balance.is_negative(turn))


def _choose(database: duckdb.DuckDBPyConnection, recipe: Recipe) -> None:
    """Leaves the table `judged`, in which the chosen turns have no reason."""

    def number(query: str, **parameters: object) -> int:
        return int(database.execute(query, parameters).fetchall()[0][0])

    def samples_within(limit: int) -> int:
        database.execute(_JUDGE, {"limit": limit})
        other_counts = number("SELECT count(*) FROM judged WHERE is_count AND NOT is_one")
        database.execute(_CAP_ONES, {"kept": balance.max_counts_of_one(other_counts)})
        grounded = number(_SAMPLES, max_turns=recipe.max_turns, is_vqa=False)
        database.execute(_CAP_VQA, {"kept": balance.max_vqa_samples(grounded, recipe)})
        return grounded + number(_SAMPLES, max_turns=recipe.max_turns, is_vqa=True)

    caps, target = recipe.caps, recipe.target_samples
    unlimited = 2**62
    database.execute(
        _RANK,
        {"per_episode": caps.samples_per_episode or unlimited, "per_dataset": caps.samples_per_dataset or unlimited},
    )
    # Pairing and packing shrink the lots, so look for how far down the drawn list the target is reached.
    limit = number("SELECT coalesce(max(rank), 0) FROM ranked")
    if samples_within(limit) > target:
        samples_within(bisect_right(range(limit), target, key=samples_within) - 1)

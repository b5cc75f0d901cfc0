"""Choosing which of the answerable questions a release keeps. DuckDB does it, on a few integers for each."""

import itertools
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from groundmill.lake.arrow import from_table, schema_of, to_table
from groundmill.lake.index import in_memory_database, keep_small
from groundmill.records.labels import Turn, Unasked
from groundmill.release.generate.row_ids import EPISODE_SHIFT, positions_of, with_positions
from groundmill.release.recipe import Recipe
from groundmill.release.select import balance
from groundmill.scoring.asks import ASKS, Asks
from groundmill.util.hashing import digest, short_hash

_NEVER = 2**62


@dataclass(frozen=True, slots=True)
class Standing:
    """What selection needs to know about a turn."""

    dataset: int
    episode: int
    lot: int  # a seeded hash, and so a uniform random number
    draw: float  # the lowest are kept
    pack: int  # turns with the same one may share a sample
    pairing_key: int | None
    is_negative: bool
    is_vqa: bool
    is_count: bool
    is_one: bool

    @classmethod
    def of(cls, turn: Turn, episode: int, recipe: Recipe, asks: Asks = ASKS) -> Self:
        weight = recipe.weights.families.get(turn.family, 1) * recipe.weights.datasets.get(turn.dataset, 1)
        is_vqa, is_count = turn.answer_form == "text", turn.answer_form == "count"
        lot, key = int(turn.sample_id[:15], 16), balance.pairing_key(turn, asks)
        return cls(
            dataset=short_hash(turn.dataset),
            episode=episode,
            lot=lot,
            draw=(lot >> 12) / weight,
            pack=lot if is_vqa else short_hash(" ".join(turn.frame_ids)),
            pairing_key=short_hash(key) if key else None,
            is_negative=balance.is_negative(turn),
            is_vqa=is_vqa,
            is_count=is_count,
            is_one=is_count and turn.answer == "1",
        )


_RANK = """
CREATE TABLE ranked AS
WITH lots AS (
    SELECT *, dense_rank() OVER (PARTITION BY dataset, episode ORDER BY lot) > $per_episode AS over_episode_cap
    FROM (SELECT DISTINCT dataset, episode, lot, draw FROM standings)
), ranks AS (
    SELECT lot, draw, over_episode_cap, dense_rank() OVER (ORDER BY draw, lot) AS rank,
        dense_rank() OVER (PARTITION BY dataset, over_episode_cap ORDER BY lot) > $per_dataset AS over_dataset_cap
    FROM lots
)
SELECT * EXCLUDE (dataset, episode, lot, draw), NOT over_episode_cap AND NOT over_dataset_cap AS is_allowed
FROM standings JOIN ranks USING (lot, draw)
"""
# Within a template and a query, as many negatives as positives: the words alone then say nothing of the answer. The
# nth positive and the nth negative come in together, at the rank of the later. A count of 1, and a conversation, also
# have a place in a queue, of which only the front is kept.
_QUEUE = f"""
CREATE TABLE queued AS
WITH numbered AS (
    SELECT position, rank, pairing_key,
        row_number() OVER (PARTITION BY pairing_key, is_negative ORDER BY rank, position) AS number
    FROM ranked WHERE is_allowed AND pairing_key IS NOT NULL
), paired AS (
    SELECT position, if(count(*) OVER pair = 2, max(rank) OVER pair, {_NEVER}) AS comes_at
    FROM numbered WINDOW pair AS (PARTITION BY pairing_key, number)
), places AS (
    SELECT position, row_number() OVER (ORDER BY rank, position) AS place FROM ranked WHERE is_allowed AND is_one
    UNION ALL SELECT position, dense_rank() OVER (ORDER BY rank) FROM ranked WHERE is_allowed AND is_vqa
)
SELECT * EXCLUDE (pairing_key, is_negative, is_allowed, comes_at), coalesce(comes_at, rank) AS comes_at
FROM ranked LEFT JOIN paired USING (position) LEFT JOIN places USING (position) ORDER BY position;
DROP TABLE ranked;
CREATE MACRO judged(last, ones, conversations) AS TABLE SELECT *, CASE
    WHEN over_episode_cap THEN 'episode_cap' WHEN over_dataset_cap THEN 'dataset_cap'
    WHEN rank > last THEN 'over_target' WHEN comes_at > last THEN 'unpaired'
    WHEN is_one AND place > ones THEN 'too_many_ones' WHEN is_vqa AND place > conversations THEN 'vqa_share'
END AS reason FROM queued
"""
_JUDGED = "judged($last, $ones, $conversations)"
_OTHER_COUNTS = f"SELECT count(*) FROM {_JUDGED} WHERE reason IS NULL AND is_count AND NOT is_one"
_GROUNDED_SAMPLES = f"""
SELECT coalesce(sum(ceil(turns / $max_turns)), 0)
FROM (SELECT pack, count(*) AS turns FROM {_JUDGED} WHERE reason IS NULL AND NOT is_vqa GROUP BY pack)
"""
_VQA_SAMPLES = f"SELECT count(DISTINCT pack) FROM {_JUDGED} WHERE reason IS NULL AND is_vqa"


class Selection:
    def __init__(self, standings: pa.Table | ds.Dataset, recipe: Recipe) -> None:
        """`standings` have positions."""
        self._recipe, self._database = recipe, keep_small(in_memory_database())
        self._limits: dict[str, int] = {}
        self._database.register("standings", standings)
        caps, target = recipe.caps, recipe.target_samples
        limits = {"per_episode": caps.samples_per_episode or _NEVER, "per_dataset": caps.samples_per_dataset or _NEVER}
        self._database.execute(_RANK, limits)
        self._database.execute(_QUEUE)
        # Pairing and packing shrink the lots, so look for how far down the drawn list the target is reached.
        last = self._database.execute("SELECT coalesce(max(rank), 0) FROM queued").fetchall()[0][0]
        if self._draw_down_to(last) > target:
            self._draw_down_to(bisect_right(range(last), target, key=self._draw_down_to) - 1)

    def close(self) -> None:
        self._database.close()

    def _draw_down_to(self, last: int) -> int:
        """Sets the limits, and returns the samples that they give."""
        self._limits = {"last": last, "ones": 0, "conversations": 0}
        self._limits["ones"] = balance.max_counts_of_one(self._number(_OTHER_COUNTS))
        grounded = self._number(_GROUNDED_SAMPLES, max_turns=self._recipe.max_turns)
        self._limits["conversations"] = balance.max_vqa_samples(grounded, self._recipe)
        return grounded + self._number(_VQA_SAMPLES)

    def _number(self, query: str, **parameters: int) -> int:
        return int(self._database.execute(query, self._limits | parameters).fetchall()[0][0])

    def answers(self) -> int:
        return self._number(f"SELECT count(*) FROM {_JUDGED} WHERE reason IS NULL")

    def episodes(self) -> list[int]:
        """Those with a chosen turn."""
        query = f"SELECT DISTINCT position >> {EPISODE_SHIFT} FROM {_JUDGED} WHERE reason IS NULL ORDER BY ALL"
        return [place for (place,) in self._database.execute(query, self._limits).fetchall()]

    def split(self, turns: pa.Table) -> tuple[pa.Table, pa.Table]:
        """Of all the turns between two positions, in order: those chosen, and the rest as `Unasked` rows."""
        first, final = positions_of(turns)[[0, -1]].tolist() if len(turns) else (0, -1)
        query = f"SELECT reason FROM {_JUDGED} WHERE position BETWEEN $first AND $final ORDER BY position"
        judged = self._database.sql(query, params=self._limits | {"first": first, "final": final})
        reasons = judged.to_arrow_table()["reason"]
        rest = turns.filter(reasons.is_valid())
        frame_ids = rest["frame_ids"].combine_chunks()
        last_frames = frame_ids.flatten().take(np.cumsum(frame_ids.value_lengths().to_numpy()) - 1)
        unasked = [last_frames, rest["template"], rest["query"], reasons.drop_null()]
        return turns.filter(reasons.is_null()).drop_columns("position"), pa.table(unasked, schema=schema_of(Unasked))


def in_samples(turns: pa.Table, recipe: Recipe) -> pa.Table:
    """Regroups the chosen turns about the same images, whichever lots they were drawn in."""
    is_vqa = pc.equal(turns["answer_form"], "text")
    packs = pc.if_else(is_vqa, turns["sample_id"], pc.binary_join(turns["frame_ids"], " "))
    sample_ids: list[str] = []
    places: list[int] = []
    for (pack, is_whole), same in itertools.groupby(zip(packs.to_pylist(), is_vqa.to_pylist(), strict=True)):
        count, name = len(list(same)), pack if is_whole else digest(pack.split())
        size = count if is_whole else recipe.max_turns
        for sample, start in enumerate(range(0, count, size)):
            length = min(size, count - start)
            sample_ids += [digest(recipe.seed, name, sample)] * length
            places += range(length)
    columns = dict(zip(turns.column_names, turns.columns, strict=True))
    return pa.table(columns | {"sample_id": sample_ids, "turn": places}, schema=schema_of(Turn))


def select_turns(questions: Sequence[tuple[str, Turn]], recipe: Recipe) -> tuple[list[Turn], list[Unasked]]:
    """All of the above, for a few questions that are held in memory, each with its episode."""
    standings = to_table([Standing.of(turn, short_hash(episode), recipe) for episode, turn in questions], Standing)
    turns, positions = to_table([turn for _, turn in questions], Turn), range(len(questions))
    with closing(Selection(with_positions(standings, positions), recipe)) as selection:
        chosen, rest = selection.split(with_positions(turns, positions))
    return from_table(in_samples(chosen, recipe), Turn), from_table(rest, Unasked)

"""Choosing which of the answerable questions a release keeps. DuckDB does it, on a few integers for each.

Every step keeps those with the lowest of a hash of the question. So other data moves only a step's limit, and with it
the few questions at that limit.
"""

import glob
import itertools
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groundmill.lake.arrow import from_table, schema_of, to_table
from groundmill.lake.index import in_memory_database, keep_small
from groundmill.records.turns import Turn, Unasked
from groundmill.release.generate.row_ids import EPISODE_SHIFT, positions_of, with_positions
from groundmill.release.recipe import Recipe
from groundmill.release.select.balance import Level, Limits, limits_on
from groundmill.release.select.candidates import OBVIOUS, Aim, Candidate
from groundmill.release.select.conversations import as_bits, in_samples, packed
from groundmill.release.select.shares import Cell, Quotas
from groundmill.util.hashing import short_hash, uniform

LOTS_PER_VIEW = 8  # a lot's questions are drawn together, so that a thinned release still has conversations
GUESSABLE = "guessable"  # the reason in `unasked`
NEAR_ENOUGH = 0.9999  # of the target
_ROWS_AT_ONCE = 100_000


@dataclass(frozen=True, slots=True)
class Standing:
    """What selection needs to know about a turn."""

    family: str
    dataset: str
    domain: str
    episode: int
    is_validation: bool
    # Balancing goes by the first and thinning by the second. With one number, thinning would take the common answers
    # that balancing left, which are those with the lowest, and undo it.
    luck: float
    draw: float
    pack: int  # turns with the same one may share a sample
    stays_whole: bool  # its pack is a dataset's own conversation
    subjects: int  # as bits
    limits: Limits
    aim: Aim | None
    stratum: int  # thinning takes the same part of each, and so keeps the balance
    offset: float  # the part of an answer that its stratum is rounded by


def standings_of(candidates: Sequence[Candidate], seed: int) -> Iterator[Standing]:
    """Those about the same images come together."""
    for frame_ids, of_view in itertools.groupby(candidates, key=lambda each: each.turn.frame_ids):
        same = list(of_view)
        for each, subjects in zip(same, as_bits([each.subjects for each in same]), strict=True):
            turn, conversation = each.turn, each.query.said_at and each.query.said_at[:1]
            lot = conversation or short_hash(turn.query) % LOTS_PER_VIEW
            guess = "" if each.is_located or conversation else turn.answer if each.query.options else each.guess
            limits = limits_on(each)
            group = limits.groups[Level.LAST] or limits.groups[Level.TEMPLATE_IN_SOURCE]
            yield Standing(
                family=turn.family,
                dataset=turn.dataset,
                domain=each.scene.domain,
                episode=short_hash(f"{turn.dataset} {each.scene.episode}"),
                is_validation=turn.split == "validation",
                luck=uniform(seed, frame_ids, turn.query),
                draw=uniform(seed, frame_ids, lot),
                pack=short_hash(repr((frame_ids, conversation))),
                stays_whole=bool(conversation),
                subjects=subjects,
                limits=limits,
                aim=each.aim,
                stratum=short_hash(f"{group} {guess}"),
                offset=uniform(group, each.ask.is_two_sided or guess),  # a yes and a no stay or go together
            )


_START = f"""
CREATE TYPE reason AS ENUM ('{GUESSABLE}', 'episode_cap', 'dataset_cap', 'over_share', 'over_target');
CREATE TABLE cells AS
SELECT row_number() OVER (ORDER BY family, dataset, domain)::INTEGER - 1 AS cell, family, dataset, domain
FROM standings GROUP BY family, dataset, domain;
CREATE TABLE turns AS
SELECT position, cell, episode, is_validation, luck, draw, pack, stays_whole, subjects, stratum, "offset"
FROM standings JOIN cells USING (family, dataset, domain);
CREATE TABLE dropped (position BIGINT, reason reason);
CREATE TABLE spare (position BIGINT);
CREATE VIEW live AS FROM turns ANTI JOIN dropped USING (position);
"""
_LEAVE_OUT = "INSERT INTO dropped SELECT position, $reason FROM turns JOIN cells USING (cell) WHERE family IN $families"
# Each cell's first validation turn is drawn as if it were about the cell's third, so that thinning leaves it there.
_FAVOUR_VALIDATION = """
UPDATE turns SET {number} = least({number}, early)
FROM (SELECT cell, min({number}) FILTER (is_validation) AS first, 2 / count(*) AS early FROM live GROUP BY cell) own
WHERE turns.cell = own.cell AND {number} = first
"""
_FIX_SAMPLES = """
UPDATE turns SET pack = sample, draw = lowest
FROM (SELECT position AS own, sample, min(draw) OVER (PARTITION BY sample) AS lowest FROM turns NATURAL JOIN samples)
WHERE position = own
"""
_CAP = """
INSERT INTO dropped SELECT position, $reason FROM live JOIN cells USING (cell)
QUALIFY dense_rank() OVER (PARTITION BY {unit} ORDER BY draw, pack) > $cap
"""
# A guess keeps its nth answer if, with every guess held to n, that leaves it within its share. It may have one more,
# since what is asked once teaches no habit. Such spare answers are the first to go from a wider group.
# Before a fixed camera a plate is in many cells of a grid, and yet the mean of its places hits it every time.
_BALANCE = """
CREATE TABLE judged AS
WITH limited AS (
    SELECT position, limits.groups[$level + 1] AS "group", limits.*, aim FROM standings WHERE "group" IS NOT NULL
), guessed AS (
    SELECT position, "group", max_share, luck, is_two_sided AND $is_last AS is_exact, CASE
        WHEN $is_last AND letter IS NOT NULL THEN ascii(letter)
        WHEN abs(aim.x - avg(aim.x) OVER own) <= aim.reach_x AND abs(aim.y - avg(aim.y) OVER own) <= aim.reach_y
        THEN $obvious ELSE guess END AS guess
    FROM limited JOIN live USING (position) WINDOW own AS (PARTITION BY "group")
), numbered AS (
    SELECT position, "group", max_share, is_exact,
        row_number() OVER (PARTITION BY "group", guess ORDER BY spare.position IS NOT NULL, luck, position) AS n
    FROM guessed LEFT JOIN spare USING (position)
), counted AS (
    SELECT position, is_exact,
        (n - max_share * count(*) OVER (PARTITION BY "group" ORDER BY n)) / (1 - max_share) AS excess
    FROM numbered
)
SELECT position, is_exact OR excess > 1 + 1e-6 AS is_dropped FROM counted WHERE excess > 1e-6
"""
_APPLY_BALANCE = f"""
INSERT INTO dropped SELECT position, '{GUESSABLE}' FROM judged WHERE is_dropped;
INSERT INTO spare SELECT position FROM judged ANTI JOIN spare USING (position) WHERE NOT is_dropped;
DROP TABLE judged
"""
# A cell with a quota of n keeps the places up to n. A conversation's turns share a place, as a yes and a no do.
_QUEUE = """
CREATE TABLE queued AS
WITH spread AS (
    SELECT *, if(stays_whole, draw, (row_number() OVER own - "offset") / count(*) OVER stratum) AS "at"
    FROM live WINDOW stratum AS (PARTITION BY cell, stratum), own AS (stratum ORDER BY draw, position)
)
SELECT position, cell, pack, subjects, stays_whole, count(*) OVER (PARTITION BY cell ORDER BY "at") AS place
FROM spread;
DROP VIEW live; DROP TABLE turns; DROP TABLE spare
"""
_WITHIN_QUOTA = "(FROM queued JOIN quotas USING (cell) WHERE place <= quota)"
# Three runs, each in order so that a range of positions is quick to find. Sorted together, they may not fit in memory.
_CONCLUDE = """
CREATE TABLE verdicts (position BIGINT, sample BIGINT, reason reason);
INSERT INTO verdicts SELECT position, NULL, if(place > untargeted.quota, 'over_share', 'over_target')::reason
FROM queued JOIN quotas USING (cell) JOIN untargeted USING (cell) WHERE place > quotas.quota ORDER BY position;
DROP TABLE queued;
INSERT INTO verdicts SELECT position, NULL, reason FROM dropped ORDER BY position;
DROP TABLE dropped;
INSERT INTO verdicts SELECT position, sample, NULL FROM samples ORDER BY position;
DROP TABLE samples
"""


class Selection:
    def __init__(self, standings: pa.Table | Path, recipe: Recipe, guessable: Collection[str] = ()) -> None:
        """`standings` have positions. The `guessable` families are left out whole."""
        self._recipe, self._database = recipe, keep_small(in_memory_database())
        if isinstance(standings, Path):  # Arrow's reader would keep much of a large file in memory
            self._database.read_parquet(glob.escape(str(standings))).create_view("standings")
        else:
            self._database.register("standings", standings)
        self._database.execute(_START)
        if guessable:
            self._database.execute(_LEAVE_OUT, {"reason": GUESSABLE, "families": list(guessable)})
        self._database.execute(_FAVOUR_VALIDATION.format(number="luck"))
        self._balance()
        self._database.execute(_FAVOUR_VALIDATION.format(number="draw"))
        self._cap_samples()
        self._database.execute(_QUEUE)
        self._fill_shares()
        self._database.execute(_CONCLUDE)

    def close(self) -> None:
        self._database.close()

    def _balance(self) -> None:
        for level in Level:
            parameters = {"level": int(level), "is_last": level is Level.LAST, "obvious": short_hash(OBVIOUS)}
            self._database.execute(_BALANCE, parameters)
            self._database.execute(_APPLY_BALANCE)

    def _cap_samples(self) -> None:
        caps = {"episode": self._recipe.caps.samples_per_episode, "dataset": self._recipe.caps.samples_per_dataset}
        if not any(caps.values()):
            return
        self._pack("live")
        self._database.execute(_FIX_SAMPLES)  # from here on they only lose turns
        for unit, cap in caps.items():
            if cap:
                self._database.execute(_CAP.format(unit=unit), {"reason": f"{unit}_cap", "cap": cap})
        self._balance()

    def _fill_shares(self) -> None:
        counted = "FROM cells LEFT JOIN (SELECT cell, count(*) AS n FROM queued GROUP BY cell) USING (cell)"
        cells = self._database.execute(f"SELECT family, dataset, domain, coalesce(n, 0) {counted} ORDER BY cell")
        quotas = Quotas({Cell(*names): count for *names, count in cells.fetchall()}, self._recipe)
        self._set_quotas("untargeted", quotas.at(quotas.best_size(quotas.most)))
        most = self._take_up_to_target(quotas, quotas.most)
        if (size := quotas.best_size(most)) < most - 1:
            self._take_up_to_target(quotas, size)

    def _take_up_to_target(self, quotas: Quotas, most: float) -> float:
        """Of at most that many answers, takes as many as the target has samples for, and returns how many."""
        target = self._recipe.target_samples
        low, low_samples, high, high_samples = 0.0, 0, most, self._take(quotas, most)
        if high_samples <= target:
            return most
        # Only packing tells how many samples some answers make, but the two are nearly in proportion.
        while high - low > 0.1 and low_samples < NEAR_ENOUGH * target:
            part = (target - low_samples) / (high_samples - low_samples)
            size = low + (high - low) * float(np.clip(part, 0.02, 0.98))
            if (samples := self._take(quotas, size)) <= target:
                low, low_samples = size, samples
            else:
                high, high_samples = size, samples
        self._take(quotas, low)
        return low

    def _take(self, quotas: Quotas, size: float) -> int:
        self._set_quotas("quotas", quotas.at(size))
        return self._pack(_WITHIN_QUOTA)

    def _set_quotas(self, name: str, by_cell: np.ndarray) -> None:
        self._database.register("given", pa.table({"cell": np.arange(len(by_cell)), "quota": by_cell}))
        self._database.execute(f"CREATE OR REPLACE TABLE {name} AS FROM given")

    def _pack(self, turns: str) -> int:
        """Fills the table `samples`, and returns how many there are."""
        self._database.execute("CREATE OR REPLACE TABLE samples (position BIGINT, sample BIGINT)")
        with self._database.cursor() as reader:
            reader.execute(f"SELECT pack, position, subjects, stays_whole FROM {turns} ORDER BY pack, position")
            rows = itertools.chain.from_iterable(iter(lambda: reader.fetchmany(_ROWS_AT_ONCE), []))
            found = packed(rows, self._recipe.max_turns)
            while len(pairs := np.fromiter(itertools.islice(found, _ROWS_AT_ONCE), np.dtype((np.int64, 2)))):
                self._database.from_arrow(pa.table(list(pairs.T), ["position", "sample"])).insert_into("samples")
        return self._number("SELECT count(*) FROM samples WHERE position = sample")

    def _number(self, query: str) -> int:
        return int(self._database.execute(query).fetchall()[0][0])

    def answers(self) -> int:
        return self._number("SELECT count(*) FROM verdicts WHERE reason IS NULL")

    def episodes(self) -> list[int]:
        """Those with a chosen turn."""
        query = f"SELECT DISTINCT position >> {EPISODE_SHIFT} FROM verdicts WHERE reason IS NULL ORDER BY ALL"
        return [place for (place,) in self._database.execute(query).fetchall()]

    def split(self, turns: pa.Table) -> tuple[pa.Table, pa.Table]:
        """Of all the turns between two positions, in order: those chosen, by `sample`, and the rest as `Unasked`."""
        first, final = positions_of(turns)[[0, -1]].tolist() if len(turns) else (0, -1)
        query = "SELECT sample, reason::TEXT AS reason FROM verdicts WHERE position BETWEEN ? AND ? ORDER BY position"
        verdicts = self._database.sql(query, params=[first, final]).to_arrow_table()
        is_chosen = verdicts["reason"].is_null()
        chosen = turns.append_column("sample", verdicts["sample"]).filter(is_chosen).sort_by("sample")
        return chosen, as_unasked(turns.filter(pc.invert(is_chosen)), verdicts["reason"].drop_null())


def as_unasked(turns: pa.Table, reasons: pa.ChunkedArray | Sequence[str]) -> pa.Table:
    frame_ids = turns["frame_ids"].combine_chunks()
    last_frames = frame_ids.flatten().take(np.cumsum(frame_ids.value_lengths().to_numpy()) - 1)
    return pa.table([last_frames, turns["template"], turns["query"], reasons], schema=schema_of(Unasked))


def select_turns(candidates: Sequence[Candidate], recipe: Recipe) -> tuple[list[Turn], list[Unasked]]:
    """All of the above, for a few questions that are held in memory."""
    standings, positions = to_table(list(standings_of(candidates, recipe.seed)), Standing), range(len(candidates))
    with closing(Selection(with_positions(standings, positions), recipe)) as selection:
        chosen, rest = selection.split(with_positions(to_table([each.turn for each in candidates], Turn), positions))
    return from_table(in_samples(chosen), Turn), from_table(rest, Unasked)

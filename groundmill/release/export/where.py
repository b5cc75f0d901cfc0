"""`--where`: a SQL condition that chooses the questions to export."""

from collections.abc import Mapping, Sequence

import duckdb
import pyarrow as pa

from groundmill.errors import BadInput, one_line
from groundmill.lake.arrow import to_table
from groundmill.lake.index import in_memory_database
from groundmill.records.turns import Turn
from groundmill.util.hashing import ANSWER_ID_SQL


def matching(turns: Sequence[Turn], episodes: Mapping[str, str], condition: str) -> list[Turn]:
    """`episodes` is by scene id. A dataset's own conversation is kept or left out whole, since its turns build up."""
    table = to_table(turns, Turn).append_column("episode", pa.array([episodes[t.scene_id] for t in turns], pa.string()))
    with in_memory_database() as database:
        questions = database.from_arrow(table).select(f"*, {ANSWER_ID_SQL} AS answer_id")
        try:
            chosen = set(questions.filter(condition).select("sample_id", "turn").fetchall())
        except duckdb.Error as error:
            raise bad_condition(error, questions.columns) from error
    cut = {each.sample_id for each in turns if each.answer_form == "text" and (each.sample_id, each.turn) not in chosen}
    return [each for each in turns if (each.sample_id, each.turn) in chosen and each.sample_id not in cut]


def bad_condition(error: duckdb.Error, columns: Sequence[str]) -> BadInput:
    return BadInput(
        f"--where is not a SQL condition on these rows: {one_line(error)} "
        f"Text goes in single quotes, and the columns are {', '.join(columns)}."
    )

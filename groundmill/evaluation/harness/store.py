"""Replies and results in the lake."""

from dataclasses import replace
from datetime import UTC, datetime

import pyarrow.compute as pc

from groundmill.evaluation.harness.results import Evaluated, Result
from groundmill.lake.arrow import from_table, to_rows
from groundmill.lake.commits import Lake
from groundmill.lake.tables import ScoredReply, StoredEvaluation, StoredReply
from groundmill.util.hashing import digest


def stored_replies(lake: Lake, model_key: str) -> dict[str, StoredReply]:
    """By request: the first reply, or else the last failure."""
    lake.refresh()
    table = lake.dataset("replies").to_table(filter=pc.field("model_key") == model_key).sort_by("commit_id")
    found: dict[str, StoredReply] = {}
    for row in from_table(table, StoredReply):
        if row.request_key not in found or found[row.request_key].reply is None:
            found[row.request_key] = row
    return found


def repliers(lake: Lake, model: str, benchmarks: list[str]) -> list[tuple[str, str, str | None]]:
    """The key, revision and convention of all that replied under this name, newest first."""
    lake.refresh()
    columns = ["model_key", "revision", "model_convention"]
    condition = (pc.field("model") == model) & pc.field("benchmark").isin(benchmarks) & pc.field("reply").is_valid()
    table = lake.dataset("replies").to_table([*columns, "commit_id"], filter=condition)
    table = table.sort_by([("commit_id", "descending")])
    return list(dict.fromkeys(zip(*(table[each].to_pylist() for each in columns), strict=True)))


def storable(text: str | None) -> str | None:
    """JSON can carry half of a surrogate pair, which Parquet cannot. It is kept as JSON spells it."""
    return text and text.encode(errors="backslashreplace").decode()


def record(lake: Lake, evaluated: Evaluated) -> None:
    """Gives it its id, which is a hash of what it found, so that scoring again stores no second copy of the scores."""
    result = evaluated.result
    result.evaluation_id = digest(result.model_dump(mode="json"), to_rows(evaluated.rows, ScoredReply))[:12]
    evaluated.rows = [replace(row, evaluation_id=result.evaluation_id) for row in evaluated.rows]
    low, high = result.interval or (None, None)
    row = StoredEvaluation(
        **result.model_dump(include=set(StoredEvaluation.__annotations__)),
        low=low,
        high=high,
        result=result.model_dump_json(),
        finished_at=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    is_new = all(each.evaluation_id != result.evaluation_id for each in stored_results(lake, result.benchmark))
    tables = {"marks": to_rows(evaluated.rows, ScoredReply)} if is_new else {}
    lake.commit(tables | {"evaluations": to_rows([row], StoredEvaluation)})


def stored_results(lake: Lake, benchmark: str) -> list[Result]:
    """Newest first."""
    lake.refresh()
    table = lake.dataset("evaluations").to_table(filter=pc.field("benchmark") == benchmark)
    return list(map(Result.model_validate_json, table.sort_by([("commit_id", "descending")])["result"].to_pylist()))


def with_scores(lake: Lake, result: Result) -> Evaluated:
    table = lake.dataset("marks").to_table(filter=pc.field("evaluation_id") == result.evaluation_id)
    return Evaluated(result, list({row.question_id: row for row in from_table(table, ScoredReply)}.values()))

"""`status` and `sql`: the commands that only read the lake."""

from typing import Annotated

import typer

from groundmill.cli.output import JsonFlag, print_json, print_table
from groundmill.cli.runs import ProfileOption, open_workspace
from groundmill.errors import BadInput

MAX_PRINTED_PROBLEMS = 10
MAX_PRINTED_ROWS = 200


def status(profile: ProfileOption = None, as_json: JsonFlag = False) -> None:
    """Show what is done, pending and failed, and why."""
    from groundmill.tasks.planning.plan import AnnotationJob
    from groundmill.tasks.planning.status import lake_status

    job = AnnotationJob(open_workspace(profile), download=False, despite_absent=True)
    job.scan(hash_new=False)
    found = lake_status(job.lake, job.plan)
    found["absent"] = job.absent
    if as_json:
        print_json(found)
        return
    print("Episodes:", ", ".join(f"{count:,} {state}" for state, count in found["episodes"].items()))
    for name, reason in job.absent.items():
        print(f"Dataset {name} cannot be read now, and is shown as the lake has it: {reason}")
    hidden = len(found["problems"]) - MAX_PRINTED_PROBLEMS
    for rows in (found["datasets"], found["stages"], found["releases"], found["problems"][:MAX_PRINTED_PROBLEMS]):
        if rows:
            print_table(list(rows[0]), (list(row.values()) for row in rows))
    if hidden > 0:
        print(f"... and {hidden:,} more problems; --json has them all.")


def sql(
    query: Annotated[str, typer.Argument(metavar="QUERY", help="DuckDB SQL. Try SHOW TABLES.")],
    as_json: JsonFlag = False,
) -> None:
    """Query the lake: episodes, frames, objects, qa and more."""
    import duckdb

    from groundmill.lake.commits import Lake
    from groundmill.lake.index import connect

    with connect(Lake.of(open_workspace())) as database:
        try:
            relation = database.sql(query)
            if relation is not None and not as_json:
                relation = relation.limit(MAX_PRINTED_ROWS + 1)
            table = None if relation is None else relation.to_arrow_table()
        except duckdb.Error as error:
            if "Parquet input source" in str(error):  # a damaged shard, and no fault of the query
                raise
            raise BadInput(str(error)) from error
    if table is not None:  # two columns of one name would be one key in JSON
        columns = table.column_names
        table = table.rename_columns([f"{c}_{n}" if (n := columns[:i].count(c)) else c for i, c in enumerate(columns)])
    rows = [] if table is None else table.to_pylist()
    if as_json:
        print_json(rows)
    elif table is not None:
        print_table(
            table.column_names, zip(*(column.to_pylist()[:MAX_PRINTED_ROWS] for column in table.columns), strict=True)
        )
        if len(rows) > MAX_PRINTED_ROWS:
            print(f"Only the first {MAX_PRINTED_ROWS} rows are shown; --json has them all.")

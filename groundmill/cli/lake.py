"""`sql`, `gc` and `take-over`: reading and looking after the lake."""

from typing import Annotated

from groundmill.cli.options import JsonFlag, argument, flag, option
from groundmill.cli.output import print_json, print_table
from groundmill.cli.startup import open_lake
from groundmill.errors import BadInput, GroundmillError
from groundmill.settings.workspace import Workspace

MAX_PRINTED_ROWS = 200


def sql(query: Annotated[str, argument("QUERY", "DuckDB SQL. Try SHOW TABLES.")], as_json: JsonFlag = False) -> None:
    """Query the lake: episodes, frames, objects, qa and more."""
    import duckdb
    import pyarrow as pa

    from groundmill.lake.index import connect

    with connect(open_lake()) as database:
        try:
            relation = database.sql(query)
            if relation is not None and not as_json:
                relation = relation.limit(MAX_PRINTED_ROWS + 1)
            table = pa.table({}) if relation is None else relation.to_arrow_table()
        except duckdb.Error as error:
            if "Parquet input source" in str(error):  # a damaged shard, and no fault of the query
                raise
            raise BadInput(str(error)) from error
    # Two columns of one name would be one key in JSON.
    columns = [f"{c}_{n}" if (n := table.column_names[:i].count(c)) else c for i, c in enumerate(table.column_names)]
    rows = table.rename_columns(columns).to_pylist()
    if as_json:
        print_json(rows)
    elif columns:
        print_table(columns, zip(*(each.to_pylist()[:MAX_PRINTED_ROWS] for each in table.columns), strict=True))
        if len(rows) > MAX_PRINTED_ROWS:
            print(f"Only the first {MAX_PRINTED_ROWS} rows are shown; --json has them all.")


def gc(
    keep_days: Annotated[float, option("N", "Keep results that were in use within N days.", min=0)] = 7,
    verify: Annotated[bool, flag("--verify", "First read every shard, and set aside all that are damaged.")] = False,
    give_up: Annotated[
        bool, flag("--give-up-missing", "Delete the shards of commits whose files are missing.")
    ] = False,
    dry_run: Annotated[bool, flag("--dry-run", "Say what it would do, and change nothing.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Merge the lake's small shards, and remove what nothing refers to. It is safe beside a running job."""
    from groundmill.lake.gc import DAY_S, check_is_a_lake, collect
    from groundmill.lake.repair import find_damage, give_up_missing, set_damage_aside

    if give_up and dry_run:
        raise BadInput("--give-up-missing does not go with --dry-run. Without either, `gc` says what is missing.")
    check_is_a_lake(lake := open_lake())
    if give_up:
        give_up_missing(lake)
    if verify and not dry_run:
        set_damage_aside(lake, read_all=True, however_much=True)
    elif verify and (damage := find_damage(lake, read_all=True)[0]):
        raise GroundmillError("\n  ".join(["The lake is damaged:", *map(str, damage)]))
    done = collect(lake, keep_days * DAY_S, dry_run=dry_run)
    if as_json:
        print_json(done.model_dump())
        return
    print(
        f"{'It would merge' if dry_run else 'Merged'} {done.commits_rewritten:,} commits into "
        f"{done.commits_written:,}, leaving out {done.results_dropped:,} unused results. Files "
        f"{'already unused' if dry_run else 'removed'}: {done.files_removed:,} ({done.bytes_removed / 1e6:,.1f} MB)."
    )
    if done.beside_a_job:
        print("A job is using the lake, so nothing was taken away. A later `gc` will do that.")
    elif lake.storage.url:
        print("Others may be reading the lake, so replaced files stay for a day. A later `gc` removes them.")


def take_over(
    drop_unlisted: Annotated[
        bool, flag("--drop-unlisted", "Even though datasets that are not listed here will leave the lake.")
    ] = False,
) -> None:
    """Make this workspace the one that writes to its lake. The former one can then only read it."""
    from groundmill.lake.gc import check_is_a_lake

    workspace = Workspace.open()
    check_is_a_lake(lake := open_lake())
    if not drop_unlisted and (unlisted := lake.unlisted_datasets(workspace)):
        raise BadInput(
            f"The lake holds datasets that this workspace does not list: {', '.join(unlisted)}. List them under those "
            "names, or let their labels go with --drop-unlisted."
        )
    lake.take_over()
    print(f"{workspace.folder} now writes to the lake {lake.storage}.")

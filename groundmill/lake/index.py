"""DuckDB over the lake. Each reader has its own in-memory database, so none ever holds a lock."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.dataset as ds

from groundmill.lake.arrow import schema_of, to_table
from groundmill.lake.commits import Lake
from groundmill.lake.files import Storage
from groundmill.lake.releases import latest_releases, stored_shards
from groundmill.lake.tables import LABEL_RECORDS, SCHEMAS, PlannedEpisode
from groundmill.records.labels import CORRECTED_TABLES
from groundmill.records.turns import Turn, Unasked
from groundmill.util.hashing import ANSWER_ID_SQL

_VIEWS_SQL = Path(__file__).with_name("views.sql").read_text()
_SHAPED_VIEWS = ("frames", "objects", "coverage")
# An annotator's last word on each expression. A frame that was drawn at random stays in the random sample.
_REVIEWS_IN_FORCE = """
    SELECT * EXCLUDE (commit_id) REPLACE (max(sample) OVER (PARTITION BY annotator, expression_id) AS sample)
    FROM (
        FROM {table} QUALIFY commit_id = max(commit_id) OVER (PARTITION BY project, annotator, expression_id)
    )
    WHERE verdict != 'withdrawn'
    QUALIFY row_number() OVER (
        PARTITION BY annotator, expression_id ORDER BY answered_at_s DESC, commit_id DESC, project
    ) = 1
"""
_IMAGES_NOW = "FROM {pictures} QUALIFY row_number() OVER (PARTITION BY reviewed_frame_id ORDER BY commit_id DESC) = 1"
# Each under the frame that shows its image today.
REVIEWS_FOLLOWED = f"""
    SELECT r.* REPLACE (
        coalesce(p.dataset, r.dataset) AS dataset, coalesce(p.episode, r.episode) AS episode,
        coalesce(p.frame_id, r.frame_id) AS frame_id
    )
    FROM ({_REVIEWS_IN_FORCE}) r LEFT JOIN ({_IMAGES_NOW}) p ON r.frame_id = p.reviewed_frame_id
"""
REJECTIONS_FOLLOWED = f"""
    WITH latest AS (
        FROM {{table}} QUALIFY row_number() OVER (PARTITION BY rejected_id, query ORDER BY commit_id DESC) = 1
    ), shown AS (
        SELECT *, unnest(frame_ids) AS shown_id, generate_subscripts(frame_ids, 1) AS place
        FROM latest WHERE NOT is_undone
    )
    SELECT r.* EXCLUDE (commit_id, is_undone, shown_id, place) REPLACE (
        coalesce(arg_max_null(p.dataset, place), min(r.dataset)) AS dataset,
        coalesce(arg_max_null(p.episode, place), min(r.episode)) AS episode,
        list(coalesce(p.frame_id, shown_id) ORDER BY place) AS frame_ids
    )
    FROM shown r LEFT JOIN ({_IMAGES_NOW}) p ON shown_id = p.reviewed_frame_id GROUP BY ALL
"""


def in_memory_database() -> duckdb.DuckDBPyConnection:
    # Left alone, DuckDB downloads extensions on demand and spills into the current folder.
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "temp_directory": tempfile.mktemp(prefix="groundmill-duckdb-"),
    }
    return duckdb.connect(config=config)


def keep_small(database: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyConnection:
    """It then spills to disk, where it would take most of the machine's memory. Each thread needs its own share."""
    database.execute(f"SET threads = {min(4, os.cpu_count() or 1)}; SET memory_limit = '512MB'")
    # It takes any Arrow dataset for one row, and so would hash the larger side of a join. Ours have that side first.
    database.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
    return database


def connect(lake: Lake, plan: Sequence[PlannedEpisode] | None = None) -> duckdb.DuckDBPyConnection:
    """The views as of now, under the lake's newest plan or the one given."""
    lake.refresh()
    database = in_memory_database()
    database.execute("CREATE SCHEMA raw")
    for table in SCHEMAS:
        # Through pyarrow, DuckDB needs no extension for a file system, and an empty table keeps its columns.
        shards = to_table(plan, PlannedEpisode) if table == "plan" and plan is not None else lake.dataset(table)
        _attach(database, table, shards)
    database.execute(_VIEWS_SQL)
    for view, query in (("reviews", REVIEWS_FOLLOWED), ("rejections", REJECTIONS_FOLLOWED)):
        database.execute(
            f"CREATE VIEW {view} AS " + query.format(table=f"raw.{view}", pictures="raw.reviewed_pictures")
        )
    for table in LABEL_RECORDS.keys() - _SHAPED_VIEWS:
        results = "corrected" if table in CORRECTED_TABLES else "current"
        database.execute(
            f"CREATE VIEW {table} AS SELECT t.* EXCLUDE (key, commit_id), models "
            f"FROM raw.{table} t JOIN raw.{results} ON t.key || t.commit_id = written_as"
        )
    releases = list(latest_releases(lake.storage).values())
    _create_release_view(database, "qa", lake.storage, releases, "samples", schema_of(Turn))
    _create_release_view(database, "unasked", lake.storage, releases, "unasked", schema_of(Unasked))
    return database


def _attach(database: duckdb.DuckDBPyConnection, name: str, arrow: pa.Table | ds.Dataset) -> None:
    """As `raw.NAME`, out of the way of the views that users list."""
    database.execute("USE raw")
    database.from_arrow(arrow).create_view(name)
    database.execute("USE main")


def _create_release_view(
    database: duckdb.DuckDBPyConnection, view: str, storage: Storage, releases: list[str], kind: str, schema: pa.Schema
) -> None:
    _attach(database, kind, schema.empty_table())
    selects = [f"SELECT NULL::VARCHAR AS release, NULL::VARCHAR AS version, * FROM raw.{kind}"]
    for number, release in enumerate(releases):
        shards, (_, name, version) = stored_shards(storage, release, kind), release.split("/")
        _attach(database, f"{kind}_{number}", ds.dataset(shards, schema, "parquet", storage.filesystem))
        _attach(database, f"release_{number}", pa.table({"release": [name], "version": [version]}))
        selects.append(f"SELECT * FROM raw.release_{number}, raw.{kind}_{number}")
    columns = f"*, {ANSWER_ID_SQL} AS answer_id" if view == "qa" else "*"
    database.execute(f"CREATE VIEW {view} AS SELECT {columns} FROM ({' UNION ALL '.join(selects)})")


def rows(database: duckdb.DuckDBPyConnection, query: str) -> list[dict[str, Any]]:
    return database.sql(query).to_arrow_table().to_pylist()

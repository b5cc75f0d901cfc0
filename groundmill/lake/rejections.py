"""The `rejections` table, which no stage touches."""

from collections import defaultdict
from collections.abc import Sequence

from groundmill.lake.arrow import from_table, to_rows
from groundmill.lake.commits import Lake
from groundmill.lake.index import REJECTIONS_FOLLOWED, in_memory_database
from groundmill.records.review import Rejection


def rejections_in_force(lake: Lake) -> list[Rejection]:
    """Oldest first."""
    lake.refresh()
    shards = lake.dataset("rejections")
    if not shards.files:
        return []
    with in_memory_database() as database:
        database.register("stored", shards)
        database.register("pictures", lake.dataset("reviewed_pictures"))
        followed = REJECTIONS_FOLLOWED.format(table="stored", pictures="pictures")
        query = f"FROM ({followed}) ORDER BY rejected_at, rejected_id, query"
        return from_table(database.sql(query).to_arrow_table(), Rejection)


def rejected_objects_by_episode(lake: Lake) -> dict[tuple[str, str], list[Rejection]]:
    grouped = defaultdict(list)
    for each in rejections_in_force(lake):
        if each.kind == "object":
            grouped[each.dataset, each.episode].append(each)
    return dict(grouped)


def append_rejections(lake: Lake, rejections: Sequence[Rejection]) -> None:
    if rejections:
        lake.commit({"rejections": to_rows(rejections, Rejection)})

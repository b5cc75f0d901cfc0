"""The `reviews` table. It belongs to no stage, so nothing that is annotated again touches it."""

from collections import defaultdict
from collections.abc import Sequence

import pyarrow.compute as pc

from groundmill.lake.arrow import from_table, to_rows
from groundmill.lake.commits import Lake
from groundmill.lake.index import REVIEWS_FOLLOWED, in_memory_database
from groundmill.records.review import Review


def reviews_by_episode(lake: Lake) -> dict[tuple[str, str], list[Review]]:
    """The verdicts in force, by dataset and episode, in a fixed order."""
    grouped = defaultdict(list)
    for review in reviews_in_force(lake):
        grouped[review.dataset, review.episode].append(review)
    return dict(grouped)


def reviews_in_force(lake: Lake) -> list[Review]:
    lake.refresh()
    shards = lake.dataset("reviews")
    if not shards.files:
        return []
    with in_memory_database() as database:
        database.register("stored", shards)
        database.register("pictures", lake.dataset("reviewed_pictures"))
        followed = REVIEWS_FOLLOWED.format(table="stored", pictures="pictures")
        query = f"FROM ({followed}) ORDER BY frame_id, expression_id, annotator"
        return from_table(database.sql(query).to_arrow_table(), Review)


def history_of(project: str, lake: Lake) -> list[Review]:
    """All that was ever taken from a project, oldest first."""
    lake.refresh()
    rows = lake.dataset("reviews").to_table(filter=pc.field("project") == project)
    return from_table(rows.sort_by("commit_id"), Review)


def append_reviews(lake: Lake, reviews: Sequence[Review]) -> None:
    if reviews:
        lake.commit({"reviews": to_rows(reviews, Review)})

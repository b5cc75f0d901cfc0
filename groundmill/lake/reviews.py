"""The `reviews` table, which no stage touches, and keeping reviews with their images when a frame's id changes."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import duckdb
import pyarrow.compute as pc

from groundmill.lake.arrow import from_table, to_rows, to_table
from groundmill.lake.commits import Lake
from groundmill.lake.index import REVIEWS_FOLLOWED, connect, in_memory_database
from groundmill.lake.row_lookup import Lookup
from groundmill.lake.tables import REVIEW_TABLES, PlannedEpisode, ReviewedImage
from groundmill.records.review import Review
from groundmill.util.hashing import digest, sha256_bytes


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


_REVIEWED = """
SELECT DISTINCT r.frame_id AS reviewed_frame_id, p.picture_sha256, r.dataset, r.episode, r.frame_id
FROM (
    SELECT dataset, episode, frame_id FROM raw.reviews
    UNION SELECT dataset, episode, unnest(frame_ids) FROM raw.rejections
) r LEFT JOIN raw.reviewed_pictures_now p ON r.frame_id = p.reviewed_frame_id ORDER BY 1
"""
# Of the plan's frames and, by id, of those that it has left behind.
_CANDIDATES = """
SELECT f.dataset, f.episode, frame_id, camera, frame_index, picture_sha256, f.key, f.commit_id,
    f.key || f.commit_id IN (SELECT written_as FROM raw.current WHERE written_as IS NOT NULL) AS is_current
FROM raw.frames f WHERE {condition} ORDER BY ALL
"""
_BY_ID = "frame_id IN (SELECT frame_id FROM wanted)"
_BY_IMAGE = "is_current AND picture_sha256 IN (SELECT picture_sha256 FROM wanted)"
# Where either side has no hash.
_BY_EPISODE = """is_current AND f.episode IN (SELECT episode FROM wanted) AND (
    picture_sha256 IS NULL OR f.episode IN (SELECT episode FROM wanted WHERE wanted.picture_sha256 IS NULL)
)"""


@dataclass(frozen=True)
class _Frame:
    dataset: str
    episode: str
    frame_id: str
    camera: str
    frame_index: int
    picture_sha256: str | None  # None in a shard from before it was stored
    key: str
    commit_id: str
    is_current: bool

    def id_under(self, dataset: str, episode: str) -> str:
        """`frame_id_of`, from the image's hash."""
        return digest(dataset, episode, self.camera, self.frame_index, self.picture_sha256)


def follow_images(lake: Lake, plan: Sequence[PlannedEpisode]) -> bool:
    """Gives each review or rejection whose frame is not in the plan to one with its image. Says if any has moved."""
    lake.refresh()
    if not any(lake.dataset(table).files for table in REVIEW_TABLES):
        return False
    with connect(lake, plan) as database:
        reviewed = from_table(database.sql(_REVIEWED).to_arrow_table(), ReviewedImage)
        stored = from_table(database.sql("FROM raw.reviewed_pictures_now").to_arrow_table(), ReviewedImage)
        found = set(_located(reviewed, functools.partial(_frames, lake, database)))
    if changed := sorted(found - set(stored), key=lambda each: each.reviewed_frame_id):
        lake.commit({"reviewed_pictures": to_rows(changed, ReviewedImage)})
    were_at = {each.reviewed_frame_id: each.frame_id for each in (*reviewed, *stored)}
    return any(were_at[each.reviewed_frame_id] != each.frame_id for each in changed)


def has_any_image(lake: Lake, frames: Sequence[tuple[str, str, str]]) -> bool:
    """Each is the dataset, episode and frame id that it had once."""
    with connect(lake) as database:
        wanted = [ReviewedImage(frame_id, None, dataset, episode, frame_id) for dataset, episode, frame_id in frames]
        return next(_located(wanted, functools.partial(_frames, lake, database)), None) is not None


def _located(
    reviewed: Sequence[ReviewedImage], frames_where: Callable[[str, Sequence[ReviewedImage]], list[_Frame]]
) -> Iterator[ReviewedImage]:
    own = defaultdict(list)
    for frame in frames_where(_BY_ID, reviewed):
        own[frame.frame_id].append(frame)
    orphans = []
    for each in reviewed:
        each = replace(each, picture_sha256=own[each.frame_id][0].picture_sha256) if own[each.frame_id] else each
        if any(frame.is_current for frame in own[each.frame_id]):
            yield each
        else:
            orphans.append(each)
    if not orphans:
        return
    by_image, by_episode = defaultdict(list), defaultdict(list)
    for frame in (*frames_where(_BY_IMAGE, orphans), *frames_where(_BY_EPISODE, orphans)):
        by_image[frame.picture_sha256].append(frame)
        by_episode[frame.episode].append(frame)
    for each in orphans:
        # The same instant before another with the same image. This also needs no hash, which `gc` may have taken.
        candidates = by_episode[each.episode]
        same = [frame for frame in candidates if frame.id_under(each.dataset, each.episode) == each.frame_id]
        if matches := same or by_image[each.picture_sha256]:
            frame = matches[0]
            yield ReviewedImage(each.frame_id, frame.picture_sha256, frame.dataset, frame.episode, frame.frame_id)
        elif each.picture_sha256:
            yield each


def _frames(
    lake: Lake, database: duckdb.DuckDBPyConnection, condition: str, wanted: Sequence[ReviewedImage]
) -> list[_Frame]:
    database.register("wanted", to_table(wanted, ReviewedImage))
    frames = from_table(database.sql(_CANDIDATES.format(condition=condition)).to_arrow_table(), _Frame)
    hashed = {each.frame_id: each.picture_sha256 for each in wanted if each.picture_sha256}
    unhashed = {(each.key, each.commit_id) for each in frames if not (each.picture_sha256 or each.frame_id in hashed)}
    lookup = Lookup(lake)
    for key, commit_id in sorted(unhashed, key=lambda each: each[1]):
        for row in lookup.rows("frames", {key: commit_id}, ["key", "commit_id", "frame_id", "image"]).to_pylist():
            hashed[row["frame_id"]] = sha256_bytes(row["image"])
    return [replace(each, picture_sha256=each.picture_sha256 or hashed[each.frame_id]) for each in frames]

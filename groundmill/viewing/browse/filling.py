"""Reading the chosen answers or frames, and making their tiles."""

import pyarrow.compute as pc
import pyarrow.parquet as pq

from groundmill.lake.arrow import from_table
from groundmill.lake.commits import Lake
from groundmill.lake.labels import StageCache
from groundmill.records.turns import Turn
from groundmill.util.progress import progress_bar
from groundmill.viewing.browse.choosing import Draw, choose_answers, choose_frames
from groundmill.viewing.browse.tiles import Tiles
from groundmill.viewing.published import Release


def add_answers(tiles: Tiles, release: Release, draw: Draw) -> int:
    """Returns how many meet the draw's condition."""
    by_shard, matching = choose_answers(release, draw)
    with progress_bar("Reading", min(matching, draw.limit), "answer") as bar:
        for number, rows in by_shard.items():
            table = pq.ParquetFile(release.path("samples", number)).read()
            chosen = table.take([row["row_in_shard"] for row in rows])
            whole = table.filter(pc.is_in(table["sample_id"], chosen["sample_id"].combine_chunks()))
            samples: dict[str, list[Turn]] = {}
            for turn in from_table(whole, Turn):
                samples.setdefault(turn.sample_id, []).append(turn)
            for answer, row in zip(release.answers(number, from_table(chosen, Turn)), rows, strict=True):
                tiles.add_answer(row["rank"], answer, samples[answer.turn.sample_id], release.manifest.title)
                bar.update()
    return matching


def add_frames(tiles: Tiles, lake: Lake, draw: Draw) -> int:
    """Returns how many meet the draw's condition."""
    rows, matching = choose_frames(lake, draw)
    ranks, episodes = {row["frame_id"]: row["rank"] for row in rows}, {(r["dataset"], r["episode"]) for r in rows}
    plan = [planned for planned in lake.plan() if planned.id in episodes]
    results = StageCache(lake, plan)
    with progress_bar("Reading", len(rows), "frame") as bar:
        for labels in results.read(sorted(plan, key=results.stored_at), ("frames", "objects"), images=True):
            for frame in (each for each in labels.frames if each.frame_id in ranks):
                objects = [each for each in labels.objects if each.frame_id == frame.frame_id]
                tiles.add_frame(ranks[frame.frame_id], labels.dataset, labels.episode, frame, objects)
                bar.update()
    return matching

"""A release's training samples, streamed in a seeded order that can be taken up again anywhere."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

from groundmill.lake.releases import shard_paths
from groundmill.training.job import StreamPosition
from groundmill.util.hashing import digest

# A shard holds neighbouring episodes, so shuffling shards would give a step one dataset. A block is a row group of 64
# images; a window of blocks from all over the release is held in memory and shuffled.
BLOCKS_PER_WINDOW = 64
IS_TRAIN = pc.field("split") == "train"
CAN_BE_SCORED = IS_TRAIN & (pc.field("answer_form") != "text")


@dataclass(frozen=True)
class Sample:
    sample_id: str
    images: tuple[bytes, ...]
    turns: tuple[tuple[str, str], ...]  # question, answer
    shard: Path | None = field(default=None, compare=False)  # that holds its turns
    frame_ids: tuple[str, ...] = field(default=(), compare=False)


def count_training_samples(release_folder: Path, wanted: pc.Expression = IS_TRAIN) -> int:
    first_turns = wanted & (pc.field("turn") == 0)
    return sum(len(pq.read_table(path, columns=["turn"], filters=first_turns)) for path in _text_shards(release_folder))


def frames_in_split(release_folder: Path, split: str) -> set[str]:
    """An augmented copy stands for the frame that it was made from."""
    found: set[str] = set()
    for turns, scenes in zip(_text_shards(release_folder), shard_paths(release_folder, "scenes"), strict=True):
        rows = pq.ParquetFile(scenes).read(["scene_id", "augmentation"]).to_pylist()  # earlier formats have no copies
        sources = {row["scene_id"]: row["augmentation"]["source_frame_id"] for row in rows if row.get("augmentation")}
        shown = pq.read_table(turns, columns=["scene_id", "frame_ids"], filters=pc.field("split") == split)
        for row in shown.to_pylist():
            found.update([sources[row["scene_id"]]] if row["scene_id"] in sources else row["frame_ids"])
    return found


def episodes_in_split(release_folder: Path, split: str) -> set[str]:
    """Each as DATASET/EPISODE."""
    found = set()
    for turns, scenes in zip(_text_shards(release_folder), shard_paths(release_folder, "scenes"), strict=True):
        scene_ids = pq.read_table(turns, columns=["scene_id"], filters=pc.field("split") == split)["scene_id"]
        rows = pq.read_table(scenes, columns=["scene_id", "dataset", "episode"])
        shown = rows.filter(pc.is_in(rows["scene_id"], scene_ids.combine_chunks()))
        found |= {f"{row['dataset']}/{row['episode']}" for row in shown.to_pylist()}
    return found


def _text_shards(release_folder: Path) -> list[Path]:
    return shard_paths(release_folder, "samples")


def _images_beside(text_shard: Path) -> pq.ParquetFile:
    return pq.ParquetFile(text_shard.with_name(text_shard.name.replace("samples", "images")))


def stream_samples(
    release_folders: Sequence[Path],
    seed: int,
    epochs: int,
    start: StreamPosition,
    wanted: pc.Expression = IS_TRAIN,
    *,
    by_image: bool = False,
) -> Iterator[tuple[Sample, StreamPosition]]:
    """Each sample with the position after it. Several releases are mixed in proportion to their sizes.

    With `by_image`, samples that show the same images come one after another.
    """
    shards = [shard for folder in release_folders for shard in _text_shards(folder)]
    blocks = [(shard, group) for shard in shards for group in range(_images_beside(shard).num_row_groups)]
    windows = []
    for epoch in range(epochs):
        order = random.Random(digest(seed, epoch)).sample(blocks, len(blocks))
        count = -(-len(order) // BLOCKS_PER_WINDOW)
        windows += [order[number::count] for number in range(count)]
    passed = start.passed
    for number in range(start.window, len(windows)):
        samples = _read_window(windows[number], wanted)
        samples.sort(key=lambda sample: digest(seed, number, sample.sample_id))
        if by_image:
            samples.sort(key=lambda sample: digest(seed, number, sample.frame_ids))
        for offset in range(start.offset if number == start.window else 0, len(samples)):
            passed += 1
            yield samples[offset], StreamPosition(window=number, offset=offset + 1, passed=passed)


def _read_window(blocks: Sequence[tuple[Path, int]], wanted: pc.Expression) -> list[Sample]:
    groups_by_shard = defaultdict(list)
    for shard, group in blocks:
        groups_by_shard[shard].append(group)
    return [sample for shard, groups in groups_by_shard.items() for sample in _read_blocks(shard, groups, wanted)]


def _read_blocks(shard: Path, groups: Sequence[int], wanted: pc.Expression) -> Iterator[Sample]:
    """A sample belongs to the block of its first image. Its others may be in any block."""
    image_file = _images_beside(shard)
    group_of = {
        frame_id: group
        for group in range(image_file.num_row_groups)
        for frame_id in image_file.read_row_group(group, ["frame_id"])["frame_id"].to_pylist()
    }
    rows_by_sample = defaultdict(list)
    columns = ["sample_id", "turn", "frame_ids", "question", "answer"]
    for row in pq.read_table(shard, columns=columns, filters=wanted).sort_by("turn").to_pylist():
        if group_of[row["frame_ids"][0]] in groups:
            rows_by_sample[row["sample_id"]].append(row)
    needed = {group_of[frame_id] for rows in rows_by_sample.values() for frame_id in rows[0]["frame_ids"]}
    images = {row["frame_id"]: row["image"] for row in image_file.read_row_groups(sorted(needed)).to_pylist()}
    for sample_id, rows in rows_by_sample.items():
        frame_ids, turns = tuple(rows[0]["frame_ids"]), tuple((row["question"], row["answer"]) for row in rows)
        yield Sample(sample_id, tuple(images[frame_id] for frame_id in frame_ids), turns, shard, frame_ids)

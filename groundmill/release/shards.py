"""A release's data files. Shard N of samples, scenes and images cover the same scenes, so each trio stands alone."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow.parquet as pq

from groundmill.lake.arrow import from_table, to_table
from groundmill.lake.releases import shard_paths
from groundmill.records import Scene, Turn

SCENES_PER_SHARD = 2000
IMAGE_BYTES_PER_SHARD = 256 * 2**20


@dataclass(frozen=True, slots=True)
class StoredImage:
    frame_id: str
    image: bytes


@dataclass
class Shard:
    samples: list[Turn] = field(default_factory=list)
    scenes: list[Scene] = field(default_factory=list)  # their frames hold no pictures
    images: list[StoredImage] = field(default_factory=list)


_RECORDS = {"samples": Turn, "scenes": Scene, "images": StoredImage}


def gather_shards(
    turns: Iterable[Turn], scenes: Iterator[Scene], pictures: Iterator[tuple[str, bytes]]
) -> Iterator[Shard]:
    """All three come in the same order. `scenes` and `pictures` (by frame id) include ones that no turn is about."""
    shard, image_bytes = Shard(), 0
    for scene_id, group in itertools.groupby(turns, key=lambda turn: turn.scene_id):
        scene, scene_turns = next(each for each in scenes if each.scene_id == scene_id), list(group)
        shown = {frame_id for turn in scene_turns for frame_id in turn.frame_ids}
        wanted = (frame.frame_id for frame in scene.frames if frame.frame_id in shown)
        images = [StoredImage(*next(each for each in pictures if each[0] == frame_id)) for frame_id in wanted]
        shard.samples += scene_turns
        shard.scenes.append(scene)
        shard.images += images
        image_bytes += sum(len(each.image) for each in images)
        if len(shard.scenes) >= SCENES_PER_SHARD or image_bytes >= IMAGE_BYTES_PER_SHARD:
            yield shard
            shard, image_bytes = Shard(), 0
    if shard.scenes:
        yield shard


def write_shard(folder: Path, number: int, shard: Shard) -> None:
    for kind, record_type in _RECORDS.items():
        pq.write_table(
            to_table(getattr(shard, kind), record_type),
            folder / f"{kind}-{number:05d}.parquet",
            compression="zstd",
            row_group_size=64 if kind == "images" else None,
        )


def shard_numbers(folder: Path) -> list[int]:
    return [int(path.stem.partition("-")[2]) for path in shard_paths(folder, "samples")]


def read_shard(folder: Path, number: int) -> Shard:
    shard = Shard()
    for kind, record_type in _RECORDS.items():
        # With the file's own schema, so that a field added since takes its default, however deeply nested.
        table = pq.read_table(folder / f"{kind}-{number:05d}.parquet", partitioning=None)
        setattr(shard, kind, from_table(table, record_type))
    return shard

"""A release's data files. Shard N of samples, scenes and images cover the same scenes, so each trio stands alone."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from groundmill.lake.arrow import from_table
from groundmill.lake.releases import shard_paths
from groundmill.records.labels import Frame, Scene
from groundmill.records.turns import Turn

SCENES_PER_SHARD = 2000
IMAGE_BYTES_PER_SHARD = 256 * 2**20
# What is sent to a worker is held there, in Ray's store and in the driver. Whole shards would take gigabytes.
SCENES_PER_PIECE = 256
IMAGE_BYTES_PER_PIECE = 16 * 2**20


@dataclass(frozen=True, slots=True)
class StoredImage:
    frame_id: str
    image: bytes


@dataclass
class Shard:
    samples: list[Turn] = field(default_factory=list)
    scenes: list[Scene] = field(default_factory=list)  # their frames hold no images
    images: list[StoredImage] = field(default_factory=list)


@dataclass(frozen=True)
class ShardTables:
    """The same in Arrow. Samples are in the order of their scenes, and each image goes with its first scene."""

    samples: pa.Table
    scenes: pa.Table
    images: pa.Table

    def images_by_scene(self) -> pa.Table:
        """For each image, `scene` is its scene's row, and `bytes` its size."""
        frames = self.scenes["frames"].combine_chunks()
        rows = pc.index_in(self.images["frame_id"], pc.struct_field(pc.list_flatten(frames), "frame_id"))
        scenes = pc.list_parent_indices(frames).take(rows)
        return pa.table({"scene": scenes, "bytes": pc.binary_length(self.images["image"])})

    def image_bytes_by_scene(self) -> NDArray[np.float64]:
        images = self.images_by_scene()
        return np.bincount(images["scene"], images["bytes"], len(self.scenes)).astype(np.float64)

    def run_starts(self) -> NDArray[np.int64]:
        """For each scene, the row at which its run begins. Scenes that share a frame or an id are in one run."""
        frames, scene_ids = self.scenes["frames"].combine_chunks(), self.scenes["scene_id"].combine_chunks()
        frame_ids, owners = pc.struct_field(pc.list_flatten(frames), "frame_id"), pc.list_parent_indices(frames)
        earliest = pc.index_in(scene_ids, scene_ids).to_numpy().astype(np.int64)
        np.minimum.at(earliest, owners.to_numpy(), owners.take(pc.index_in(frame_ids, frame_ids)).to_numpy())
        rows = np.arange(len(earliest))
        begins_a_run = np.minimum.accumulate(earliest[::-1])[::-1] == rows
        return np.maximum.accumulate(rows * begins_a_run)

    def of_scenes(self, start: int, stop: int) -> "ShardTables":
        scene_of_turn = pc.index_in(self.samples["scene_id"], self.scenes["scene_id"].combine_chunks())
        turns, images = (
            slice(*np.searchsorted(scene, [start, stop])) for scene in (scene_of_turn, self.images_by_scene()["scene"])
        )
        return ShardTables(self.samples[turns], self.scenes[start:stop], self.images[images])

    def pieces(self) -> Iterator["ShardTables"]:
        """Copies, which share out all the rows. It trusts no order, and puts rows that have no scene in the first."""
        fitting = len(self.scenes) * IMAGE_BYTES_PER_PIECE // max(self.images.nbytes, 1)
        scenes_each = max(1, min(fitting, SCENES_PER_PIECE))
        scene_ids = self.scenes["scene_id"].combine_chunks()
        sample_ids = self.samples["sample_id"].combine_chunks()
        # A scene stays with its run, and a turn with the first of its sample.
        scenes = pa.array(self.run_starts())
        turns = scenes.take(pc.index_in(self.samples["scene_id"], scene_ids).take(pc.index_in(sample_ids, sample_ids)))
        images = scenes.take(self.images_by_scene()["scene"])
        numbers = [rows.fill_null(0).to_numpy() // scenes_each for rows in (turns, scenes, images)]
        for number in np.unique(np.concatenate(numbers)):
            tables = zip((self.samples, self.scenes, self.images), numbers, strict=True)
            yield ShardTables(*(table.filter(own == number) for table, own in tables))

    def records(self) -> Shard:
        return Shard(*(from_table(getattr(self, kind), record_type) for kind, record_type in RECORDS.items()))

    def write(self, folder: Path, number: int) -> None:
        for kind in RECORDS:
            options: dict[str, Any] = {"row_group_size": 64, "use_dictionary": False} if kind == "images" else {}
            pq.write_table(getattr(self, kind), shard_path(folder, kind, number), compression="zstd", **options)


RECORDS = {"samples": Turn, "scenes": Scene, "images": StoredImage}


def first_sightings(scenes: Iterable[Scene]) -> Iterator[tuple[Scene, Frame]]:
    """Each frame once. A scene of two instants repeats frames of other scenes."""
    seen = set()
    for scene in scenes:
        for frame in scene.frames:
            if frame.frame_id not in seen:
                seen.add(frame.frame_id)
                yield scene, frame


def cut_into_shards(parts: Iterable[ShardTables]) -> Iterator[ShardTables]:
    pieces: list[ShardTables] = []
    scenes = image_bytes = 0
    for part in (part for part in parts if len(part.scenes)):
        may_end_at, start = {*part.run_starts().tolist(), len(part.scenes)}, 0
        for stop, size in enumerate(part.image_bytes_by_scene().tolist(), 1):
            scenes, image_bytes = scenes + 1, image_bytes + size
            if stop in may_end_at and (scenes >= SCENES_PER_SHARD or image_bytes >= IMAGE_BYTES_PER_SHARD):
                yield _joined([*pieces, part.of_scenes(start, stop)])
                pieces, scenes, image_bytes, start = [], 0, 0, stop
        pieces.append(part.of_scenes(start, len(part.scenes)))
    if scenes:
        yield _joined(pieces)


def _joined(pieces: Sequence[ShardTables]) -> ShardTables:
    return ShardTables(*(pa.concat_tables(getattr(each, kind) for each in pieces) for kind in RECORDS))


def shard_numbers(folder: Path) -> list[int]:
    return [int(path.stem.partition("-")[2]) for path in shard_paths(folder, "samples")]


def shard_path(folder: Path, kind: str, number: int) -> Path:
    return folder / f"{kind}-{number:05d}.parquet"


def shard_tables(folder: Path, number: int) -> ShardTables:
    """With the files' own schemas, so that a field added since takes its default, however deeply nested."""
    return ShardTables(*(pq.ParquetFile(shard_path(folder, kind, number)).read(use_threads=False) for kind in RECORDS))


def read_shard(folder: Path, number: int) -> Shard:
    return shard_tables(folder, number).records()

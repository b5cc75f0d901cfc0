"""Pictures in a Parquet file of `frame_id` and `image`, each read only when it is wanted."""

import functools
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


@dataclass(frozen=True, slots=True)
class StoredImage:
    path: Path
    row_group: int
    row: int
    frame_id: str

    def digest(self) -> str:
        return self.frame_id  # which hashes the image

    def images(self) -> list[bytes]:
        return [_images_in(self.path, self.row_group)[self.row].as_py()]


def stored_images(path: Path) -> dict[str, StoredImage]:
    """By frame id."""
    with pq.ParquetFile(path) as file:
        return {
            frame_id: StoredImage(path.resolve(), group, row, frame_id)
            for group in range(file.num_row_groups)
            for row, frame_id in enumerate(file.read_row_group(group, ["frame_id"])["frame_id"].to_pylist())
        }


@functools.lru_cache(maxsize=4)  # questions come in the order of their images, and these files never change
def _images_in(path: Path, row_group: int) -> pa.ChunkedArray:
    with pq.ParquetFile(path) as file:
        return file.read_row_group(row_group, ["image"])["image"]

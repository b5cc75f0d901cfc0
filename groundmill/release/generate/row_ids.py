"""A row's place in a release, as one integer: its episode's place in the plan, its scene's there, and its own.

Work is done in the order that the lake is quickest to read in. These put the results back in an order that depends
on the plan alone.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_ROW_BITS, _SCENE_BITS = 20, 18
EPISODE_SHIFT = _ROW_BITS + _SCENE_BITS
BUFFER_BYTES = 16 * 2**20


def scene_position(episode: int, scene: int) -> int:
    """Its rows have this position and those that follow."""
    return episode << EPISODE_SHIFT | scene << _ROW_BITS


def positions_of(rows: pa.Table) -> NDArray[np.int64]:
    return rows["position"].to_numpy()


def scenes_of_rows(rows: pa.Table) -> NDArray[np.int64]:
    return positions_of(rows) >> _ROW_BITS << _ROW_BITS


def with_positions(rows: pa.Table, positions: object) -> pa.Table:
    return rows.append_column("position", pa.array(positions, pa.int64()))


class Sorter:
    """Sorts rows by `position` on disk. A part is a run of episodes that is small enough to sort in memory."""

    def __init__(self, folder: Path, schema: pa.Schema, part_of_episode: NDArray[np.int64]) -> None:
        folder.mkdir()
        self._folder, self._part_of_episode = folder, part_of_episode
        self._empty = with_positions(schema.empty_table(), [])
        self._buffer: list[pa.Table] = []
        self._buffered_bytes = 0

    def add(self, rows: pa.Table) -> None:
        self._buffer.append(rows)
        self._buffered_bytes += rows.nbytes
        if self._buffered_bytes > BUFFER_BYTES:
            self._flush()

    def take(self, part: int) -> pa.Table:
        """Once only: it frees their room on the disk."""
        self._flush()
        pieces = [self._empty]
        if (path := self._folder / str(part)).exists():
            with pa.OSFile(str(path)) as file:
                while file.tell() < file.size():
                    pieces.append(pa.ipc.open_stream(file).read_all())
            path.unlink()
        return pa.concat_tables(pieces).sort_by("position")

    def _flush(self) -> None:
        rows = pa.concat_tables([self._empty, *self._buffer]).sort_by("position")
        self._buffer, self._buffered_bytes = [], 0
        parts = self._part_of_episode[positions_of(rows) >> EPISODE_SHIFT]
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        for part, start, count in zip(*np.unique(parts, return_index=True, return_counts=True), strict=True):
            path = self._folder / str(part)
            with path.open("ab") as file, pa.ipc.new_stream(file, rows.schema, options=options) as stream:
                stream.write_table(rows.slice(start, count))

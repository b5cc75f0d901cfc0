"""Parquet, read a column and a row group at a time."""

import functools
from contextlib import ExitStack

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.rows import ParquetFile
from groundmill.sources.recordings.layouts.containers.tree import Node, Tree, column


def open_parquet(files: DatasetFiles, path: str, stack: ExitStack) -> Node:
    file = ParquetFile(stack.enter_context(files.open(path)))
    return _tree(file, list(file.schema_arrow), ())


def _tree(file: ParquetFile, fields: list[pa.Field], parents: tuple[str, ...]) -> Tree:
    def child(field: pa.Field) -> Node:
        names = (*parents, field.name)
        if not pa.types.is_struct(field.type):
            return _Column(file, names)
        is_image = field.type.get_field_index("bytes") >= 0  # Hugging Face's {bytes, path}
        return _Column(file, (*names, "bytes")) if is_image else _tree(file, list(field.type), names)

    return Tree.over({field.name: field for field in fields}, child)


class _Column:
    def __init__(self, file: ParquetFile, names: tuple[str, ...]) -> None:
        self._file, self._names = file, names
        self._starts = np.cumsum([0, *(file.metadata.row_group(n).num_rows for n in range(file.num_row_groups))])
        self._latest: dict[int, pa.ChunkedArray] = {}

    @functools.cached_property
    def _first(self) -> NDArray:
        """The schema does not say how long a list is, so the first few rows must."""
        batch = next(self._file.iter_batches(batch_size=16, columns=[self._names[0]]), None)
        return np.empty(0) if batch is None else _values(self._field(pa.Table.from_batches([batch])))

    @property
    def shape(self) -> tuple[int, ...]:
        return (int(self._starts[-1]), *self._first.shape[1:])

    @property
    def dtype(self) -> np.dtype:
        return self._first.dtype

    def __getitem__(self, rows: slice | tuple[()]) -> NDArray:
        wanted = range(self._starts[-1])[rows if isinstance(rows, slice) else slice(None)]
        chunks = []
        for group, start in enumerate(self._starts[:-1]):
            if start < wanted.stop and wanted.start < self._starts[group + 1]:
                if group not in self._latest:
                    self._latest = {group: self._field(self._file.read_row_group(group, [self._names[0]]))}
                chunks += self._latest[group][max(0, wanted.start - start) : wanted.stop - start].chunks
        return _values(pa.chunked_array(chunks)) if chunks else self._first[:0]

    def _field(self, table: pa.Table) -> pa.ChunkedArray:
        cells = table[self._names[0]]
        for name in self._names[1:]:
            cells = cells.flatten()[cells.type.get_field_index(name)]
        return cells


def _values(cells: pa.ChunkedArray) -> NDArray:
    if pa.types.is_timestamp(cells.type) or pa.types.is_duration(cells.type):
        cells = cells.cast(pa.int64())
    # Whole numbers stay whole, since their type says that depth is in millimetres.
    return cells.to_numpy() if pa.types.is_integer(cells.type) else column(cells.to_pylist())

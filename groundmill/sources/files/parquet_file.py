"""Reading Parquet from a Python file object."""

from functools import partialmethod
from typing import BinaryIO

import pyarrow.parquet as pq


class ParquetFile(pq.ParquetFile):
    """Reads on the calling thread only. If one of Arrow's threads still holds Python's bytes at exit, Python aborts."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file, pre_buffer=False)

    read = partialmethod(pq.ParquetFile.read, use_threads=False)
    read_row_group = partialmethod(pq.ParquetFile.read_row_group, use_threads=False)
    read_row_groups = partialmethod(pq.ParquetFile.read_row_groups, use_threads=False)
    iter_batches = partialmethod(pq.ParquetFile.iter_batches, use_threads=False)

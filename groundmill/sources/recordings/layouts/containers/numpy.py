"""NPY and NPZ, read by rows so that one image never costs a whole episode's memory."""

import math
import zipfile
from contextlib import ExitStack
from typing import IO

import numpy as np
from numpy.typing import NDArray

from groundmill.errors import Unreadable
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.recordings.layouts.containers.tree import Node, Tree, check_bytes


def open_npy(files: DatasetFiles, path: str, stack: ExitStack) -> Node:
    return _NpyArray(stack.enter_context(files.open(path)), path)


def open_npz(files: DatasetFiles, path: str, stack: ExitStack) -> Node:
    archive = stack.enter_context(zipfile.ZipFile(stack.enter_context(files.open(path))))
    members = {name.removesuffix(".npy"): name for name in archive.namelist() if name.endswith(".npy")}
    return Tree.over(members, lambda name: _NpyArray(stack.enter_context(archive.open(name)), f"{name} in {path}"))


class _NpyArray:
    def __init__(self, file: IO[bytes], name: str) -> None:
        npy = np.lib.format
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        self.shape, self._is_fortran, self.dtype = read_header(file)
        if self.dtype.hasobject:
            raise Unreadable(f"{name} is a pickle, which is never loaded")
        self._file, self._name, self._start = file, name, file.tell()

    def __getitem__(self, rows: slice | tuple[()]) -> NDArray:
        if self._is_fortran or not isinstance(rows, slice):
            check_bytes(self.shape, self.dtype, self._name)
            self._file.seek(0)
            return np.lib.format.read_array(self._file, allow_pickle=False)[rows]
        wanted, row_bytes = range(self.shape[0])[rows], math.prod(self.shape[1:]) * self.dtype.itemsize
        self._file.seek(self._start + wanted.start * row_bytes)
        content = self._file.read(len(wanted) * row_bytes)
        if len(content) < len(wanted) * row_bytes:
            raise Unreadable(f"{self._name} is cut short")
        return np.frombuffer(content, self.dtype).reshape(len(wanted), *self.shape[1:])

"""HDF5. Attributes are children like any other."""

from contextlib import ExitStack

import h5py
import numpy as np

from groundmill.errors import Unreadable
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.recordings.layouts.containers.tree import Node, Tree, check_bytes

_MAX_LINKS = 16


def open_hdf5(files: DatasetFiles, path: str, stack: ExitStack) -> Node:
    return _tree(stack.enter_context(h5py.File(stack.enter_context(files.open(path)), "r")), path)


def _tree(group: h5py.Group, path: str) -> Tree:
    def child(name: str) -> Node | None:
        member = _member(group, name, path) if name and "/" not in name else None
        if isinstance(member, h5py.Group):
            return _tree(member, path)
        if not isinstance(member, h5py.Dataset) or member.shape is None:
            return np.asarray(group.attrs[name]) if name and name in group.attrs else None
        if member.is_virtual or member.external:
            raise Unreadable(f"{path} keeps {name} in other files, which are not followed")
        check_bytes(member.chunks or (), member.dtype, f"a chunk of {name} in {path}")
        return member

    return Tree(lambda: [*group, *group.attrs], child)


def _member(group: h5py.Group, name: str, path: str, links: int = _MAX_LINKS) -> object:
    """Follows soft links a step at a time, because any step could be a link to another file."""
    link = group.get(name, getlink=True)
    if isinstance(link, h5py.HardLink):
        return group[name]
    if isinstance(link, h5py.ExternalLink):
        raise Unreadable(f"{path} keeps {name} in another file, which is not followed")
    if not isinstance(link, h5py.SoftLink) or not links:
        return None
    member = group["/"] if link.path.startswith("/") else group
    for step in (step for step in link.path.split("/") if step not in ("", ".")):
        member = _member(member, step, path, links - 1) if isinstance(member, h5py.Group) else None
    return member

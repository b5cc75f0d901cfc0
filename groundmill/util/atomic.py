"""Publishing a file or a folder: it appears whole and survives a power cut, or it does not appear."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_MAX_SYNCED_ONE_BY_ONE = 1000  # each takes milliseconds, and an export can hold a million images


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yields a hidden path to write, which replaces `path` if nothing fails."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.draft")  # the lake's `gc` knows a draft by this name
    try:
        yield draft
        move_into_place(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def move_into_place(draft: Path, path: Path) -> None:
    """`draft` is a finished file or folder on the same file system. A folder never replaces one that holds files."""
    sync_tree(draft)
    draft.replace(path)
    sync(path.parent)


def sync_tree(path: Path) -> None:
    """Returns once a file, or all that is in a folder, is on the disk."""
    inside = list(path.rglob("*")) if path.is_dir() else []
    if len(inside) > _MAX_SYNCED_ONE_BY_ONE:
        os.sync()
    else:
        for each in (*inside, path):
            sync(each)


def sync(path: Path) -> None:
    """A file's content, or a folder's list of names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)

"""Saying which disk is full. Arrow, DuckDB, torch and SQLite do not."""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from groundmill.errors import GroundmillError

_SIGNS = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "database or disk is full")


class DiskFull(GroundmillError):
    """Its message names a folder."""


@contextmanager
def naming_full_disk(folders_written: Callable[[], Iterable[Path]]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, DiskFull) or not (sign := next((each for each in _SIGNS if each in str(error)), None)):
            raise
        named = getattr(error, "filename2", None) or getattr(error, "filename", None)
        folders = [Path(named).parent] if isinstance(named, str) else [*folders_written(), _temporary_folder()]
        # Drafts have been removed by now, so the full disk may have some room again.
        room = ", ".join(f"{folder} has {free_bytes / 1e6:,.0f} MB" for free_bytes, folder in _free_space(folders))
        raise DiskFull(f"A disk is full ({sign}). Free space, least first: {room}.") from error


def _temporary_folder() -> Path:
    return Path(os.environ.get("TMPDIR") or tempfile.tempdir or "/tmp")  # `gettempdir` needs room to try one


def _free_space(folders: Iterable[Path]) -> list[tuple[int, Path]]:
    """Of the first folder on each disk."""
    by_device: dict[int, tuple[int, Path]] = {}
    for folder in folders:
        with suppress(OSError):
            existing = next(each for each in (folder, *folder.parents) if each.exists())
            by_device.setdefault(existing.stat().st_dev, (shutil.disk_usage(existing).free, folder))
    return sorted(by_device.values())

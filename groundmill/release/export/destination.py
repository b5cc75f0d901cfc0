"""The folder that an export goes to: filled whole or not at all, and never at the cost of a user's file."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from groundmill.errors import BadInput
from groundmill.hashing import digest

# Hidden, so that no loader takes them for data.
MARKER_FILE = ".groundmill-export.json"
_LOCK_FILE = ".groundmill-export.lock"
_DRAFT_PREFIX = ".groundmill-draft-"


def _is_content(name: str) -> bool:
    return name not in (MARKER_FILE, _LOCK_FILE, ".DS_Store") and not name.startswith(_DRAFT_PREFIX)


def _contents(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if _is_content(path.name))


def _survey(folder: Path) -> tuple[str, int]:
    """A hash of every name and size under `folder`, and the time of the latest change to a file."""
    listing, newest_ns = "", 0
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(filter(_is_content, folders))
        stats = {name: Path(parent, name).lstat() for name in filter(_is_content, files)}
        listing = digest(listing, folders, {name: stat.st_size for name, stat in stats.items()})
        newest_ns = max([newest_ns, *(stat.st_mtime_ns for stat in stats.values())])
    return listing, newest_ns


def check_replaceable(out: Path) -> None:
    if not (nearest := next(path for path in (out, *out.parents) if path.exists())).is_dir():
        raise BadInput(f"{nearest} is a file. Give a new or empty folder as --out.")
    if not out.exists() or not _contents(out):
        return
    marker = out / MARKER_FILE
    try:
        written = json.loads(marker.read_bytes())["listing"]
    except (OSError, ValueError, KeyError, TypeError):
        raise BadInput(f"{out} is not empty, and is not an earlier export. Give a new or empty folder.") from None
    listing, newest_ns = _survey(out)
    if listing != written or newest_ns > marker.stat().st_mtime_ns:
        raise BadInput(f"Files in {out} have been added or changed since it was exported. Give a new or empty folder.")


@contextmanager
def replacing(out: Path, origin: dict[str, str]) -> Iterator[Path]:
    """Yields a draft, whose content becomes that of `out` if nothing fails.

    The draft is inside `out`, which may be a mount point or the current folder, and so cannot itself be renamed.
    """
    created = [path for path in (out, *out.parents) if not path.exists()]
    out.mkdir(parents=True, exist_ok=True)
    try:
        with _alone_in(out), tempfile.TemporaryDirectory(prefix=_DRAFT_PREFIX, dir=out) as scratch:
            draft, old = Path(scratch, "new"), Path(scratch, "old")
            draft.mkdir()
            old.mkdir()
            yield draft
            (draft / MARKER_FILE).write_text(json.dumps(origin | {"listing": _survey(draft)[0]}) + "\n")
            check_replaceable(out)  # again, since an export can take hours
            moves = [(path, old / path.name) for path in (*out.glob(MARKER_FILE), *_contents(out))]
            _move_all(moves + [(path, out / path.name) for path in (*_contents(draft), draft / MARKER_FILE)])
    except BaseException:
        with suppress(OSError):
            for path in created:
                path.rmdir()
        raise


@contextmanager
def _alone_in(out: Path) -> Iterator[None]:
    try:
        held = FileLock(out / _LOCK_FILE).acquire(timeout=0)
    except Timeout:
        raise BadInput(f"Another export is writing to {out}.") from None
    with held:
        try:
            for left_by_a_killed_export in out.glob(f"{_DRAFT_PREFIX}*"):
                shutil.rmtree(left_by_a_killed_export)
            yield
        finally:
            (out / _LOCK_FILE).unlink(missing_ok=True)


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    done = []
    try:
        for source, target in moves:
            source.rename(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.rename(source)
        raise

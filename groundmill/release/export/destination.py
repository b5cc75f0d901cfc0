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
from groundmill.util.atomic import sync, sync_tree
from groundmill.util.hashing import digest
from groundmill.util.text_files import read_json

# Hidden, so that no loader takes them for data.
MARKER_FILE = ".groundmill-export.json"
_LOCK_FILE = ".groundmill-export.lock"
_DRAFT_PREFIX = ".groundmill-draft-"
# In a draft's folder. `old` takes what the export replaces, and is renamed once it has all of that.
_NEW, _OLD, _REPLACED = "new", "old", "replaced"


def _is_content(name: str) -> bool:
    return name not in (MARKER_FILE, _LOCK_FILE, ".DS_Store") and not name.startswith((_DRAFT_PREFIX, "._"))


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
    if any(out.glob(f"{_DRAFT_PREFIX}*")):
        with _alone_in(out):
            _clear_up_killed_exports(out)
    _check_content(out)


def _check_content(out: Path) -> None:
    if not out.exists() or not _contents(out):
        return
    marker = out / MARKER_FILE
    try:
        written = read_json(marker)["listing"]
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
            draft, old = Path(scratch, _NEW), Path(scratch, _OLD)
            draft.mkdir()
            old.mkdir()
            yield draft
            (draft / MARKER_FILE).write_text(json.dumps(origin | {"listing": _survey(draft)[0]}) + "\n")
            sync_tree(draft)
            _check_content(out)  # again, since an export can take hours
            moves = [(path, old / path.name) for path in (*out.glob(MARKER_FILE), *_contents(out))]
            moves.append((old, old.with_name(_REPLACED)))
            _move_all(moves + [(path, out / path.name) for path in (*_contents(draft), draft / MARKER_FILE)])
            sync(out)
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
            yield
        finally:
            (out / _LOCK_FILE).unlink(missing_ok=True)


def _clear_up_killed_exports(out: Path) -> None:
    """One killed among its renames is undone or finished, so that `out` is one whole export, and can be checked."""
    for scratch in out.glob(f"{_DRAFT_PREFIX}*"):
        if (rest := scratch / (_NEW if (scratch / _REPLACED).is_dir() else _OLD)).is_dir():
            for path in (*_contents(rest), *rest.glob(MARKER_FILE)):
                if (out / path.name).exists():
                    raise BadInput(f"{out} has changed since an export to it was killed. Give a new or empty folder.")
                path.rename(out / path.name)
        shutil.rmtree(scratch)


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

"""`.groundmill/` in a workspace: its id, its login and its locks."""

import secrets
from pathlib import Path

from filelock import FileLock

PRIVATE_FOLDER = ".groundmill"


def private_folder(workspace_folder: Path) -> Path:
    """Git ignores it, so that a clone is another workspace and holds no secret."""
    (folder := workspace_folder / PRIVATE_FOLDER).mkdir(exist_ok=True)
    if not (ignore := folder / ".gitignore").exists():
        ignore.write_text("*\n")
    return folder


def lasting_token(workspace_folder: Path, name: str, mode: int) -> str:
    """Random, and the same from then on, even for two processes that ask at once."""
    path = private_folder(workspace_folder) / name
    with FileLock(path.with_suffix(".lock")):
        if not (path.exists() and path.stat().st_size):
            path.touch(mode)
            path.write_text(secrets.token_hex(16))
        return path.read_text()

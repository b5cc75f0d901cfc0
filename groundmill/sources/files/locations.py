"""From what a user typed to a dataset's files: in a folder, in an object store or on the Hugging Face hub."""

import re
from pathlib import Path

from groundmill.errors import BadInput
from groundmill.settings.workspace import absolute
from groundmill.sources.files.base import DatasetFiles, FolderFiles, folder_and_file
from groundmill.sources.files.object_store import STORE_PREFIXES, ObjectStoreFiles

HUB_PREFIX = "hf://datasets/"


def locate(typed: str) -> str:
    """An absolute path, or a URL."""
    path = Path(typed).expanduser()
    # `data/typo`, where `data` is a folder, is a wrong path and no reason to ask the hub.
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@.+)?", typed) and not Path(path.parts[0]).exists():
        return HUB_PREFIX + typed.rstrip("/")
    return typed.rstrip("/") if "://" in typed else str(absolute(path))


def open_files(location: str) -> DatasetFiles:
    if location.startswith(HUB_PREFIX):
        from groundmill.sources.files.hub import HubFiles  # its client is slow to import

        return HubFiles(location)
    if location.startswith(STORE_PREFIXES):
        return ObjectStoreFiles(location)
    if "://" in location:
        raise BadInput(
            f"{location} cannot be read: a dataset is a path, an s3:// or gs:// URL, or {HUB_PREFIX}OWNER/NAME."
        )
    path = Path(location)
    if not path.exists():
        raise BadInput(f"{location} does not exist.")
    if path.is_dir():
        return FolderFiles(path)
    folder, chosen = folder_and_file(path.as_posix())
    return FolderFiles(Path(folder), chosen)


def without_revision(location: str) -> str:
    return re.sub(rf"^({HUB_PREFIX}[^/]+/[^/@]+)@(refs/[^/]+/)?[^/]+", r"\1", location)

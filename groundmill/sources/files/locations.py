"""From what a user typed to a dataset's files."""

import re
from pathlib import Path

from groundmill.errors import BadInput
from groundmill.settings.workspace import absolute
from groundmill.sources.files.base import DatasetFiles, FolderFiles
from groundmill.sources.files.hub import HUB_PREFIX, HubFiles
from groundmill.sources.files.object_store import STORE_PREFIXES, ObjectStoreFiles


def locate(typed: str) -> str:
    """An absolute path, or a URL."""
    path = Path(typed).expanduser()
    # `data/typo`, where `data` is a folder, is a wrong path and no reason to ask the hub.
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", typed) and not path.parent.exists():
        return HUB_PREFIX + typed
    return typed.rstrip("/") if "://" in typed else str(absolute(path))


def open_files(location: str) -> DatasetFiles:
    if location.startswith(HUB_PREFIX):
        return HubFiles(location.removeprefix(HUB_PREFIX))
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
    # COCO and its kin keep annotations/ beside the folders of images.
    folder = path.parent.parent if path.parent.name.lower() == "annotations" else path.parent
    return FolderFiles(folder, path.relative_to(folder).as_posix())

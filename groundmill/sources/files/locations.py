"""From what a user typed to a dataset's files: in a folder, in an object store or on the Hugging Face hub."""

import re
from collections.abc import Iterable
from pathlib import Path

from groundmill.errors import BadInput, GroundmillError
from groundmill.settings.workspace import absolute
from groundmill.sources.files.base import DatasetFiles, FolderFiles
from groundmill.sources.files.object_store import STORE_PREFIXES, ObjectStoreFiles

HUB_PREFIX = "hf://datasets/"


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


class HubFiles(DatasetFiles):
    """One commit of a hub dataset. A file is downloaded when it is first read, so a few episodes cost little."""

    def __init__(self, repo_id: str) -> None:
        from huggingface_hub import HfApi

        self.location = HUB_PREFIX + repo_id
        self._repo_id = repo_id
        try:
            self._commit = HfApi().dataset_info(repo_id).sha
            self._paths = frozenset(HfApi().list_repo_files(repo_id, repo_type="dataset", revision=self._commit))
        except Exception as error:  # the hub client lets its HTTP library's errors through, besides its own
            raise BadInput(
                f"{repo_id} is neither a folder nor a hub dataset that can be reached ({str(error).splitlines()[0]})."
            ) from error

    def _walk(self) -> Iterable[str]:
        return self._paths

    def _is_file(self, relative: str) -> bool:
        return relative in self._paths

    def _fetch(self, relative: str) -> Path:
        from huggingface_hub import hf_hub_download

        try:
            return Path(hf_hub_download(self._repo_id, relative, repo_type="dataset", revision=self._commit))
        except Exception as error:  # an outage must fail the run, and not be recorded against the episode
            raise GroundmillError(f"{relative} of {self._repo_id} could not be downloaded: {error}") from error

"""A dataset on the Hugging Face hub: `hf://datasets/OWNER/NAME[@REVISION][/FOLDER]`."""

import functools
import posixpath
from pathlib import Path
from typing import BinaryIO

import huggingface_hub as hub
from huggingface_hub import constants, errors
from huggingface_hub.file_download import repo_folder_name
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_backoff, parse_hf_uri

from groundmill.errors import BadInput, GroundmillError
from groundmill.sources.files.base import folder_and_file
from groundmill.sources.files.remote import RemoteFiles
from groundmill.util.hashing import digest

_SIGN_IN = "If it is gated or private, ask for access on its page, then set HF_TOKEN or run `hf auth login`."


class HubFiles(RemoteFiles):
    """The commit that the revision named when it was listed. A file's version is its content's id, in any commit."""

    def __init__(self, url: str) -> None:
        try:
            address = parse_hf_uri(url)
        except ValueError as error:
            raise BadInput(f"{url} is not hf://datasets/OWNER/NAME[@REVISION][/FOLDER].") from error
        self._repo_id, self._folder = address.id, address.path_in_repo
        repository = url.rstrip("/").removesuffix(self._folder).rstrip("/")
        try:
            about = hub.HfApi().dataset_info(self._repo_id, revision=address.revision, expand=["sha", "cardData"])
            self._commit = about.sha
            listed = _listing(self._repo_id, self._commit, self._folder)
            if self._folder and not listed:  # it may be a file
                self._folder, self.chosen = folder_and_file(self._folder)
                listed = _listing(self._repo_id, self._commit, self._folder)
        except errors.RevisionNotFoundError as error:
            raise BadInput(f"The hub dataset {self._repo_id} has no revision {address.revision!r}.") from error
        except Exception as error:  # the hub client lets its HTTP library's errors through, besides its own
            raise BadInput(
                f"{self._repo_id} is neither a folder nor a hub dataset that can be reached: {_cause(error)}"
            ) from error
        if self.chosen and self.chosen not in listed:
            raise BadInput(f"{repository} has no folder or file {address.path_in_repo!r}.")
        self.location = f"{repository}/{self._folder}".rstrip("/")
        self.repository_card = about.card_data.to_dict() if about.card_data else {}
        self._blob_ids = {path: blob_id for path, (_, blob_id) in listed.items()}
        self._stats = {path: (size, int(digest(blob_id)[:15], 16)) for path, (size, blob_id) in listed.items()}

    def _open(self, relative: str) -> BinaryIO:
        """A file that the hub's own cache has, as LeRobot leaves it there, is not fetched again."""
        folder = repo_folder_name(repo_id=self._repo_id, repo_type="dataset")
        blob = Path(constants.HF_HUB_CACHE, folder, "blobs", Path(self._blob_ids[relative]).name)
        remote = super()._open(relative)
        return blob.open("rb") if blob.is_file() and blob.stat().st_size == self._stats[relative][0] else remote

    def _check_access(self, relative: str) -> None:
        try:
            hub.get_hf_file_metadata(self._url(relative), retry_on_errors=True)
        except Exception as error:
            raise BadInput(f"{self.location} is listed, but its files cannot be read: {_cause(error)}") from error

    def _download(self, relative: str, start: int, stop: int) -> bytes:
        headers = build_hf_headers() | {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
        try:
            reply = http_backoff("GET", self._url(relative), headers=headers, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT)
            hf_raise_for_status(reply)
        except Exception as error:
            raise GroundmillError(_cause(error)) from error
        return reply.content

    def _fetch(self, relative: str) -> Path:
        path = posixpath.join(self._folder, relative)
        try:
            return Path(hub.hf_hub_download(self._repo_id, path, repo_type="dataset", revision=self._commit))
        except Exception as error:  # an outage must fail the run, and not be recorded against the episode
            raise GroundmillError(f"{self.location}/{relative} could not be downloaded: {_cause(error)}") from error

    def _url(self, relative: str) -> str:
        path = posixpath.join(self._folder, relative)
        return hub.hf_hub_url(self._repo_id, path, repo_type="dataset", revision=self._commit)


@functools.lru_cache(maxsize=4)
def _listing(repo_id: str, commit: str, folder: str) -> dict[str, tuple[int, str]]:
    """Each file's size and content id. Cached, since a run opens a dataset several times and a commit never changes."""
    prefix = posixpath.join(folder, "")
    entries = hub.HfApi().list_repo_tree(repo_id, folder, recursive=True, revision=commit, repo_type="dataset")
    try:
        return {
            each.path.removeprefix(prefix): (each.size, each.lfs.sha256 if each.lfs else each.blob_id)
            for each in entries
            if isinstance(each, hub.RepoFile) and each.path.startswith(prefix)
        }
    except errors.EntryNotFoundError:
        return {}


def _cause(error: Exception) -> str:
    if isinstance(error, errors.HfHubHTTPError) and error.response.status_code in (401, 403, 404):
        return f"the hub answers HTTP {error.response.status_code}. {_SIGN_IN}"
    return f"{str(error).partition(chr(10))[0].rstrip('.') or type(error).__name__}."

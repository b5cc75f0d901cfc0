"""A dataset on the Hugging Face hub."""

from collections.abc import Iterable
from pathlib import Path

from groundmill.errors import BadInput, GroundmillError
from groundmill.sources.files.base import DatasetFiles

HUB_PREFIX = "hf://datasets/"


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

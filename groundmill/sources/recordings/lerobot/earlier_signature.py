"""The signature that lakes hold from before LeRobot's metadata was checked against the files.

An episode that is still read the same way keeps its fingerprint, so that an upgrade does not fetch a remote dataset.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.recordings.lerobot.metadata import EpisodeEntry, LeRobotInfo
from groundmill.util.hashing import digest


class EarlierSignatures:
    def __init__(
        self, files: DatasetFiles, info: LeRobotInfo, entries: Iterable[EpisodeEntry], *texts: Mapping[int, str]
    ) -> None:
        self._files = files
        self.cameras = [key for key in info.columns("video", "image") if "depth" not in key.lower()]
        self._episodes_in = Counter(video.path for entry in entries for video in entry.videos.values())
        without_flag = {"features": {"__all__": {"is_depth_map"}}}
        self._metadata_hash = digest(info.model_dump(mode="json", exclude=without_flag), *texts)

    def of(self, entry: EpisodeEntry) -> str:
        fields = ", ".join(f"{name}={getattr(entry, name)!r}" for name in ("index", "tasks", "data_path", "videos"))
        paths = [entry.data_path, *(video.path for video in entry.videos.values())]
        stats = [(self._episodes_in[path] > 1, self._files.stat(path)) for path in paths]
        return digest(self._metadata_hash, f"EpisodeEntry({fields})", stats)

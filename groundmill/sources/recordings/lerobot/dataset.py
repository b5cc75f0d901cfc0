"""A LeRobot dataset's episodes: their rows and their images."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from groundmill.errors import BadInput, Unreadable
from groundmill.records.recording import Images
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import RawEpisode, RecordingReader
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.images import decode_each, decode_picture
from groundmill.sources.files.rows import ParquetFile
from groundmill.sources.files.video import VideoStretch
from groundmill.sources.recordings.lerobot import metadata
from groundmill.sources.recordings.signals import as_signal, check_length
from groundmill.util.hashing import digest, sha256_bytes

_INDEX_COLUMNS = ("timestamp", "frame_index", "episode_index", "task_index", "subtask_index")
_DROID_COLUMN = "observation.state.cartesian_position"  # x, y, z, then roll, pitch, yaw about fixed axes
_QUATERNION_ENDINGS = ("x", "y", "z", "qx", "qy", "qz", "qw")


def _read_columns(files: DatasetFiles, path: str, columns: Sequence[str], episode_index: int | None = None) -> pa.Table:
    """Whichever of `columns` the file has. Given an episode, only the row groups that hold some of it."""
    with files.open(path) as file:
        table = ParquetFile(file)
        groups = list(range(table.num_row_groups))
        if episode_index is not None:
            indices = (table.read_row_group(group, ["episode_index"])["episode_index"].to_numpy() for group in groups)
            groups = [group for group, held in enumerate(indices) if episode_index in held]
        return table.read_row_groups(groups, [name for name in columns if name in table.schema_arrow.names])


@functools.lru_cache(maxsize=2)
def _read_signals_file(files: DatasetFiles, path: str, stat: object, columns: tuple[str, ...]) -> pa.Table:
    """Cached, because a v3.0 file holds hundreds of episodes. With `stat`, a changed file is read again."""
    return _read_columns(files, path, columns)


def _numbers(rows: pa.Table, column: str) -> NDArray[np.float64]:
    cells = rows[column].to_pylist()
    width = next((np.size(cell) for cell in cells if cell is not None), 1)
    try:
        matrix = np.array([np.full(width, np.nan) if cell is None else np.ravel(cell) for cell in cells], np.float64)
    except (ValueError, TypeError) as error:
        raise Unreadable(f"its column {column} is not a table of numbers") from error
    return as_signal(matrix, len(rows), column)


class LeRobotDataset(RecordingReader):
    def __init__(self, files: DatasetFiles, settings: DatasetSettings) -> None:
        super().__init__(files, settings)
        self._info = metadata.read_info(files)
        self._tasks = metadata.read_texts(files, "task")
        self._subtasks = metadata.read_texts(files, "subtask")
        self._entries = metadata.read_episodes(files, self._info)
        videos = (video.path for entry in self._entries.values() for video in entry.videos.values())
        self._shared_videos = {path for path, episodes in Counter(videos).items() if episodes > 1}
        self._metadata_hash = digest(self._info.model_dump(mode="json"), self._tasks, self._subtasks)
        self.format = f"lerobot-{self._info.codebase_version}"
        self.robot = self._info.robot_type or ""
        self.value_names = metadata.read_value_names(files, self._info)

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        if files.chosen is None and files.exists(metadata.INFO_FILE):
            return True
        if inside := files.glob(f"*/{metadata.INFO_FILE}"):  # or they would pass for one folder of videos
            first = f"{files.location}/{inside[0].partition('/')[0]}"
            raise BadInput(f"{files.location} is a folder of datasets: add each by itself, as in {first}.")
        return False

    def episodes(self) -> list[str]:
        return list(self._entries)

    def is_present(self, episode: str) -> bool:
        return self.files.exists(self._entries[episode].data_path)

    def signature(self, episode: str) -> str:
        entry = self._entries[episode]
        paths = [entry.data_path, *(video.path for video in entry.videos.values())]
        return digest(self._metadata_hash, repr(entry), [(p in self._shared_videos, self.files.stat(p)) for p in paths])

    def fingerprint(self, episode: str) -> str:
        raw = self.read(episode)
        arrays = {**raw.signals, "timestamp": raw.timestamps_s}
        cameras = {camera: self._camera_hash(episode, camera) for camera in self._info.cameras}
        hashes = {column: sha256_bytes(values.tobytes()) for column, values in arrays.items()}
        return digest(raw.fps, raw.instructions, raw.subtask_starts, hashes, cameras)

    def read(self, episode: str) -> RawEpisode:
        rows = self._rows(episode)
        paths = {camera: self.picture_path(episode, camera, 0) for camera in self._info.cameras}
        missing = {camera: f"{path} is missing" for camera, path in paths.items() if not self.files.exists(path)}
        signals = {column: _numbers(rows, column) for column in self.value_names if column in rows.column_names}
        segments = self._info.instruction_segments.get(episode, [])
        return RawEpisode(
            timestamps_s=self._timestamps_s(rows),
            fps=self._info.fps,
            cameras=[camera for camera in paths if camera not in missing],
            missing_cameras=missing,
            signals=signals,
            instructions=self._instructions(episode, rows, segments),
            subtask_starts=[segment.start_frame_index for segment in segments],
            poses=end_effector_poses(signals, self.value_names),
        )

    def picture_path(self, episode: str, camera: str, frame_index: int) -> str:
        entry = self._entries[episode]
        return entry.videos[camera].path if camera in entry.videos else entry.data_path

    def pictures(self, episode: str, camera: str, frame_indices: Sequence[int]) -> Images:
        if camera in self._entries[episode].videos:
            return self._video(episode, camera).pictures(frame_indices, self._timestamps_s(self._rows(episode)))
        cells = self._image_cells(episode, camera)
        return decode_each(frame_indices, lambda i: decode_picture(self._cell_bytes(cells[i]), f"{camera} frame {i}"))

    def _rows(self, episode: str, image_column: str | None = None) -> pa.Table:
        entry = self._entries[episode]
        path, shared_file = entry.data_path, self._info.codebase_version == "v3.0"
        if not self.files.exists(path):
            raise Unreadable(f"listed but absent: {path} is missing")
        try:
            if image_column:
                episode_index = entry.index if shared_file else None
                rows = _read_columns(self.files, path, [*_INDEX_COLUMNS, image_column], episode_index)
            else:
                rows = _read_signals_file(self.files, path, self.files.stat(path), (*_INDEX_COLUMNS, *self.value_names))
            if shared_file:
                rows = rows.filter(pc.field("episode_index") == entry.index)
            if "frame_index" in rows.column_names:
                rows = rows.sort_by("frame_index")
        except (OSError, pa.ArrowException) as error:
            raise Unreadable(f"{path} is not whole Parquet: {str(error).split(': ')[-1]}") from error
        if not len(rows):
            raise Unreadable(f"listed but absent: {path} has no rows for it")
        check_length(len(rows))
        return rows

    def _timestamps_s(self, rows: pa.Table) -> NDArray[np.float64]:
        if "timestamp" in rows.column_names:
            return _numbers(rows, "timestamp")[:, 0]
        return np.arange(len(rows)) / self._info.fps

    def _instructions(self, episode: str, rows: pa.Table, segments: Sequence[metadata.SubtaskSpan]) -> list[str]:
        """The finest that the dataset has: a segment's, a subtask's, the frame's task, or the episode's."""
        texts = [next(iter(self._entries[episode].tasks), "")] * len(rows)
        for column, table in (("task_index", self._tasks), ("subtask_index", self._subtasks)):
            if column in rows.column_names:
                indices = _numbers(rows, column)[:, 0]
                texts = [table.get(int(index)) or text for index, text in zip(indices, texts, strict=True)]
        for segment in segments:
            for index in range(len(rows))[segment.start_frame_index : segment.end_frame_index]:
                texts[index] = segment.instruction or texts[index]
        return texts

    def _video(self, episode: str, camera: str) -> VideoStretch:
        video = self._entries[episode].videos[camera]
        if video.from_s is None and video.path in self._shared_videos:
            raise Unreadable(
                f"{video.path} holds several episodes, and the metadata does not say where this one starts"
            )
        return VideoStretch(self.files, video.path, self._info.fps, video.from_s or 0.0, video.to_s)

    def _camera_hash(self, episode: str, camera: str) -> str | None:
        try:
            if camera in self._entries[episode].videos:
                return self._video(episode, camera).content_hash()
            return digest([sha256_bytes(self._cell_bytes(cell)) for cell in self._image_cells(episode, camera)])
        except Unreadable:  # the keyframes stage records why
            return None

    def _image_cells(self, episode: str, camera: str) -> pa.ChunkedArray:
        rows = self._rows(episode, image_column=camera)
        if camera not in rows.column_names:
            raise Unreadable(f"{self._entries[episode].data_path} has no column {camera}")
        return rows[camera]

    def _cell_bytes(self, stored: pa.Scalar) -> bytes:
        """A cell holds the encoded image, or the path of its file. Empty where there is neither."""
        if not isinstance(cell := stored.as_py(), dict):
            return cell if isinstance(cell, bytes) else b""
        if not cell.get("bytes") and cell.get("path") and self.files.exists(cell["path"]):
            return self.files.read(cell["path"])
        return cell.get("bytes") or b""


def end_effector_poses(signals: Mapping[str, NDArray], value_names: Mapping[str, Sequence[str]]) -> dict[str, NDArray]:
    """By arm: x, y, z and a quaternion xyzw. Columns of an unknown convention are left out, and not guessed at."""
    if (droid := signals.get(_DROID_COLUMN)) is not None and droid.shape[1] == 6:
        return {"arm": np.hstack([droid[:, :3], Rotation.from_euler("xyz", droid[:, 3:]).as_quat()])}
    state, names = signals.get("observation.state"), list(value_names.get("observation.state", ()))
    if state is None or state.shape[1] != len(names):
        return {}
    if "state/end/position[5]" in names and "state/end/orientation[7]" in names:  # AgiBot: left, then right
        position, orientation = names.index("state/end/position[0]"), names.index("state/end/orientation[0]")
        return {
            arm: np.hstack([state[:, position + 3 * n :][:, :3], state[:, orientation + 4 * n :][:, :4]])
            for n, arm in enumerate(("left", "right"))
        }
    # Values such as left_ee_x ... left_ee_qw say their own convention.
    prefixes = [name.removesuffix("qw") for name in names if name.endswith("qw")]
    return {
        prefix.strip("._ ") or "arm": state[:, [names.index(prefix + ending) for ending in _QUATERNION_ENDINGS]]
        for prefix in prefixes
        if all(prefix + ending in names for ending in _QUATERNION_ENDINGS)
    }

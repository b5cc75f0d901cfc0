"""A LeRobot dataset's episodes: their rows and their images."""

import functools
import json
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from groundmill.errors import BadInput, Unreadable
from groundmill.records.recording import Images
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import Assumption, RawEpisode, RecordingReader
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.images import decode_each, decode_picture
from groundmill.sources.files.video import VideoStretch
from groundmill.sources.recordings.lerobot import metadata
from groundmill.sources.recordings.lerobot.earlier_signature import EarlierSignatures
from groundmill.sources.recordings.lerobot.rows import AnothersRows, DataFiles
from groundmill.sources.recordings.lerobot.videos import SLACK_FRAMES, CameraFiles, VideoPlace, rate_and_duration_s
from groundmill.sources.recordings.signals import as_signal, clean_instruction
from groundmill.util.hashing import digest, sha256_bytes

_FLOAT32_ERROR_S = 1e-4  # what LeRobot allows between two timestamps of one instant
_DROID_COLUMN = "observation.state.cartesian_position"  # x, y, z, then roll, pitch, yaw about fixed axes
_QUATERNION_ENDINGS = ("x", "y", "z", "qx", "qy", "qz", "qw")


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
        # Depth that is stored as an image has no stated scale, and is no camera to detect objects in.
        images = self._info.columns("video", "image")
        self._cameras = [key for key in images if key in (settings.cameras or ()) or not self._info.is_depth(key)]
        self.assumptions = [self._as_depth(key) for key in images if key not in self._cameras]
        self._entries = metadata.read_episodes(files, self._info, self._cameras)
        self._data = DataFiles(files, self._info)
        self._shared_videos = {
            camera: CameraFiles(files, self._info, camera, self._entries.values())
            for camera in self._info.columns("video")
            if camera in self._cameras and self._entries and self._shares_files(camera)
        }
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
        entry = self._entries[episode]
        return self.files.exists(entry.data_path) or self._data.paths(entry) != [entry.data_path]

    def signature(self, episode: str) -> str:
        entry = self._entries[episode]
        places = [self._place(episode, camera, thorough=False) for camera in entry.videos]
        paths = [*self._data.paths(entry), *(place.video.path for place in places)]
        return digest(self._metadata_hash, repr(entry), repr(places), [self.files.stat(path) for path in paths])

    def earlier_signature(self, episode: str) -> str | None:
        entry = self._entries[episode]
        try:
            is_read_alike = (
                self._cameras == self._earlier.cameras
                and self._data.is_as_named(entry)
                and not self._data.subtasks(entry)
                and all(self._place(episode, camera) == VideoPlace(video) for camera, video in entry.videos.items())
            )
        except Unreadable:
            return None
        return self._earlier.of(entry) if is_read_alike else None

    @functools.cached_property
    def _earlier(self) -> EarlierSignatures:
        return EarlierSignatures(self.files, self._info, self._entries.values(), self._tasks, self._subtasks)

    def fingerprint(self, episode: str) -> str:
        raw = self.read(episode)
        arrays = {**raw.signals, "timestamp": raw.timestamps_s}
        cameras = {camera: self._camera_hash(episode, camera) for camera in self._cameras}
        hashes = {column: sha256_bytes(values.tobytes()) for column, values in arrays.items()}
        return digest(raw.fps, raw.instructions, raw.subtask_starts, hashes, cameras)

    def read(self, episode: str) -> RawEpisode:
        entry, rows = self._entries[episode], self._rows(episode)
        places = {camera: self._place(episode, camera, thorough=not self.files.is_remote) for camera in entry.videos}
        missing = {
            camera: place.problem or f"{place.video.path} is missing"
            for camera, place in places.items()
            if place.problem or not self.files.exists(place.video.path)
        }
        signals = {column: _numbers(rows, column) for column in self.value_names if column in rows.column_names}
        segments = self._info.instruction_segments.get(episode, [])
        return RawEpisode(
            timestamps_s=self._timestamps_s(rows),
            fps=self._info.fps,
            cameras=[camera for camera in self._cameras if camera not in missing],
            missing_cameras=missing,
            signals=signals,
            instructions=self._instructions(episode, rows, segments),
            subtask_starts=[segment.start_frame_index for segment in segments],
            poses=end_effector_poses(signals, self.value_names),
            notes=[*self._notes(episode, len(rows)), *(place.note for place in places.values() if place.note)],
        )

    def disowns(self, episode: str, camera: str) -> bool:
        if camera not in self._cameras:
            return camera in self._info.features  # it is depth
        try:
            self._rows(episode)
        except Unreadable as error:
            return isinstance(error, AnothersRows)
        return camera in self._entries[episode].videos and self._place(episode, camera).may_be_anothers

    def stated_frame_indices(self, episode: str) -> Sequence[int]:
        """Each row's `frame_index`."""
        rows = self._rows(episode)
        return rows["frame_index"].to_pylist() if "frame_index" in rows.column_names else range(len(rows))

    def is_where_listed(self, episode: str, camera: str) -> bool:
        """Whether LeRobot, which believes the metadata and each row's `episode_index`, finds the same images."""
        entry, rows = self._entries[episode], self._rows(episode)
        if "episode_index" in rows.column_names and rows["episode_index"][0].as_py() != entry.index:
            return False
        if not (listed := entry.videos.get(camera)):
            return True
        found = self._place(episode, camera).video
        return found.path == listed.path and abs((found.from_s or 0) - (listed.from_s or 0)) < 0.5 / self._info.fps

    def video_times_s(self, episode: str, camera: str, rows: Sequence[int]) -> list[tuple[float | None, bool]]:
        """When each row's image is in the episode's video, and whether its timestamp, which LeRobot seeks, says so."""
        if camera not in self._entries[episode].videos:
            return [(None, True)] * len(rows)
        stated_s, half_frame_s = self._timestamps_s(self._rows(episode)), 0.5 / self._info.fps
        is_regular = np.abs(stated_s - np.arange(len(stated_s)) / self._info.fps).max() < half_frame_s
        if self.files.is_remote and is_regular:  # not worth downloading every video for
            return [(float(stated_s[row]), True) for row in rows]
        video = self._video(episode, camera)
        shown = ((video.shown_at_s(row, stated_s), float(stated_s[row])) for row in rows)
        return [(at_s, at_s is not None and abs(at_s - own_s) <= half_frame_s) for at_s, own_s in shown]

    def picture_path(self, episode: str, camera: str, frame_index: int) -> str:
        entry = self._entries[episode]
        return self._place(episode, camera).video.path if camera in entry.videos else self._data.paths(entry)[0]

    def pictures(self, episode: str, camera: str, frame_indices: Sequence[int]) -> Images:
        if camera in self._entries[episode].videos:
            return self._video(episode, camera).pictures(frame_indices, self._timestamps_s(self._rows(episode)))
        cells = self._image_cells(episode, camera)
        return decode_each(frame_indices, lambda i: decode_picture(self._cell_bytes(cells[i]), f"{camera} frame {i}"))

    def _as_depth(self, key: str) -> Assumption:
        basis = "`is_depth_map` says so" if self._info.features[key].is_depth_map else "by its name"
        return Assumption(key, "is depth, and is left out", basis, f"cameras: {json.dumps([*self._cameras, key])}")

    def _shares_files(self, camera: str) -> bool:
        paths = {entry.videos[camera].path for entry in self._entries.values()}
        return self._info.codebase_version == "v3.0" or len(paths) < len(self._entries)

    def _rows(self, episode: str) -> pa.Table:
        return self._data.rows(self._entries[episode], list(self.value_names))

    def _place(self, episode: str, camera: str, *, thorough: bool = True) -> VideoPlace:
        entry = self._entries[episode]
        video = entry.videos[camera]
        if entry.is_ambiguous:
            return VideoPlace(video, "the metadata lists it twice, with different stretches of video", True)
        shared = self._shared_videos.get(camera)
        return shared.place(entry.index, video, thorough=thorough) if shared else VideoPlace(video)

    def _notes(self, episode: str, length: int) -> Iterator[str]:
        entry = self._entries[episode]
        if (paths := self._data.paths(entry)) != [entry.data_path]:
            yield f"The metadata names {entry.data_path}, and its rows are in {' and '.join(paths)}."
        if entry.length not in (None, length):
            yield f"It is listed with {entry.length:,} frames, and has {length:,} rows."
        for path in (video.path for camera, video in entry.videos.items() if camera not in self._shared_videos):
            if not self.files.is_remote and (header := rate_and_duration_s(self.files, path, self.files.stat(path))):
                rate, duration_s = header
                if all(abs(duration_s * each - length) > SLACK_FRAMES for each in (rate, self._info.fps)):
                    yield f"{path} has {duration_s * rate:,.0f} frames for {length:,} rows, which are matched by time."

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
        if subtasks := self._data.subtasks(self._entries[episode]):  # each holds until the next starts
            started = np.searchsorted(list(subtasks), self._timestamps_s(rows) + _FLOAT32_ERROR_S, side="right")
            wordings = ["", *map(clean_instruction, subtasks.values())]
            texts = [wordings[count] or text for count, text in zip(started, texts, strict=True)]
        for segment in segments:
            for index in range(len(rows))[segment.start_frame_index : segment.end_frame_index]:
                texts[index] = segment.instruction or texts[index]
        return texts

    def _video(self, episode: str, camera: str) -> VideoStretch:
        place = self._place(episode, camera)
        if place.problem:
            raise Unreadable(place.problem)
        video = place.video
        return VideoStretch(self.files, video.path, self._info.fps, video.from_s or 0.0, video.to_s)

    def _camera_hash(self, episode: str, camera: str) -> str | None:
        try:
            if camera in self._entries[episode].videos:
                return self._video(episode, camera).content_hash()
            return digest([sha256_bytes(self._cell_bytes(cell)) for cell in self._image_cells(episode, camera)])
        except Unreadable:  # the keyframes stage records why
            return None

    def _image_cells(self, episode: str, camera: str) -> pa.ChunkedArray:
        rows = self._data.rows(self._entries[episode], [camera], are_images=True)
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

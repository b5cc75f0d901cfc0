"""An RLDS dataset's episodes, one to a record."""

import bisect
import functools
import itertools
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from groundmill.errors import BadInput
from groundmill.records.recording import CameraGeometry, Images
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import RawEpisode, RecordingReader
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.images import decode_each
from groundmill.sources.presets import GeometryColumns, PoseColumn, find_preset
from groundmill.sources.recordings.rlds import metadata
from groundmill.sources.recordings.rlds.episode import EpisodeRecord
from groundmill.sources.recordings.rlds.metadata import Feature
from groundmill.sources.recordings.rlds.tfrecord import read_record, skim_record
from groundmill.sources.recordings.signals import as_signal, clean_instruction
from groundmill.util.hashing import digest

ASSUMED_FPS = 10.0  # RLDS stores no rate, and this is the commonest in Open X-Embodiment
_INSTRUCTION_WORDS = ("language_instruction", "instruction", "task_description", "language")
_OTHER_ROLE_WORDS = re.compile(r"depth|mask|segmentation|(?<![a-z])(seg|flow|goal)(?![a-z])")


@functools.lru_cache(maxsize=1)
def _load(files: DatasetFiles, path: str, position: int, stat: object) -> EpisodeRecord:
    """Cached, because signals and every camera come from one record. With `stat`, a changed file is read again."""
    return EpisodeRecord(read_record(files, path, position), f"record {position} of {path}")


class RldsDataset(RecordingReader):
    format = "rlds"

    def __init__(self, files: DatasetFiles, settings: DatasetSettings) -> None:
        super().__init__(files, settings)
        folders = metadata.version_folders(files) or [""]
        versions = {folder: metadata.read_info(files, folder) for folder in folders}
        if len({info.name for info in versions.values()}) > 1:
            first = f"{files.location}/{folders[0]}"
            raise BadInput(f"{files.location} is a folder of datasets: add each by itself, as in {first}.")
        readable = [folder for folder, info in versions.items() if info.file_format == "tfrecord"]
        self._folder = (readable or folders)[-1]
        self._info = versions[self._folder]
        if not readable:
            path = posixpath.join(files.location, self._folder, metadata.INFO_FILE)
            raise BadInput(f"{path}: its shards are {self._info.file_format}, and only tfrecord is read.")
        self._features = metadata.read_features(files, self._folder)
        self._cameras = {each.name.removeprefix("observation/"): each for each in self._having("camera")}
        self._splits = {split.name: split for split in self._info.splits}
        self._shard_starts = {name: [0, *itertools.accumulate(s.shard_lengths)] for name, s in self._splits.items()}
        self.family = self._info.name
        self._preset = preset = find_preset(settings.preset, self.family, "", ())
        self._fps = (preset and preset.fps) or ASSUMED_FPS
        facts = preset and preset.model_dump(mode="json", include={"poses", "geometry"})
        self._meaning = digest([repr(feature) for feature in self._features.values()], self._fps, facts)
        if changed := sorted(set(self._cameras) ^ set(self._cameras_by_name())):
            self._meaning = digest(self._meaning, changed)
        self.notes = list(self._notes(folders))

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        return bool(metadata.version_folders(files))

    def episodes(self) -> list[str]:
        """Where the user named a shard, only those in it."""
        is_shard = ".tfrecord" in (self.files.chosen or "")
        return [
            f"{name}/{number}"
            for name, starts in self._shard_starts.items()
            for shard, span in enumerate(itertools.pairwise(starts))
            if not is_shard or self._info.shard_name(self._splits[name], shard) == self.files.chosen
            for number in range(*span)
        ]

    def is_present(self, episode: str) -> bool:
        return self.files.exists(self._locate(episode)[0])

    def signature(self, episode: str) -> str:
        path, position = self._locate(episode)
        return digest(self._meaning, path, position, self.files.stat(path))

    def fingerprint(self, episode: str) -> str:
        return digest(self._meaning, self._record(episode).sha256)

    def read(self, episode: str) -> RawEpisode:
        return self._episode_in(self._record(episode))

    def glance(self, episode: str) -> RawEpisode:
        path, position = self._locate(episode)
        kept = {each.key for each in self._features.values() if each.role in ("signal", "text")}
        payload, skipped = skim_record(self.files, path, position, kept)
        record = EpisodeRecord(payload, f"record {position} of {path}")
        unseen = [camera for camera, each in self._cameras.items() if each.key in skipped]
        if not record.length(list(self._features.values())) or any(self._is_flagged(record, each) for each in unseen):
            return self.read(episode)
        return self._episode_in(record, unseen)

    def _episode_in(self, record: EpisodeRecord, known_cameras: Sequence[str] = ()) -> RawEpisode:
        length = record.length(list(self._features.values()))
        signals = {each.name: record.numbers(each) for each in self._having("signal") if not record.is_empty(each)}
        texts = {each.name: record.texts(each) for each in self._having("text")}
        doubted = [camera for camera in self._cameras if camera not in known_cameras]
        absent = {camera: why for camera in doubted if (why := self._why_absent(record, camera))}
        known = self._preset.poses if self._preset else {}
        poses = {arm: _poses(signals, place) for arm, place in known.items()}
        return RawEpisode(
            timestamps_s=np.arange(length) / self._fps,
            fps=self._fps,
            cameras=[camera for camera in self._cameras if camera not in absent],
            missing_cameras=absent,
            signals=signals,
            instructions=_instructions(texts),
            texts=texts,
            poses={arm: values for arm, values in poses.items() if values is not None},
            is_fps_guessed=not (self._preset and self._preset.fps),
        )

    def picture_path(self, episode: str, camera: str, frame_index: int) -> str:
        return self._locate(episode)[0]

    def pictures(self, episode: str, camera: str, frame_indices: Sequence[int]) -> Images:
        return decode_each(frame_indices, functools.partial(self._record(episode).image, self._cameras[camera]))

    def geometry(self, episode: str, camera: str, frame_index: int) -> CameraGeometry:
        columns = (self._preset.geometry if self._preset else {}).get(camera, GeometryColumns())

        def stored(column: str | None, shape: tuple[int, ...]) -> NDArray[np.float64] | None:
            feature = self._features.get(column or "")
            if feature is None or feature.shape not in (shape, (*shape, 1)):
                return None
            return self._record(episode).array(feature, frame_index).reshape(shape).astype(np.float64)

        depth_m = None
        if columns.depth and (depth := stored(columns.depth.column, self._cameras[camera].shape[:2])) is not None:
            depth_m = depth / columns.depth.units_per_m
        return CameraGeometry(depth_m, stored(columns.intrinsics, (3, 3)), stored(columns.world_to_camera, (4, 4)))

    def _having(self, role: str) -> list[Feature]:
        return [feature for feature in self._features.values() if feature.role == role]

    def _cameras_by_name(self) -> Iterator[str]:
        """As stored fingerprints take them to be. Where the arrays say otherwise, an episode is annotated again."""
        for each in self._features.values():
            if each.holds_images and each.dtype == "uint8" and not _OTHER_ROLE_WORDS.search(each.name.lower()):
                yield each.name.removeprefix("observation/")

    def _locate(self, episode: str) -> tuple[str, int]:
        """The shard's path, and the record's position in it."""
        split, _, number = episode.rpartition("/")
        starts = self._shard_starts[split]
        shard = bisect.bisect_right(starts, int(number)) - 1
        name = self._info.shard_name(self._splits[split], shard)
        return posixpath.join(self._folder, name), int(number) - starts[shard]

    def _record(self, episode: str) -> EpisodeRecord:
        path, position = self._locate(episode)
        return _load(self.files, path, position, self.files.stat(path))

    def _why_absent(self, record: EpisodeRecord, camera: str) -> str | None:
        feature = self._cameras[camera]
        if record.is_empty(feature):
            return f"{record.name} has no images for {camera}"
        # The flag alone is not enough: copies of Bridge have it false for cameras that are there.
        if self._is_flagged(record, camera) and record.is_frozen(feature):
            return f"{camera} is only padding: has_{camera} is false"
        return None

    def _is_flagged(self, record: EpisodeRecord, camera: str) -> bool:
        """As absent, by the record itself."""
        flag = self._features.get(f"episode_metadata/has_{camera}")
        return flag is not None and not record.numbers(flag).any()

    def _notes(self, folders: Sequence[str]) -> Iterator[str]:
        preset = self._preset
        if len(folders) > 1:
            newer = "" if self._folder == folders[-1] else " The newer ones are not stored as tfrecord."
            yield f"Of {len(folders)} versions, {self._folder} is read.{newer}"
        if not self.settings.fps and not (preset and preset.fps):
            yield f"RLDS stores no frame rate, so {ASSUMED_FPS:g} a second is assumed. Set `fps` if that is wrong."
        if preset and preset.bgr_cameras and self.settings.bgr_cameras is None:
            yield (
                f"Red and blue are swapped back on {', '.join(preset.bgr_cameras)}. "
                "If this copy was already corrected, set `bgr_cameras: []`."
            )
        scaled = {each.depth.column for each in preset.geometry.values() if each.depth} if preset else set()
        depths = [name for name, each in self._features.items() if "depth" in name and len(each.shape) > 1]
        if unscaled := [name for name in depths if name not in scaled and self._features[name].role != "camera"]:
            yield f"Depth in unknown units is left out: {', '.join(unscaled)}."


def _instructions(texts: Mapping[str, Sequence[str]]) -> Sequence[str]:
    """The likeliest text that is not blank. DROID has three wordings, any of which may be."""
    keys = (key for word in _INSTRUCTION_WORDS for key in texts if word in key)
    return next((texts[key] for key in keys if any(map(clean_instruction, set(texts[key])))), "")


def _poses(signals: Mapping[str, NDArray], place: PoseColumn) -> NDArray[np.float64] | None:
    """x, y, z and a quaternion xyzw, or None if this copy lacks the column."""
    is_euler, values = place.rotation == "euler_xyz", signals.get(place.column)
    if values is None or values.shape[1] < (6 if is_euler else 7):
        return None
    values = as_signal(values, len(values), place.column)
    rotations = Rotation.from_euler("xyz", values[:, 3:6]).as_quat() if is_euler else values[:, [4, 5, 6, 3]]
    return np.hstack([values[:, :3], rotations])

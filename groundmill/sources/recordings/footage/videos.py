"""One video, or a folder of them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath

import numpy as np
from natsort import natsorted
from numpy.typing import NDArray

from groundmill.errors import BadInput, Unreadable
from groundmill.records.recording import MAX_EPISODE_FRAMES, Images
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import RawEpisode, RecordingReader
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.images import IMAGE_SUFFIXES
from groundmill.sources.files.mp4_header import stated_duration_s
from groundmill.sources.files.video import VIDEO_SUFFIXES, VideoStretch
from groundmill.sources.recordings.footage import ROOT_EPISODE, episode_names, folder_of, split_camera
from groundmill.sources.recordings.footage.instructions import instruction_paths, with_instructions
from groundmill.util.hashing import digest
from groundmill.util.progress import some_of

SAME_LENGTH_S = 0.25  # cameras stop a few frames apart
MAX_CAMERAS = 12  # more than this, and `cam_01` to `cam_40` number the clips
_USUAL_FPS = 30.0
_NOT_COLOUR = re.compile(r"(^|[/ ._-])(depth|masks?|segmentation)(/|\.\w+$)", re.IGNORECASE)


class VideoFolder(RecordingReader):
    format = "videos"
    ignores_other_files = True

    def __init__(self, files: DatasetFiles, settings: DatasetSettings) -> None:
        super().__init__(files, settings)
        found = files.find(*VIDEO_SUFFIXES)
        if not found:
            raise BadInput(f"{settings.path} holds no video ({', '.join(VIDEO_SUFFIXES)}).")
        paths = [path for path in found if not _NOT_COLOUR.search(path)] or found
        joined = self._with_several_cameras(paths)
        used = {path for cameras in joined.values() for path in cameras.values()}
        alone = episode_names([path for path in paths if path not in used], taken=list(joined))
        episodes = joined | {name: {_camera_of(path): path} for path, name in alone.items()}
        self._videos = {name: episodes[name] for name in natsorted(episodes)}
        self._episodes_in = Counter(self._folder(episode) for episode in self._videos)
        self.notes = self._notes(len(joined), len(alone), natsorted(set(found) - set(paths)))

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        return bool(files.find(*VIDEO_SUFFIXES))

    def episodes(self) -> list[str]:
        return list(self._videos)

    def signature(self, episode: str) -> str:
        paths = [*self._videos[episode].values(), *self._instruction_paths(episode)]
        return digest([(path, self.files.stat(path)) for path in paths])

    def fingerprint(self, episode: str) -> str:
        raw = self.read(episode)
        # Whole files, because the rotation is in the header.
        videos = {camera: self.files.sha256(path) for camera, path in self._videos[episode].items()}
        return digest(videos, raw.instructions, raw.subtask_starts)

    def read(self, episode: str) -> RawEpisode:
        times_s, missing = self._timeline(episode)
        fps = round((len(times_s) - 1) / float(times_s[-1]), 2) if times_s[-1] else _USUAL_FPS
        raw = RawEpisode(times_s, fps, [camera for camera in self._videos[episode] if camera not in missing], missing)
        return with_instructions(raw, self.files, self._instruction_paths(episode))

    def glance(self, episode: str) -> RawEpisode:
        raw = RawEpisode(np.zeros(1), _USUAL_FPS, list(self._videos[episode]))
        return with_instructions(raw, self.files, self._instruction_paths(episode))

    def picture_path(self, episode: str, camera: str, frame_index: int) -> str:
        return self._videos[episode][camera]

    def pictures(self, episode: str, camera: str, frame_indices: Sequence[int]) -> Images:
        return self._stretch(self._videos[episode][camera]).pictures(frame_indices, self._timeline(episode)[0])

    def _with_several_cameras(self, paths: Sequence[str]) -> dict[str, dict[str, str]]:
        groups: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for path in paths:
            camera, rest = split_camera(PurePosixPath(path).stem)
            if camera:
                groups["/".join(filter(None, (folder_of(path), rest))) or ROOT_EPISODE].append((camera, path))
        return {
            episode: dict(group)
            for episode, group in groups.items()
            if 1 < len(group) == len(dict(group)) <= MAX_CAMERAS and self._equally_long([path for _, path in group])
        }

    def _equally_long(self, paths: Sequence[str]) -> bool:
        durations_s = []
        for path in paths:
            with suppress(Unreadable):  # it stays with the others, as a missing camera
                durations_s.append(self._duration_s(path))
        return not durations_s or max(durations_s) - min(durations_s) <= SAME_LENGTH_S

    def _duration_s(self, path: str) -> float:
        if self.files.is_remote:  # listing the episodes asks this of every video
            with self.files.open(path) as file:
                if stated_s := stated_duration_s(file):
                    return stated_s
        _, duration_s = VideoStretch(self.files, path, _USUAL_FPS).rate_and_duration_s()
        return duration_s or self._stretch(path).frame_times_s()[-1]

    def _stretch(self, path: str) -> VideoStretch:
        fps, duration_s = VideoStretch(self.files, path, _USUAL_FPS).rate_and_duration_s()
        # Some WebM files state their clock's rate, 1000 a second, as their frame rate.
        if (duration_s or 0) * min(fps, _USUAL_FPS) > MAX_EPISODE_FRAMES:
            raise Unreadable(f"{path} is over the limit of {MAX_EPISODE_FRAMES:,} frames an episode")
        return VideoStretch(self.files, path, fps)

    def _timeline(self, episode: str) -> tuple[NDArray[np.float64], dict[str, str]]:
        """The frame times of the camera with the most frames, and why each other one cannot be read, if so."""
        timelines, missing = [], {}
        for camera, path in self._videos[episode].items():
            try:
                timelines.append(self._stretch(path).frame_times_s())
            except Unreadable as error:
                missing[camera] = str(error)
        if not timelines:
            raise Unreadable("; ".join(missing.values()))
        return max(timelines, key=len), missing

    def _folder(self, episode: str) -> str:
        return folder_of(next(iter(self._videos[episode].values())))

    def _instruction_paths(self, episode: str) -> list[str]:
        folder = self._folder(episode)
        return instruction_paths(self.files, folder, alone_in_folder=self._episodes_in[folder] == 1)

    def _notes(self, joined: int, alone: int, skipped: Sequence[str]) -> list[str]:
        notes = ["Plain videos have no signals, so keyframes are where the image changes."]
        if joined:
            notes.append(f"Equally long videos with cameras' names are one episode's cameras (episodes: {joined:,}).")
        if alone:
            notes.append(f"Each {'other ' * bool(joined)}video is an episode (episodes: {alone:,}).")
        if skipped:
            notes.append(f"Skipped as depth or masks: {some_of(skipped, 3)}.")
        if images := self.files.find(*IMAGE_SUFFIXES):
            notes.append(f"Images beside the videos are read only with `format: images`: {some_of(images, 3)}.")
        return notes


def _camera_of(path: str) -> str:
    """A lone video keeps a camera's name from its file or folder, so that a wrist camera is known to move."""
    in_folder, rest = split_camera(PurePosixPath(path).parent.name)
    return split_camera(PurePosixPath(path).stem)[0] or ("" if rest else in_folder) or "video"

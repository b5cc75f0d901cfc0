"""One image, or folders of them: photographs, or the frames of videos."""

from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np
from natsort import natsorted
from PIL import Image

from groundmill.errors import BadInput, Unreadable
from groundmill.records.recording import Images
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import RawEpisode, RecordingReader
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.images import IMAGE_SUFFIXES, decode_picture
from groundmill.sources.recordings.footage.instructions import InstructionFiles
from groundmill.sources.recordings.footage.label_files import label_data, label_images
from groundmill.sources.recordings.footage.names import ROOT_EPISODE, episode_names, folder_of, some_of, split_camera
from groundmill.sources.recordings.footage.sequences import is_sequence, numbered_runs
from groundmill.util.hashing import digest

ASSUMED_FPS = 10.0


class ImageFolder(RecordingReader):
    format = "images"
    reads_image_files = True

    def __init__(self, files: DatasetFiles, settings: DatasetSettings) -> None:
        super().__init__(files, settings)
        paths, ignored = self._colour_images()
        sequences = self._sequences(paths)
        in_sequences = {path for frames in sequences.values() for path in frames}
        photographs = episode_names([path for path in paths if path not in in_sequences], taken=list(sequences))
        episodes = sequences | {name: [path] for path, name in photographs.items()}
        self._frames = {name: episodes[name] for name in natsorted(episodes)}
        self._episodes_in = Counter(folder_of(frames[0]) for frames in episodes.values())
        self.notes = self._notes(list(sequences), len(photographs), ignored)

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        return bool(files.find(*IMAGE_SUFFIXES))

    def episodes(self) -> list[str]:
        return list(self._frames)

    def signature(self, episode: str) -> str:
        paths = [*self._frames[episode], *self._instruction_files(episode).paths]
        return digest([(path, self.files.stat(path)) for path in paths])

    def fingerprint(self, episode: str) -> str:
        raw = self.read(episode)
        return digest([self.files.sha256(path) for path in self._frames[episode]], raw.instructions, raw.subtask_starts)

    def read(self, episode: str) -> RawEpisode:
        frames = self._frames[episode]
        camera, rest = split_camera(PurePosixPath(frames[0]).parent.name)
        camera = camera if len(frames) > 1 and not rest and camera.lower() not in ("", "images") else "image"
        raw = RawEpisode(np.arange(len(frames)) / ASSUMED_FPS, ASSUMED_FPS, [camera])
        return self._instruction_files(episode).added_to(raw, self.files)

    def picture_path(self, episode: str, camera: str, frame_index: int) -> str:
        return self._frames[episode][frame_index]

    def pictures(self, episode: str, camera: str, frame_indices: Sequence[int]) -> Images:
        return {index: self._image(self._frames[episode][index]) for index in frame_indices}

    def _image(self, path: str) -> Image.Image | Unreadable:
        try:
            return decode_picture(self.files.read(path), path)
        except Unreadable as error:
            return error

    def _colour_images(self) -> tuple[list[str], list[str]]:
        """And the label files beside them. Relabelling a labelled set unasked would waste its labels in silence."""
        images = self.files.find(*IMAGE_SUFFIXES)
        masks = set() if self.files.chosen else set(label_images(self.files, images))
        colour = [path for path in images if path not in masks]
        if not colour:
            only = f", only depth maps or masks: {some_of(images)}" if images else ""
            raise BadInput(f"{self.settings.path} holds no colour image{only}.")
        labels = [*label_data(self.files, colour), *natsorted(masks)]
        if labels and not self.settings.ignore_labels:
            raise BadInput(
                f"{self.settings.path} has depth, mask or label files in a layout that is not understood: "
                f"{some_of(labels, 4)}. With --ignore-labels, its colour images ({len(colour):,}) are read alone "
                "and the annotators label them."
            )
        return colour, labels

    def _sequences(self, paths: Sequence[str]) -> dict[str, list[str]]:
        runs = numbered_runs(paths)
        runs_in = Counter(folder_of(frames[0]) for frames in runs.values())
        sequences = {}
        for (before, after), frames in runs.items():
            # Whoever gives a frame rate has said that these are frames.
            if self.settings.fps or is_sequence(self.files, frames):
                folder = folder_of(frames[0])
                sequences[folder or ROOT_EPISODE if runs_in[folder] == 1 else f"{before}N{after}"] = frames
        return sequences

    def _instruction_files(self, episode: str) -> InstructionFiles:
        frames = self._frames[episode]
        folder = folder_of(frames[0])
        alone = len(frames) > 1 and self._episodes_in[folder] == 1
        return InstructionFiles.near(self.files, folder, alone_in_folder=alone)

    def _notes(self, sequences: Sequence[str], photographs: int, ignored: Sequence[str]) -> list[str]:
        notes = []
        if sequences:
            rate = "" if self.settings.fps else f", at an assumed {ASSUMED_FPS:g} a second (set `fps`)"
            notes.append(f"Read as the frames of one episode each{rate}: {some_of(sequences)}.")
        if photographs:
            notes.append(
                f"Read as separate photographs, each an episode of one frame: {photographs:,}. "
                "If numbered ones are a video's frames, set `fps`."
            )
        if ignored:
            notes.append(f"Ignored as depth, masks or labels: {some_of(ignored)}.")
        return notes

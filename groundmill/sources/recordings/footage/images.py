"""One image, or folders of them: photographs, or the frames of videos."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

import numpy as np
from natsort import natsorted
from numpy.typing import NDArray
from PIL import Image

from groundmill.errors import BadInput, Unreadable
from groundmill.records.geometry import Size
from groundmill.records.recording import Images
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import RawEpisode, RecordingReader
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.images import IMAGE_SUFFIXES, decode_each, decode_picture, open_image
from groundmill.sources.recordings.footage import ROOT_EPISODE, episode_names, folder_of, split_camera
from groundmill.sources.recordings.footage.instructions import (
    SUBTASKS_FILE,
    TASK_FILE,
    instruction_paths,
    with_instructions,
)
from groundmill.util.hashing import digest
from groundmill.util.progress import some_of

ASSUMED_FPS = 10.0
_DATA_SUFFIXES = (".json", ".jsonl", ".xml", ".csv", ".parquet", ".npy", ".npz", ".mat", ".pkl", ".exr", ".pfm", ".ply")
_LABEL_WORD = re.compile(
    r"(?<![a-z])(depths?|disparity|masks?|segm?|segmentations?|labels?|annotations?|instances?|semantics?|gt)(?![a-z])"
)
_LOOKS = 3  # images opened, of each set with like names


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
        self.notes = list(self._notes(list(sequences), len(photographs), ignored))

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        return bool(files.find(*IMAGE_SUFFIXES))

    def episodes(self) -> list[str]:
        return list(self._frames)

    def signature(self, episode: str) -> str:
        paths = [*self._frames[episode], *self._instruction_paths(episode)]
        return digest([(path, self.files.stat(path)) for path in paths])

    def fingerprint(self, episode: str) -> str:
        raw = self.read(episode)
        return digest([self.files.sha256(path) for path in self._frames[episode]], raw.instructions, raw.subtask_starts)

    def read(self, episode: str) -> RawEpisode:
        frames = self._frames[episode]
        camera, rest = split_camera(PurePosixPath(frames[0]).parent.name)
        camera = camera if len(frames) > 1 and not rest and camera.lower() not in ("", "images") else "image"
        raw = RawEpisode(np.arange(len(frames)) / ASSUMED_FPS, ASSUMED_FPS, [camera])
        return with_instructions(raw, self.files, self._instruction_paths(episode))

    def picture_path(self, episode: str, camera: str, frame_index: int) -> str:
        return self._frames[episode][frame_index]

    def pictures(self, episode: str, camera: str, frame_indices: Sequence[int]) -> Images:
        paths = self._frames[episode]
        return decode_each(frame_indices, lambda index: decode_picture(self.files.read(paths[index]), paths[index]))

    def _colour_images(self) -> tuple[list[str], list[str]]:
        """And the label files beside them. Relabelling a labelled set unasked would waste its labels in silence."""
        images = self.files.find(*IMAGE_SUFFIXES)
        masks = set() if self.files.chosen else set(label_images(self.files, images))
        colour = [path for path in images if path not in masks]
        if not colour:
            only = f", only depth maps or masks: {some_of(images, 3)}" if images else ""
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

    def _instruction_paths(self, episode: str) -> list[str]:
        frames = self._frames[episode]
        folder = folder_of(frames[0])
        alone = len(frames) > 1 and self._episodes_in[folder] == 1
        return instruction_paths(self.files, folder, alone_in_folder=alone)

    def _notes(self, sequences: Sequence[str], photographs: int, ignored: Sequence[str]) -> Iterator[str]:
        if sequences:
            rate = "" if self.settings.fps else f", at an assumed {ASSUMED_FPS:g} a second (set `fps`)"
            yield f"Read as the frames of one episode each{rate}: {some_of(sequences, 3)}."
        if photographs:
            advice = "If numbered ones are a video's frames, set `fps`."
            yield f"Read as separate photographs, each an episode of one frame: {photographs:,}. {advice}"
        if ignored:
            yield f"Ignored as depth, masks or labels: {some_of(ignored, 3)}."


def label_images(files: DatasetFiles, images: Sequence[str]) -> list[str]:
    """Named like a mask or a depth map, and looking like one: `face_mask.jpg` is a photograph."""
    families = defaultdict(list)
    for path in filter(_has_label_word, images):
        families[re.sub(r"\d+", "#", path)].append(path)
    return [path for family in families.values() if _looks_like_labels(files, family) for path in family]


def label_data(files: DatasetFiles, images: Sequence[str]) -> list[str]:
    """A text file counts only if it is named like labels or after an image, so that a licence does not."""
    stems = {PurePosixPath(path).stem for path in images}
    texts = [path for path in files.find(".txt") if _has_label_word(path) or PurePosixPath(path).stem in stems]
    data = [path for path in files.find(*_DATA_SUFFIXES) if PurePosixPath(path).name not in (TASK_FILE, SUBTASKS_FILE)]
    return data + texts


def _has_label_word(path: str) -> bool:
    return bool(_LABEL_WORD.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", path).lower()))


def _looks_like_labels(files: DatasetFiles, family: Sequence[str]) -> bool:
    for path in family[:: -(-len(family) // _LOOKS)]:
        with suppress(Unreadable):
            image = open_image(files.read(path), path)
            if len(image.getbands()) >= 3 and image.getcolors(256) is None:
                return False
    return True


MIN_FRAMES = 8
MIN_REGULAR_SHARE = 0.9  # of the steps between numbers; a recorder drops a frame now and then
EVEN_LOOKS = 12  # pairs of neighbours, evenly spaced
SUSPECT_LOOKS = 6  # and those whose files differ most in size, which is how a stray photograph shows
THUMBNAIL_SIZE = (32, 24)
CHANGED_LEVELS = 30  # of 255
CUT_SHARE = 0.5  # of the image, changed from one frame to the next
LATER_FRAMES = 8
# A video drifts, so a frame is more like the next than like a later one. Photographs from one tripod are not.
MAX_NEXT_TO_LATER = 0.7
STILL_LEVELS = 8


def numbered_runs(paths: Sequence[str]) -> dict[tuple[str, str], list[str]]:
    """Regularly numbered files, in order, by what comes before and after the last number in their names."""
    groups = defaultdict(list)
    for path in paths:
        if found := re.fullmatch(r"(.*?)(\d{1,18})([^\d/]*)", path):
            groups[found[1], found[3].lower()].append((int(found[2]), path))
    runs = {}
    for pattern, group in groups.items():
        steps = np.diff(sorted(number for number, _ in group))
        if len(group) >= MIN_FRAMES and steps.min() and np.mean(steps == steps.min()) >= MIN_REGULAR_SHARE:
            runs[pattern] = [path for _, path in sorted(group)]
    return runs


def is_sequence(files: DatasetFiles, run: Sequence[str]) -> bool:
    """Whether they are a video's frames. In doubt they are not: most of a sequence is never labelled."""
    sizes: set[Size] = set()

    @functools.cache
    def thumbnail(index: int) -> NDArray[np.int16] | None:
        try:
            image = decode_picture(files.read(run[index]), run[index])
        except Unreadable:
            return None
        sizes.add(image.size)
        return np.asarray(image.resize(THUMBNAIL_SIZE, Image.Resampling.BOX), np.int16)

    def change(first: int, second: int) -> NDArray[np.int16] | None:
        before, after = thumbnail(first), thumbnail(second)
        return None if before is None or after is None else np.abs(after - before).max(axis=2)

    evenly = np.unique(np.linspace(0, len(run) - 2, EVEN_LOOKS).round().astype(int)).tolist()
    jumps = np.abs(np.diff(np.log1p([(files.stat(path) or (0, 0))[0] for path in run])))
    for index in (*evenly, *np.argsort(-jumps, kind="stable")[:SUSPECT_LOOKS].tolist()):
        step = change(index, index + 1)
        if len(sizes) > 1 or (step is not None and np.mean(step > CHANGED_LEVELS) > CUT_SHARE):
            return False
    reach = min(LATER_FRAMES, len(run) // 2)
    pairs = [(change(i, i + 1), change(i, i + reach if i + reach < len(run) else i - reach)) for i in evenly]
    seen = [(step, drift) for step, drift in pairs if step is not None and drift is not None]
    if len(sizes) > 1 or len(seen) < len(pairs) / 2:
        return False
    steps, drifts = np.array(seen).swapaxes(0, 1)
    return bool(steps.mean() <= MAX_NEXT_TO_LATER * drifts.mean() or max(steps.max(), drifts.max()) <= STILL_LEVELS)

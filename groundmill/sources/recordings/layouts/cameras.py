"""The three ways in which an episode's images, or depth maps, are stored."""

import glob
import posixpath
import re
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from groundmill.errors import Unreadable
from groundmill.records.recording import Images
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.images import (
    IMAGE_SUFFIXES,
    check_size,
    decode_each,
    decode_picture,
    image_from_array,
    open_image,
)
from groundmill.sources.files.video import VideoStretch
from groundmill.sources.recordings.layouts.episode_files import Absent, EpisodeFiles, Rows, cell_bytes
from groundmill.sources.recordings.signals import MAX_ROWS_OFF

_CHANNELS = (1, 3, 4)


class _Stills:
    """Images that are decoded one by one."""

    def pictures(self, frame_indices: Sequence[int], timestamps_s: NDArray[np.float64]) -> Images:
        def decode(index: int) -> Image.Image:
            frame, name = self._frame(index, len(timestamps_s))
            return decode_picture(frame, name) if isinstance(frame, bytes) else image_from_array(frame, name)

        return decode_each(sorted(frame_indices), decode)

    def stored_values(self, index: int, length: int) -> NDArray:
        """As they are, for depth."""
        frame, name = self._frame(index, length)
        return np.asarray(open_image(frame, name)) if isinstance(frame, bytes) else frame.squeeze()

    def _frame(self, index: int, length: int) -> tuple[bytes | NDArray, str]:
        raise NotImplementedError


class ArrayCamera(_Stills):
    """A row for each frame: its pixels, or its encoded file with any padding after it."""

    def __init__(self, rows: Rows) -> None:
        self._rows, self.count, shape = rows, len(rows), rows.shape
        if not rows.may_hold_files and (len(shape) not in (3, 4) or (len(shape) == 3 and shape[2] in _CHANNELS)):
            raise Unreadable(f"{rows.name} has shape {shape}, which is not an image for each frame")
        self.is_raw_colour = len(shape) == 4 and 1 not in (shape[1], shape[3])
        if not rows.may_hold_files:
            sides = shape[1:3] if len(shape) == 3 or shape[3] in _CHANNELS else shape[2:]
            check_size((sides[0], sides[1]), rows.name)

    def path(self, index: int, length: int) -> str:
        return self._rows.path

    def content(self) -> Iterator[bytes]:
        return self._rows.content()

    def _frame(self, index: int, length: int) -> tuple[bytes | NDArray, str]:
        if index >= self.count:
            raise Unreadable(f"{self._rows.name} has no frame {index}")
        row = self._rows.read(index, index + 1)[0]
        return cell_bytes(row) if self._rows.may_hold_files and np.squeeze(
            row
        ).ndim < 2 else row, f"frame {index} of {self._rows.name}"


class FileCamera(_Stills):
    """A folder of numbered images, or one image of the first frame."""

    def __init__(self, files: DatasetFiles, path: str) -> None:
        self._files, self._path = files, path
        self._numbered = numbered_images(files, path) if path.endswith("/") else {0: path}
        self.count = len(self._numbered)
        if not self.count:
            raise Absent(f"{path} is missing, or holds no numbered image")

    def path(self, index: int, length: int) -> str:
        numbers = sorted(self._numbered)
        if numbers[-1] > length + MAX_ROWS_OFF and abs(self.count - length) <= MAX_ROWS_OFF:  # times, or every nth
            return self._numbered[numbers[index]] if index < self.count else ""
        return self._numbered.get(index + (numbers[0] == 1), "")

    def paths(self) -> list[str]:
        return list(self._numbered.values())

    def content(self) -> Iterator[bytes]:
        return (f"{number} {self._files.sha256(path)}".encode() for number, path in self._numbered.items())

    def _frame(self, index: int, length: int) -> tuple[bytes | NDArray, str]:
        if path := self.path(index, length):
            return self._files.read(path), path
        if self._path.endswith("/"):
            raise Unreadable(f"{self._path} has no image of frame {index}")
        raise Unreadable(f"{self._path} is the only image, and shows the first frame")


def image_number(path: str) -> int | None:
    """The last number in an image's name."""
    stem, suffix = posixpath.splitext(posixpath.basename(path))
    numbers = re.findall(r"[0-9]+", stem)
    return int(numbers[-1]) if numbers and suffix.lower() in IMAGE_SUFFIXES else None


def numbered_images(files: DatasetFiles, folder: str) -> dict[int, str]:
    paths = files.glob(glob.escape(folder.removeprefix("./")) + "*")
    return {number: path for path in paths if (number := image_number(path)) is not None}


class VideoCamera:
    def __init__(self, files: DatasetFiles, path: str) -> None:
        self.count, self.fps = VideoStretch(files, path, fps=1).count_and_rate()
        self._video = VideoStretch(files, path, self.fps)

    def path(self, index: int, length: int) -> str:
        return self._video.name

    def content(self) -> Iterator[bytes]:
        yield self._video.content_hash().encode()

    def pictures(self, frame_indices: Sequence[int], timestamps_s: NDArray[np.float64]) -> Images:
        if abs(self.count - len(timestamps_s)) <= MAX_ROWS_OFF:  # a frame for each row, whatever rate the file claims
            timestamps_s = np.arange(self.count) / self.fps
        there = [index for index in frame_indices if index < len(timestamps_s)]
        images: Images = {i: Unreadable(f"{self._video.name} has no frame {i}") for i in frame_indices}
        return images | self._video.pictures(there, timestamps_s)

    def stored_values(self, index: int, length: int) -> NDArray:
        raise Unreadable(f"{self._video.name} is a video, from which depth is not read")


Camera = ArrayCamera | FileCamera | VideoCamera


def open_camera(episode: EpisodeFiles, text: str) -> Camera:
    place = episode.place(text)
    if place.is_video:
        return VideoCamera(episode.files, episode.existing(place))
    if place.is_image_files:
        return FileCamera(episode.files, episode.existing(place))
    return ArrayCamera(episode.rows(text))

"""The images and videos that a question file names."""

import functools
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from groundmill.errors import Unreadable, as_unreadable
from groundmill.imaging.frame_encoding import JPEG_QUALITY
from groundmill.sources.files.base import FolderFiles
from groundmill.sources.files.images import check_size, decode_picture, is_plain_rgb
from groundmill.sources.files.video import VideoStretch
from groundmill.util.hashing import digest, sha256_file

_FileState = tuple[Path, int, int]  # with its size and time, so that a changed file is read again
_UNUSED_FPS = 30.0  # frames are taken by number


@dataclass(frozen=True)
class ImageFile:
    path: Path

    def check_header(self) -> None:
        with as_unreadable(self.path.name), Image.open(self.path) as image:
            check_size(image.size, self.path.name)

    def digest(self) -> str:
        return _content_hash(_state(self.path))

    def images(self) -> list[bytes]:
        with as_unreadable(str(self.path)):
            content = self.path.read_bytes()
            image = decode_picture(content, str(self.path))
            return [content if is_plain_rgb(content) else _encode(image, "PNG", compress_level=3)]


@dataclass(frozen=True)
class VideoFile:
    path: Path
    frames: int  # evenly spaced from the first to the last; a shorter video gives each of its frames once

    def check_header(self) -> None:
        _stretch(self.path).rate_and_duration_s()

    def digest(self) -> str:
        return digest(_content_hash(_state(self.path)), self.frames)

    def images(self) -> list[bytes]:
        return list(_spaced_frames(_state(self.path), self.frames))


def _state(path: Path) -> _FileState:
    with as_unreadable(str(path)):
        status = path.stat()
    return path, status.st_size, status.st_mtime_ns


@functools.cache
def _content_hash(state: _FileState) -> str:
    with as_unreadable(str(state[0])):
        return sha256_file(state[0])


def _stretch(path: Path) -> VideoStretch:
    return VideoStretch(FolderFiles(path.parent), path.name, _UNUSED_FPS)


@functools.lru_cache(maxsize=4)  # questions about one video usually follow one another
def _spaced_frames(state: _FileState, wanted: int) -> tuple[bytes, ...]:
    stretch = _stretch(state[0])
    times_s = stretch.frame_times_s()
    numbers = np.linspace(0, len(times_s) - 1, min(wanted, len(times_s))).round().astype(int).tolist()
    encoded = []
    for image in stretch.pictures(numbers, times_s).values():
        if isinstance(image, Unreadable):
            raise image
        encoded.append(_encode(image, "JPEG", quality=JPEG_QUALITY))
    return tuple(encoded)


def _encode(image: Image.Image, image_format: str, **options: int) -> bytes:
    encoded = io.BytesIO()
    image.save(encoded, image_format, **options)
    return encoded.getvalue()

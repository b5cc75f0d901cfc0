"""Finding and decoding single frames in a stretch of video."""

import functools
import hashlib
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from groundmill.errors import Unreadable
from groundmill.records.recording import Images
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.images import check_size

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm")
# Packets are stored out of display order by at most this much.
_REORDER_WINDOW_S = 2.0


@dataclass(frozen=True)
class VideoStretch:
    """The part of a video file that belongs to one episode and camera."""

    files: DatasetFiles
    name: str  # the file, within `files`
    fps: float
    from_s: float = 0.0
    to_s: float = float("inf")

    def content_hash(self) -> str:
        """Hashes the compressed frames, so that appending other episodes to the file changes nothing."""
        hasher = hashlib.sha256()
        self._prefetch()
        with self._open() as container:
            for packet in self._packets(container):
                hasher.update(bytes(packet))
        return hasher.hexdigest()

    def rate_and_duration_s(self) -> tuple[float, float | None]:
        """From the header alone. A browser's WebM recording states no duration."""
        with self._open() as container:
            stream = container.streams.video[0]
            whole_s = container.duration / av.time_base if container.duration else None
            duration_s = float(stream.duration * stream.time_base) if stream.duration else whole_s
            return float(stream.average_rate or stream.guessed_rate or self.fps), duration_s

    def count_and_rate(self) -> tuple[int, float]:
        """Of the whole file's frames."""
        with self._open() as container:
            stream = container.streams.video[0]
            count = stream.frames or sum(1 for _ in self._packets(container))
            return count, float(stream.average_rate or stream.guessed_rate or self.fps)

    def frame_times_s(self) -> NDArray[np.float64]:
        """When each frame is shown, from the first. Decodes nothing."""
        index = _frame_index(self, self.files.stat(self.name))
        return index.times_s - index.times_s[0]

    def pictures(self, frame_indices: Sequence[int], timestamps_s: NDArray[np.float64]) -> Images:
        """`timestamps_s` has an entry for every row of the episode."""
        images: Images = {}
        frames = _frame_index(self, self.files.stat(self.name))
        with self._open() as container:
            counted = _lacks_display_times(container)
            if counted and self.from_s:
                raise Unreadable(f"{self.name} stores no display times, so an episode inside it cannot be found")
            decoder = _CountingDecoder(container, frames) if counted else _Decoder(container, frames.seekable_pts)
            for index in sorted(set(frame_indices)):
                pts = self._pts_of_row(index, timestamps_s, frames)
                image = None if pts is None else decoder.image_at(pts)
                images[index] = image or Unreadable(f"{self.name} is cut short or damaged at frame {index}")
        return images

    def shown_at_s(self, row: int, timestamps_s: NDArray[np.float64]) -> float | None:
        """When the frame that `pictures` takes for a row is shown, from `from_s`. Decodes nothing."""
        frames = _frame_index(self, self.files.stat(self.name))
        pts = self._pts_of_row(row, timestamps_s, frames)
        return None if pts is None else float(frames.times_s[np.searchsorted(frames.pts, pts)] - self.from_s)

    def _pts_of_row(self, row: int, timestamps_s: NDArray[np.float64], frames: "_FrameIndex") -> int | None:
        # Home-made exports log wall-clock times that drift from the video's, so a frame for each row wins over them.
        if abs(len(frames.pts) - len(timestamps_s)) <= 1:
            return int(frames.pts[row]) if row < len(frames.pts) else None
        errors_s = np.abs(frames.times_s - (self.from_s + timestamps_s[row]))
        return int(frames.pts[errors_s.argmin()]) if errors_s.min() <= 0.5 / self.fps + 1e-6 else None

    def _prefetch(self) -> None:
        if not self.from_s and self.to_s == float("inf"):
            self.files.prefetch(self.name)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        if (stat := self.files.stat(self.name)) and not stat[0]:
            raise Unreadable(f"{self.name} is truncated or damaged (it is empty)")
        try:
            # A playlist saved under a video's name must not make FFmpeg fetch anything.
            options = {"format_whitelist": "mov,matroska,avi"}
            with self.files.open(self.name) as file, av.open(file, "r", options=options) as container:
                if not container.streams.video:
                    raise Unreadable(f"{self.name} holds no video")
                stream = container.streams.video[0]
                check_size((stream.width, stream.height), self.name)
                yield container
        except av.FFmpegError as error:
            raise Unreadable(f"{self.name} is truncated or damaged ({error.strerror})") from error

    def _packets(self, container: Any) -> Iterator[Any]:
        stream = container.streams.video[0]
        origin, half_frame_s = stream.start_time or 0, 0.5 / self.fps
        counted = _lacks_display_times(container)
        seconds, ticks = stream.time_base.numerator, stream.time_base.denominator  # a Fraction for each packet is slow
        # MP4 stores when each packet is decoded, and shows none before then. That spares fetching the whole window.
        is_mp4 = container.format.name.startswith("mov")
        if self.from_s:
            container.seek(origin + int((self.from_s - half_frame_s) / stream.time_base), stream=stream)
        for packet in container.demux(stream):
            if counted:
                packet.pts = None if packet.dts is None else packet.dts + origin
            if packet.pts is None or packet.is_corrupt:
                continue
            time_s = (packet.pts - origin) * seconds / ticks
            decoded_s = (packet.dts - origin) * seconds / ticks if is_mp4 and packet.dts is not None else 0
            if time_s > self.to_s + _REORDER_WINDOW_S or decoded_s > self.to_s:
                return
            if self.from_s - half_frame_s <= time_s < self.to_s - half_frame_s:
                yield packet


@dataclass(frozen=True)
class _FrameIndex:
    pts: NDArray[np.int64]  # in display order
    times_s: NDArray[np.float64]  # from the file's start
    seekable_pts: list[int]


@functools.lru_cache(maxsize=8)
def _frame_index(stretch: VideoStretch, stat: object) -> _FrameIndex:
    """Cached, because it reads the whole stretch, which may be remote. With `stat`, a changed file is read again."""
    stretch._prefetch()
    with stretch._open() as container:
        packets = sorted((packet.pts, packet.is_keyframe) for packet in stretch._packets(container))
        if not packets:
            raise Unreadable(f"{stretch.name} has no frames for this episode")
        stream, all_pts = container.streams.video[0], np.array([pts for pts, _ in packets])
        times_s = (all_pts - (stream.start_time or 0)) * float(stream.time_base)
    return _FrameIndex(all_pts, times_s, [pts for pts, is_keyframe in packets if is_keyframe])


def _lacks_display_times(container: Any) -> bool:
    """AVI only numbers its packets, so frames that the codec reorders have to be counted."""
    return container.format.name == "avi" and bool(container.streams.video[0].codec_context.has_b_frames)


def _upright(frame: Any) -> Image.Image:
    """Turned and mirrored as a player would: phones store the sensor's pixels and a display matrix."""
    image = Image.fromarray(frame.to_ndarray(format="rgb24"))  # `to_image` copies the pixels twice more
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return image
    (x_by_x, y_by_x), (x_by_y, y_by_y) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2].tolist()
    if abs(y_by_x) > abs(x_by_x):
        image, x_by_x, y_by_y = image.transpose(Image.Transpose.TRANSPOSE), x_by_y, y_by_x
    image = ImageOps.mirror(image) if x_by_x < 0 else image
    return ImageOps.flip(image) if y_by_y < 0 else image


class _CountingDecoder:
    """Decodes forwards from the first frame, and never seeks."""

    def __init__(self, container: Any, frames: _FrameIndex) -> None:
        self._numbered = zip(frames.pts, container.decode(video=0), strict=False)

    def image_at(self, pts: int) -> Image.Image | None:
        try:
            frame = next((frame for number, frame in self._numbered if number == pts), None)
        except av.FFmpegError:
            return None
        return None if frame is None or frame.is_corrupt else _upright(frame)


class _Decoder:
    """Decodes forwards, and seeks whenever that skips frames."""

    def __init__(self, container: Any, seekable_pts: list[int]) -> None:
        self._container = container
        self._seekable_pts = seekable_pts
        self._frames: Iterator[Any] = iter(())
        self._position: int | None = None

    def image_at(self, pts: int) -> Image.Image | None:
        stream, seekable = self._container.streams.video[0], self._seekable_pts
        position, self._position = self._position, None
        try:
            if position is None or position >= pts or bisect_right(seekable, position) < bisect_right(seekable, pts):
                self._container.seek(pts, stream=stream)
                self._frames = self._container.decode(stream)
            frame = next((frame for frame in self._frames if frame.pts >= pts), None)
        except av.FFmpegError:
            return None
        if frame is None or frame.pts != pts or frame.is_corrupt:
            return None
        self._position = pts
        return _upright(frame)

"""How many frames an episode has, when each was taken, and which cameras saw them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from groundmill.errors import Unreadable
from groundmill.records.recording import MAX_EPISODE_FRAMES
from groundmill.settings.layout import Layout
from groundmill.sources.recordings.layouts.cameras import Camera, FileCamera, VideoCamera, open_camera
from groundmill.sources.recordings.layouts.episode_files import EpisodeFiles, Rows
from groundmill.sources.recordings.signals import MAX_ROWS_OFF, as_signal

DEFAULT_FPS = 10.0
# No robot logs more slowly than this, so a larger step between rows means a smaller unit than seconds.
_SLOWEST_STEP_S = 2.0


@dataclass(frozen=True)
class Timeline:
    timestamps_s: NDArray[np.float64]
    fps: float
    signals: dict[str, Rows]
    cameras: dict[str, Camera]
    missing_cameras: dict[str, str]
    is_fps_guessed: bool = False

    @property
    def length(self) -> int:
        return len(self.timestamps_s)

    def camera(self, name: str) -> Camera:
        if name not in self.cameras:
            raise Unreadable(self.missing_cameras.get(name, f"it has no camera {name}"))
        return self.cameras[name]


def read_timeline(episode: EpisodeFiles, layout: Layout) -> Timeline:
    """Reads the times, and of everything else only its shape."""
    found = {name: episode.rows_if_there(place) for name, place in layout.signals.items()}
    signals = {name: rows for name, rows in found.items() if rows is not None}
    time = episode.rows_if_there(layout.time)
    cameras, missing = {}, {}
    for name, camera in layout.cameras.items():
        try:
            cameras[name] = open_camera(episode, camera.pictures)
        except Unreadable as error:
            missing[name] = str(error)
    length = _length([len(rows) for rows in (*signals.values(), time) if rows is not None], list(cameras.values()))
    if not length:
        raise Unreadable(next(iter(missing.values()), f"{episode.entry.path} has no frames"))
    if length > MAX_EPISODE_FRAMES:
        raise Unreadable(f"{episode.entry.path} has {length:,} frames, over the limit of {MAX_EPISODE_FRAMES:,}")
    timestamps_s = None if time is None else _seconds(time, length)
    for name, each in list(cameras.items()):
        can_be_aligned = isinstance(each, FileCamera) or (isinstance(each, VideoCamera) and timestamps_s is not None)
        if abs(each.count - length) > MAX_ROWS_OFF and not can_be_aligned:
            del cameras[name]
            missing[name] = f"{name} in {each.path(0, length)} has {each.count:,} frames for {length:,} rows"
    if timestamps_s is not None:
        return Timeline(timestamps_s, round((length - 1) / float(timestamps_s[-1]), 3), signals, cameras, missing)
    rates = [_stated_fps(episode, layout), *(each.fps for each in cameras.values() if isinstance(each, VideoCamera))]
    fps = next(filter(None, rates), DEFAULT_FPS)
    return Timeline(np.arange(length) / fps, fps, signals, cameras, missing, is_fps_guessed=not any(rates))


def _length(signal_lengths: list[int], cameras: list[Camera]) -> int:
    """Where signals and images are a row or two apart, the images decide, so that the last frame has one."""
    rows = max(signal_lengths or [camera.count for camera in cameras], default=0)
    near = [camera for camera in cameras if camera.count and abs(camera.count - rows) <= MAX_ROWS_OFF]
    # A folder that is short of an image has a gap, not an earlier end.
    return min((max(c.count, rows) if isinstance(c, FileCamera) else c.count for c in near), default=rows)


def _seconds(time: Rows, length: int) -> NDArray[np.float64] | None:
    """From the first frame. None for a clock that never ran, or that ran backwards."""
    values = as_signal(time.numbers(), length, time.name)[:, 0]
    steps = np.diff(values)
    if not (steps > 0).any() or (steps < 0).any():
        return None
    step = np.median(steps[steps > 0])
    unit_s = next((unit for unit in (1, 1e-3, 1e-6) if step * unit < _SLOWEST_STEP_S), 1e-9)
    return (values - values[0]) * unit_s


def _stated_fps(episode: EpisodeFiles, layout: Layout) -> float | None:
    if not isinstance(layout.fps, str):
        return layout.fps
    rows = episode.rows_if_there(layout.fps)
    fps = float(rows.numbers(0, 1).flat[0]) if rows else 0.0
    return fps if 0 < fps < np.inf else None

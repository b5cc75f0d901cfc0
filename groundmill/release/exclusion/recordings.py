"""Hashing every frame of a benchmark's recordings."""

from collections.abc import Callable, Sequence
from functools import partial

from groundmill.errors import Unreadable, as_unreadable
from groundmill.records.recording import Images
from groundmill.release.exclusion.findings import Findings
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.video import VideoStretch
from groundmill.sources.recordings.source import RecordingSource

_FRAMES_AT_ONCE = 64  # 400 MB at 1080p
_USUAL_FPS = 30.0


def read_episode(source: RecordingSource, episode: str) -> Findings:
    found = Findings()
    try:
        with as_unreadable():
            raw = source.reader.read(episode)  # all of its cameras, whichever a preset would annotate
            missing = [f"episode {episode}: {why}" for why in raw.missing_cameras.values()]
            frames = range(len(raw.timestamps_s))
            for camera in (each for each in raw.cameras if each not in raw.missing_cameras):
                found.paths += sorted({source.picture_path(episode, camera, index) for index in frames})
                _add_frames(partial(source.pictures, episode, camera), frames, f"episode {episode}: ", found)
            # A partial download lacks a camera for good, and its episode is known by the others.
            found.unreadable += [] if found.pictures else missing
            # Episodes with no image can have equal rows, and so one fingerprint.
            found.fingerprints += [source.fingerprint(episode)] if found.pictures else []
    except Unreadable as error:
        found.unreadable.append(f"episode {episode}: {error}")
    return found


def read_video(files: DatasetFiles, path: str) -> Findings:
    """One that belongs to no recording."""
    found, video = Findings(), VideoStretch(files, path, _USUAL_FPS)
    try:
        with as_unreadable():
            times_s = video.frame_times_s()
        _add_frames(partial(video.pictures, timestamps_s=times_s), range(len(times_s)), "", found)
    except Unreadable as error:
        found.unreadable.append(str(error))
    return found


def _add_frames(decode: Callable[[Sequence[int]], Images], frames: range, prefix: str, found: Findings) -> None:
    for batch in (frames[start : start + _FRAMES_AT_ONCE] for start in frames[::_FRAMES_AT_ONCE]):
        try:
            with as_unreadable():
                images = decode(list(batch))
        except Unreadable as error:
            images = dict.fromkeys(batch, error)
        for image in images.values():
            if isinstance(image, Unreadable):
                found.unreadable.append(f"{prefix}{image}")
            else:
                found.add_image(image)

"""Keyframes for footage that has no action signal."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from groundmill.errors import Unreadable
from groundmill.records.recording import Recording, Recordings

MAX_LOOKS = 96  # evenly spaced; an hour of video is not decoded whole
LOOKS_PER_SECOND = 3
IMAGES_AT_ONCE = 16
THUMBNAIL_SIZE = (32, 24)
CHANGED_LEVELS = 20  # of 255
MIN_CHANGED_SHARE = 0.03


def most_changed_frames(
    source: Recordings, episode: str, recording: Recording, taken: list[int], count: int
) -> list[int]:
    """One at a time, the frame that is least like every keyframe so far, while there is one that differs enough."""
    if count <= 0 or recording.length <= len(taken):
        return []
    looks = min(MAX_LOOKS, recording.length, int(recording.length / recording.fps * LOOKS_PER_SECOND) + 2)
    indices = sorted({*taken, *np.linspace(0, recording.length - 1, looks).round().astype(int).tolist()})
    thumbnails = _thumbnails(source, episode, recording, indices)

    def novelty(index: int, others: list[int]) -> float:
        changed = (np.abs(thumbnails[index] - thumbnails[other]).max(axis=2) > CHANGED_LEVELS for other in others)
        return min((float(pixels.mean()) for pixels in changed), default=1.0)

    novelties = {index: novelty(index, [each for each in taken if each in thumbnails]) for index in thumbnails}
    chosen: list[int] = []
    while novelties and len(chosen) < count and max(novelties.values()) >= MIN_CHANGED_SHARE:
        chosen.append(max(novelties, key=novelties.__getitem__))
        novelties = {index: min(so_far, novelty(index, chosen[-1:])) for index, so_far in novelties.items()}
    return chosen


def _thumbnails(source: Recordings, episode: str, recording: Recording, indices: list[int]) -> dict[int, NDArray]:
    """From the first camera that can be read. A fixed one comes first, since to a moving one everything changes."""
    for camera in sorted(recording.cameras, key=lambda each: each in recording.moving_cameras):
        thumbnails = {}
        with suppress(Unreadable):
            for start in range(0, len(indices), IMAGES_AT_ONCE):
                for index, image in source.pictures(episode, camera, indices[start : start + IMAGES_AT_ONCE]).items():
                    if isinstance(image, Image.Image):
                        thumbnails[index] = np.asarray(image.resize(THUMBNAIL_SIZE, Image.Resampling.BOX), np.int16)
        if thumbnails:
            return thumbnails
    return {}

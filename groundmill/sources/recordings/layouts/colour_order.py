"""JPEG strings whose red and blue were swapped on their way through OpenCV."""

from collections.abc import Iterator
from contextlib import suppress

from groundmill.errors import Unreadable
from groundmill.settings.layout import Layout
from groundmill.sources.recordings.layouts import containers
from groundmill.sources.recordings.layouts.episode_files import EpisodeFiles, Rows
from groundmill.sources.recordings.layouts.image_arrays import first_encoded_image, may_be_from_opencv

# ALOHA's recorder writes this array when it compresses, and always through OpenCV.
ALOHA_LENGTHS = "compress_len"


def opencv_cameras(episode: EpisodeFiles, layout: Layout) -> list[str]:
    """The cameras whose JPEGs OpenCV wrote, or may have."""
    encoded = {name: rows for name, rows in _camera_arrays(episode, layout) if rows.may_hold_files}
    with suppress(Unreadable):
        if encoded and episode.rows_if_there(ALOHA_LENGTHS) is not None:
            return list(encoded)
    return [name for name, rows in encoded.items() if may_be_from_opencv(rows)]


def has_jpeg_strings(episode: EpisodeFiles, layout: Layout) -> bool:
    images = (first_encoded_image(rows) for _, rows in _camera_arrays(episode, layout))
    return any(image and image.format == "JPEG" for image in images)


def _camera_arrays(episode: EpisodeFiles, layout: Layout) -> Iterator[tuple[str, Rows]]:
    """Not Parquet's, whose images are files that other libraries show as they are."""
    for name, camera in layout.cameras.items():
        place = episode.place(camera.pictures)
        if not (place.is_video or place.is_image_files or containers.kind_of(episode.path(place)) == "parquet"):
            with suppress(Unreadable):
                yield name, episode.rows(camera.pictures)

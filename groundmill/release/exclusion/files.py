"""Finding images and their ids in any file or recording, with no knowledge of the benchmark's layout."""

import base64
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

import pyarrow as pa

from groundmill.errors import Unreadable, as_unreadable
from groundmill.records.recording import Images
from groundmill.release.exclusion.findings import Findings, has_label_word
from groundmill.release.exclusion.ids import ANY_IMAGE_SUFFIXES, ids_in
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.rows import CSV_SUFFIXES, ROW_SUFFIXES, read_rows
from groundmill.sources.files.video import VIDEO_SUFFIXES, VideoStretch
from groundmill.sources.recordings.source import RecordingSource
from groundmill.util.text_files import stream_lines

TABLE_SUFFIXES = (*ROW_SUFFIXES, ".txt")
_TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
# These may hold images, which only a recording's reader can take out.
_CLOSED = re.compile(r"\.(h5|hdf5|npz|pkl|bag|mcap|db3|7z|rar|gz|zst|tfrecords?(-\d+-of-\d+)?)$")
_IMAGE_START = re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8|RIFF....WEBP|II\*\x00|MM\x00\*|BM....\x00{4}", re.DOTALL)
_BASE64_IMAGE = re.compile(r"(?:data:image/\w+;base64,)?(?=/9j/|iVBORw0KGgo|UklGR)")
_IMAGE_COLUMN = re.compile(r"image|img|photo|picture|file|url|sha|hash", re.IGNORECASE)
_MAX_NAME_CHARACTERS = 2000
_MAX_MEMBER_BYTES = 2**31
_MAX_NESTING = 2


def read_file(files: DatasetFiles, path: str) -> Findings:
    found = Findings()
    with _reporting(found, path), files.open(path) as file:
        _read(file, path, found, nesting=0)
    found.paths = sorted(set(found.paths))
    return found


@contextmanager
def _reporting(found: Findings, name: str) -> Iterator[None]:
    try:
        with as_unreadable():
            yield
    except Unreadable as error:
        found.unreadable.append(str(error) if name in str(error) else f"{name} cannot be read ({error})")


def _read(file: IO[bytes], name: str, found: Findings, nesting: int) -> None:
    lower = name.lower()
    if lower.endswith((".zip", *_TAR_SUFFIXES)):
        _read_archive(file, name, found, nesting)
    elif lower.endswith(TABLE_SUFFIXES):
        for number, row in enumerate(_rows(file, name)):
            _read_value(row, "", f"{name}, row {number}", found)
    elif lower.endswith(VIDEO_SUFFIXES) or _CLOSED.search(lower):
        raise Unreadable(f"{name} was not opened: unpack it, or add it by itself as a recording")
    elif _IMAGE_START.match(start := file.read(16)) or lower.endswith(ANY_IMAGE_SUFFIXES):
        found.add_encoded(start + file.read(), name)


def _read_archive(file: IO[bytes], name: str, found: Findings, nesting: int) -> None:
    if nesting >= _MAX_NESTING:
        raise Unreadable(f"{name} lies inside too many archives: unpack it")
    for member, size, open_member in _members(file, name):
        if re.search(r"(^|/)(__MACOSX/|\.[^./])", member):
            continue
        with _reporting(found, f"{name}/{member}"):
            if size > _MAX_MEMBER_BYTES:
                raise Unreadable(f"it is over {_MAX_MEMBER_BYTES >> 30} GiB: unpack it")
            with open_member() as inside:
                _read(inside, f"{name}/{member}", found, nesting + 1)


def _members(file: IO[bytes], name: str) -> Iterator[tuple[str, int, Any]]:
    if name.lower().endswith(".zip"):
        with zipfile.ZipFile(file) as zipped:
            for entry in (each for each in zipped.infolist() if not each.is_dir()):
                yield entry.filename, entry.file_size, lambda entry=entry: zipped.open(entry)
    else:
        with tarfile.open(fileobj=file) as tar:
            for member in (each for each in tar if each.isfile()):
                yield member.name, member.size, lambda member=member: tar.extractfile(member)


def _rows(file: IO[bytes], name: str) -> Iterator[object]:
    if name.lower().endswith(".txt"):
        return ({"image": line.strip()} for line in stream_lines(file, name))
    # A row may be far longer than in other text, since a cell may be an image.
    rows = read_rows(file, name, columns=_may_hold_images, with_header=True, max_row_bytes=_MAX_MEMBER_BYTES)
    is_csv = name.lower().endswith(CSV_SUFFIXES)  # whose header may be a row like any other
    return ({"image": row} if is_csv and isinstance(row, list) else row for row in rows)


def _may_hold_images(column: pa.Field) -> bool:
    return bool(re.search("string|binary", str(column.type)))


def _read_value(value: object, column: str, place: str, found: Findings) -> None:
    if isinstance(value, dict):
        for key, inner in value.items():
            _read_text(str(key), "", found)
            _read_value(inner, f"{column}.{key}".lstrip("."), place, found)
    elif isinstance(value, list | tuple):
        for inner in (each for each in value if not isinstance(each, int | float)):
            _read_value(inner, column, place, found)
    elif isinstance(value, bytes):
        if _IMAGE_START.match(value) or (value and re.search("image|img", column) and not has_label_word(column)):
            found.add_encoded(value, f"{place}, column {column}")
    elif isinstance(value, str):
        if start := _BASE64_IMAGE.match(value):
            with _reporting(found, place):
                found.add_encoded(base64.b64decode(value[start.end() :]), f"{place}, column {column}")
        elif not has_label_word(column):
            _read_text(value, column, found)


def _read_text(text: str, column: str, found: Findings) -> None:
    is_media_name = text.lower().endswith((*ANY_IMAGE_SUFFIXES, *VIDEO_SUFFIXES))
    if len(text) <= _MAX_NAME_CHARACTERS and (is_media_name or _IMAGE_COLUMN.search(column)):
        found.ids += ids_in(text)
        found.paths += [text] * is_media_name


_FRAMES_AT_ONCE = 64  # 400 MB at 1080p
_USUAL_FPS = 30.0


def read_episode(source: RecordingSource, episode: str) -> Findings:
    found = Findings()
    try:
        with as_unreadable():
            raw = source.reader.read(episode)  # all of its cameras, whichever a preset would annotate
            frames = range(len(raw.timestamps_s))
            for camera in (each for each in raw.cameras if each not in raw.missing_cameras):
                found.paths += sorted({source.picture_path(episode, camera, index) for index in frames})
                _add_frames(partial(source.pictures, episode, camera), frames, f"episode {episode}: ", found)
            if found.pictures:  # episodes with no image can have equal rows, and so one fingerprint
                found.fingerprints.append(source.fingerprint(episode))
            else:  # a partial download lacks a camera for good, and its episode is known by the others
                found.unreadable += [f"episode {episode}: {why}" for why in raw.missing_cameras.values()]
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

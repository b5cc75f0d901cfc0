"""A dataset's files, wherever they are stored."""

import functools
import hashlib
import os
import posixpath
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

from natsort import natsorted

from groundmill.errors import Unreadable
from groundmill.util.progress import log, some_of
from groundmill.util.text_files import MAX_TEXT_BYTES, decode_text, parse_json, too_large


class DatasetFiles(ABC):
    """Paths are relative to `location`, with forward slashes. One that leads outside it never exists."""

    location: str
    # The file that the user named, if not a folder. `location` is then the folder around it.
    chosen: str | None = None
    is_remote = False  # whether reading a file takes requests
    repository_card: Mapping[str, Any] = {}  # the README's front matter, where these files are part of a hub repository

    @abstractmethod
    def _walk(self) -> Iterable[str]: ...

    @abstractmethod
    def _is_file(self, relative: str) -> bool: ...

    @abstractmethod
    def _fetch(self, relative: str) -> Path: ...

    def _open(self, relative: str) -> BinaryIO:
        try:
            return self._fetch(relative).open("rb")
        except PermissionError:
            raise Unreadable(f"{relative} may not be read by this user") from None

    def _stat(self, relative: str) -> tuple[int, int]:
        path = self._fetch(relative)
        status = path.stat()
        # Granting access changes neither size nor time, and must still be noticed.
        return status.st_size, status.st_mtime_ns if os.access(path, os.R_OK) else 0

    @functools.cached_property
    def _listing(self) -> list[str]:
        paths = [path for path in self._walk() if not any(map(_is_litter, path.split("/")))]
        if misnamed := [path for path in paths if not _is_utf8(path)]:
            log(f"Left out of {self.location}, until renamed in UTF-8: {some_of([ascii(each) for each in misnamed])}.")
        return natsorted(filter(_is_utf8, paths))

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_listing"}

    def find(self, *suffixes: str, beside_chosen: bool = False) -> list[str]:
        """Files at any depth with one of these lower-case endings (or all files), numbers in numeric order.

        Where the user named a file, only that one, unless `beside_chosen`.
        """
        paths = [self.chosen] if self.chosen and not beside_chosen else self._listing
        return [path for path in paths if path.lower().endswith(suffixes or "")]

    def glob(self, pattern: str) -> list[str]:
        """`*` stays within one folder."""
        depth = pattern.count("/")
        return [path for path in self._listing if path.count("/") == depth and PurePosixPath(path).match(pattern)]

    def exists(self, relative: str) -> bool:
        return self._spelling(relative) is not None

    def open(self, relative: str) -> BinaryIO:
        """Seekable. Prefer it to `local`, which downloads a remote file whole."""
        return self._open(self._existing(relative))

    def prefetch(self, relative: str) -> None:  # noqa: B027
        """Says that all of a file is about to be read in small pieces, which would each take a request."""

    def read(self, relative: str) -> bytes:
        with self.open(relative) as file:
            return file.read()

    def text(self, relative: str) -> str:
        """Raises `BadText`, as `json` does."""
        if (stat := self.stat(relative)) and stat[0] > MAX_TEXT_BYTES:
            raise too_large(relative)
        return decode_text(self.read(relative), relative)

    def json(self, relative: str) -> Any:
        return parse_json(self.text(relative), relative)

    def local(self, relative: str) -> Path:
        return self._fetch(self._existing(relative))

    def stat(self, relative: str) -> tuple[int, int] | None:
        """Size and version, which is the modification time or stands for the content. None for a missing file."""
        spelling = self._spelling(relative)
        return None if spelling is None else self._stat(spelling)

    def sha256(self, relative: str) -> str | None:
        """None for a missing file."""
        if not self.exists(relative):
            return None
        hasher = hashlib.sha256()
        with self.open(relative) as file:
            while chunk := file.read(2**22):
                hasher.update(chunk)
        return hasher.hexdigest()

    def _spelling(self, relative: str) -> str | None:
        if leads_outside(relative):
            return None
        # macOS writes an accent in a file's name as two characters, and the metadata beside it has one.
        forms = dict.fromkeys([relative, *(unicodedata.normalize(form, relative) for form in ("NFC", "NFD"))])
        return next(filter(self._is_file, (PurePosixPath(form).as_posix() for form in forms)), None)

    def _existing(self, relative: str) -> str:
        if (spelling := self._spelling(relative)) is None:
            raise Unreadable(f"{relative} {'is outside the dataset' if leads_outside(relative) else 'is missing'}")
        return spelling


def leads_outside(relative: str) -> bool:
    """Judged as written, not resolved: a hub cache is made of symlinks that lead outside it."""
    return relative.startswith("/") or ".." in relative.replace("\\", "/").split("/") or "\0" in relative


def _is_utf8(path: str) -> bool:
    """No table or JSON file can hold any other name."""
    return path.isascii() or not any("\ud800" <= character <= "\udfff" for character in path)


def folder_and_file(path: str) -> tuple[str, str]:
    """For a file that the user named: the dataset's folder, and the file's path in it."""
    folder, name = posixpath.split(path)
    # COCO and its kin keep annotations/ beside the folders of images.
    if posixpath.basename(folder).lower() == "annotations":
        return posixpath.dirname(folder), f"{posixpath.basename(folder)}/{name}"
    return folder, name


def _is_litter(name: str) -> bool:
    # Zarr's own metadata is in dot files.
    return name == "__MACOSX" or (name.startswith(".") and name not in (".zarray", ".zattrs", ".zgroup"))


class FolderFiles(DatasetFiles):
    def __init__(self, folder: Path, chosen: str | None = None) -> None:
        self.location, self.chosen = str(folder), chosen

    def _walk(self) -> Iterator[str]:
        visited = set()
        for folder, folders, names in os.walk(self.location, followlinks=True):
            visited.add(os.path.realpath(folder))
            folders[:] = [f for f in folders if not _is_litter(f) and os.path.realpath(Path(folder, f)) not in visited]
            prefix = Path(folder).relative_to(self.location).as_posix()
            yield from (name if prefix == "." else f"{prefix}/{name}" for name in names)

    def glob(self, pattern: str) -> list[str]:
        """Asks the file system, which spares listing a million images to find one marker file."""
        found = (path.relative_to(self.location) for path in Path(self.location).glob(pattern) if path.is_file())
        return natsorted(filter(_is_utf8, (path.as_posix() for path in found if not any(map(_is_litter, path.parts)))))

    def _is_file(self, relative: str) -> bool:
        return os.path.isfile(self._fetch(relative))  # noqa: PTH113  (pathlib raises on a name that is too long)

    def _fetch(self, relative: str) -> Path:
        return Path(self.location, relative)

"""A benchmark's files: its tables, and its images and masks, which are checked on loading and decoded when used."""

import functools
import io
import posixpath
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import ExifTags, Image

from groundmill.errors import Unreadable, as_unreadable
from groundmill.evaluation.benchmarks.public.rules import Pixels
from groundmill.records.geometry import Size
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.images import check_size, decode_picture, is_plain_rgb, open_image
from groundmill.sources.files.rows import ParquetFile
from groundmill.sources.labelled import label_files
from groundmill.sources.labelled.image_search import tidy_path
from groundmill.sources.labelled.label_files import as_id, as_text
from groundmill.util.hashing import sha256_bytes

Read = Callable[[], bytes]
_UTF8_NAMES = 0x800  # a zip entry's flag


@dataclass(frozen=True)
class BenchmarkImage:
    name: str
    read: Read
    sha256: str
    stored_size: Size
    size: Size  # as it is shown

    @classmethod
    def checked(cls, name: str, read: Read) -> "BenchmarkImage":
        content = read()
        try:
            with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(content)) as image:
                # PNG's own method would decode the pixels to look for the tag.
                turned = Image.Image.getexif(image).get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
                image.verify()
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise Unreadable(f"{name} is damaged, too large, or not an image") from error
        check_size(image.size, name)
        if image.format == "JPEG" and content.rfind(b"\xff\xd9") < content.rfind(b"\xff\xda"):
            open_image(content, name)  # its last scan has no end mark, so it is probably cut short
        return cls(name, read, sha256_bytes(content), image.size, image.size[::-1] if turned else image.size)

    def under(self, mask: "BenchmarkImage") -> "BenchmarkImage":
        """A mask that was drawn on the unturned pixels overrules the EXIF tag."""
        return replace(self, size=self.stored_size) if mask.stored_size == self.stored_size else self

    def digest(self) -> str:
        return f"{self.sha256} {self.size[0]}x{self.size[1]}"

    def images(self) -> list[bytes]:
        if is_plain_rgb(content := self.read()):
            return [content]
        encoded = io.BytesIO()
        decode_picture(content, self.name, self.size).save(encoded, "PNG", compress_level=1)
        return [encoded.getvalue()]

    def as_mask(self, size: Size) -> Pixels:
        image = open_image(self.read(), self.name)
        image = image.convert("RGB" if image.mode in ("P", "RGB", "RGBA") else "L")
        return np.asarray(image.resize(size, Image.Resampling.NEAREST))


@dataclass(frozen=True)
class Row:
    files: DatasetFiles
    table: str
    number: int  # in its table, from 0
    cells: dict[str, Any]

    def fault(self, what: str) -> Unreadable:
        return Unreadable(f"row {self.number} of {self.table} {what}")

    def text(self, key: str, default: str | None = None) -> str:
        if (text := as_text(self.cells.get(key)) or default) is None:
            raise self.fault(f"has no {key}")
        return text

    def count(self, key: str) -> int:
        if not re.fullmatch("[0-9]{1,9}", text := as_id(self.text(key))):
            raise self.fault(f"has a {key} that is not a whole number")
        return int(text)

    def image(self, key: str, folder: str = "") -> BenchmarkImage:
        """Held in the cell, or named by it: from the table's folder, or from `folder` in that."""
        cell = self.cells.get(key)
        if callable(cell):
            return BenchmarkImage.checked(f"{key} in row {self.number} of {self.table}", cell)
        if not (written := tidy_path(as_text(cell[0] if isinstance(cell, list) and cell else cell))):
            raise self.fault(f"has no {key}")
        beside = posixpath.dirname(self.table)
        paths = [posixpath.join(beside, folder, written), posixpath.join(beside, written), written]
        return image_at(self.files, next(filter(self.files.exists, paths), paths[-2 if "/" in written else 0]))


def image_at(files: DatasetFiles, path: str) -> BenchmarkImage:
    return BenchmarkImage.checked(path, functools.partial(files.read, path))


def rows_of(files: DatasetFiles, tables: Sequence[str]) -> Iterator[Row]:
    for table in tables:
        cells = _parquet_rows(files, table) if table.endswith(".parquet") else label_files.rows(files, table)
        yield from (Row(files, table, number, row) for number, row in enumerate(cells))


class ImagesByName:
    """The files in some folders, or in zips of the same names."""

    def __init__(self, files: DatasetFiles, *folders: str) -> None:
        self._where = " or ".join([f"{folders[0]}.zip", *(f"{folder}/" for folder in folders)])
        self._found: dict[str, dict[str, Read]] = {}
        for path in files.find():
            if path.partition("/")[0] in folders:
                self._add(path, functools.partial(files.read, path))
        if not self._found and files.exists(archive := f"{folders[0]}.zip"):
            for entry in _opened_zip(files, archive).infolist():
                if "__MACOSX/" not in entry.filename:
                    read = functools.partial(_zip_member, files, archive, entry.filename)
                    self._add(f"{archive}/{_real_name(entry)}", read)

    def _add(self, path: str, read: Read) -> None:
        self._found.setdefault(unicodedata.normalize("NFC", posixpath.basename(path)), {})[path] = read

    def get(self, name: str, preferred_folder: str) -> BenchmarkImage:
        if not (found := self._found.get(unicodedata.normalize("NFC", name))):
            raise Unreadable(f"{name} is not in {self._where}")
        paths = [path for path in found if f"/{preferred_folder}/" in path] or list(found)
        if len(paths) > 1:
            raise Unreadable(f"{name} could be {paths[0]} or {paths[1]}")
        return BenchmarkImage.checked(paths[0], found[paths[0]])


def _real_name(entry: zipfile.ZipInfo) -> str:
    """macOS writes names in UTF-8 and does not say so."""
    with suppress(UnicodeError):
        return entry.filename if entry.flag_bits & _UTF8_NAMES else entry.filename.encode("cp437").decode()
    return entry.filename


@functools.lru_cache(maxsize=2)  # images and masks
def _opened_zip(files: DatasetFiles, path: str) -> zipfile.ZipFile:
    with as_unreadable(path):
        return zipfile.ZipFile(files.local(path))


def _zip_member(files: DatasetFiles, path: str, member: str) -> bytes:
    with as_unreadable(f"{path}/{member}"):
        return _opened_zip(files, path).read(member)


def _parquet_rows(files: DatasetFiles, path: str) -> Iterator[dict[str, Any]]:
    """A cell that holds an image comes as a function that reads it."""
    with as_unreadable(path), files.open(path) as file:
        table = ParquetFile(file)
        images = [each.name for each in table.schema_arrow if "binary" in str(each.type)]
        others = [name for name in table.schema_arrow.names if name not in images]
        groups = [table.read_row_group(group, columns=others).to_pylist() for group in range(table.num_row_groups)]
    for group, rows in enumerate(groups):
        for index, row in enumerate(rows):
            yield row | {name: functools.partial(_cell, files, path, group, name, index) for name in images}


@functools.lru_cache(maxsize=2)  # images and masks
def _column(files: DatasetFiles, path: str, group: int, name: str) -> pa.ChunkedArray:
    with as_unreadable(path), files.open(path) as file:
        return ParquetFile(file).read_row_group(group, columns=[name]).column(0)


def _cell(files: DatasetFiles, path: str, group: int, name: str, index: int) -> bytes:
    cell = _column(files, path, group, name)[index].as_py()
    if isinstance(cell, dict):
        cell = cell.get("bytes") or (cell.get("path") and files.read(cell["path"]))
    return cell if isinstance(cell, bytes) else b""

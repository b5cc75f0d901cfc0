"""From the path that a label file gives to the image that it means, and the numbers in a label or depth image."""

import posixpath
import re
import unicodedata
from collections.abc import Sequence
from urllib.parse import parse_qs, unquote

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from groundmill.errors import Unreadable
from groundmill.records.geometry import Size
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.images import IMAGE_SUFFIXES, open_image
from groundmill.sources.labelled.row_index import OpenIndex, RowIndex

_HAS_IMAGES = "any picture"  # a section's name in users' cached indexes, so it must not change
# Folders whose names say nothing about which images they hold.
_PLAIN_FOLDERS = frozenset("images image imgs img jpegimages images photos data".split())


def tidy_path(written: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", written).replace("\\", "/")) if written else ""


def path_in_url(written: str) -> str:
    """Label Studio names an image by its URL, in which a file on its own machine is the parameter `d`."""
    if not re.match(r"\w+://|/(.*/)?data/(upload|local-files)/", written):
        return written
    address, _, query = written.partition("?")
    return parse_qs(query).get("d", [unquote(re.sub(r"^\w+://[^/]*", "", address))])[0].lstrip("/")


def name_before_upload(written: str) -> str:
    """Label Studio puts eight random digits before an uploaded file's name."""
    return re.sub(r"^[0-9a-f]{8}(-|__)", "", name_key(path_in_url(written)))


def name_key(path: str) -> str:
    return _parts(path)[-1]


def upright_size(files: DatasetFiles, path: str) -> Size:
    """From the header alone."""
    try:
        with files.open(path) as file, Image.open(file) as image:
            turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            return (image.height, image.width) if turned else image.size
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise Unreadable(f"{path} is damaged, too large, or not an image") from error


class ImageSearch:
    """It only ever answers with one of the dataset's own files, so no written path can lead outside."""

    def __init__(self, files: DatasetFiles, label_file: str) -> None:
        self._files, self._label_file = files, label_file
        self._listing: RowIndex | None = None

    def find(self, written: str, namesakes: Sequence[str] = (), *, unique_name: bool = False) -> str | None:
        """`namesakes` are other listed images with this file name. A `unique_name` is right in any folder."""
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(self._label_file), written))
        subset = re.fullmatch(r"annotations/instances_(.+)\.json", self._label_file)  # as CVAT exports it
        places = (beside, written, *([f"images/{subset[1]}/{written}"] if subset else ()))
        if exact := next(filter(self._files.exists, places), None):
            return exact
        with self._index().open(self._list_files) as listing:
            paths = listing.get("file", name_key(written))
        ranks = {
            path: (_shared_folders(path, written), self._nearness(path))
            for path in paths
            if unique_name or self._could_be(path, written, namesakes)
        }
        top_rank = max(ranks.values(), default=None)
        best = [path for path, rank in ranks.items() if rank == top_rank]
        if len(best) > 1 and not unique_name:
            raise Unreadable(f"{written}, named in {self._label_file}, could be {best[0]} or {best[1]}")
        return best[0] if best else None

    def find_uploaded(self, name: str) -> str | None:
        """The only file that had this name once it was uploaded, which drops odd characters from it."""
        with self._index().open(self._list_files) as listing:
            paths = listing.get("file", name) + listing.get("uploaded as", name)
        return paths[0] if len(paths) == 1 else None

    def finds_no_image(self) -> bool:
        with self._index().open(self._list_files) as listing:
            return not listing.get(_HAS_IMAGES)[0]

    def _could_be(self, path: str, written: str, namesakes: Sequence[str]) -> bool:
        """Many sets number each folder's images from 1, and another image's labels are worse than none."""
        shared, folders = _shared_folders(path, written), _parts(path)[:-1]
        if any(_shared_folders(path, other) >= shared for other in namesakes):
            return False
        wanted, found = splits_named(written) or splits_named(self._label_file), splits_named(posixpath.dirname(path))
        if wanted and found and not wanted & found:
            return False
        unmatched = set(folders[: len(folders) - shared]) - _PLAIN_FOLDERS - set(_parts(self._label_file))
        return shared == written.count("/") or not unmatched

    def _nearness(self, path: str) -> tuple[int, bool]:
        """instances_val2017.json means val2017/, and any label file means images/ rather than masks/."""
        folders = _parts(path)[:-1]
        words = {*_parts(self._label_file), *re.split(r"[\W_]+", self._label_file.casefold())} - {"annotations"}
        named = sum(
            (folder in words) + bool(splits_named(folder) & splits_named(self._label_file)) for folder in folders
        )
        return named, bool(_PLAIN_FOLDERS.intersection(folders))

    def _index(self) -> RowIndex:
        if self._listing is None or not self._listing.is_built():
            self._listing = RowIndex(("files", self._files.location), self._files.find(beside_chosen=True))
        return self._listing

    def _list_files(self, listing: OpenIndex) -> None:
        any_image = False
        for path in self._files.find(beside_chosen=True):
            stem, suffix = posixpath.splitext(name_key(path))
            listing.put("file", stem + suffix, path)
            if suffix in IMAGE_SUFFIXES:
                if (uploaded := re.sub(r"[^-\w.]", "", stem.replace(" ", "_"))) != stem:
                    listing.put("uploaded as", uploaded + suffix, path)
                listing.put("file", stem, path)  # for a name that is written without its extension
            any_image |= suffix in (*IMAGE_SUFFIXES, "")
        listing.put(_HAS_IMAGES, "", any_image)


def _parts(path: str) -> list[str]:
    return unicodedata.normalize("NFC", path).casefold().split("/")


def _shared_folders(a: str, b: str) -> int:
    """How many folders the paths have in common, counted from the file upwards."""
    pairs = list(zip(_parts(a)[-2::-1], _parts(b)[-2::-1], strict=False))
    return next((count for count, (one, other) in enumerate(pairs) if one != other), len(pairs))


def splits_named(path: str) -> set[str]:
    return set(re.findall(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])", path.lower()))


def image_named(files: DatasetFiles, stem: str) -> str | None:
    """The image whose path is `stem` and an extension."""
    suffixes = (spell(suffix) for spell in (str.lower, str.upper) for suffix in IMAGE_SUFFIXES)
    return next(filter(files.exists, (stem + suffix for suffix in suffixes)), None)


def stored_values(files: DatasetFiles, path: str) -> NDArray:
    """A label or depth image's numbers, height x width. A palette image's are its indices."""
    image = open_image(files.read(path), path)
    values = np.asarray(image)
    if values.ndim == 2:
        return values
    if image.mode != "LA" and (values[..., :3] != values[..., :1]).any():
        raise Unreadable(f"{path} holds colours, and not one number for each pixel")
    return values[..., 0]

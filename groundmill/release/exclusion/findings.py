"""What one file or episode of a benchmark holds, and the cache that spares hashing it again."""

import json
import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

import numpy as np
import platformdirs
from PIL import ExifTags, Image, ImageOps

from groundmill.errors import GroundmillError, Unreadable
from groundmill.imaging.perceptual_hashes import BLANK_SPREAD, perceptual_hash, thumbnail
from groundmill.release.exclusion.ids import name_id
from groundmill.release.exclusion.window_hashes import window_hashes
from groundmill.sources.files.images import decode_picture, open_image
from groundmill.util.hashing import digest, sha256_bytes

_CACHE_VERSION = 2  # raise it when the same files would give other findings
_MAX_MASK_COLOURS = 32
_LABEL_WORD = re.compile(r"(?<![a-z])(depths?|masks?|segm?|segmentations?|labels?|gt)(?![a-z])", re.IGNORECASE)


@dataclass
class Findings:
    pictures: list[list[str]] = field(default_factory=list)  # for each, the hash of each orientation, in hex
    windows: list[str] = field(default_factory=list)  # in hex
    sha256s: list[str] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    fingerprints: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)  # of images that a table names, or that an episode was read from
    masks_and_blanks: int = 0
    unreadable: list[str] = field(default_factory=list)  # why, for each

    def add_image(self, image: Image.Image, *other_views: Image.Image) -> bool:
        """A blank one is left out: its hash is noise, or that of every other blank image."""
        views = [thumbnail(view) for view in (image, *other_views)]
        if np.ptp(np.asarray(views[0])) < BLANK_SPREAD:
            self.masks_and_blanks += 1
            return False
        self.pictures.append([perceptual_hash(each).hex() for view in views for each in (view, ImageOps.mirror(view))])
        self.windows += [each.hex() for view in (image, *other_views) for each in window_hashes(view)]
        return True

    def add_encoded(self, content: bytes, name: str) -> None:
        try:
            if has_label_word(name) and _looks_like_labels(open_image(content, name)):
                self.masks_and_blanks += 1
                return
            if not self.add_image(*_views(content, name)):
                return
        except Unreadable as error:
            self.unreadable.append(str(error))
        self.sha256s.append(sha256_bytes(content))
        self.ids += filter(None, [name_id(name)])


def has_label_word(name: str) -> bool:
    return bool(_LABEL_WORD.search(name))


def _views(content: bytes, name: str) -> list[Image.Image]:
    """Upright, and as stored too: many tools drop the EXIF tag from a copy without turning it."""
    stored = open_image(content, name)
    is_turned = stored.getexif().get(ExifTags.Base.Orientation, 1) != 1
    if stored.mode == "RGB" and not (is_turned or stored.has_transparency_data):
        return [stored]
    # Most tools drop transparency too, where a viewer shows white.
    return [decode_picture(content, name), *[stored.convert("RGB")] * (is_turned or stored.has_transparency_data)]


def _looks_like_labels(image: Image.Image) -> bool:
    """Strict, because a grey photograph called `gas_mask.jpg` must be hashed, and a hashed mask does little harm."""
    if image.mode.startswith(("I", "F")):
        return True
    sample = image.resize((128, 128), Image.Resampling.NEAREST).convert("RGB")
    is_black_or_white = np.abs(np.asarray(sample) - 127.5).min(axis=2) > 110  # with a JPEG's ringing
    return sample.getcolors(_MAX_MASK_COLOURS) is not None or bool(is_black_or_white.mean() > 0.97)


class Cache:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def get(self, subject: object, state: object, find: Callable[[], Findings]) -> Findings:
        """A new `state` of a `subject` replaces its old findings."""
        key = digest(subject), digest(_CACHE_VERSION, state)
        if row := self._database.execute("SELECT found FROM findings WHERE subject = ? AND state = ?", key).fetchone():
            return Findings(**json.loads(row[0]))
        found = find()
        if not found.unreadable:  # the fault may pass, as a missing library or mount does
            self._database.execute("REPLACE INTO findings VALUES (?, ?, ?)", (*key, json.dumps(vars(found))))
        return found


@contextmanager
def open_cache() -> Iterator[Cache]:
    path = platformdirs.user_cache_path("groundmill") / "benchmark-hashes.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        # Each row is committed by itself, so an interrupted run keeps its work and blocks no other.
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as database:
            database.execute("PRAGMA synchronous = OFF")
            database.execute("CREATE TABLE IF NOT EXISTS findings (subject TEXT PRIMARY KEY, state TEXT, found TEXT)")
            yield Cache(database)
    except sqlite3.Error as error:
        raise GroundmillError(f"{path} cannot be used ({error}): delete it, and it is built again.") from error

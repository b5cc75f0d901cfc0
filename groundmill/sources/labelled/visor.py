"""EPIC-KITCHENS VISOR: a JSON file for each video, with polygons around the hands and the objects in use."""

import functools
import json
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from groundmill.errors import BadInput, Unreadable, as_unreadable
from groundmill.imaging import masks
from groundmill.records.geometry import Size
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import Label, LabelledExample, LabelledPicture, LabelledReader
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.images import IMAGE_SUFFIXES, open_image
from groundmill.sources.labelled.image_search import image_named
from groundmill.sources.labelled.label_files import head, members
from groundmill.util.hashing import digest

# What the polygons were drawn on, whatever size the frames were extracted at. The files do not say.
_SPARSE_SIZE, _DENSE_SIZE = (1920, 1080), (854, 480)
_MAX_OVERSHOOT = 0.1  # of the image's side; a corner further out was drawn at another size
_HANDS = ("left hand", "right hand")
_USUAL_NAME = re.compile(r"P\d+_\d+(_interpolations)?", re.IGNORECASE)
_FILES_TRIED = 5
_HEAD_BYTES = 2**14  # only a short `info` comes before the annotations
_DAMAGED = "damaged"  # the episode that stands for whatever follows the damage in a file


class VisorDataset(LabelledReader):
    format = "visor"

    def __init__(self, files: DatasetFiles, settings: DatasetSettings) -> None:
        super().__init__(files, settings)
        # Under its usual name even an empty file is one, so that its loss is recorded.
        paths = [path for path in files.find(".json") if _has_usual_name(path) or _is_visor(files, path)]
        if not paths:
            raise BadInput(f"{files.location} is not VISOR: no JSON file in it has `video_annotations`.")
        self._label_files = {path[: -len(".json")]: path for path in sorted(paths, key=_is_dense)}
        self._frame_folders: dict[str, set[PurePosixPath]] = defaultdict(set)  # by video
        for image in map(PurePosixPath, files.find(*IMAGE_SUFFIXES, beside_chosen=True)):
            self._frame_folders[_video_of(image.stem) or image.parent.name].add(image.parent)
        self.notes = ["Only the hands and the objects in use are labelled."]
        if any(map(_is_dense, paths)):
            self.notes += ["A model interpolated the dense masks: they give no contact and no complete set."]
        if files.find(".zip", beside_chosen=True):
            self.notes += ["Frames and annotations inside .zip files are not read: unpack them where they are."]

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        paths = files.find(".json")
        likeliest = list(filter(_has_usual_name, paths)) or paths
        return any(_is_visor(files, path) for path in likeliest[:_FILES_TRIED])

    def episodes(self) -> list[str]:
        """An annotation file's path without extension, then a frame's name: it is the same if the frame is absent."""
        episodes: list[str] = []
        sparse_frames: set[str] = set()
        for prefix, path in self._label_files.items():
            frames = []
            try:
                for entry in _entries(self.files, path):
                    frames.append(_frame_name(entry))
            except Unreadable:
                frames.append(_DAMAGED)
            if _is_dense(path):  # it repeats the sparse frames, with some of their objects left out
                frames = [frame for frame in frames if frame not in sparse_frames]
            else:
                sparse_frames.update(filter(_video_of, frames))
            episodes += [f"{prefix}/{frame}" for frame in dict.fromkeys(frames)]
        return episodes

    def is_present(self, episode: str) -> bool:
        return self._image_path(episode) is not None

    def signature(self, episode: str) -> str:
        paths = self._label_files[episode.rpartition("/")[0]], self._image_path(episode)
        return digest([path and self.files.stat(path) for path in paths])

    def read(self, episode: str) -> LabelledExample:
        prefix, _, frame = episode.rpartition("/")
        path = self._label_files[prefix]
        packed, damage = _packed_frames(self.files, path, self.files.stat(path))
        if frame not in packed:
            raise Unreadable(damage or f"{path} has no frame {frame}")
        if (image_path := self._image_path(episode)) is None:
            return LabelledExample([LabelledPicture(f"{frame}.jpg")])
        size = open_image(self.files.read(image_path), image_path).size
        with as_unreadable(path):
            entries = [json.loads(zlib.decompress(entry)) for entry in packed[frame]]
            dense = _is_dense(path) or "interpolation" in entries[0]["image"]
            return LabelledExample([_labelled_image(image_path, size, _merged(entries), dense)])

    def _image_path(self, episode: str) -> str | None:
        """Found by name: unpacked archives land in any folder, and dense files say .png of frames saved as .jpg."""
        path = PurePosixPath(episode)
        video = _video_of(path.name) or path.parent.name.removesuffix("_interpolations")
        stems = sorted((folder / path.name).as_posix() for folder in self._frame_folders.get(video, ()))
        found = filter(None, (image_named(self.files, stem) for stem in stems))
        # VISOR's tools save masks as PNG, and small copies of the sparse frames, under the frames' own names.
        return max(found, key=lambda each: (not each.lower().endswith(".png"), self.files.stat(each)), default=None)


def _has_usual_name(path: str) -> bool:
    return _USUAL_NAME.fullmatch(PurePosixPath(path).stem) is not None


def _is_dense(path: str) -> bool:
    return "interpolation" in PurePosixPath(path).name.lower()


def _is_visor(files: DatasetFiles, path: str) -> bool:
    if not files.exists(path):  # a broken link
        return False
    return b'"video_annotations"' in head(files, path, _HEAD_BYTES)


def _video_of(frame: str) -> str:
    return frame.rpartition("_frame_")[0]


def _frame_name(entry: Any) -> str:
    image = isinstance(entry, dict) and entry.get("image")
    name = isinstance(image, dict) and (image.get("name") or image.get("image_path"))
    return PurePosixPath(str(name)).stem if name else _DAMAGED


def _entries(files: DatasetFiles, path: str) -> Iterator[Any]:
    """Streamed, because a dense file can be gigabytes."""
    with as_unreadable(path):
        yield from members(files, path, "video_annotations")


@functools.lru_cache(maxsize=1)
def _packed_frames(files: DatasetFiles, path: str, stat: object) -> tuple[dict[str, list[bytes]], str | None]:
    """One video's entries by frame, and what damage the file has. As Python lists they would be many times larger."""
    frames, damage = defaultdict(list), None
    try:
        for entry in _entries(files, path):
            if (frame := _frame_name(entry)) == _DAMAGED:
                damage = f"{path} has an entry that names no image"
            else:
                frames[frame].append(zlib.compress(json.dumps(entry).encode(), level=1))
    except Unreadable as error:
        damage = str(error)
    return frames, damage


def _merged(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A frame that ends one interpolation and starts the next is listed twice, each time with some of its objects."""
    annotations: list[dict[str, Any]] = []
    for entry in entries:
        names = {each.get("name") for each in annotations}
        annotations += [each for each in entry["annotations"] if each.get("name") not in names]
    return annotations


def _labelled_image(path: str, size: Size, annotations: list[dict[str, Any]], dense: bool) -> LabelledPicture:
    drawn_size = _DENSE_SIZE if dense else _SPARSE_SIZE
    if abs(size[0] / size[1] / (drawn_size[0] / drawn_size[1]) - 1) > 0.02:
        raise Unreadable(f"{path} is {size[0]} x {size[1]}, but its labels are for {drawn_size[0]} x {drawn_size[1]}")
    labels = [_label(each, str(position), drawn_size, size) for position, each in enumerate(annotations)]
    if dense:
        return LabelledPicture(path, labels, size)
    # One mask covers all of a name's instances, so even one piece may be a stack of plates. Only a hand is surely one.
    doubtful = {label.name for each, label in zip(annotations, labels, strict=True) if each.get("exhaustive") != "y"}
    complete = sorted({label.name for label in labels if label.name and label.name in _HANDS} - doubtful)
    return LabelledPicture(path, labels, size, complete, contacts=list(_contacts(annotations)))


def _label(annotation: dict[str, Any], key: str, drawn_size: Size, size: Size) -> Label:
    name, mask, unusable = str(annotation.get("name") or "").strip() or None, None, None
    try:
        mask = masks.encode(_filled(annotation.get("segments") or (), drawn_size, size))
    except (ValueError, TypeError) as error:
        unusable = f"its polygons cannot be drawn: {error}"
    return Label(name, key, mask=mask, kind="hand" if _is_hand(annotation) else "thing", unusable=unusable)


def _filled(segments: Any, drawn_size: Size, size: Size) -> masks.Mask:
    polygons = [np.array(each, float).reshape(len(each), 2) / drawn_size for each in segments if len(each) >= 3]
    if not polygons:
        raise ValueError("there is none with three corners")
    mask = np.zeros((size[1], size[0]), bool)
    for polygon_norm in polygons:
        if not (np.abs(polygon_norm - 0.5) <= 0.5 + _MAX_OVERSHOOT).all():
            raise ValueError(f"a corner lies far outside {drawn_size[0]} x {drawn_size[1]}")
        canvas = Image.new("1", size)
        corners_px = np.floor((polygon_norm + 0.5 / np.array(drawn_size)) * size)  # from pixel centres
        ImageDraw.Draw(canvas).polygon(corners_px.ravel().tolist(), fill=1)
        mask ^= np.asarray(canvas)  # a polygon inside another is a hole, as VISOR's own tool draws it
    return mask


def _wearers(annotation: dict[str, Any]) -> list[str]:
    """The hands that a glove is on: none for one that lies on the counter."""
    return [hand for hand in _HANDS if hand in str(annotation.get("on_which_hand"))]


def _is_hand(annotation: dict[str, Any]) -> bool:
    return annotation.get("name") in _HANDS or bool(_wearers(annotation))


def _contacts(annotations: list[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    ids = [str(each["id"]) if "id" in each else None for each in annotations]
    counts = Counter(ids)
    for position, hand in enumerate(annotations):
        # Where it is no id it is `hand-not-in-contact`, `none-of-the-above` or `inconclusive`.
        touched_id = str(hand.get("in_contact_object"))
        if _is_hand(hand) and counts[touched_id] == 1:
            touched = ids.index(touched_id)
            # A gloved hand is said to touch its own glove. The glove's entry says what it holds.
            if touched != position and hand.get("name") not in _wearers(annotations[touched]):
                yield str(position), str(touched)

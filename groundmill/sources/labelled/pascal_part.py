"""PASCAL-Part: a MATLAB file for each image, with its objects' masks and their parts' masks."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

import numpy as np
from scipy.io import loadmat

from groundmill.errors import BadInput, Unreadable, as_unreadable
from groundmill.imaging import masks
from groundmill.records.labels import ObjectKind, Rle
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import Label, LabelledExample, LabelledPicture, LabelledReader
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.images import IMAGE_SUFFIXES
from groundmill.sources.labelled.image_search import image_named
from groundmill.util.hashing import digest

_FILES_TRIED = 3  # so that one damaged file does not hide the format
_MAX_TRIED_BYTES = 2**23  # an annotation is under a megabyte


class PascalPartDataset(LabelledReader):
    format = "pascal-part"
    notes = ("PASCAL-Part does not promise a mask for every object or part, so no set counts as complete.",)

    def __init__(self, files: DatasetFiles, settings: DatasetSettings) -> None:
        super().__init__(files, settings)
        if not _label_files(files):
            raise BadInput(f"{files.location} is not PASCAL-Part: it holds no .mat file.")
        folders = {PurePosixPath(path).parent for path in files.find(*IMAGE_SUFFIXES, beside_chosen=True)}
        self._voc_folders = sorted(folder for folder in folders if folder.name.lower() == "jpegimages")

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        for path in _label_files(files)[:_FILES_TRIED]:
            with suppress(Unreadable):
                if (stat := files.stat(path)) and stat[0] <= _MAX_TRIED_BYTES:
                    _read_labels(files, path)
                    return True
        return False

    def episodes(self) -> list[str]:
        """Named after the annotation, which stays the same whether or not its image is there."""
        return [path[: -len(".mat")] for path in _label_files(self.files)]

    def is_present(self, episode: str) -> bool:
        return self.files.exists(self._image_path(episode))

    def signature(self, episode: str) -> str:
        return digest(self.files.stat(self._label_path(episode)), self.files.stat(self._image_path(episode)))

    def read(self, episode: str) -> LabelledExample:
        labels = _read_labels(self.files, self._label_path(episode))
        size = next(((each.mask.size[1], each.mask.size[0]) for each in labels if isinstance(each.mask, Rle)), None)
        return LabelledExample([LabelledPicture(self._image_path(episode), labels, size)])

    def _label_path(self, episode: str) -> str:
        return next(filter(self.files.exists, (f"{episode}.mat", f"{episode}.MAT")), f"{episode}.mat")

    def _image_path(self, episode: str) -> str:
        label = PurePosixPath(episode)
        nearest_first = sorted(self._voc_folders, key=lambda folder: folder.parent != label.parent.parent)
        stems = [(folder / label.name).as_posix() for folder in (label.parent, *nearest_first)]
        expected = stems[1] if nearest_first else stems[0]
        return next(filter(None, (image_named(self.files, stem) for stem in stems)), f"{expected}.jpg")


def _label_files(files: DatasetFiles) -> list[str]:
    paths = files.find(".mat")
    # The download also has examples/, which repeats some of them.
    return [path for path in paths if "annotations_part" in path.lower().split("/")] or paths


def _read_labels(files: DatasetFiles, path: str) -> list[Label]:
    content = files.read(path)
    with as_unreadable(path):
        variables = loadmat(io.BytesIO(content), variable_names=["anno"])
        if "anno" not in variables:
            raise Unreadable(f"{path} is not a PASCAL-Part annotation: it has no variable `anno`")
        return list(_labels(variables["anno"]["objects"].item()))


def _labels(objects: Any) -> Iterator[Label]:
    for position, thing in enumerate(objects.ravel()):
        key = str(position)
        yield _label(thing["class"].item(), thing["mask"], "thing", key=key)
        for part in thing["parts"].ravel():
            # The number in `wheel_2` only counts the wheels.
            yield _label(re.sub(r"_\d+$", "", part["part_name"].item()), part["mask"], "part", parent_key=key)


def _label(name: str, values: Any, kind: ObjectKind, key: str = "", parent_key: str | None = None) -> Label:
    if np.ndim(values) != 2 or not values.size:
        return Label(name, key, kind=kind, parent_key=parent_key, unusable="it has no mask")
    return Label(name, key, mask=masks.encode(values > 0), kind=kind, parent_key=parent_key)

"""MIT-Princeton's Amazon Picking Challenge scenes: a folder of views of one still bin, with cam.info.txt."""

import posixpath
import re

import numpy as np
from numpy.typing import NDArray

from groundmill.errors import BadInput, as_unreadable
from groundmill.imaging import masks
from groundmill.records.recording import CameraGeometry
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import Label, LabelledExample, LabelledPicture, LabelledReader
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.labelled.image_search import stored_values
from groundmill.util.hashing import digest
from groundmill.util.text_files import parse_json

_INFO = "cam.info.txt"
_DEPTH_UNITS_PER_M = 10_000
# Masks spill some 10 pixels past their objects, so the middle of a thin one, such as a book seen edge on, can miss.
_MIN_HALF_WIDTH_PX = 25


class ApcDataset(LabelledReader):
    format = "apc"

    def __init__(self, files: DatasetFiles, settings: DatasetSettings) -> None:
        super().__init__(files, settings)
        self._views: dict[str, list[str]] = {}
        folders = {path.removesuffix(_INFO) for path in _info_files(files)}
        for path in files.find(".color.png"):
            if (found := re.fullmatch(r"(.*)(frame-\d+)\.color\.png", path)) and found[1] in folders:
                self._views.setdefault(found[1], []).append(found[2])
        if not self._views:
            raise BadInput(f"{files.location} is not an APC scene: no {_INFO} has a frame-000000.color.png beside it.")
        self.notes = ["Each folder's views are the cameras of one scene. Its objects have no names."]

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        return bool(_info_files(files) and files.find(".segm.png"))

    def episodes(self) -> list[str]:
        return [folder + _INFO.removesuffix(".txt") for folder in self._views]

    def signature(self, episode: str) -> str:
        folder = _folder(episode)
        paths = [folder + _INFO, *(path for view in self._views[folder] for path in _paths(folder, view))]
        return digest(paths, [self.files.stat(path) for path in paths])

    def read(self, episode: str) -> LabelledExample:
        folder = _folder(episode)
        with as_unreadable(folder + _INFO):
            text = self.files.text(folder + _INFO)
            listed = re.search(r"^# Objects:(.*)", text, re.MULTILINE)
            names = parse_json(listed[1], folder + _INFO) if listed else []
            intrinsics = _matrix(text, "Color camera intrinsic matrix", 3)
            poses = {view: np.linalg.inv(_matrix(text, f"for {view}", 4)) for view in self._views[folder]}
        unusable = "the scene has two of one product, which share a mask" if len(set(names)) < len(names) else None
        images = []
        for view, world_to_camera in poses.items():
            colour, depth, outlines = _paths(folder, view)
            values = stored_values(self.files, outlines)
            labels = [_label(values == value, str(value), unusable) for value in np.unique(values) if value]
            geometry = CameraGeometry(self._depth_m(depth), intrinsics, world_to_camera)
            images.append(LabelledPicture(colour, labels, geometry=geometry, camera=view))
        return LabelledExample(images)

    def _depth_m(self, path: str) -> NDArray[np.float64] | None:
        if not self.files.exists(path):
            return None
        stored = stored_values(self.files, path).astype(np.uint16)
        return (stored >> 3 | stored << 13) / _DEPTH_UNITS_PER_M  # it is saved with its bits rotated


def _info_files(files: DatasetFiles) -> list[str]:
    return [path for path in files.find(_INFO) if posixpath.basename(path) == _INFO]


def _folder(episode: str) -> str:
    return f"{episode}.txt".removesuffix(_INFO)


def _paths(folder: str, view: str) -> tuple[str, str, str]:
    return f"{folder}{view}.color.png", f"{folder}{view}.depth.png", f"{folder}segm/{view}.segm.png"


def _matrix(text: str, heading: str, side: int) -> NDArray[np.float64]:
    if not (found := re.search(rf"{heading}\s([^#]*)", text)):
        raise ValueError(f"no heading ends in {heading!r}")
    return np.array(found[1].split(), float).reshape(side, side)


def _label(mask: masks.Mask, track: str, unusable: str | None) -> Label:
    deepest = masks.deepest_point(mask)
    if deepest and deepest[1] < _MIN_HALF_WIDTH_PX:
        unusable = unusable or "its mask is too thin to be sure of lying on it"
    return Label(None, mask=masks.encode(masks.without_specks(mask)), unusable=unusable, track=track)

"""YCB-Video in its native layout: five files for each frame, named 000001-color.png, 000001-meta.mat and so on."""

import io
import re
from collections import Counter
from pathlib import PurePosixPath

import numpy as np
from scipy.io import loadmat

from groundmill.errors import BadInput, Unreadable, as_unreadable
from groundmill.imaging import masks
from groundmill.records.geometry import Box, as_box, grow, share_inside
from groundmill.records.labels import Rle
from groundmill.records.recording import CameraGeometry
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import Label, LabelledExample, LabelledPicture, LabelledReader
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.labelled.image_search import image_named, stored_values
from groundmill.util.hashing import digest

_FRAME_FILE = re.compile(r"(.*)-(?:meta\.mat|(?:color|label)\.(?:png|jpe?g))", re.IGNORECASE)
_VARIABLES = ("cls_indexes", "factor_depth", "intrinsic_matrix", "rotation_translation_matrix")
_BOX_SLACK_PX = 3  # boxes and masks were rendered apart, and differ by rounding


class YcbVideoDataset(LabelledReader):
    format = "ycb-video"

    def __init__(self, files: DatasetFiles, settings: DatasetSettings) -> None:
        super().__init__(files, settings)
        if not files.find("-meta.mat"):
            raise BadInput(f"{files.location} is not YCB-Video: it holds no file such as 000001-meta.mat.")
        self._classes = _class_names(files)
        self.notes = ["Only the YCB objects are labelled, and not the things around them."]
        if not self._classes:
            self.notes += ["There is no classes.txt: objects are named from each frame's -box.txt, or not at all."]

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        return any(path[: -len("-meta.mat")][-1:].isdecimal() for path in files.find("-meta.mat"))

    def episodes(self) -> list[str]:
        matches = map(_FRAME_FILE.fullmatch, self.files.find())
        return list(dict.fromkeys(f"{match[1]}-color" for match in matches if match))

    def is_present(self, episode: str) -> bool:
        return image_named(self.files, episode) is not None

    def signature(self, episode: str) -> str:
        return digest(self._classes, [self.files.stat(path) for path in self._paths(episode).values()])

    def read(self, episode: str) -> LabelledExample:
        paths = self._paths(episode)
        content = self.files.read(paths["meta"])
        with as_unreadable(paths["meta"]):
            meta = loadmat(io.BytesIO(content), variable_names=_VARIABLES)
            numbers = [int(number) for number in meta["cls_indexes"].ravel()]
        outlines = size = None
        if self.files.exists(paths["label"]):
            values = stored_values(self.files, paths["label"])
            size = values.shape[1], values.shape[0]
            numbers += [int(number) for number in np.unique(values) if number and number not in numbers]
            outlines = {number: masks.encode(values == number) for number in numbers}
        labels = self._labels(numbers, outlines, paths)
        # Only the objects put in the scene: nothing says that the others are not in the background.
        complete = sorted({label.name for label in labels if label.name})
        geometry = self._geometry(meta, paths)
        return LabelledExample([LabelledPicture(paths["color"], labels, size, complete, geometry=geometry)])

    def _paths(self, episode: str) -> dict[str, str]:
        frame, paths = episode.removesuffix("-color"), {}
        for role in ("color", "label", "depth"):
            paths[role] = image_named(self.files, f"{frame}-{role}") or f"{frame}-{role}.png"
        for role, suffix in (("meta", "mat"), ("box", "txt")):
            upper = f"{frame}-{role}.{suffix.upper()}"
            paths[role] = upper if self.files.exists(upper) else f"{frame}-{role}.{suffix}"
        return paths

    def _labels(self, numbers: list[int], outlines: dict[int, Rle] | None, paths: dict[str, str]) -> list[Label]:
        boxes = self._boxes(paths["box"])
        names = self._classes or _names_from_boxes(numbers, outlines, boxes)
        if self._classes and (strangers := {name for name, _ in boxes} - {names.get(number) for number in numbers}):
            raise Unreadable(f"{paths['box']} has {min(strangers)}, but by classes.txt this frame has no such object")
        counts, labels = Counter(numbers), []
        for number in numbers:
            name = names.get(number)
            if self._classes and name is None:
                labels.append(Label(None, unusable=f"classes.txt has no line {number}"))
            elif counts[number] > 1:
                labels.append(Label(name, unusable=f"{paths['label']} does not tell objects of one class apart"))
            elif outlines is not None:
                # Without the stated box, which covers the object's hidden side too.
                labels.append(Label(name, mask=outlines[number]))
            elif name and (box := dict(boxes).get(name)):
                labels.append(Label(name, box=box))
            else:
                labels.append(Label(name, unusable=f"{paths['label']} is missing, and {paths['box']} gives no box"))
        return labels

    def _boxes(self, path: str) -> list[tuple[str, Box]]:
        with as_unreadable(path):
            text = self.files.text(path) if self.files.exists(path) else ""
            rows = [line.strip().rsplit(maxsplit=4) for line in text.splitlines()]
            return [(name, as_box([float(value) for value in corners])) for name, *corners in filter(None, rows)]

    def _geometry(self, meta: dict, paths: dict[str, str]) -> CameraGeometry:
        depth_m = intrinsics = world_to_camera = None
        with as_unreadable(paths["meta"]):
            if "intrinsic_matrix" in meta:
                intrinsics = meta["intrinsic_matrix"].astype(float).reshape(3, 3)
            # Documented only as "camera motion". It is world to camera: its inverse holds the posed objects still.
            if "rotation_translation_matrix" in meta:
                world_to_camera = np.eye(4)
                world_to_camera[:3] = meta["rotation_translation_matrix"].reshape(3, 4)
            units_per_m = float(meta["factor_depth"].item()) if "factor_depth" in meta else 0
        if units_per_m > 0 and self.files.exists(paths["depth"]):
            depth_m = stored_values(self.files, paths["depth"]) / units_per_m
        return CameraGeometry(depth_m, intrinsics, world_to_camera)


def _class_names(files: DatasetFiles) -> dict[int, str]:
    """By line number, from 1."""
    found = files.find("classes.txt", beside_chosen=True)
    paths = [path for path in found if PurePosixPath(path).name.lower() == "classes.txt"]
    if not paths:
        return {}
    path = min(paths, key=lambda path: ("image_sets/" not in path, path.count("/")))
    return dict(enumerate(filter(None, map(str.strip, files.text(path).splitlines())), start=1))


def _names_from_boxes(
    numbers: list[int], outlines: dict[int, Rle] | None, boxes: list[tuple[str, Box]]
) -> dict[int, str]:
    """For one video added by itself. Boxes come in the order of `cls_indexes`, which the masks must bear out."""
    if len(boxes) != len(numbers):
        return {}
    for number, (_, box) in zip(numbers, boxes, strict=True):
        seen = outlines and masks.area_px(outlines[number]) and masks.bounding_box(outlines[number])
        if seen and share_inside(seen, grow(box, _BOX_SLACK_PX)) < 0.99:
            return {}
    return {number: name for number, (name, _) in zip(numbers, boxes, strict=True)}

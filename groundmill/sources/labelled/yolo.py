"""YOLO's text files of boxes, turned boxes or polygons, as Roboflow, CVAT and Label Studio export them."""

import posixpath
import re

import numpy as np

from groundmill.errors import BadInput, Unreadable, as_unreadable
from groundmill.records.geometry import Size
from groundmill.settings.schema import DatasetSettings
from groundmill.settings.yaml_files import read_yaml
from groundmill.sources.base import LabelledExample, LabelledReader
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.images import IMAGE_SUFFIXES
from groundmill.sources.labelled.image_search import upright_size
from groundmill.sources.labelled.label_files import Row, as_id, as_numbers, as_text, head, split_notes
from groundmill.sources.labelled.rotation import bbox_around
from groundmill.sources.labelled.shapes import completeness_notes, drawn_image
from groundmill.util.hashing import digest

_NAME_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names", "_darknet.labels")  # best first
_MAX_FRACTION = 1.5  # a turned box can reach outside the image; larger numbers are pixels


class YoloDataset(LabelledReader):
    format = "yolo"
    labels_every_occurrence = True

    def __init__(self, files: DatasetFiles, settings: DatasetSettings) -> None:
        super().__init__(files, settings)
        name_file, images = _name_file(files), _labelled_images(files)
        if not (name_file and images):
            raise BadInput(f"{settings.path} has no images with YOLO's label files, and {' or '.join(_NAME_FILES)}.")
        self._names, self._has_keypoints = _class_names(files, name_file)
        stems = [posixpath.splitext(path)[0] for path in images]
        self._images = dict(zip(stems if len(set(stems)) == len(stems) else images, images, strict=True))
        self.notes = [f"Names are read from {name_file}.", *completeness_notes(settings), *split_notes(self._images)]

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        """With its labels ignored, it is a folder of images."""
        return bool(not settings.ignore_labels and _name_file(files) and _labelled_images(files))

    def episodes(self) -> list[str]:
        return list(self._images)

    def signature(self, episode: str) -> str:
        paths = [self._images[episode], *_label_paths(self._images[episode])]
        return digest(self._names, self._has_keypoints, [self.files.stat(path) for path in paths])

    def read(self, episode: str) -> LabelledExample:
        path = self._images[episode]
        if not (label_path := next(filter(self.files.exists, _label_paths(path)), None)):
            raise Unreadable(f"{_label_paths(path)[0]} is missing")
        with as_unreadable(label_path):
            lines = [line.split() for line in self.files.text(label_path).splitlines() if line.strip()]
        size = upright_size(self.files, path)
        shapes = [{"name": self._names.get(as_id(line[0]))} | self._geometry(line[1:], size) for line in lines]
        return LabelledExample([drawn_image(path, size, shapes, self._names.values(), self.settings.complete)])

    def _geometry(self, written: list[str], size: Size) -> Row:
        """A box may be followed by a confidence, a track's number or keypoints."""
        values = as_numbers(written[:4] if self._has_keypoints or len(written) == 5 else written)
        if not values or len(values) < 4 or len(values) % 2 or max(values) > _MAX_FRACTION:
            return {"unusable": f"{' '.join(written):.80} is not a box or polygon in fractions of the image"}
        points = np.reshape(values, (-1, 2)) * size
        if len(points) == 2:
            centre, sides = points
            return {"bbox": [*(centre - sides / 2).tolist(), *sides.tolist()]}
        # Four corners are a turned box if its diagonals share their middle. Not all of a box is the object.
        if len(points) == 4 and np.allclose(points[0] + points[2], points[1] + points[3], atol=1):
            return {"bbox": bbox_around(points)}
        return {"segmentation": [points.ravel().tolist()]}


def _name_file(files: DatasetFiles) -> str | None:
    if files.chosen:
        return files.chosen if files.chosen in _NAME_FILES or _lists_names(files, files.chosen) else None
    usual = (path for above in ("", "*/") for name in _NAME_FILES for path in files.glob(above + name))
    return next(usual, None) or next((path for path in files.glob("*.y*ml") if _lists_names(files, path)), None)


def _lists_names(files: DatasetFiles, path: str) -> bool:
    """Ultralytics takes a dataset's YAML file under any name."""
    return path.endswith((".yaml", ".yml")) and bool(re.search(rb"(?m)^names\s*:", head(files, path)))


def _class_names(files: DatasetFiles, path: str) -> tuple[dict[str, str], bool]:
    """By number, and whether its boxes have keypoints."""
    is_yaml = path.endswith((".yaml", ".yml"))
    content = read_yaml(files.local(path)) if is_yaml else {"names": files.text(path).splitlines()}
    listed = content.get("names")
    pairs = listed.items() if isinstance(listed, dict) else enumerate(listed if isinstance(listed, list) else ())
    if not (names := {as_id(number): as_text(name) for number, name in pairs if as_text(name)}):
        raise BadInput(f"{path} lists no class names.")
    return names, "kpt_shape" in content


def _label_paths(image: str) -> list[str]:
    """In the `labels` folder that matches its `images` folder, or else beside it."""
    beside = posixpath.splitext(image)[0] + ".txt"
    if not (found := re.fullmatch(r"(?s)(.*/|)([Ii]mages)/(.*)", beside)):
        return [beside]
    return [f"{found[1]}{'labels' if found[2].islower() else 'Labels'}/{found[3]}", beside]


def _labelled_images(files: DatasetFiles) -> list[str]:
    texts = set(files.find(".txt", beside_chosen=True))
    return [path for path in files.find(*IMAGE_SUFFIXES, beside_chosen=True) if texts.intersection(_label_paths(path))]

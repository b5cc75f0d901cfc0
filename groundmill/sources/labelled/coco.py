"""COCO instances, and LVIS and PACO, which extend the same file."""

import io
import posixpath
import re
from collections.abc import Sequence

from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import LabelledExample, LabelledReader
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.labelled.coco_index import CocoSummary, index_coco
from groundmill.sources.labelled.coco_labels import coco_file_names, coco_image
from groundmill.sources.labelled.indexed import IndexedReader, Tally
from groundmill.sources.labelled.label_files import (
    Row,
    candidates,
    few_candidates,
    head,
    members,
    split_notes,
    the_only,
)
from groundmill.sources.labelled.row_index import OpenIndex
from groundmill.sources.labelled.shapes import MAY_BE_PARTIAL
from groundmill.util.progress import some_of
from groundmill.util.text_files import JsonStream, TooDeep

# COCO's other files start just as its instances do, with the list of images.
_OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")
_RECORD_SHAPES = {"images": [{"id", "file_name"}, {"id", "coco_url"}], "annotations": [{"image_id", "category_id"}]}
_ROBOFLOW_FILE = "_annotations.coco.json"


class CocoDataset(LabelledReader):
    """One file, or one for each split of an annotation tool's export. A split's name then starts its episodes'."""

    format = "coco"

    def __init__(self, files: DatasetFiles, settings: DatasetSettings) -> None:
        super().__init__(files, settings)
        found = [path for path in candidates(files, ".json") if path == files.chosen or _is_coco(files, path)]
        likeliest = _likeliest(files, found)
        paths = _exported_splits(files, likeliest) or {"": the_only(files, likeliest, "COCO instances")}
        self._splits = {prefix: _CocoFile(files, settings, path) for prefix, path in paths.items()}
        first, *others = self._splits.values()
        self.format, self.labels_every_occurrence = first.format, first.labels_every_occurrence
        self.notes = [
            *dict.fromkeys(note for each in (first, *others) for note in each.notes),
            *split_notes(self._splits),
        ]
        if unread := [other for other in found if other not in paths.values()]:
            self.notes = [*self.notes, f"Not read, unless added by its own path: {some_of(unread)}."]

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        return any(_is_coco(files, path) for path in few_candidates(files, ".json"))

    def episodes(self) -> list[str]:
        return [prefix + episode for prefix, split in self._splits.items() for episode in split.episodes()]

    def is_present(self, episode: str) -> bool:
        return _CocoFile.is_present(*self._locate(episode))

    def signature(self, episode: str) -> str:
        return _CocoFile.signature(*self._locate(episode))

    def read(self, episode: str) -> LabelledExample:
        return _CocoFile.read(*self._locate(episode))

    def _locate(self, episode: str) -> tuple["_CocoFile", str]:
        """Its split, and its name there."""
        prefix = next((prefix for prefix in self._splits if episode.startswith(prefix)), next(iter(self._splits)))
        return self._splits[prefix], episode.removeprefix(prefix)


class _CocoFile(IndexedReader):
    def __init__(self, files: DatasetFiles, settings: DatasetSettings, path: str) -> None:
        super().__init__(files, settings, [path])
        with self._rows() as rows:
            summary = CocoSummary.of(rows)
        self.format = "paco" if summary.has_parts else "lvis" if summary.federated else "coco"
        self.labels_every_occurrence = not (summary.has_parts or summary.federated)
        if summary.labelled_ids and not summary.federated and summary.is_complete(settings.complete) is None:
            self.notes = [*self.notes, MAY_BE_PARTIAL]

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        return False

    def _fill(self, rows: OpenIndex, tally: Tally) -> None:
        index_coco(self.files, self.label_files[0], rows, tally)

    def _unique_names(self, records: list[Row]) -> Sequence[str]:
        return coco_file_names(records[0])

    def _example(self, rows: OpenIndex, records: list[Row], paths: list[str]) -> LabelledExample:
        return LabelledExample([coco_image(self.files, rows, records, paths[0], self.settings.complete)])


def _is_coco(files: DatasetFiles, path: str) -> bool:
    start = head(files, path)
    has_usual_name = posixpath.basename(path).startswith(("instances", _ROBOFLOW_FILE))
    if has_usual_name and not start.lstrip().startswith((b"{", b"[")):
        return True  # empty, or a Git LFS pointer: reading it says what is wrong
    is_expected = has_usual_name or path == files.chosen
    if not (is_expected or re.search(b'"(file_name|image_id|coco_url)"', start)):
        return False
    for key, shapes in _RECORD_SHAPES.items():
        try:
            first = next(JsonStream(io.BytesIO(start), path).member(key), None)
        except ValueError as error:  # its start alone is, of course, cut short
            if isinstance(error, TooDeep) and is_expected:
                return True  # reading it says so
            continue
        if isinstance(first, dict) and any(first.keys() >= shape for shape in shapes):
            return True
    return False


def _likeliest(files: DatasetFiles, paths: list[str]) -> list[str]:
    """COCO's archive has every task and split, though people often download the images of only one."""
    paths = [path for path in paths if not posixpath.basename(path).startswith(_OTHER_TASKS)] or paths
    if len(paths) < 2 or not all(posixpath.basename(path).startswith("instances_") for path in paths):
        return paths
    folders = {folder for path in files.find() for folder in path.split("/")[:-1]}
    return [path for path in paths if posixpath.splitext(path)[0].rpartition("instances_")[2] in folders] or paths


def _exported_splits(files: DatasetFiles, paths: list[str]) -> dict[str, str]:
    """By the split's name and a slash, as Roboflow or CVAT lays them out. COCO's own, with a year, are added singly."""
    splits = {}
    for path in paths:
        folder, name = posixpath.split(path)
        subset = re.fullmatch(r"annotations/instances_(.+)(?<!20\d\d)\.json", path)
        if not (split := folder if name == _ROBOFLOW_FILE else subset and subset[1]):
            return {}
        splits[f"{split}/"] = path
    if len(splits) < 2:
        return {}
    return {prefix: path for prefix, path in splits.items() if any(members(files, path, "images"))}  # some are empty

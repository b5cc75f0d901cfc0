"""What CVAT's and Label Studio's own formats share: one file of images, each with the shapes drawn on it."""

from abc import abstractmethod
from collections.abc import Sequence

from groundmill.errors import BadInput
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import LabelledExample
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.labelled.image_search import upright_size
from groundmill.sources.labelled.indexed import IndexedReader, put_record
from groundmill.sources.labelled.label_files import Row, candidates, declared_size, few_candidates, the_only
from groundmill.sources.labelled.row_index import OpenIndex
from groundmill.sources.labelled.shapes import completeness_notes, drawn_image


class ToolExport(IndexedReader):
    suffix: str
    holds: str  # for messages
    labels_every_occurrence = True

    def __init__(self, files: DatasetFiles, settings: DatasetSettings) -> None:
        found = [path for path in candidates(files, self.suffix) if self._is_export(files, path)]
        super().__init__(files, settings, [the_only(files, found, self.holds)])
        with self._rows() as rows:
            if next(rows.keys("record"), None) is None:
                raise BadInput(f"{found[0]} holds {self.holds}, but of no single image.")
        self.notes = [*self.notes, *completeness_notes(settings)]

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        """With its labels ignored, an export is a folder of images."""
        probed = [] if settings.ignore_labels and not files.chosen else few_candidates(files, cls.suffix)
        return any(cls._is_export(files, path) for path in probed)

    @staticmethod
    @abstractmethod
    def _is_export(files: DatasetFiles, path: str) -> bool: ...

    def _example(self, rows: OpenIndex, records: list[Row], paths: list[str]) -> LabelledExample:
        size = next(filter(None, map(declared_size, records)), None) or upright_size(self.files, paths[0])
        shapes = [shape for record in records for shape in record["shapes"]]
        # Listed as two tasks, an image may have each of its objects twice.
        is_complete = self.settings.complete if sum(bool(each["shapes"]) for each in records) < 2 else False
        return LabelledExample([drawn_image(paths[0], size, shapes, rows.keys("label"), is_complete)])


def put_image(rows: OpenIndex, written: str, size: Row, shapes: Sequence[Row]) -> None:
    """`size` has the image's width and height, if the file gives them."""
    put_record(rows, [written], {"width": size.get("width"), "height": size.get("height"), "shapes": shapes})
    for name in {shape["name"] for shape in shapes if shape.get("name")}:
        if not rows.has("label", name):
            rows.put("label", name, None)

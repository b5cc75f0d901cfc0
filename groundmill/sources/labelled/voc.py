"""Pascal VOC's XML, a file for each image, as CVAT, Label Studio and Roboflow export it."""

import posixpath
import re
from xml.etree.ElementTree import Element, fromstring

from groundmill.errors import BadInput, as_unreadable
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import LabelledExample, LabelledReader
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.images import IMAGE_SUFFIXES
from groundmill.sources.labelled.image_search import upright_size
from groundmill.sources.labelled.label_files import Row, as_flag, as_numbers, as_text, declared_size, head, split_notes
from groundmill.sources.labelled.rotation import around_turned_box
from groundmill.sources.labelled.shapes import completeness_notes, drawn_image
from groundmill.util.hashing import digest

_KIND_FOLDERS = {"annotations", "labels", "xml", "xmls", "jpegimages", "images"}
_PROBED_FILES, _PROBED_BYTES = 3, 4096


class VocDataset(LabelledReader):
    format = "voc"
    labels_every_occurrence = True

    def __init__(self, files: DatasetFiles, settings: DatasetSettings) -> None:
        super().__init__(files, settings)
        if not (pairs := _pairs(files)):
            raise BadInput(f"{settings.path} has no images with a Pascal VOC file of the same name.")
        self._pairs = {posixpath.splitext(image)[0]: (image, labels) for image, labels in pairs}
        self.notes = [*completeness_notes(settings), *split_notes(self._pairs)]
        if alone := len(files.find(".xml")) - len(pairs):
            self.notes = [*self.notes, f"XML files with no single image of the same name, left out: {alone:,}."]

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        """With its labels ignored, it is a folder of images."""
        probed = [] if settings.ignore_labels else _pairs(files)[:_PROBED_FILES]
        return any(re.search(rb"<annotation[\s>]", head(files, labels, _PROBED_BYTES)) for _, labels in probed)

    def episodes(self) -> list[str]:
        return list(self._pairs)

    def signature(self, episode: str) -> str:
        return digest([(path, self.files.stat(path)) for path in self._pairs[episode]])

    def read(self, episode: str) -> LabelledExample:
        image, labels = self._pairs[episode]
        with as_unreadable(labels):
            root = fromstring(self.files.text(labels))
        stated = declared_size({side: root.findtext(f"size/{side}") for side in ("width", "height")})
        shapes = [_shape(each) for each in root.findall("object")]
        size = stated or upright_size(self.files, image)
        return LabelledExample([drawn_image(image, size, shapes, (), self.settings.complete)])


def _pairs(files: DatasetFiles) -> list[tuple[str, str]]:
    """Each image with its XML file, which is beside it or in a matching folder such as `Annotations`."""
    if not (label_files := files.find(".xml")):
        return []
    images: dict[str, list[str]] = {}
    for path in files.find(*IMAGE_SUFFIXES):
        images.setdefault(_shared_name(path), []).append(path)
    return [(found[0], path) for path in label_files if len(found := images.get(_shared_name(path), [])) == 1]


def _shared_name(path: str) -> str:
    *folders, stem = posixpath.splitext(path)[0].split("/")
    return "/".join([*(folder for folder in folders if folder.lower() not in _KIND_FOLDERS), stem])


def _shape(element: Element) -> Row:
    """CVAT keeps a box's turn among its attributes, and Roboflow adds a polygon as x1, y1, x2 and so on."""
    attributes = {each.findtext("name"): each.findtext("value") for each in element.findall("attributes/attribute")}
    shape: Row = {"name": as_text(element.findtext("name")), "iscrowd": as_flag(attributes.get("is_crowd"))}
    if corners := as_numbers([element.findtext(f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax")]):
        left, top, right, bottom = corners
        (degrees,) = as_numbers([attributes.get("rotation")]) or [0.0]
        shape["bbox"] = around_turned_box([left, top, right - left, bottom - top], degrees)
    corner_numbers = range(1, len(element.findall("polygon/*")) // 2 + 1)
    if outline := as_numbers([element.findtext(f"polygon/{axis}{n}") for n in corner_numbers for axis in "xy"]):
        shape["segmentation"] = [outline]
    return shape

"""EgoHOS: a label image for each image, with the two hands and what they handle."""

from collections import defaultdict
from pathlib import PurePosixPath

import numpy as np

from groundmill.errors import BadInput, Unreadable
from groundmill.imaging import masks
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import Label, LabelledExample, LabelledPicture, LabelledReader
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.images import IMAGE_SUFFIXES
from groundmill.sources.labelled.image_search import image_named, stored_values
from groundmill.util.hashing import digest

# By value in the label image.
_HANDS = {1: "left hand", 2: "right hand"}
_TOUCHED_BY = {3: (1,), 4: (2,), 5: (1, 2)}
_SECOND_ORDER = (6, 7, 8)  # touched by a held tool, and not by the hand


class EgoHosDataset(LabelledReader):
    format = "egohos"
    notes = (
        "EgoHOS does not name its objects, and gives one mask for all that a hand touches.",
        "Contacts come from label/. The boundaries in contact/ are not read.",
    )

    def __init__(self, files: DatasetFiles, settings: DatasetSettings) -> None:
        super().__init__(files, settings)
        self._splits = {split for split, folders in _image_folders(files).items() if "label" in folders}
        if not self._splits:
            raise BadInput(f"{files.location} is not EgoHOS: it has no folder label/ of label images.")

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        # Many segmentation sets have image/ and label/, with other meanings for the same values.
        return any({"label", "contact"} <= folders for folders in _image_folders(files).values())

    def episodes(self) -> list[str]:
        paths = map(PurePosixPath, self.files.find(*IMAGE_SUFFIXES))
        listed = (p for p in paths if p.parent.name in ("image", "label") and p.parent.parent in self._splits)
        return list(dict.fromkeys((path.parent.with_name("image") / path.stem).as_posix() for path in listed))

    def is_present(self, episode: str) -> bool:
        return image_named(self.files, episode) is not None

    def signature(self, episode: str) -> str:
        return digest([self.files.stat(path) for path in self._paths(episode)])

    def read(self, episode: str) -> LabelledExample:
        image_path, label_path = self._paths(episode)
        if label_path.lower().endswith((".jpg", ".jpeg")):
            raise Unreadable(f"{label_path} is a JPEG, whose compression changes the label values")
        values = stored_values(self.files, label_path)
        found = [int(value) for value in np.unique(values) if value]
        if strange := set(found) - {*_HANDS, *_TOUCHED_BY, *_SECOND_ORDER}:
            raise Unreadable(f"{label_path} has the value {min(strange)}, but EgoHOS labels run from 0 to 8")
        labels = [_label(value, values == value) for value in found]
        contacts = [(str(hand), str(value)) for value in found for hand in _TOUCHED_BY.get(value, ()) if hand in found]
        # Nothing is complete: one value for each side cannot promise a bystander's hands.
        size = values.shape[1], values.shape[0]
        return LabelledExample([LabelledPicture(image_path, labels, size, contacts=contacts)])

    def _paths(self, episode: str) -> tuple[str, str]:
        image = PurePosixPath(episode)
        label = (image.parent.with_name("label") / image.name).as_posix()
        return (image_named(self.files, episode) or f"{episode}.jpg", image_named(self.files, label) or f"{label}.png")


def _image_folders(files: DatasetFiles) -> dict[PurePosixPath, set[str]]:
    """The names of the folders that hold images, by the folder around them."""
    names = defaultdict(set)
    for folder in map(PurePosixPath, {path.rpartition("/")[0] for path in files.find(*IMAGE_SUFFIXES)}):
        names[folder.parent].add(folder.name)
    return names


def _label(value: int, mask: masks.Mask) -> Label:
    if value in _HANDS:
        return Label(_HANDS[value], str(value), mask=masks.encode(mask), kind="hand")
    order = "second-order" if value in _SECOND_ORDER else "first-order"
    return Label(None, str(value), mask=masks.encode(mask), attributes=(order,))

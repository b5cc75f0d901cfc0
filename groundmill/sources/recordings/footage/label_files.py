"""Telling depth maps, masks and label files from the colour images among which they lie."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from groundmill.errors import Unreadable
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.images import open_image
from groundmill.sources.recordings.footage.instructions import SUBTASKS_FILE, TASK_FILE

_DATA_SUFFIXES = (".json", ".jsonl", ".xml", ".csv", ".parquet", ".npy", ".npz", ".mat", ".pkl", ".exr", ".pfm", ".ply")
_LABEL_WORD = re.compile(
    r"(?<![a-z])(depths?|disparity|masks?|segm?|segmentations?|labels?|annotations?|instances?|semantics?|gt)(?![a-z])"
)
_LOOKS = 3  # at each family of names


def label_images(files: DatasetFiles, images: Sequence[str]) -> list[str]:
    """Named like a mask or a depth map, and looking like one: `face_mask.jpg` is a photograph."""
    families = defaultdict(list)
    for path in filter(_has_label_word, images):
        families[re.sub(r"\d+", "#", path)].append(path)
    return [path for family in families.values() if _looks_like_labels(files, family) for path in family]


def label_data(files: DatasetFiles, images: Sequence[str]) -> list[str]:
    """A text file counts only if it is named like labels or after an image, so that a licence does not."""
    stems = {PurePosixPath(path).stem for path in images}
    texts = [path for path in files.find(".txt") if _has_label_word(path) or PurePosixPath(path).stem in stems]
    data = [path for path in files.find(*_DATA_SUFFIXES) if PurePosixPath(path).name not in (TASK_FILE, SUBTASKS_FILE)]
    return data + texts


def _has_label_word(path: str) -> bool:
    return bool(_LABEL_WORD.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", path).lower()))


def _looks_like_labels(files: DatasetFiles, family: Sequence[str]) -> bool:
    for path in family[:: -(-len(family) // _LOOKS)]:
        with suppress(Unreadable):
            image = open_image(files.read(path), path)
            if len(image.getbands()) >= 3 and image.getcolors(256) is None:
                return False
    return True

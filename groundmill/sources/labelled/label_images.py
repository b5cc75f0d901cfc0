"""For the formats that keep their labels in a few files beside each image."""

import numpy as np
from numpy.typing import NDArray

from groundmill.errors import Unreadable
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.images import IMAGE_SUFFIXES, open_image


def image_named(files: DatasetFiles, stem: str) -> str | None:
    """The image whose path is `stem` and an extension."""
    suffixes = (spell(suffix) for spell in (str.lower, str.upper) for suffix in IMAGE_SUFFIXES)
    return next(filter(files.exists, (stem + suffix for suffix in suffixes)), None)


def stored_values(files: DatasetFiles, path: str) -> NDArray:
    """A label or depth image's numbers, height x width. A palette image's are its indices."""
    image = open_image(files.read(path), path)
    values = np.asarray(image)
    if values.ndim == 2:
        return values
    if image.mode != "LA" and (values[..., :3] != values[..., :1]).any():
        raise Unreadable(f"{path} holds colours, and not one number for each pixel")
    return values[..., 0]

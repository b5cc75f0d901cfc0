"""Telling from an array's shape and first values whether it holds a camera's images."""

import io
import re
from contextlib import suppress
from typing import Literal

import numpy as np
from PIL import Image

from groundmill.errors import Unreadable
from groundmill.sources.recordings.image_roles import names_another_role, words
from groundmill.sources.recordings.layouts.episode_files import Rows, cell_bytes

# `measurements` are one wide number for each pixel, as depth is, or three with a sign, as normals are.
ImageKind = Literal["colour", "grey", "measurements"]

MIN_SIDE_PX = 16
MIN_GREY_LEVELS = 32  # a mask has fewer
_IMAGE_STARTS = (b"\xff\xd8\xff", b"\x89PNG", b"RIFF")
_CAMERA_NAME = re.compile(r"im(a?g|age)|rgb|cam|colou?r|video|frame|pixel")


def image_kind(rows: Rows) -> ImageKind | None:
    """None unless there is an image for each frame."""
    shape, dtype = rows.shape, rows.array.dtype
    if not shape or len(rows) < 2:
        return None
    if len(shape) < 3 or rows.may_hold_files:
        if (image := first_encoded_image(rows)) is None:
            return None
        return "measurements" if image.mode[0] in "IF" else "colour" if len(image.getbands()) >= 3 else "grey"
    channels, sides = 1, shape[1:]
    if len(shape) == 4 and (shape[3] in (1, 3, 4) or shape[1] in (1, 3)):
        channels, sides = (shape[3], shape[1:3]) if shape[3] in (1, 3, 4) else (shape[1], shape[2:])
    if len(sides) != 2 or min(sides) < MIN_SIDE_PX or dtype.kind not in "iuf":
        return None
    if dtype == np.uint8:
        return "grey" if channels == 1 else "colour"
    return "colour" if channels > 1 and not (_first_frame(rows) < -0.01).any() else "measurements"


def is_camera_array(rows: Rows, name: str) -> bool:
    kind = image_kind(rows)
    if kind is None or names_another_role(name, is_colour=kind == "colour"):
        return False
    if kind == "colour" or (kind == "grey" and rows.may_hold_files):
        return True
    is_named = bool(_CAMERA_NAME.search(words(name)))
    if kind == "measurements":  # a grey camera's floats, or its 16 bits
        return is_named and len(rows.shape) != 3 and rows.array.dtype.kind != "i"
    return (is_named and len(rows.shape) == 4) or len(np.unique(_first_frame(rows))) >= MIN_GREY_LEVELS


def first_encoded_image(rows: Rows) -> Image.Image | None:
    """With only its header read. A camera may have dropped its first few frames."""
    if rows.may_hold_files:
        for index in range(min(8, len(rows))):
            with suppress(Unreadable, OSError, SyntaxError, ValueError, Image.DecompressionBombError):
                if (content := cell_bytes(rows.read(index, index + 1)[0])).startswith(_IMAGE_STARTS):
                    return Image.open(io.BytesIO(content), formats=("JPEG", "PNG", "WEBP"))
    return None


def may_be_from_opencv(rows: Rows) -> bool:
    """Whether it holds JPEGs that OpenCV may have written. It takes pixels to be BGR, and recorders often pass RGB.

    OpenCV writes a bare JFIF header. So does Pillow, which is then known only by its default quality of 75.
    """
    image = first_encoded_image(rows)
    if image is None or (image.format, image.mode) != ("JPEG", "RGB"):
        return False
    is_pillows = list(getattr(image, "quantization", {}).get(0, ()))[:8] == [8, 6, 5, 8, 12, 20, 26, 31]
    return [marker for marker, _ in getattr(image, "applist", ())] == ["APP0"] and not is_pillows


def _first_frame(rows: Rows) -> np.ndarray:
    with suppress(Unreadable):
        return rows.read(0, 1)
    return np.zeros(0)

"""Decoding an image's file to upright 8-bit RGB."""

import io
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from groundmill.errors import Unreadable
from groundmill.records.geometry import Size
from groundmill.records.recording import MAX_IMAGE_PIXELS, Images

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM")


def open_image(content: bytes, name: str) -> Image.Image:
    """With its values as stored, for masks and depth."""
    try:
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
        check_size(image.size, name)
        image.load()
    except Image.DecompressionBombError as error:
        raise _too_large(name) from error
    except (OSError, SyntaxError, ValueError) as error:
        raise Unreadable(f"{name} is damaged, or is not an image") from error
    return image


def decode_picture(content: bytes, name: str, declared_size: Size | None = None) -> Image.Image:
    """Turned as its EXIF tag says, unless `declared_size` shows that its labels were drawn on the unturned pixels."""
    stored = open_image(content, name)
    upright = ImageOps.exif_transpose(stored)
    if declared_size not in (None, upright.size, stored.size):
        width, height = declared_size or (0, 0)
        raise Unreadable(f"{name} is {stored.width} x {stored.height}, but its labels are for {width} x {height}")
    return _as_rgb(upright if declared_size in (None, upright.size) else stored)


def decode_each(frame_indices: Iterable[int], decode: Callable[[int], Image.Image]) -> Images:
    """A frame that cannot be decoded costs only itself."""
    images: Images = {}
    for index in frame_indices:
        try:
            images[index] = decode(index)
        except Unreadable as error:
            images[index] = error
    return images


def swap_red_and_blue(images: Images) -> Images:
    return {i: p if isinstance(p, Unreadable) else Image.merge("RGB", p.split()[::-1]) for i, p in images.items()}


def is_plain_rgb(content: bytes) -> bool:
    """Whether every library would decode these bytes to the same upright image, so that they can be stored as is."""
    image = Image.open(io.BytesIO(content), formats=_FORMATS)
    untagged = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    return image.format in ("JPEG", "PNG") and image.mode == "RGB" and untagged and "transparency" not in image.info


def image_from_array(pixels: NDArray, name: str) -> Image.Image:
    """Takes grey, RGB or RGBA; channels first or last; 8-bit, 16-bit, or floats in 0..1 or 0..255."""
    if pixels.ndim == 3 and pixels.shape[0] in (1, 3, 4) and pixels.shape[2] not in (1, 3, 4):
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if not pixels.size or pixels.ndim not in (2, 3) or pixels.shape[2:] not in ((), (3,), (4,)):
        raise Unreadable(f"{name} has shape {pixels.shape}, which is not an image")
    check_size((pixels.shape[1], pixels.shape[0]), name)
    if pixels.dtype.kind == "f":
        pixels = np.nan_to_num(pixels * (255 if np.nanmax(pixels) <= 1 else 1)).round()
    elif pixels.dtype.itemsize > 1 and pixels.max() > 255:
        pixels = pixels // 257
    return _as_rgb(Image.fromarray(np.ascontiguousarray(pixels.clip(0, 255), dtype=np.uint8)))


def check_size(size: Size, name: str) -> None:
    if size[0] * size[1] > MAX_IMAGE_PIXELS:
        raise _too_large(name)


def _too_large(name: str) -> Unreadable:
    return Unreadable(f"{name} is over the limit of {MAX_IMAGE_PIXELS:,} pixels an image")


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip 16-bit grey to white
        return image_from_array(np.asarray(image), "the image")
    if image.has_transparency_data:  # on white, as a viewer shows it; hidden pixels can hold anything
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    rgb = image.convert("RGB")
    rgb.info = {}
    return rgb

"""From ROS and Foxglove image messages to images and depth."""

import struct
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from groundmill.errors import Unreadable
from groundmill.sources.files.images import check_size, decode_picture, image_from_array, open_image

# Each value's type, and the order of a pixel's values. OpenCV's unnamed colour images are BGR.
_ENCODINGS = {
    **{f"{order}{8 * size}": (f"u{size}", order) for order in ("rgb", "bgr", "rgba", "bgra") for size in (1, 2)},
    **dict.fromkeys(("mono8", "8uc1"), ("u1", "m")),
    **dict.fromkeys(("mono16", "16uc1"), ("u2", "m")),
    **dict.fromkeys(("yuv422", "uyvy"), ("u1", "cy")),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("u1", "yc")),
    "8uc3": ("u1", "bgr"),
    "8uc4": ("u1", "bgra"),
    "32fc1": ("f4", "m"),
}
_DEPTH_HEADER = struct.Struct("<iff")  # compressedDepth's: a format, and two constants for inverse depth


def encoding_of(image: Any) -> str:
    return str(image.encoding if hasattr(image, "encoding") else image.format).lower()


def is_depth(topic: str, encoding: str) -> bool:
    """Not by the topic alone: /depth_camera/color is in colour."""
    if "32fc1" in encoding or "compresseddepth" in encoding:
        return True
    return "depth" in topic.lower() and ("16uc1" in encoding or "mono16" in encoding)


def is_grey(image: Any) -> bool:
    """ROS's compressed transport turns YUV into `yuv422; jpeg compressed mono8`."""
    encoding = encoding_of(image)
    if hasattr(image, "encoding"):
        return encoding in _ENCODINGS and _ENCODINGS[encoding][1] == "m"
    try:
        return "mono" in encoding or Image.getmodebase(open_image(bytes(image.data), "").mode) == "L"
    except Unreadable:
        return False


def why_unsupported(image: Any) -> str | None:
    encoding = encoding_of(image)
    if hasattr(image, "encoding"):
        known = encoding in _ENCODINGS
    else:
        known = not any(codec in encoding for codec in ("h264", "h265", "hevc", "vp9", "av1", "rvl", "bayer"))
    return None if known else f"its encoding, {encoding}, is not supported"


def to_image(image: Any, name: str) -> Image.Image:
    if not hasattr(image, "encoding"):  # a JPEG has true colours even where its format says `bgr8`
        return decode_picture(bytes(image.data), name)
    pixels, order = _pixels(image, name)
    if "y" in order:
        yuyv = np.ascontiguousarray(pixels[..., [order.index("y"), order.index("c")]])
        return av.VideoFrame.from_ndarray(yuyv, format="yuyv422").to_image()
    # Alpha is dropped, because drivers use it as padding.
    return image_from_array(pixels[..., 0] if order == "m" else pixels[..., [order.index(c) for c in "rgb"]], name)


def to_depth_m(image: Any, name: str) -> NDArray[np.float32]:
    """Whole numbers are millimetres and floats are metres."""
    encoding, content = encoding_of(image), bytes(image.data)
    if hasattr(image, "encoding"):
        values = _pixels(image, name)[0][..., 0]
    elif "compresseddepth" not in encoding:
        values = np.asarray(open_image(content, name))
    else:
        values = np.asarray(open_image(content[_DEPTH_HEADER.size :], name))
        if "32fc1" in encoding:
            _, scale, offset = _DEPTH_HEADER.unpack_from(content)
            values = scale / np.where(values > 0, values - offset, np.inf)
    return (values if values.dtype.kind == "f" else values / 1000).astype(np.float32)


def _pixels(image: Any, name: str) -> tuple[NDArray, str]:
    if why := why_unsupported(image):
        raise Unreadable(f"{name}: {why}")
    check_size((image.width, image.height), name)
    code, order = _ENCODINGS[encoding_of(image)]
    value = np.dtype((">" if getattr(image, "is_bigendian", False) else "<") + code)
    content, row_bytes = np.frombuffer(image.data, np.uint8), image.width * len(order) * value.itemsize
    step = max(image.step, row_bytes)  # rows may be padded, and scripts leave the step at 0
    if not 0 < image.height * step <= len(content):
        raise Unreadable(f"{name} has {len(content):,} bytes for {image.width} x {image.height} pixels")
    rows = np.ascontiguousarray(content[: image.height * step].reshape(image.height, step)[:, :row_bytes])
    return rows.view(value).astype(code).reshape(image.height, image.width, len(order)), order

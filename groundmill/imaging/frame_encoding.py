"""From a decoded image to the frame that the lake stores."""

import functools
import io
from typing import Any

import numpy as np
from PIL import Image

from groundmill.errors import Unreadable
from groundmill.records.labels import EpisodeLabels, Frame, Keyframe
from groundmill.records.recording import CameraGeometry
from groundmill.util.hashing import frame_id_of

JPEG_QUALITY = 92
MAX_DEPTH_MM = 65535


def make_frame(
    labels: EpisodeLabels,
    camera: str,
    keyframe: Keyframe,
    decoded: Image.Image,
    source_path: str,
    geometry: CameraGeometry,
    *,
    encoded: bytes | None = None,
    camera_moves: bool = False,
    licence: str | None = None,
) -> Frame:
    """`encoded` is the image's own file, where that can be stored as it is."""
    image = encoded or as_jpeg(decoded)
    return Frame(
        frame_id=frame_id_of(labels.dataset, labels.episode, camera, keyframe.frame_index, image),
        camera=camera,
        frame_index=keyframe.frame_index,
        timestamp_s=keyframe.timestamp_s,
        reason=keyframe.reason,
        instruction=keyframe.instruction,
        width=decoded.width,
        height=decoded.height,
        source_path=source_path,
        image=image,
        depth_png_mm=_depth_png(geometry, decoded),
        intrinsics=_flat(geometry.intrinsics, (3, 3)),
        world_to_camera=_flat(geometry.world_to_camera, (4, 4)),
        camera_moves=camera_moves,
        licence=licence,
    )


@functools.lru_cache(maxsize=16)
def shared_image(image: bytes) -> Image.Image:
    """Decoded once for all that measure a frame, none of which may change it."""
    decoded = Image.open(io.BytesIO(image))
    decoded.load()
    return decoded if decoded.mode == "RGB" else decoded.convert("RGB")


def as_jpeg(image: Image.Image) -> bytes:
    image.save(encoded := io.BytesIO(), "JPEG", quality=JPEG_QUALITY)
    return encoded.getvalue()


def _depth_png(geometry: CameraGeometry, image: Image.Image) -> bytes | None:
    # Depth of another size is from another sensor, and would put wrong distances on these pixels.
    if geometry.depth_m is None or geometry.depth_m.shape != (image.height, image.width):
        return None
    depth_mm = np.nan_to_num(geometry.depth_m * 1000.0, posinf=0, neginf=0).round()
    depth_mm[(depth_mm < 0) | (depth_mm > MAX_DEPTH_MM)] = 0
    Image.fromarray(depth_mm.astype(np.uint16)).save(encoded := io.BytesIO(), "PNG", compress_level=3)
    return encoded.getvalue()


def _flat(matrix: Any, shape: tuple[int, int]) -> tuple[float, ...] | None:
    if matrix is not None and np.shape(matrix) != shape:
        raise Unreadable(f"a calibration matrix is {np.shape(matrix)}, not {shape}")
    return None if matrix is None else tuple(np.ravel(matrix).astype(float).tolist())

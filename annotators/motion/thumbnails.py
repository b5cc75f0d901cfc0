"""Small images, and how they differ. Shadows and a change of exposure are no difference."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import fft, ndimage

from groundmill.imaging.masks import Mask

Pixels = NDArray[np.float32]  # height x width x RGB
Shift = tuple[int, int]  # rows, columns

LONGER_SIDE_PX = 224
CHANGED_LEVELS = 20  # of 255
SHADOW_GAIN = 0.7  # a shadow darkens a surface by up to this factor
MIN_EDGE_CORRELATION = 0.2  # between two images from one viewpoint, whatever the arm is doing


def small_size(size: tuple[int, int]) -> tuple[int, int]:
    scale = min(1.0, LONGER_SIDE_PX / max(size))
    return max(2, round(size[0] * scale)), max(2, round(size[1] * scale))


def shrink(image: Image.Image, size: tuple[int, int]) -> Pixels:
    return np.asarray(image.resize(size, Image.Resampling.BOX), dtype=np.float32)


def changed(a: Pixels, b: Pixels, leniency: float = 1.0) -> Mask:
    gain = np.einsum("ijk,ijk->ij", a, b) / (np.einsum("ijk,ijk->ij", b, b) + 1)
    gain = gain.clip(SHADOW_GAIN / leniency, leniency / SHADOW_GAIN)[..., None]
    residue = a - gain * b
    return np.einsum("ijk,ijk->ij", residue, residue) > (CHANGED_LEVELS * leniency) ** 2 * gain[..., 0]


def edge_strength(pixels: Pixels) -> NDArray[np.float32]:
    down, across = np.gradient(pixels, axis=(0, 1))
    return np.sqrt(np.einsum("ijk,ijk->ij", down, down) + np.einsum("ijk,ijk->ij", across, across))


def grown(mask: Mask, margin_px: int) -> Mask:
    return ndimage.maximum_filter(mask, 2 * margin_px + 1)


def shifted(array: NDArray, shift: Shift) -> NDArray:
    """What comes in from outside is zero."""
    return ndimage.shift(array, (*shift, 0)[: array.ndim], order=0) if any(shift) else array


@dataclass(frozen=True)
class Viewpoint:
    """An image that others can be lined up with, if their camera has only been nudged or has panned."""

    pixels: Pixels
    spectrum: NDArray[np.complex64]

    @classmethod
    def of(cls, pixels: Pixels) -> "Viewpoint":
        grey = pixels.mean(axis=2)
        # Clipped, so that the faint texture of a whole table outvotes the sharp outline of an arm.
        detail = (ndimage.gaussian_filter(grey, 0.7) - ndimage.uniform_filter(grey, 7)).clip(-3, 3)
        return cls(pixels, fft.rfft2(detail / (np.linalg.norm(detail) + 1e-6)))

    def shift_of(self, other: "Viewpoint") -> Shift | None:
        """What moves the other image onto this one. None if it is from elsewhere."""
        shape = self.pixels.shape[:2]
        if other.pixels.shape[:2] != shape:
            return None
        correlation = fft.irfft2(self.spectrum * other.spectrum.conj(), shape)
        peak = np.unravel_index(correlation.argmax(), shape)
        rows, columns = (int((at + side // 2) % side - side // 2) for at, side in zip(peak, shape, strict=True))
        return (rows, columns) if correlation[peak] >= MIN_EDGE_CORRELATION else None

    def lined_up(self, pixels: Pixels, shift: Shift) -> Pixels:
        """With this image's exposure and white balance, and its pixels wherever the other has none."""
        seen, moved = shifted(np.ones(pixels.shape[:2], bool), shift), shifted(pixels, shift)
        gain = np.median(((self.pixels[::4, ::4] + 5) / (moved[::4, ::4] + 5))[seen[::4, ::4]], axis=0)
        return np.where(seen[..., None], moved * gain, self.pixels)

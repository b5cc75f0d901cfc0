"""An object's colour from its pixels: the one that anyone would call it, and all that someone might."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from groundmill.masks import Mask

MIN_PIXELS = 150
MIN_PIXELS_TO_BE_SURE = 300
MAX_SAMPLED_PIXELS = 4000
SURE_CORE_SHARE = 0.6
SURE_LOOSE_SHARE = 0.85
POSSIBLE_SHARE = 0.06
DARK_VALUE = 0.25
TINTED_SATURATION = 0.3

# Hue in degrees, saturation and value, each from and to. Nobody would dispute the first range; someone might use the
# second.
_Range = tuple[float, float, float, float, float, float]
_COLOURS: dict[str, tuple[_Range | None, _Range]] = {
    "red": ((345, 8, 0.6, 1, 0.3, 1), (325, 22, 0.3, 1, 0.1, 1)),
    "orange": ((17, 34, 0.7, 1, 0.75, 1), (5, 48, 0.3, 1, 0.3, 1)),
    "yellow": ((45, 62, 0.5, 1, 0.6, 1), (33, 78, 0.2, 1, 0.25, 1)),
    "green": ((80, 155, 0.35, 1, 0.25, 1), (52, 195, 0.1, 1, 0.08, 1)),
    "blue": ((200, 240, 0.5, 1, 0.3, 1), (170, 268, 0.1, 1, 0.08, 1)),
    "purple": ((265, 295, 0.35, 1, 0.3, 1), (235, 340, 0.12, 1, 0.1, 1)),
    "pink": ((315, 342, 0.3, 0.75, 0.7, 1), (290, 20, 0.1, 0.9, 0.4, 1)),
    "black": ((0, 360, 0, 0.4, 0, 0.17), (0, 360, 0, 1, 0, 0.35)),
    "white": ((0, 360, 0, 0.1, 0.78, 1), (0, 360, 0, 0.4, 0.45, 1)),
    "brown": (None, (350, 55, 0.15, 1, 0.08, 0.9)),
    "grey": (None, (0, 360, 0, 0.3, 0.15, 0.9)),
}
MEASURED_COLOURS = tuple(_COLOURS)


def _share(hsv: NDArray[np.float32], limits: _Range) -> float:
    hue, saturation, value = hsv.T
    low, high = hue >= limits[0], hue <= limits[1]
    inside = (low & high) if limits[0] < limits[1] else (low | high)
    inside &= (saturation >= limits[2]) & (saturation <= limits[3]) & (value >= limits[4]) & (value <= limits[5])
    return float(inside.mean())


def _scaled(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    return (pixels[:: max(1, len(pixels) // MAX_SAMPLED_PIXELS)] * (360, 1, 1) / 255).astype(np.float32)


class Palette:
    """One picture's pixels, and what its light does to them."""

    def __init__(self, picture: Image.Image) -> None:
        self._hsv = np.asarray(picture.convert("HSV"))
        whole = _scaled(self._hsv[::7, ::7].reshape(-1, 3))
        self._is_monochrome = np.percentile(whole[:, 1] * whole[:, 2], 99) < 0.05
        self._is_dim = np.percentile(whole[:, 2], 75) < 0.45
        # Under a warm lamp or in blue dusk nothing is neutral, and a white cup has the light's own hue.
        lit = whole[whole[:, 2] >= np.median(whole[:, 2])]
        is_tinted = np.percentile(lit[:, 1], 15) > TINTED_SATURATION
        self._tints = {c for c, (_, loose) in _COLOURS.items() if is_tinted and _share(lit, loose) > 0.5}

    def colours_of(self, mask: Mask) -> tuple[str | None, tuple[str, ...]]:
        """No possible colour at all means that none can be ruled out."""
        if self._is_monochrome or not mask.any():
            return None, ()
        window = ndimage.find_objects(mask.view(np.uint8))[0]
        # Outlines are loose, and their rim is background.
        pixels = self._hsv[window][ndimage.binary_erosion(mask[window], iterations=2)]
        if len(pixels) < MIN_PIXELS:
            return None, ()
        hsv = _scaled(pixels)
        loose = {colour: _share(hsv, ranges[1]) for colour, ranges in _COLOURS.items()}
        cores = (colour for colour, (core, _) in _COLOURS.items() if core and _share(hsv, core) >= SURE_CORE_SHARE)
        sure = next((colour for colour in cores if loose[colour] >= SURE_LOOSE_SHARE), None)
        is_in_the_dark = sure == "black" and (self._is_dim or self._value_around(mask, window) < DARK_VALUE * 1.5)
        if sure in self._tints or is_in_the_dark or len(pixels) < MIN_PIXELS_TO_BE_SURE:
            sure = None
        if sure is None and (self._tints or np.median(hsv[:, 2]) < DARK_VALUE):
            return None, ()
        return sure, tuple(colour for colour, share in loose.items() if share >= POSSIBLE_SHARE)

    def _value_around(self, mask: Mask, window: tuple[slice, slice]) -> float:
        """In a shadow everything is black."""
        wider = tuple(slice(max(0, side.start - 10), side.stop + 10) for side in window)
        around = self._hsv[wider][~mask[wider]]
        return float(np.median(around[:, 2])) / 255 if len(around) else 0.0

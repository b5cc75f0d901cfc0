"""An object's colour from its pixels, and whether it has an attribute: yes, no, or None if people could disagree."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from groundmill import names
from groundmill.imaging.masks import Patch
from groundmill.names import affordances
from groundmill.records.labels import Looks, SceneObject
from groundmill.scoring.context import SceneView, cached_per_view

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


def _table(ranges: Sequence[_Range | None]) -> NDArray[np.uint32]:
    """For each of hue, saturation and value, and each of its 256 levels: a bit for each range that holds it."""
    hue, saturation, value = (np.arange(256)[:, None] * (360, 1, 1) / 255).astype(np.float32).T
    table = np.zeros((3, 256), np.uint32)
    for bit, limits in enumerate(ranges):
        if limits:
            low, high = hue >= limits[0], hue <= limits[1]
            inside = (
                (low & high) if limits[0] < limits[1] else (low | high),
                (saturation >= limits[2]) & (saturation <= limits[3]),
                (value >= limits[4]) & (value <= limits[5]),
            )
            table |= np.array(inside, np.uint32) << bit
    return table


_RANGES = _table([limits for pair in _COLOURS.values() for limits in pair])
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def _shares(hsv: NDArray[np.uint8]) -> dict[str, tuple[float, float]]:
    """Of the pixels, in each colour's two ranges."""
    in_ranges = _RANGES[0].take(hsv[:, 0]) & _RANGES[1].take(hsv[:, 1]) & _RANGES[2].take(hsv[:, 2])
    bits, counts = np.unique(in_ranges, return_counts=True)
    shares = (counts @ (bits[:, None] >> np.arange(2 * len(_COLOURS)) & 1) / len(hsv)).tolist()
    return dict(zip(_COLOURS, zip(shares[::2], shares[1::2], strict=True), strict=True))


def _sample(pixels: NDArray[Any]) -> NDArray[Any]:
    return pixels[:: max(1, len(pixels) // MAX_SAMPLED_PIXELS)]


def _hsv(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Of a list of pixels."""
    row = Image.frombytes("RGB", (len(rgb), 1), rgb.tobytes())
    return np.frombuffer(row.convert("HSV").tobytes(), np.uint8).reshape(-1, 3)


class Palette:
    """One image's pixels, and what its light does to them."""

    def __init__(self, image: Image.Image) -> None:
        self._rgb = np.asarray(image)
        whole = _hsv(_sample(self._rgb[::7, ::7].reshape(-1, 3)))
        saturation, value = (whole[:, 1:] / 255).astype(np.float32).T
        self._is_monochrome = np.percentile(saturation * value, 99) < 0.05
        middle, bright = np.percentile(value, (50, 75))
        self._is_dim = bright < 0.45
        # Under a warm lamp or in blue dusk nothing is neutral, and a white cup has the light's own hue.
        is_lit = value >= middle
        is_tinted = np.percentile(saturation[is_lit], 15) > TINTED_SATURATION
        self._tints = {c for c, (_, loose) in _shares(whole[is_lit]).items() if loose > 0.5} if is_tinted else set()

    def colours_of(self, patch: Patch) -> tuple[str | None, tuple[str, ...]]:
        """No possible colour at all means that none can be ruled out."""
        if self._is_monochrome or not (patch := patch.trimmed()).pixels.size:
            return None, ()
        # Outlines are loose, and their rim is background.
        inner = cv2.erode(patch.pixels.astype(np.uint8), _CROSS, iterations=2, borderValue=0)
        if len(places := np.flatnonzero(inner.view(bool))) < MIN_PIXELS:
            return None, ()
        hsv = _hsv(self._rgb[patch.window].reshape(-1, 3).take(_sample(places), axis=0))
        shares = _shares(hsv)
        dominant = (c for c, (core, loose) in shares.items() if core >= SURE_CORE_SHARE and loose >= SURE_LOOSE_SHARE)
        sure = next(dominant, None)
        is_in_the_dark = sure == "black" and (self._is_dim or self._value_around(patch) < DARK_VALUE * 1.5)
        if sure in self._tints or is_in_the_dark or len(places) < MIN_PIXELS_TO_BE_SURE:
            sure = None
        if sure is None and (self._tints or np.median(hsv[:, 2]) / 255 < DARK_VALUE):
            return None, ()
        return sure, tuple(colour for colour, (_, loose) in shares.items() if loose >= POSSIBLE_SHARE)

    def _value_around(self, patch: Patch) -> float:
        """In a shadow everything is black."""
        rows, columns = (
            slice(max(0, side.start - 10), min(size, side.stop + 10))
            for side, size in zip(patch.window, self._rgb.shape, strict=False)
        )
        around = self._rgb[rows, columns][~patch.seen_in((rows, columns))]
        return float(np.median(around.max(axis=1))) / 255 if len(around) else 0.0


def colour_words(text: str) -> set[str]:
    return {word.replace("gray", "grey") for word in names.words_of(text)} & set(affordances.table("colours"))


def sure_attributes(each: SceneObject, view: SceneView) -> list[str]:
    return [word for word, has in attributes_of(each, view).items() if has]


def has_attribute(each: SceneObject, attribute: str, view: SceneView) -> bool | None:
    return attributes_of(each, view).get(attribute)


@cached_per_view
def attributes_of(each: SceneObject, view: SceneView) -> dict[str, bool | None]:
    """It leaves out some that are unclear."""
    stated_colours = colour_words(" ".join(each.attributes))
    found = {colour: _has_colour(view.looks(each), stated_colours, colour) for colour in affordances.table("colours")}
    for group in affordances.table("appearances").values() if each.attributes else ():
        if stated := {group[value] for value in each.attributes if value in group}:
            for attribute in group.values():
                # A knife of wood and metal is neither a wooden knife nor not one.
                found.setdefault(attribute, False if attribute not in stated else len(stated) == 1 or None)
    return found


def _has_colour(looks: Looks, stated: set[str], colour: str) -> bool | None:
    if stated:
        could_be = stated.union(*(affordances.table("colours")[word] for word in stated))
        return False if colour not in could_be else stated == {colour} or None
    if looks.colour == colour:
        return True
    is_ruled_out = looks.possible_colours and colour in MEASURED_COLOURS and colour not in looks.possible_colours
    return False if is_ruled_out else None

"""Finding cropped, padded, mirrored and turned copies of an image, from hashes alone.

A window's hash is the signs of its 16 x 16 lowest DCT coefficients. A benchmark's image is known by two: that of its
core, the middle part that every allowed crop keeps, and that of the whole. A copy is searched for the core.
"""

import itertools
from collections.abc import Iterable, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from groundmill.imaging.perceptual_hashes import BLANK_SPREAD, HASH_BYTES, as_array

MAX_WINDOW_DISTANCE = 14  # of 256 bits
PAIR_BYTES = 2 * HASH_BYTES
_MARGIN = 0.12  # of each side: a crop of 10%, and what taking padding off may cost
_FREQUENCIES, _COARSE_FREQUENCIES = 16, 8
_VIEW_PX, _PADDING_SEARCH_PX = 64, 256
_PADDING_SPREAD = 10  # grey levels, which allows for a JPEG's ringing
_FIRST_INSETS = (0.025, 0.0725, _MARGIN)
_STEPS = (0.016, 0.012, 0.008, 0.006, 0.004, 0.003, 0.002)
_STEADY_BITS = 32
_LONGLIST, _SHORTLIST, _ALIGNED = 2048, 64, 3  # the rows that each step of a search keeps
_MAX_UNALIGNED_DISTANCE = 84  # unrelated images are over 90 bits away in their best first window
_REPEAT_DISTANCE = 6  # of a pair's 512 bits
_UNCROPPED = 0.008  # the most that a side may seem to have lost

View = NDArray[np.float32]
Hashes = NDArray[np.uint64]
Span = tuple[float, float]  # what a window leaves out before and after it on one axis, as shares


def window_hashes(image: Image.Image) -> list[bytes]:
    """Pairs of core and whole. Releases store these, so they must never change. A blank core's signs are noise."""
    inset = round(_MARGIN * _VIEW_PX)
    return [
        b"".join(_hashes(view, [span], [span]).tobytes() for span in ((_MARGIN, _MARGIN), (0.0, 0.0)))
        for view in _views(image)
        if np.ptp(view[inset:-inset, inset:-inset]) >= BLANK_SPREAD
    ]


def without_repeats(pairs: Iterable[bytes]) -> list[bytes]:
    """Most of a video's frames are like the last, and a search takes time for each."""
    kept: list[bytes] = []
    for pair in pairs:
        own = int.from_bytes(pair)
        if all((own ^ int.from_bytes(each)).bit_count() > _REPEAT_DISTANCE for each in kept[-2:]):  # two views
            kept.append(pair)
    return kept


class WindowIndex:
    def __init__(self, joined_pairs: bytes) -> None:
        self._count = len(joined_pairs) // PAIR_BYTES
        signs = np.unpackbits(np.frombuffer(joined_pairs, np.uint8)).reshape(-1, _FREQUENCIES, _FREQUENCIES)
        # Mirroring an axis negates its odd frequencies, and a quarter turn also swaps the axes.
        odd = np.arange(_FREQUENCIES, dtype=np.uint8) % 2
        flips = (0 * odd, odd, odd[:, None], odd ^ odd[:, None])
        hashes = np.concatenate([_packed(each ^ flip) for each in (signs, signs.mT) for flip in flips])
        self._cores, self._wholes = hashes[0::2], hashes[1::2]
        self._coarse = _coarse(self._cores)

    def match(self, image: Image.Image) -> int | None:
        """The row of a pair whose image this is a copy of."""
        bits, row = self.nearest(image)
        return row if bits <= MAX_WINDOW_DISTANCE else None

    def nearest(self, image: Image.Image) -> tuple[int, int]:
        """The least distance that the search reaches, and its row."""
        bits, row = min(self._nearest_to(view) for view in _views(image))
        return bits, row % self._count

    def _nearest_to(self, view: View) -> tuple[int, int]:
        spans = list(itertools.product(_FIRST_INSETS, _FIRST_INSETS))
        windows = _hashes(view, spans, spans)
        rows = self._shortlist(windows)
        apart = np.bitwise_count(self._cores[rows, None] ^ windows).sum(axis=2)
        found = []
        for place in np.argsort(apart.min(axis=1), kind="stable")[:_ALIGNED]:
            row, bits = int(rows[place]), int(apart[place].min())
            if bits <= _MAX_UNALIGNED_DISTANCE:
                down, across = divmod(apart[place].argmin(), len(spans))
                bits = self._distance(view, row, spans[down], spans[across])
            found.append((bits, row))
        return min(found)

    def _shortlist(self, windows: Hashes) -> NDArray[np.intp]:
        """By the lowest frequencies, which fit in one word, and which a window slightly out of place keeps."""
        words = _coarse(windows)
        # Only one pass is over every row: it compares the bits that the windows agree on most.
        ones = np.unpackbits(words.view(np.uint8).reshape(len(words), -1), axis=1).mean(axis=0)
        is_steady = np.isin(np.arange(len(ones)), np.argsort(-abs(ones - 0.5), kind="stable")[:_STEADY_BITS])
        usual, steady = (np.packbits(each).view(np.uint64)[0] for each in (ones > 0.5, is_steady))
        rows = _least(np.bitwise_count((self._coarse ^ usual) & steady), _LONGLIST)
        return rows[_least(np.bitwise_count(words[:, None] ^ self._coarse[rows]).min(axis=0), _SHORTLIST)]

    def _distance(self, view: View, row: int, down: Span, across: Span) -> int:
        bits, down, across = _aligned(view, self._cores[row], down, across, _STEPS)
        if bits > MAX_WINDOW_DISTANCE or min(*down, *across) < _MARGIN - _UNCROPPED:
            return bits
        # Nothing was cut off, so the margins count too: a fixed camera's other frames may differ only there.
        return max(bits, _aligned(view, self._wholes[row], _around(down), _around(across), _STEPS[-2:])[0])


def _aligned(view: View, wanted: Hashes, down: Span, across: Span, steps: Sequence[float]) -> tuple[int, Span, Span]:
    """Moves the window's four edges, by ever smaller steps, to where its hash is nearest."""
    for step in steps:
        moves = list(itertools.product((0, -step, step), repeat=2))
        downs, acrosses = ([(span[0] + a, span[1] + b) for a, b in moves] for span in (down, across))
        apart = np.bitwise_count(_hashes(view, downs, acrosses) ^ wanted).sum(axis=1)
        down, across = downs[apart.argmin() // len(moves)], acrosses[apart.argmin() % len(moves)]
    return int(apart.min()), down, across


def _least(distances: NDArray[np.uint8], count: int) -> NDArray[np.intp]:
    """The places of the smallest, and of the first among equals, so that every machine finds the same."""
    near = np.flatnonzero(distances <= np.searchsorted(np.bincount(distances).cumsum(), count))
    return near[np.argsort(distances[near], kind="stable")[:count]]


def _around(core: Span) -> Span:
    margin = (1 - sum(core)) * _MARGIN / (1 - 2 * _MARGIN)
    return core[0] - margin, core[1] - margin


def _hashes(view: View, downs: Sequence[Span], acrosses: Sequence[Span]) -> Hashes:
    """Of the window of each pair of spans."""
    coefficients = _cosines(downs) @ (view - view.mean()) @ _cosines(acrosses).T
    shape = (len(downs), _FREQUENCIES, len(acrosses), _FREQUENCIES)
    signs = (coefficients > 0).reshape(shape).swapaxes(1, 2).reshape(-1, _FREQUENCIES, _FREQUENCIES)
    signs[:, 0, 0] = False  # the mean depends on what lies outside the window
    return _packed(signs)


def _cosines(spans: Sequence[Span]) -> View:
    """Each span's DCT basis, integrated over each pixel so that its ends can lie within pixels."""
    before, after = np.array(spans, np.float32).T[:, :, None, None]
    edges = np.clip((np.linspace(0, 1, _VIEW_PX + 1, dtype=np.float32) - before) / (1 - before - after), 0, 1)
    edges[..., 0], edges[..., -1] = 0, 1  # the outermost pixels stand in for what lies beyond them
    frequencies = np.arange(_FREQUENCIES, dtype=np.float32)[:, None]
    return np.diff(edges * np.sinc(frequencies * edges)).reshape(-1, _VIEW_PX)


def _packed(signs: NDArray) -> Hashes:
    return as_array(np.packbits(signs).tobytes())


def _coarse(hashes: Hashes) -> Hashes:
    rows = hashes.view(np.uint8).reshape(-1, _FREQUENCIES, HASH_BYTES // _FREQUENCIES)
    return np.ascontiguousarray(rows[:, :_COARSE_FREQUENCIES, 0]).view(np.uint64).ravel()


def _views(image: Image.Image) -> list[View]:
    """The whole, and what lies inside any padding. A plain background looks like padding, in a copy as well."""
    whole = _resized(np.asarray(image.convert("L")), _PADDING_SEARCH_PX)
    top, bottom, left, right = (_padding_px(each) for each in (whole, whole[::-1], whole.T, whole.T[::-1]))
    inside = whole[top : _PADDING_SEARCH_PX - bottom, left : _PADDING_SEARCH_PX - right]
    is_padded = inside.shape != whole.shape and min(inside.shape) >= _VIEW_PX // 2
    return [_resized(each, _VIEW_PX).astype(np.float32) for each in (whole, *[inside] * is_padded)]


def _padding_px(grey: NDArray[np.uint8]) -> int:
    """The first rows, while they are all of one shade."""
    differs = np.abs(grey.astype(np.int16) - int(grey[0].mean())).max(axis=1) > _PADDING_SPREAD
    flat = int(differs.argmax())
    return flat + 1 if flat > 1 else 0  # the next row is a blend


def _resized(grey: NDArray[np.uint8], side_px: int) -> NDArray[np.uint8]:
    return np.asarray(cv2.resize(grey, (side_px, side_px), interpolation=cv2.INTER_AREA), np.uint8)

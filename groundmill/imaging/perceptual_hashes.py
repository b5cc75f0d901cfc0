"""Perceptual hashes, which an image keeps when it is resized or re-encoded."""

import imagehash
import numpy as np
from numpy.typing import NDArray
from PIL import Image

# Of 256 bits. With 64 bits, different episodes from one fixed camera look alike.
MAX_DISTANCE = 12
BLANK_SPREAD = 4  # grey levels. A thumbnail with fewer is blank, and its hash is noise.
HASH_BYTES = 32
_HASH_SIDE = 16
_CHUNKS = 16  # of 16 bits each


def thumbnail(image: Image.Image) -> Image.Image:
    """All that the hash sees. Hashing it gives the image's own hash, and costs less for a second orientation."""
    return image.convert("L").resize((4 * _HASH_SIDE, 4 * _HASH_SIDE), Image.Resampling.LANCZOS)


def perceptual_hash(image: Image.Image) -> bytes:
    """Releases store these, so it must never change."""
    return np.packbits(imagehash.phash(thumbnail(image), hash_size=_HASH_SIDE).hash).tobytes()


def as_array(joined_hashes: bytes) -> NDArray[np.uint64]:
    return np.frombuffer(joined_hashes, np.uint64).reshape(-1, HASH_BYTES // 8)


def distances(one: bytes, many: NDArray[np.uint64]) -> NDArray[np.int64]:
    """The bits that differ from each row of `many`, which is n x 4."""
    return np.bitwise_count(many ^ np.frombuffer(one, np.uint64)).sum(axis=1, dtype=np.int64)


class HashIndex:
    """Finds a hash within `MAX_DISTANCE`, exactly, without comparing with them all.

    12 differing bits spoil at most 12 of the 16 chunks, so among any 13 chunks a match has one that is equal.
    """

    def __init__(self, hashes: NDArray[np.uint64]) -> None:
        self._hashes = hashes
        buckets = _buckets(hashes).ravel()
        order = np.argsort(buckets, kind="stable")
        self._rows = order // _CHUNKS
        self._starts = np.searchsorted(buckets[order], np.arange((_CHUNKS << 16) + 1))

    def nearest(self, one: bytes) -> int | None:
        """The closest row, and the first of equals."""
        rows = self.within(one)
        return int(rows[distances(one, self._hashes[rows]).argmin()]) if len(rows) else None

    def within(self, one: bytes) -> NDArray[np.intp]:
        """All the rows that are near, in order."""
        buckets = _buckets(as_array(one))[0]
        starts, ends = self._starts[buckets], self._starts[buckets + 1]
        smallest = np.argsort(ends - starts)[: MAX_DISTANCE + 1]
        rows = np.concatenate([self._rows[starts[chunk] : ends[chunk]] for chunk in smallest])
        if len(rows) > len(self._hashes):  # frames of one fixed camera share their buckets
            rows = np.arange(len(self._hashes))
        return np.unique(rows[distances(one, self._hashes[rows]) <= MAX_DISTANCE])


def _buckets(hashes: NDArray[np.uint64]) -> NDArray[np.int32]:
    return hashes.view(np.uint16) + (np.arange(_CHUNKS, dtype=np.int32) << 16)

"""One record's flat lists, as the arrays, texts and images that `features.json` describes."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from groundmill.errors import Unreadable
from groundmill.sources.files.images import check_size, decode_picture, image_from_array, open_image
from groundmill.sources.recordings.rlds.metadata import Feature
from groundmill.sources.recordings.rlds.tfrecord import parse_example
from groundmill.sources.recordings.signals import check_length
from groundmill.util.hashing import sha256_bytes


class EpisodeRecord:
    def __init__(self, payload: bytes, name: str) -> None:
        self.name = name  # for messages
        self.sha256 = sha256_bytes(payload)
        self._lists = parse_example(payload, name)

    def length(self, features: Sequence[Feature]) -> int:
        """By `is_first`, or where a builder left that out, by whatever else has a row for each step."""
        per_step = sorted((each for each in features if each.per_step), key=lambda each: each.name != "is_first")
        length = next(filter(None, map(self.rows, per_step)), 0)
        check_length(length)
        return length

    def rows(self, feature: Feature) -> int:
        items = len(self._items(feature))
        if feature.encoding != "none":
            return items
        return items // feature.size if feature.size else 0

    def is_empty(self, feature: Feature) -> bool:
        """Some builders pad an absent camera with empty strings."""
        return not self.rows(feature) or (feature.encoding != "none" and not any(self._items(feature)))

    def is_frozen(self, feature: Feature) -> bool:
        """Whether there are several steps, and all store the same thing."""
        first, rows = self._row(feature, 0), self.rows(feature)
        return rows > 1 and all(self._row(feature, step) == first for step in range(1, rows))

    def numbers(self, feature: Feature) -> NDArray[np.float64]:
        """Steps x values."""
        if feature.encoding != "none":
            return np.array([self.array(feature, step).ravel() for step in range(self.rows(feature))], np.float64)
        try:
            return np.fromiter(self._items(feature), np.float64).reshape(-1, feature.size)
        except ValueError as error:
            raise self._misshapen(feature) from error

    def texts(self, feature: Feature) -> list[str]:
        try:
            if "int" in feature.dtype:
                return ["".join(map(chr, row[row > 0])) for row in self.numbers(feature).astype(int)]
            return [item.decode() for item in self._items(feature)]
        except (AttributeError, ValueError) as error:
            raise Unreadable(f"{feature.name} in {self.name} is not UTF-8 text") from error

    def array(self, feature: Feature, step: int) -> NDArray:
        """One step's values as stored."""
        row = self._row(feature, step)
        if feature.encoding == "image":
            return np.asarray(open_image(row[0], self._place(feature, step)))
        if len(feature.shape) > 1:
            check_size((feature.shape[1], feature.shape[0]), self._place(feature, step))
        try:
            dtype = np.dtype(feature.dtype)
            if feature.encoding == "none":
                return np.array(row).astype(dtype).reshape(feature.shape)
            content = row[0]
            if feature.encoding == "zlib":  # bounded, since a few bytes can unpack to gigabytes
                content = zlib.decompressobj().decompress(content, feature.size * dtype.itemsize + 1)
            return np.frombuffer(content, dtype).reshape(feature.shape)
        except (TypeError, ValueError, zlib.error) as error:
            raise self._misshapen(feature) from error

    def image(self, feature: Feature, step: int) -> Image.Image:
        if feature.encoding == "image":
            return decode_picture(self._row(feature, step)[0], self._place(feature, step))
        return image_from_array(self.array(feature, step), self._place(feature, step))

    def _items(self, feature: Feature) -> Sequence[Any]:
        return self._lists.get(feature.key, ())

    def _row(self, feature: Feature, step: int) -> Sequence[Any]:
        if not 0 <= step < self.rows(feature):
            raise Unreadable(f"{self._place(feature, step)} is missing")
        width = feature.size if feature.encoding == "none" else 1
        return self._items(feature)[step * width : (step + 1) * width]

    def _place(self, feature: Feature, step: int) -> str:
        return f"{feature.name} at step {step} in {self.name}"

    def _misshapen(self, feature: Feature) -> Unreadable:
        return Unreadable(f"{feature.name} in {self.name} is not {feature.dtype} of shape {feature.shape}")

"""Most things lie still for most of an episode. A VLM need not be asked about each of them at every keyframe."""

import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from groundmill.annotators.interfaces import Region
from groundmill.models.vlm import Request, Response
from groundmill.records.geometry import iou

SAME_PLACE_IOU = 0.9
THUMBNAIL_SIDE_PX = 24
# In levels of 255. A finger that enters the crop changes a few cells a lot, and a change of light all of them a little.
MAX_MEAN_CHANGE = 4
CHANGED_LEVELS, MAX_CHANGED_SHARE = 32, 0.01


class FirstSightings:
    """For one episode."""

    def __init__(self) -> None:
        self._seen: dict[str, list[tuple[Region, NDArray[np.int16]]]] = defaultdict(list)

    def of(self, region: Region, camera: str) -> Region:
        """The region with the very crop of its first sighting, if it is still there and looks the same."""
        thumbnail = np.asarray(region.crop.resize((THUMBNAIL_SIDE_PX,) * 2, Image.Resampling.BOX), np.int16)
        for first, looked in self._seen[camera]:
            if iou(first.box, region.box) >= SAME_PLACE_IOU:
                change = np.abs(thumbnail - looked).max(axis=2)
                if change.mean() <= MAX_MEAN_CHANGE and (change > CHANGED_LEVELS).mean() <= MAX_CHANGED_SHARE:
                    return replace(region, crop=first.crop)
        self._seen[camera].append((region, thumbnail))
        return region


class AskingOnce:
    """Puts each question about a crop to the VLM once, for as long as that crop exists: within its episode."""

    def __init__(self, ask: Callable[[Sequence[Request]], list[Response]]) -> None:
        self._ask = ask
        self._replies: dict[int, dict[str, Response]] = {}  # by the crop's identity

    def __call__(self, requests: Sequence[Request]) -> list[Response]:
        keys = [(id(each.images[0]), each.text) for each in requests]
        for (crop, _), each in zip(keys, requests, strict=True):
            if crop not in self._replies:
                self._replies[crop] = {}
                weakref.finalize(each.images[0], self._replies.pop, crop)
        new = {key: each for key, each in zip(keys, requests, strict=True) if each.text not in self._replies[key[0]]}
        for (crop, text), reply in zip(new, self._ask(list(new.values())), strict=True):
            self._replies[crop][text] = reply
        return [self._replies[crop][text] for crop, text in keys]

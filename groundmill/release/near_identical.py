"""A cap on scenes that show the same things and look the same, as a robot's first frames often do."""

from collections import defaultdict

import numpy as np

from groundmill.hashing import digest
from groundmill.records import Scene
from groundmill.release.picture_hashes import MAX_DISTANCE, as_array, distances


class NearIdenticalCap:
    """Whatever it admits, it would also admit any subset of in that order, so an audit can run it again."""

    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._admitted: dict[str, bytearray] = defaultdict(bytearray)

    def admit(self, scene: Scene) -> bool:
        if self._limit is None:
            return True
        # Another task or conversation makes other questions of the same picture.
        alike = digest(
            sorted(each.label or "" for each in scene.objects if each.kept),
            [frame.instruction for frame in scene.frames],
            [row.question for row in scene.conversations],
            [row.text for row in scene.expressions],
        )
        own = list(scene.phashes)
        earlier = as_array(bytes(self._admitted[alike]))
        by_camera = [distances(phash, earlier[n :: len(own)]) <= MAX_DISTANCE for n, phash in enumerate(own)]
        if np.all(by_camera, axis=0).sum() >= self._limit:
            return False
        self._admitted[alike] += b"".join(own)
        return True

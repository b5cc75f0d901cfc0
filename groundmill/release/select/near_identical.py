"""A cap on scenes that show the same things and look the same, as a robot's first frames often do."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np

from groundmill.imaging.perceptual_hashes import MAX_DISTANCE, as_array
from groundmill.records.labels import Scene
from groundmill.util.hashing import digest


@dataclass(frozen=True, slots=True)
class Likeness:
    """All that the cap looks at."""

    content: str
    phashes: bytes  # joined
    frame_ids: tuple[str, ...]

    @classmethod
    def of(cls, scene: Scene) -> Self:
        # Another task or conversation makes other questions of the same image.
        content = digest(
            sorted(each.label or "" for each in scene.objects if each.kept),
            [frame.instruction for frame in scene.frames],
            [row.question for row in scene.conversations],
            [row.text for row in scene.expressions],
        )
        return cls(content, b"".join(scene.phashes), tuple(frame.frame_id for frame in scene.frames))


class NearIdenticalCap:
    """Whatever it admits, it would also admit any subset of in that order, so an audit can run it again."""

    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._admitted: dict[str, bytearray] = defaultdict(bytearray)

    def admit(self, scene: Likeness) -> bool:
        if self._limit is None:
            return True
        if _count_near(scene.phashes, self._admitted[scene.content]) >= self._limit:
            return False
        self._admitted[scene.content] += scene.phashes
        return True


def _count_near(phashes: bytes, earlier: bytearray) -> int:
    own = as_array(phashes)
    others = np.frombuffer(earlier, np.uint64).reshape(-1, *own.shape)
    # One task may have a hundred thousand scenes, and one word of one camera rules out nearly all of them.
    others = others[np.bitwise_count(others[:, 0, -1] ^ own[0, -1]) <= MAX_DISTANCE]
    return int((np.bitwise_count(others ^ own).sum(axis=2) <= MAX_DISTANCE).all(axis=1).sum())

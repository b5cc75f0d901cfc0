"""Duplicates: a cap on near-identical scenes, and finding resized or re-encoded copies of validation images."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq

from groundmill.imaging.frame_encoding import shared_image
from groundmill.imaging.perceptual_hashes import (
    BLANK_SPREAD,
    MAX_DISTANCE,
    HashIndex,
    as_array,
    perceptual_hash,
    thumbnail,
)
from groundmill.records.labels import Frame, Scene
from groundmill.release.shards import RECORDS, shard_numbers, shard_path
from groundmill.util.hashing import digest


@dataclass(frozen=True, slots=True)
class Likeness:
    """All that the cap looks at."""

    content: str
    phashes: bytes  # joined
    frame_ids: tuple[str, ...]  # that get no question if it is capped
    source_frame_id: str | None = None  # of an augmented copy

    @classmethod
    def of(cls, scene: Scene) -> Self:
        # Another task or conversation makes other questions of the same image.
        content = digest(
            sorted(each.label or "" for each in scene.objects if each.kept),
            [frame.instruction for frame in scene.frames],
            [row.question for row in scene.conversations],
            [row.text for row in scene.expressions],
        )
        frame_ids = () if scene.spans_time else tuple(frame.frame_id for frame in scene.frames)
        source_frame_id = scene.augmentation.source_frame_id if scene.augmentation else None
        return cls(content, b"".join(scene.phashes), frame_ids, source_frame_id)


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


# In grey levels, anywhere in a 32 x 32 thumbnail. A hash alone overlooks one small object that has moved.
_MAX_DIFFERENCE = 24
# A fixed camera's episodes may start alike and end alike. Two formats of one episode may share no other keyframe.
_INSTANTS_IN_ONE_DATASET, _INSTANTS_ACROSS_DATASETS = 3, 2


@dataclass(frozen=True, slots=True)
class HeldOutImage:
    dataset: str
    episode: str
    frame_index: int
    phash: bytes
    small: bytes

    @classmethod
    def of(cls, dataset: str, episode: str, frame_index: int, image: bytes) -> Self:
        return cls(dataset, episode, frame_index, perceptual_hash(shared_image(image)), _small(image))


class HeldOutImages:
    def __init__(self, images: Iterable[HeldOutImage] = ()) -> None:
        self._images = [each for each in images if max(each.small) - min(each.small) >= BLANK_SPREAD]
        self._instants: dict[tuple[str, str], set[int]] = defaultdict(set)
        for each in self._images:
            self._instants[each.dataset, each.episode].add(each.frame_index)
        joined = b"".join(each.phash for each in self._images)
        self._index = HashIndex(as_array(joined)) if joined else None
        self._smalls = _levels(b"".join(each.small for each in self._images), np.uint8)

    def same_as(self, frame: Frame, phash: bytes) -> list[HeldOutImage]:
        if self._index is None or not len(rows := self._index.within(phash)):
            return []
        own, theirs = _levels(_small(frame.image), np.float32), self._smalls[rows].astype(np.float32)
        own, theirs = own - own.mean(), theirs - theirs.mean(axis=1, keepdims=True)
        # Video is often decoded in the wrong range, which changes its contrast by a sixth.
        gain = np.clip(own.std() / theirs.std(axis=1, keepdims=True), 0.8, 1.25)
        return [self._images[row] for row in rows[np.abs(gain * theirs - own).max(axis=1) <= _MAX_DIFFERENCE]]

    def has_episode_of(self, scene: Scene) -> bool:
        return (scene.dataset, scene.episode) in self._instants

    def shown_in(self, scene: Scene) -> list[HeldOutImage]:
        return [each for pair in zip(scene.frames, scene.phashes, strict=True) for each in self.same_as(*pair)]

    def has_original_of(self, scenes: Sequence[Scene]) -> bool:
        """Whether these scenes' episode is a copy of a held-out one."""
        pairs: dict[tuple[str, str], set[tuple[int, int]]] = defaultdict(set)
        for number, scene in enumerate(scenes):
            for each in self.shown_in(scene):
                pairs[each.dataset, each.episode].add((number, each.frame_index))
        for original, matched in pairs.items():
            enough = _INSTANTS_IN_ONE_DATASET if original[0] == scenes[0].dataset else _INSTANTS_ACROSS_DATASETS
            shared = min(len(set(side)) for side in zip(*matched, strict=True))
            if shared >= min(enough, len(scenes), len(self._instants[original])):
                return True
        return False


def validation_images(release_folder: Path) -> Iterator[HeldOutImage]:
    """Not their augmented copies. Reads only the parts of the image files that hold one."""
    for number in shard_numbers(release_folder):
        samples, scenes, images = (shard_path(release_folder, kind, number) for kind in RECORDS)
        turns = pq.ParquetFile(samples).read(["split", "frame_ids"]).filter(pc.field("split") == "validation")
        if not (wanted := set(pc.list_flatten(turns["frame_ids"]).to_pylist())):
            continue
        owners = {
            frame["frame_id"]: (row["dataset"], row["episode"], frame["frame_index"])
            for batch in pq.ParquetFile(scenes).iter_batches(
                256, columns=["dataset", "episode", "frames", "augmentation"]
            )
            for row in batch.to_pylist()
            if not row.get("augmentation")
            for frame in row["frames"]
        }
        wanted &= owners.keys()
        with pq.ParquetFile(images) as file:
            for group in range(file.num_row_groups):
                if not wanted.isdisjoint(file.read_row_group(group, ["frame_id"])["frame_id"].to_pylist()):
                    rows = (row for row in file.read_row_group(group).to_pylist() if row["frame_id"] in wanted)
                    yield from (HeldOutImage.of(*owners[row["frame_id"]], row["image"]) for row in rows)


def _small(image: bytes) -> bytes:
    return thumbnail(shared_image(image)).reduce(2).tobytes()


def _levels(joined_smalls: bytes, dtype: type) -> np.ndarray:
    return np.frombuffer(joined_smalls, np.uint8).reshape(-1, 32 * 32).astype(dtype, copy=False)

"""What every format is written from: one shard's samples of one split, with their images and evidence."""

import json
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from groundmill.errors import GroundmillError
from groundmill.records.labels import Scene, Turn
from groundmill.release.manifest import Manifest
from groundmill.release.shards import Shard

Row = dict[str, Any]


@dataclass(frozen=True)
class ExportBatch:
    split: str
    shard_name: str
    samples: list[list[Turn]]
    images: dict[str, bytes]  # by frame id; no other shard has them
    scenes: list[Scene]  # the whole shard's

    def write_images(self, folder: Path) -> dict[str, str]:
        """Returns each frame's file name."""
        folder.mkdir(parents=True, exist_ok=True)
        names = {}
        for frame_id, image in self.images.items():
            names[frame_id] = frame_id + (".png" if image.startswith(b"\x89PNG") else ".jpg")
            (folder / names[frame_id]).write_bytes(image)
        return names


def batches_of(shard: Shard, number: int) -> Iterator[ExportBatch]:
    stored = {each.frame_id: each.image for each in shard.images}
    by_split: dict[str, dict[str, list[Turn]]] = defaultdict(lambda: defaultdict(list))
    for turn in shard.samples:
        by_split[turn.split][turn.sample_id].append(turn)
    for split, by_id in by_split.items():
        samples = [sorted(turns, key=lambda turn: turn.turn) for turns in by_id.values()]
        shown = dict.fromkeys(frame_id for turns in samples for frame_id in turns[0].frame_ids)
        for name in (split, *shown):  # they become paths, and a release may come from anyone
            if not re.fullmatch(r"[\w-]+", name):
                raise GroundmillError(f"The release is damaged: {name!r} is not a split or a frame id.")
        if missing := shown.keys() - stored.keys():
            raise GroundmillError(f"The release is damaged: frame {min(missing)} has no image.")
        images = {frame_id: stored[frame_id] for frame_id in shown}
        yield ExportBatch(split, f"{number:05d}", samples, images, shard.scenes)


def append_json_lines(path: Path, rows: Iterable[Row]) -> None:
    # ASCII, so that no reader's locale, and no line separator within a text, can matter.
    with path.open("a", encoding="ascii") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


class Exporter(ABC):
    def __init__(self, draft: Path, out: Path, manifest: Manifest) -> None:
        """What is written in `draft` will be moved to `out`."""
        self.draft, self.out, self.manifest = draft, out, manifest

    @abstractmethod
    def add(self, batch: ExportBatch) -> None: ...

    def finish(self, splits: list[str]) -> None:  # noqa: B027  (some formats have nothing left to write)
        """`splits` are those that had samples."""

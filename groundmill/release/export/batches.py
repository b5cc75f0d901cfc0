"""What every format is written from: one shard's samples of one split, with their images and evidence."""

import io
import json
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TextIO

from PIL import Image

from groundmill.errors import GroundmillError
from groundmill.qa_templates.conversion import convert_turn
from groundmill.records.geometry import Size
from groundmill.records.labels import Scene
from groundmill.records.turns import Turn
from groundmill.release.export.where import matching
from groundmill.release.manifest import Manifest
from groundmill.release.shards import Shard
from groundmill.scoring.conventions import CONVENTIONS, OWN_CONVENTION, TOKEN_SIDE_PX, resized_to_tokens

Row = dict[str, Any]
# The defaults of Qwen's own fine-tuning code. Those of LLaMA-Factory, ms-swift and the processor itself are wider.
MIN_PIXELS, DEFAULT_MAX_PIXELS = 16 * TOKEN_SIDE_PX**2, 576 * TOKEN_SIDE_PX**2
_PNG_SIGNATURE = b"\x89PNG"


@dataclass(frozen=True)
class ExportBatch:
    split: str
    shard_name: str
    samples: list[list[Turn]]
    images: dict[str, bytes]  # by frame id; no other shard has them
    scenes: list[Scene]  # the whole shard's
    episodes: dict[str, str]  # by scene id

    def about(self, turns: list[Turn]) -> Row:
        """What every chat format says of a sample. It has a family for each question."""
        first = turns[0]
        origin = {"dataset": first.dataset, "episode": self.episodes[first.scene_id]}
        return {"sample_id": first.sample_id, "family": [turn.family for turn in turns], **origin}

    def in_convention(self, convention: str, max_pixels: int) -> "ExportBatch":
        """Where coordinates are pixels of a resized image, the images are resized here, to a size that a trainer then
        leaves alone. Each trainer has other limits, and would otherwise resize them in its own way."""
        sizes, images = {frame.frame_id: frame.size for scene in self.scenes for frame in scene.frames}, self.images
        if CONVENTIONS[convention].scale == "resized":
            sizes = {key: resized_to_tokens(sizes[key], (MIN_PIXELS, max_pixels)) for key in images}
            images = {key: _resized(image, sizes[key]) for key, image in images.items()}
        samples = [
            [convert_turn(turn, [sizes[key] for key in turn.frame_ids], convention) for turn in turns]
            for turns in self.samples
        ]
        return replace(self, samples=samples, images=images)

    def write_images(self, folder: Path) -> dict[str, str]:
        """Returns each frame's file name."""
        folder.mkdir(parents=True, exist_ok=True)
        names = {}
        for frame_id, image in self.images.items():
            names[frame_id] = frame_id + (".png" if image.startswith(_PNG_SIGNATURE) else ".jpg")
            (folder / names[frame_id]).write_bytes(image)
        return names


def _resized(encoded: bytes, size: Size) -> bytes:
    if (image := Image.open(io.BytesIO(encoded))).size == size:
        return encoded
    resized = image.convert("RGB").resize(size, Image.Resampling.BICUBIC)  # as the processor does
    options: dict[str, Any] = {"format": "JPEG", "quality": 95, "subsampling": 0}
    resized.save(written := io.BytesIO(), **({"format": "PNG"} if encoded.startswith(_PNG_SIGNATURE) else options))
    return written.getvalue()


def batches_of(shard: Shard, number: int, where: str | None = None) -> Iterator[ExportBatch]:
    episodes = {scene.scene_id: scene.episode for scene in shard.scenes}
    stored = {each.frame_id: each.image for each in shard.images}
    by_split: dict[str, dict[str, list[Turn]]] = defaultdict(lambda: defaultdict(list))
    for turn in shard.samples if where is None else matching(shard.samples, episodes, where):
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
        yield ExportBatch(split, f"{number:05d}", samples, images, shard.scenes, episodes)


def append_json_lines(path: Path, rows: Iterable[Row]) -> None:
    # ASCII, so that no reader's locale, and no line separator within a text, can matter.
    with path.open("a", encoding="ascii") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def move_into_list(part: Path, file: TextIO, rewrite: Callable[[str], str] = str) -> None:
    """JSON lines become a JSON list, line by line: millions of them do not fit in memory."""
    file.write("[\n")
    if part.exists():
        with part.open(encoding="ascii") as lines:
            file.writelines("," * bool(number) + rewrite(line) for number, line in enumerate(lines))
        part.unlink()
    file.write("]")


class Exporter(ABC):
    convention = OWN_CONVENTION  # unless the user names another

    def __init__(self, draft: Path, out: Path, manifest: Manifest) -> None:
        """What is written in `draft` will be moved to `out`."""
        self.draft, self.out, self.manifest = draft, out, manifest

    @abstractmethod
    def add(self, batch: ExportBatch) -> None: ...

    def finish(self, splits: list[str]) -> None:  # noqa: B027  (some formats have nothing left to write)
        """`splits` are those that had samples."""

"""Reading a few rows of a published release, however large it is."""

import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from groundmill.errors import GroundmillError
from groundmill.imaging import masks
from groundmill.imaging.drawing import Outline
from groundmill.lake.arrow import from_table
from groundmill.lake.releases import shard_paths
from groundmill.records.labels import Frame, Scene, SceneObject
from groundmill.records.turns import Turn, Unasked
from groundmill.release.manifest import Manifest, read_manifest
from groundmill.release.marks import Marks, marks_of
from groundmill.release.shards import StoredImage, shard_numbers, shard_path
from groundmill.scoring.asks import ask_of
from groundmill.scoring.context import SceneView, Truth, Unknown
from groundmill.scoring.queries import query_from
from groundmill.util.hashing import answer_id_of

Record = TypeVar("Record")


@dataclass(frozen=True)
class Answer:
    """A turn, with its images and what its evidence says."""

    turn: Turn
    view: SceneView
    images: Sequence[bytes]
    truth: Truth
    fault: str | None  # as the audit would word it

    @property
    def id(self) -> str:
        return answer_id_of(self.turn.frame_ids, self.turn.query)

    @property
    def frames(self) -> list[Frame]:
        return [replace(frame, image=image) for frame, image in zip(self.view.frames, self.images, strict=True)]

    def marks(self) -> list[Marks]:
        return marks_of(self.turn, [frame.size for frame in self.view.frames])

    def cited(self) -> list[tuple[SceneObject, bool]]:
        """Each object, and whether it is the answer's own and not just a reference."""
        by_id = {each.object_id: each for each in self.view.scene.objects}
        return [(by_id[each], by_id[each] in self.truth.objects) for each in self.turn.object_ids if each in by_id]

    def place(self) -> Outline | None:
        """Where in the last image a point is right, if that is not on an object."""
        if self.truth.region is None:
            return None
        region = masks.encode(self.truth.region)
        return Outline("evidence", masks.bounding_box(region), "right place", region)


@dataclass(frozen=True)
class Episode:
    """What a release holds of one."""

    scenes: list[Scene]
    turns: list[Turn]
    shard_of_scene: dict[str, int]


class Release:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest: Manifest = read_manifest(folder)

    @functools.cached_property
    def shard_numbers(self) -> list[int]:
        return shard_numbers(self.folder)

    def path(self, kind: str, number: int) -> Path:
        return shard_path(self.folder, kind, number)

    def episode(self, dataset: str, episode: str) -> Episode:
        found = Episode([], [], {})
        for number in self.shard_numbers:
            scenes = [
                e for e in _rows(self.path("scenes", number), "episode", [episode], Scene) if e.dataset == dataset
            ]
            found.scenes.extend(scenes)
            found.turns.extend(_rows(self.path("samples", number), "scene_id", [e.scene_id for e in scenes], Turn))
            found.shard_of_scene.update({each.scene_id: number for each in scenes})
        return found

    def unasked(self, frame_id: str) -> list[Unasked]:
        paths = shard_paths(self.folder, "unasked")
        return [row for path in paths for row in _rows(path, "frame_id", [frame_id], Unasked)]

    def images(self, number: int, frame_ids: Collection[str]) -> dict[str, bytes]:
        rows = _rows(self.path("images", number), "frame_id", frame_ids, StoredImage)
        return {each.frame_id: each.image for each in rows}

    def answers(self, number: int, turns: Sequence[Turn]) -> Iterator[Answer]:
        """`turns` are all in that shard."""
        rows = _rows(self.path("scenes", number), "scene_id", {turn.scene_id for turn in turns}, Scene)
        scenes = {each.scene_id: each for each in rows}
        images = self.images(number, {each for turn in turns for each in turn.frame_ids})
        with self.manifest.using_its_names():
            for turn in turns:
                if turn.scene_id not in scenes or not images.keys() >= set(turn.frame_ids):
                    raise GroundmillError(
                        f"The release at {self.folder} is damaged: sample {turn.sample_id} lacks its scene or image."
                    )
                view = self.manifest.view_of(scenes[turn.scene_id], turn.frame_ids)
                yield Answer(turn, view, [images[each] for each in turn.frame_ids], *self._checked(turn, view))

    def _checked(self, turn: Turn, view: SceneView) -> tuple[Truth, str | None]:
        ask = ask_of(query := query_from(turn.query), self.manifest.asks)
        if isinstance(truth := ask.truth_of_turn(turn, query, view), Unknown):
            return Truth(), f"the evidence does not settle it ({truth.reason})"
        return truth, ask.check(turn.answer, query, truth, view)


def _rows(path: Path, column: str, values: Collection[str], record_type: type[Record]) -> list[Record]:
    """It reads the other columns only of the row groups that hold one of `values`."""
    if not values:
        return []
    found, wanted = [], pa.array(values, pa.string())
    with pq.ParquetFile(path) as file:
        for group in range(file.num_row_groups):
            is_wanted = pc.is_in(file.read_row_group(group, [column])[column], wanted)
            if pc.any(is_wanted).as_py():
                found += from_table(file.read_row_group(group).filter(is_wanted), record_type)
    return found

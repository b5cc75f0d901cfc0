"""Self-contained HTML reports, for a release and for a pilot run."""

import io
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
from PIL import Image

from groundmill.imaging.drawing import draw_answer, draw_labels
from groundmill.lake.arrow import from_table
from groundmill.lake.labels import StageCache
from groundmill.lake.scenes import read_scenes
from groundmill.lake.tables import PlannedEpisode
from groundmill.records.labels import Frame, Scene
from groundmill.records.turns import Turn
from groundmill.release import blind, mix
from groundmill.release.manifest import Funnel, Manifest
from groundmill.release.marks import marks_of
from groundmill.release.shards import ShardTables
from groundmill.util.hashing import digest
from groundmill.util.html import data_url, write_page

EXAMPLES_PER_FAMILY = 6
MAX_SPARE_EXAMPLES = 200  # shared out among the datasets
LABELLED_FRAMES_IN_RELEASE = 24
LABELLED_FRAMES_IN_PILOT = 120
_TEMPLATE = "release/report/report.html.jinja"


@dataclass(frozen=True)
class Figure:
    data_url: str
    description: str
    source: str
    dataset: str
    id: str  # as `show` and `reject` take it
    is_spare: bool = False  # shown only when its dataset is chosen


def _source(scene: Scene, frame: Frame) -> str:
    return f"{scene.dataset}, episode {scene.episode}, {frame.camera}, frame {frame.frame_index} ({frame.reason})"


@dataclass(frozen=True)
class _Example:
    turn: Turn
    source: str
    images: list[bytes]

    @classmethod
    def of(cls, turn: Turn, shard: ShardTables) -> "_Example":
        row = shard.scenes["scene_id"].index(turn.scene_id).as_py()
        (scene,) = from_table(shard.scenes.slice(row, 1), Scene)
        frame = next(frame for frame in scene.frames if frame.frame_id == turn.frame_ids[-1])
        rows = (shard.images["frame_id"].index(each).as_py() for each in turn.frame_ids)
        return cls(turn, _source(scene, frame), [shard.images["image"][row].as_py() for row in rows])

    def figure(self, *, is_spare: bool) -> Figure:
        turn, drawn = self.turn, data_url(draw_turn(self.turn, self.images))
        description, own_id = f"{turn.question} {turn.answer}", f"{turn.sample_id}:{turn.turn}"
        return Figure(drawn, description, self.source, turn.dataset, own_id, is_spare)


class Gallery:
    """A few questions of each family, drawn at random and not for how good they look.

    Each dataset also has one of each of its families, so that the filter finds something in the smallest.
    """

    def __init__(self) -> None:
        self._examples: dict[Turn, _Example] = {}

    def consider(self, shard: ShardTables) -> None:
        turns = shard.samples.sort_by([("sample_id", "ascending"), ("turn", "ascending")])
        places = turns.select(["family", "dataset"]).append_column("row", [np.arange(len(turns))])
        groups = places.group_by(["family", "dataset"], use_threads=False).aggregate([("row", "list")])
        rows = pc.list_flatten(pc.list_slice(groups["row_list"], 0, EXAMPLES_PER_FAMILY))
        drawn, spare = _draw([*self._examples, *from_table(turns.take(rows), Turn)])
        self._examples = {turn: self._examples.get(turn) or _Example.of(turn, shard) for turn in (*drawn, *spare)}

    def figures(self) -> dict[str, list[Figure]]:
        drawn, spare = _draw(self._examples)
        figures = defaultdict(list)
        for turn in (*drawn, *spare):
            figures[turn.family].append(self._examples[turn].figure(is_spare=turn in spare))
        return dict(sorted(figures.items()))


def _draw(turns: Iterable[Turn]) -> tuple[list[Turn], list[Turn]]:
    """Each family's examples, and the spare ones. A sample's id is a hash, so the lowest are a random draw."""
    by_family: dict[str, list[Turn]] = defaultdict(list)
    by_dataset: dict[str, dict[str, Turn]] = defaultdict(dict)
    for turn in sorted(turns, key=lambda turn: (turn.sample_id, turn.turn)):
        by_family[turn.family].append(turn)
        by_dataset[turn.dataset].setdefault(turn.family, turn)
    drawn = [turn for own in by_family.values() for turn in own[:EXAMPLES_PER_FAMILY]]
    share = max(1, MAX_SPARE_EXAMPLES // max(1, len(by_dataset)))
    return drawn, [turn for own in by_dataset.values() for turn in list(own.values())[:share] if turn not in drawn]


def draw_turn(turn: Turn, images: Sequence[bytes]) -> Image.Image:
    decoded = [Image.open(io.BytesIO(image)).convert("RGB") for image in images]
    marks = marks_of(turn, [image.size for image in decoded])
    return draw_answer([each.on(image) for each, image in zip(marks, decoded, strict=True)], turn.question, turn.answer)


def sample_scenes(results: StageCache, plan: Sequence[PlannedEpisode], episodes: int = 8) -> list[Scene]:
    finished = [planned for planned in plan if results.is_finished(planned)]
    finished.sort(key=lambda planned: digest(planned.dataset, planned.episode))
    return list(read_scenes(results, finished[:episodes], images=True))


def _label_figures(scenes: Sequence[Scene], limit: int) -> Iterator[Figure]:
    frames = [(scene, frame) for scene in scenes for frame in scene.frames]
    shown = sorted(frame.frame_id for _, frame in frames)[:limit]
    for scene, frame in frames:
        if frame.frame_id in shown:
            objects = [each for each in scene.objects if each.frame_id == frame.frame_id]
            kept = ", ".join(each.label for each in objects if each.kept and each.label) or "nothing"
            description = f"Kept: {kept}. Instruction: {frame.instruction or 'none'}"
            drawn = data_url(draw_labels(frame.decode_image(), objects))
            yield Figure(drawn, description, _source(scene, frame), scene.dataset, frame.frame_id)


def _figures(answers: dict[str, list[Figure]], labelled: list[Figure]) -> dict[str, object]:
    datasets = sorted({each.dataset for figures in (*answers.values(), labelled) for each in figures})
    return {"answers": answers, "labelled": labelled, "datasets": datasets}


def write_release_report(path: Path, manifest: Manifest, gallery: Gallery, scenes: Sequence[Scene]) -> None:
    title = f"Release {manifest.name}, version {manifest.version}"
    figures = _figures(gallery.figures(), list(_label_figures(scenes, LABELLED_FRAMES_IN_RELEASE)))
    tables = {"blind": blind, "mix": mix}
    write_page(path, _TEMPLATE, title=title, manifest=manifest, funnel=manifest.funnel, **tables, **figures)


def write_pilot_report(path: Path, funnel: Funnel, scenes: Sequence[Scene]) -> None:
    figures = _figures({}, list(_label_figures(scenes, LABELLED_FRAMES_IN_PILOT)))
    write_page(path, _TEMPLATE, title="Pilot run", manifest=None, funnel=funnel, **figures)

"""Self-contained HTML reports, for a release and for a pilot run."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow.compute as pc
from PIL import Image

from groundmill.imaging.drawing import Sketch, draw_answer, draw_labels
from groundmill.lake.arrow import from_table
from groundmill.lake.labels import StageCache
from groundmill.lake.scenes import read_scenes
from groundmill.lake.tables import PlannedEpisode
from groundmill.records.geometry import as_box, from_answer_scale
from groundmill.records.labels import Frame, Scene, Turn
from groundmill.release import blind, mix
from groundmill.release.manifest import Funnel, Manifest
from groundmill.release.shards import ShardTables
from groundmill.scoring.asks import ASKS
from groundmill.scoring.judge import Reading
from groundmill.scoring.queries import LETTERS, Query
from groundmill.util.hashing import digest
from groundmill.util.html import data_url, write_page

EXAMPLES_PER_FAMILY = 6
LABELLED_FRAMES_IN_RELEASE = 24
LABELLED_FRAMES_IN_PILOT = 120
_TEMPLATE = "release/report/report.html.jinja"


@dataclass(frozen=True)
class Figure:
    data_url: str
    description: str
    source: str


def _figure(image: Image.Image, description: str, scene: Scene, frame: Frame) -> Figure:
    source = f"{scene.dataset}, episode {scene.episode}, {frame.camera}, frame {frame.frame_index} ({frame.reason})"
    return Figure(data_url(image), description, source)


class Gallery:
    """A few questions of each family, drawn at random and not for how good they look."""

    def __init__(self) -> None:
        self._examples: dict[str, list[tuple[Turn, Scene, list[bytes]]]] = defaultdict(list)

    def consider(self, shard: ShardTables) -> None:
        # A sample's id is a seeded hash, so the lowest are a random draw.
        turns = shard.samples.sort_by([("sample_id", "ascending"), ("turn", "ascending")])
        for family in turns["family"].unique().to_pylist():
            examples = self._examples[family]
            firsts = turns.take(pc.indices_nonzero(pc.equal(turns["family"], family))[:EXAMPLES_PER_FAMILY])
            for turn in from_table(firsts, Turn):
                if len(examples) < EXAMPLES_PER_FAMILY or turn.sample_id < examples[-1][0].sample_id:
                    (scene,) = from_table(shard.scenes.filter(pc.field("scene_id") == turn.scene_id), Scene)
                    rows = (shard.images["frame_id"].index(each).as_py() for each in turn.frame_ids)
                    examples.append((turn, scene, [shard.images["image"][row].as_py() for row in rows]))
                    examples.sort(key=lambda example: example[0].sample_id)
                    del examples[EXAMPLES_PER_FAMILY:]

    def figures(self) -> dict[str, list[Figure]]:
        return {family: [_answer_figure(*each) for each in found] for family, found in sorted(self._examples.items())}


def _answer_figure(turn: Turn, scene: Scene, images: Sequence[bytes]) -> Figure:
    frame = next(frame for frame in scene.frames if frame.frame_id == turn.frame_ids[-1])
    return _figure(draw_turn(turn, images), f"{turn.question} {turn.answer}", scene, frame)


def draw_turn(turn: Turn, images: Sequence[bytes]) -> Image.Image:
    """Drawn from the answer's text and not from its evidence, so that a wrong answer looks wrong."""
    decoded = [Image.open(io.BytesIO(image)).convert("RGB") for image in images]
    query = Query.model_validate_json(turn.query)
    sketches = [Sketch(image) for image in decoded]
    if turn.answer_form != "text":
        said, last = Reading.exact(turn.answer, turn.answer_form, decoded[-1].size), sketches[-1]
        last.boxes.extend(said.boxes)
        (last.path if query.ask in ASKS and ASKS[query.ask].shape == "path" else last.points).extend(said.points)
    letters = {option.mark: letter for letter, option in zip(LETTERS, query.options or (), strict=False)}
    for mark in query.marks():
        sketch, box = sketches[mark.image], as_box(from_answer_scale(mark.box, decoded[mark.image].size))
        (sketch.boxes if letters.get(mark) == turn.answer else sketch.given).append(box)
        if mark in letters:
            sketch.letters[letters[mark]] = box
    return draw_answer(sketches, turn.question, turn.answer)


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
            yield _figure(draw_labels(frame.decode_image(), objects), description, scene, frame)


def write_release_report(path: Path, manifest: Manifest, gallery: Gallery, scenes: Sequence[Scene]) -> None:
    title = f"Release {manifest.name}, version {manifest.version}"
    figures = {"answers": gallery.figures(), "labelled": _label_figures(scenes, LABELLED_FRAMES_IN_RELEASE)}
    tables = {"blind": blind, "mix": mix}
    write_page(path, _TEMPLATE, title=title, manifest=manifest, funnel=manifest.funnel, **tables, **figures)


def write_pilot_report(path: Path, funnel: Funnel, scenes: Sequence[Scene]) -> None:
    labelled = _label_figures(scenes, LABELLED_FRAMES_IN_PILOT)
    write_page(path, _TEMPLATE, title="Pilot run", manifest=None, funnel=funnel, answers={}, labelled=labelled)

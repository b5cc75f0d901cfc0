"""From a batch of the lake's rows to its evidence and questions. Batches are independent, and any core can take one."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from groundmill.lake.arrow import to_table
from groundmill.lake.labels import labels_from
from groundmill.lake.scenes import scenes_of
from groundmill.lake.tables import PlannedEpisode
from groundmill.qa_templates.base import NameCounts
from groundmill.qa_templates.registry import Family
from groundmill.records.labels import Scene
from groundmill.records.turns import Turn, Unasked
from groundmill.release.generate.augmenting import augmented_copies
from groundmill.release.generate.questions import candidates_about
from groundmill.release.generate.row_ids import scene_position, with_positions
from groundmill.release.generate.views import scene_pairs
from groundmill.release.recipe import Recipe
from groundmill.release.select.candidates import Candidate
from groundmill.release.select.duplicates import Likeness
from groundmill.release.select.episodes import Admission
from groundmill.release.select.questions import Standing, standings_of
from groundmill.release.select.still_objects import repeats_among
from groundmill.release.shards import StoredImage
from groundmill.scoring.scene_features import with_measurements

WHOLE_FRAME = "*"  # the template of a row that says why a frame got no question at all
RECORDS: dict[str, type] = {
    "scenes": Scene,
    "likenesses": Likeness,
    "turns": Turn,
    "standings": Standing,
    "unasked": Unasked,
    "images": StoredImage,  # of augmented copies. The lake has the others.
}


@dataclass(frozen=True)
class EpisodeBatch:
    episodes: Mapping[int, PlannedEpisode]  # by place in the plan
    rows_by_table: Mapping[str, pa.Table]


@dataclass
class Generated:
    rows: dict[str, pa.Table] = field(default_factory=dict)  # of each of RECORDS, with positions
    frames: int = 0
    admitted: list[int] = field(default_factory=list)
    scenes_left_out: Counter[str] = field(default_factory=Counter)
    episodes_by_benchmark: Counter[str] = field(default_factory=Counter)


def frames_unasked(frame_ids: Sequence[str], reason: str) -> list[Unasked]:
    return [Unasked(frame_id, WHOLE_FRAME, "{}", reason) for frame_id in frame_ids]


@dataclass(frozen=True)
class BatchGenerator:
    admission: Admission
    recipe: Recipe
    families: Mapping[str, Family]
    name_counts: NameCounts
    not_to_copy: frozenset[str] = frozenset()  # frames about which something was rejected

    def __call__(self, batch: EpisodeBatch) -> Generated:
        generated = Generated()
        records: dict[str, list[Any]] = {kind: [] for kind in RECORDS}
        positions: dict[str, list[int]] = {kind: [] for kind in RECORDS}
        all_labels = labels_from(batch.rows_by_table, list(batch.episodes.values()))
        for (place, planned), labels in zip(batch.episodes.items(), all_labels, strict=True):
            scenes = self.admission.with_provenance(planned, list(scenes_of(labels)))
            benchmark = self.admission.benchmark_of(planned, scenes)
            if reason := "benchmark" if benchmark else self.admission.why_left_out(planned, scenes):
                generated.scenes_left_out[reason] += len(scenes)
                generated.episodes_by_benchmark.update([benchmark] if benchmark else [])
            else:
                generated.admitted.append(place)
            generated.frames += len(labels.frames)
            by_scene: list[dict[str, list[Any]]] = []
            copies: list[dict[str, list[Any]]] = []
            for scene in scenes:
                frame_ids = [frame.frame_id for frame in scene.frames]
                if not (why := reason) and (why := self.admission.why_scene_left_out(planned, scene)):
                    generated.scenes_left_out[why] += 1
                by_scene += [{"unasked": frames_unasked(frame_ids, why)} if why else self._about(_evidence(scene))]
                copies += [] if why else self._about_copies(planned, scene)
            for pair in scene_pairs([scene for found in by_scene for scene in found.get("scenes", ())]):
                found = self._about(pair)  # it counts as a scene only if it can be asked about
                by_scene += [found if found["candidates"] else {"unasked": found["unasked"]}]
            by_scene += copies
            self._make_turns([found for found in by_scene if "candidates" in found])
            for number, found in enumerate(by_scene):
                first = scene_position(place, number)
                for kind, rows in found.items():
                    records[kind] += rows
                    positions[kind] += range(first, first + len(rows))
        for kind, record_type in RECORDS.items():
            generated.rows[kind] = with_positions(to_table(records[kind], record_type), positions[kind])
        return generated

    def _about(self, scene: Scene) -> dict[str, list[Any]]:
        questions = list(candidates_about(scene, self.recipe, self.name_counts, self.families))
        return {
            "scenes": [scene],
            "likenesses": [Likeness.of(scene)],
            "candidates": [each for each in questions if isinstance(each, Candidate)],
            "unasked": [each for each in questions if isinstance(each, Unasked)],
        }

    def _about_copies(self, planned: PlannedEpisode, scene: Scene) -> Iterator[dict[str, list[Any]]]:
        frames = [frame for frame in scene.frames if frame.frame_id not in self.not_to_copy]
        for copy in augmented_copies(scene, frames, self.recipe.augment, self.recipe.seed):
            # A crop may look like an image that must stay out, where the whole frame does not.
            if not (self.admission.benchmark_of(planned, [copy]) or self.admission.why_scene_left_out(planned, copy)):
                images = [StoredImage(frame.frame_id, frame.image) for frame in copy.frames]
                yield self._about(_evidence(copy)) | {"images": images}

    def _make_turns(self, by_scene: Sequence[dict[str, list[Any]]]) -> None:
        """Of the candidates of one episode's scenes, in their place."""
        repeats = repeats_among([each for found in by_scene for each in found["candidates"]], self.recipe.seed)
        for found in by_scene:
            candidates = found.pop("candidates")
            new = [each for each in candidates if each not in repeats]
            found["turns"], found["standings"] = [each.turn for each in new], list(standings_of(new, self.recipe.seed))
            again = (each.turn for each in candidates if each in repeats)
            found["unasked"] += [Unasked(t.frame_ids[-1], t.template, t.query, "asked_already") for t in again]


def _evidence(stored: Scene) -> Scene:
    """Measured, and then without its images, as the audit will see it."""
    scene = with_measurements(stored)
    return replace(scene, frames=tuple(replace(frame, image=b"") for frame in scene.frames))

"""From the lake to a release's shards: ask about every scene, select, and fetch the images that are needed.

This process handles Arrow tables only, and never more than a part of the release at a time.
"""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from groundmill.executor import Executor
from groundmill.lake.arrow import from_table, schema_of, to_table
from groundmill.lake.labels import StageCache
from groundmill.lake.scenes import SCENE_TABLES
from groundmill.lake.tables import PlannedEpisode
from groundmill.qa_templates.base import NameCounts
from groundmill.records.turns import Unasked
from groundmill.release.generate.batch import RECORDS, WHOLE_FRAME, BatchGenerator, EpisodeBatch, frames_unasked
from groundmill.release.generate.row_ids import Sorter, positions_of, scene_position, scenes_of_rows, with_positions
from groundmill.release.manifest import Funnel
from groundmill.release.rejected import REJECTED, RejectedAnswers
from groundmill.release.report.funnel import step_of
from groundmill.release.select.conversations import in_samples
from groundmill.release.select.duplicates import Likeness, NearIdenticalCap
from groundmill.release.select.questions import GUESSABLE, Selection, as_unasked
from groundmill.release.shards import ShardTables, cut_into_shards
from groundmill.util.progress import progress_bar

# In pixels, since memory and time go by them.
PIXELS_PER_BATCH = 128 * 640 * 480
PIXELS_PER_PART = 1000 * 640 * 480
MIN_PIXELS_PER_FRAME = 640 * 480  # a small frame has as many questions
_NAMES_TOGETHER = """
WITH shown AS (SELECT DISTINCT frame_id, label FROM objects WHERE kept AND kind = 'thing' AND label IS NOT NULL)
SELECT a.label, b.label, count(*) FROM shown a JOIN shown b USING (frame_id) GROUP BY ALL
"""
_PIXELS = "SELECT dataset, episode, sum(greatest(width * height, ?))::BIGINT FROM frames GROUP BY ALL"


def name_counts_in(database: duckdb.DuckDBPyConnection) -> NameCounts:
    return NameCounts.of({(a, b): frames for a, b, frames in database.execute(_NAMES_TOGETHER).fetchall()})


def pixels_in(database: duckdb.DuckDBPyConnection) -> dict[tuple[str, str], int]:
    """By dataset and episode."""
    found = database.execute(_PIXELS, [MIN_PIXELS_PER_FRAME]).fetchall()
    return {(dataset, episode): pixels for dataset, episode, pixels in found}


class Drafting:
    def __init__(
        self,
        results: StageCache,
        plan: Sequence[PlannedEpisode],
        pixels: Mapping[tuple[str, str], int],
        generator: BatchGenerator,
        rejected: RejectedAnswers,
        scratch: Path,
        guessable: Collection[str] = (),
    ) -> None:
        """The `guessable` families are left out whole."""
        self._guessable = guessable
        self._results, self._generator, self._rejected, self._scratch = results, generator, rejected, scratch
        self._plan = [planned for planned in plan if results.is_finished(planned)]
        self._pixels = np.array([pixels.get((each.dataset, each.episode), 0) for each in self._plan], np.int64)
        part_of_episode = (self._pixels.cumsum() - self._pixels) // PIXELS_PER_PART
        self._parts = np.unique(part_of_episode).tolist()
        self._sorters = {
            kind: Sorter(scratch / kind, schema_of(record_type), part_of_episode)
            for kind, record_type in RECORDS.items()
        }
        self._scenes_by_reason: Counter[str] = Counter()
        self._unasked: Counter[str] = Counter()
        self.admitted: list[PlannedEpisode] = []
        self.episodes_by_benchmark: Counter[str] = Counter()
        self.guessable_by_family: Counter[str] = Counter()  # questions

    def shards(self, unasked_path: Path, funnel: Funnel, executor: Executor) -> Iterator[ShardTables]:
        """Also writes the questions that were left out, and fills in the funnel's last steps."""
        self._generate(funnel.frames.kept, executor)
        capped = self._apply_cap(standings_path := self._scratch / "standings.parquet")
        with (
            closing(Selection(standings_path, self._generator.recipe, self._guessable)) as selection,
            pq.ParquetWriter(unasked_path, schema_of(Unasked), compression="zstd") as unasked_file,
        ):
            self._fetch_images(selection.episodes())
            parts = (self._chosen_in(part, capped[part], selection, unasked_file) for part in self._parts)
            with progress_bar("write", selected := selection.answers(), "answer") as bar:
                for shard in cut_into_shards(parts):
                    yield shard
                    bar.update(len(shard.samples))
        funnel.scenes = step_of(self._scenes_by_reason.pop("", 0), self._scenes_by_reason)
        funnel.questions = step_of(selected - self._unasked[REJECTED], self._unasked)

    def _batches(self, places: Iterable[int]) -> Iterator[dict[int, PlannedEpisode]]:
        order = np.array(sorted(places, key=lambda place: self._results.stored_at(self._plan[place])), np.int64)
        numbers = self._pixels[order].cumsum() // PIXELS_PER_BATCH
        for _, batch in itertools.groupby(zip(numbers, order.tolist(), strict=True), key=lambda pair: pair[0]):
            yield {place: self._plan[place] for _, place in batch}

    def _with_rows(self, episodes: dict[int, PlannedEpisode]) -> EpisodeBatch:
        planned = list(episodes.values())
        return EpisodeBatch(episodes, {name: self._results.rows(planned, name, images=True) for name in SCENE_TABLES})

    def _generate(self, frames: int, executor: Executor) -> None:
        batches = map(self._with_rows, self._batches(range(len(self._plan))))
        with progress_bar("questions", frames, "frame") as bar:
            for generated in executor.map_in_order(self._generator, batches):
                for kind, rows in generated.rows.items():
                    self._sorters[kind].add(rows)
                self.admitted += [self._plan[place] for place in generated.admitted]
                self._scenes_by_reason += generated.scenes_left_out
                self.episodes_by_benchmark += generated.episodes_by_benchmark
                bar.update(generated.frames)

    def _apply_cap(self, standings_path: Path) -> dict[int, dict[int, tuple[str, ...]]]:
        """Writes the other scenes' standings. Returns each part's capped scenes by position, with their frame ids."""
        cap, capped = NearIdenticalCap(self._generator.recipe.caps.near_identical_scenes), {}
        schema = schema_of(RECORDS["standings"]).append(pa.field("position", pa.int64()))
        with pq.ParquetWriter(standings_path, schema) as file:
            for part in self._parts:
                rows = self._sorters["likenesses"].take(part)
                scenes = zip(positions_of(rows).tolist(), from_table(rows, Likeness), strict=True)
                capped[part] = dict(_over_cap(scenes, cap))
                self._scenes_by_reason += {"": len(rows) - len(capped[part]), "near_identical_cap": len(capped[part])}
                file.write_table(_without(self._sorters["standings"].take(part), capped[part]))
        return capped

    def _fetch_images(self, places: Sequence[int]) -> None:
        with progress_bar("images", len(places), "episode") as bar:
            for episodes in self._batches(places):
                rows = self._results.rows(list(episodes.values()), "frames", images=True)
                place_of = {(planned.dataset, planned.episode): place for place, planned in episodes.items()}
                owners = zip(rows["dataset"].to_pylist(), rows["episode"].to_pylist(), strict=True)
                positions = [scene_position(place_of[owner], 0) for owner in owners]
                self._sorters["images"].add(with_positions(rows.select(["frame_id", "image"]), positions))
                bar.update(len(episodes))

    def _chosen_in(
        self, part: int, capped: Mapping[int, Sequence[str]], selection: Selection, unasked_file: pq.ParquetWriter
    ) -> ShardTables:
        turns, unasked = (_without(self._sorters[kind].take(part), capped) for kind in ("turns", "unasked"))
        chosen, left_out = selection.split(turns)
        templates = left_out["template"].filter(pc.equal(left_out["reason"], GUESSABLE))
        for each in pc.value_counts(templates).to_pylist():
            self.guessable_by_family[each["values"].partition(".")[0]] += each["counts"]
        # Only now, so that a rejected answer leaves a hole and disturbs no other.
        is_rejected = self._rejected.mask(chosen)
        holes = as_unasked(chosen.filter(is_rejected), [REJECTED] * int(is_rejected.sum()))
        chosen = chosen.filter(~is_rejected)
        whole_frames = [row for frame_ids in capped.values() for row in frames_unasked(frame_ids, "near_identical_cap")]
        unasked = pa.concat_tables([unasked.drop_columns("position"), to_table(whole_frames, Unasked), left_out, holes])
        unasked_file.write_table(unasked)
        reasons = unasked["reason"].filter(pc.not_equal(unasked["template"], WHOLE_FRAME))
        self._unasked.update({each["values"]: each["counts"] for each in pc.value_counts(reasons).to_pylist()})
        scenes = self._sorters["scenes"].take(part).drop_columns("position")
        scenes = scenes.filter(pc.is_in(scenes["scene_id"], pc.unique(chosen["scene_id"])))
        frame_ids = pc.unique(pc.struct_field(pc.list_flatten(scenes["frames"]), "frame_id"))
        shown = frame_ids.filter(pc.is_in(frame_ids, pc.unique(pc.list_flatten(chosen["frame_ids"]))))
        images = self._sorters["images"].take(part).drop_columns("position")
        images = images.take(pc.index_in(shown, images["frame_id"].combine_chunks()))
        return ShardTables(in_samples(chosen), scenes, images)


def _over_cap(scenes: Iterable[tuple[int, Likeness]], cap: NearIdenticalCap) -> Iterator[tuple[int, tuple[str, ...]]]:
    """With their augmented copies, which look different and would get round it."""
    frame_ids: set[str] = set()
    for position, each in scenes:
        if each.source_frame_id in frame_ids or not cap.admit(each):
            frame_ids.update(each.frame_ids)
            yield position, each.frame_ids


def _without(rows: pa.Table, scene_positions: Iterable[int]) -> pa.Table:
    return rows.filter(~np.isin(scenes_of_rows(rows), np.fromiter(scene_positions, np.int64)))

"""From the lake to a release's shards: admit scenes, ask about them, select, and fetch the pictures that are needed."""

import pickle
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO

import duckdb

from groundmill.lake.labels import Results
from groundmill.progress import progress_bar
from groundmill.qa_templates.base import NameCounts
from groundmill.qa_templates.registry import Family
from groundmill.records import Scene, Turn, Unasked
from groundmill.release.admission import Admission
from groundmill.release.funnel import Funnel, step_of
from groundmill.release.generate import questions_about
from groundmill.release.recipe import Recipe
from groundmill.release.selection import WHOLE_FRAME, select_turns
from groundmill.release.shards import Shard, gather_shards
from groundmill.scoring.measurements import with_measurements

_NAMES_TOGETHER = """
WITH shown AS (SELECT DISTINCT frame_id, label FROM objects WHERE kept AND kind = 'thing' AND label IS NOT NULL)
SELECT a.label, b.label, count(*) FROM shown a JOIN shown b USING (frame_id) GROUP BY ALL
"""


def name_counts_in(database: duckdb.DuckDBPyConnection) -> NameCounts:
    return NameCounts.of({(a, b): frames for a, b, frames in database.execute(_NAMES_TOGETHER).fetchall()})


def draft_shards(
    results: Results,
    admission: Admission,
    recipe: Recipe,
    families: Mapping[str, Family],
    name_counts: NameCounts,
    draft: Path,
    funnel: Funnel,
) -> Iterator[Shard]:
    """Writes `unasked-00000.parquet` in `draft`, with scratch files beside it, and fills in the funnel's last steps."""
    scenes_by_reason: Counter[str] = Counter()
    unasked: Counter[str] = Counter()

    def questions(evidence: IO[bytes]) -> Iterator[tuple[str, Turn | Unasked]]:
        with progress_bar("questions", funnel.frames.kept, "frame") as bar:
            for stored, reason in admission.scenes():
                scenes_by_reason[reason or ""] += 1
                if reason:
                    yield from ((stored.episode, Unasked(f.frame_id, WHOLE_FRAME, "{}", reason)) for f in stored.frames)
                else:
                    # Without its pictures, as the audit will see it.
                    scene = with_measurements(stored)
                    scene = replace(scene, frames=tuple(replace(frame, image=b"") for frame in scene.frames))
                    pickle.dump(scene, evidence)
                    yield from ((scene.episode, each) for each in questions_about(scene, recipe, name_counts, families))
                bar.update(len(stored.frames))

    def measured_scenes(evidence: IO[bytes]) -> Iterator[Scene]:
        evidence.seek(0)
        for _ in range(scenes_by_reason[""]):
            yield pickle.load(evidence)  # this function's own scratch file

    def pictures() -> Iterator[tuple[str, bytes]]:
        for labels in results.read(admission.admitted, ["frames"], images=True):
            # In the order of their scenes.
            instants = list(dict.fromkeys(frame.frame_index for frame in labels.frames))
            for frame in sorted(labels.frames, key=lambda frame: instants.index(frame.frame_index)):
                yield frame.frame_id, frame.image

    answers = 0
    with (draft.parent / "evidence.pickle").open("w+b") as evidence:
        turns = select_turns(questions(evidence), recipe, draft.parent, draft / "unasked-00000.parquet", unasked)
        for shard in gather_shards(turns, measured_scenes(evidence), pictures()):
            answers += len(shard.samples)
            yield shard
    funnel.scenes, funnel.questions = step_of(scenes_by_reason.pop("", 0), scenes_by_reason), step_of(answers, unasked)

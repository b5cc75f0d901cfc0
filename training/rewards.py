"""A question from a release, and what a reply to it is worth by the release's own evidence."""

import functools
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow.compute as pc
import pyarrow.parquet as pq

from groundmill import names
from groundmill.evaluation.own_questions import AnswerKey, answer_key, judge, truth_of
from groundmill.lake.arrow import from_table
from groundmill.lake.releases import MANIFEST_FILE
from groundmill.names import affordances
from groundmill.records.labels import Scene, Turn
from groundmill.scoring.context import SceneView
from groundmill.training.data.samples import Sample


@dataclass(frozen=True)
class RewardedQuestion:
    sample: Sample  # of one turn
    key: AnswerKey

    def reward(self, reply: str) -> float:
        """1 or 0, by the rule that scores the held-out split."""
        return judge(self.key, reply).metrics["score"]


def rewarded_question(sample: Sample, draw: int) -> RewardedQuestion:
    """One of its turns, asked alone."""
    assert sample.shard
    number, manifest = draw % len(sample.turns), _manifest(sample.shard.parent)
    wanted = (pc.field("sample_id") == sample.sample_id) & (pc.field("turn") == number)
    (turn,) = from_table(pq.read_table(sample.shard, filters=wanted, partitioning=None), Turn)
    scenes = sample.shard.with_name(sample.shard.name.replace("samples", "scenes"))
    (scene,) = from_table(
        pq.read_table(scenes, filters=pc.field("scene_id") == turn.scene_id, partitioning=None), Scene
    )
    frames = {frame.frame_id: frame for frame in scene.frames}
    view = SceneView(scene, tuple(frames[each] for each in turn.frame_ids), vets_names=manifest["format_version"] > 1)
    with names.using(manifest["lexicon"]), affordances.using(manifest.get("affordances", {})):
        key = answer_key(turn, *truth_of(turn, view), view)
    return RewardedQuestion(replace(sample, turns=sample.turns[number : number + 1]), key)


@functools.lru_cache(maxsize=16)
def _manifest(release_folder: Path) -> dict[str, Any]:
    return json.loads((release_folder / MANIFEST_FILE).read_bytes())

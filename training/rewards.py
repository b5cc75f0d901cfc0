"""A question from a release, and what a reply to it is worth by the release's own evidence."""

import functools
from dataclasses import dataclass, replace

import pyarrow.compute as pc
import pyarrow.parquet as pq

from groundmill.evaluation.own_questions import prompt_for, score_reply, truth_of
from groundmill.lake.arrow import from_table
from groundmill.records.labels import Scene
from groundmill.records.turns import Turn
from groundmill.release.manifest import read_manifest
from groundmill.scoring.conventions import OWN_CONVENTION
from groundmill.scoring.judge import EVAL, AnswerKey
from groundmill.training.data.samples import Sample

_manifest = functools.lru_cache(maxsize=16)(read_manifest)


@dataclass(frozen=True)
class RewardedQuestion:
    sample: Sample  # of one turn
    key: AnswerKey

    def reward(self, reply: str) -> float:
        """1 or 0, by the rule that scores the held-out split."""
        return score_reply(self.key, reply).metrics["score"]


def rewarded_question(sample: Sample, draw: int) -> RewardedQuestion:
    """One of its turns, asked alone, and with the format sentence that its reward goes by."""
    assert sample.shard
    number, manifest = draw % len(sample.turns), _manifest(sample.shard.parent)
    wanted = (pc.field("sample_id") == sample.sample_id) & (pc.field("turn") == number)
    (turn,) = from_table(pq.read_table(sample.shard, filters=wanted, partitioning=None), Turn)
    scenes = sample.shard.with_name(sample.shard.name.replace("samples", "scenes"))
    its_scene = pc.field("scene_id") == turn.scene_id
    (scene,) = from_table(pq.read_table(scenes, filters=its_scene, partitioning=None), Scene)
    view = manifest.view_of(scene, turn.frame_ids)
    with manifest.using_its_names():
        ask, query, truth = truth_of(turn, view, manifest.asks)
        key = ask.key(query, truth, view, EVAL)
    question, answer = sample.turns[number]
    return RewardedQuestion(replace(sample, turns=((prompt_for(question, key, OWN_CONVENTION), answer),)), key)

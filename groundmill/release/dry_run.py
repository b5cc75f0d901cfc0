"""What a release would hold, from a sample of the lake. It publishes nothing."""

import itertools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel

from groundmill.executor import INLINE
from groundmill.lake.commits import Lake
from groundmill.lake.index import connect, keep_small
from groundmill.lake.tables import PlannedEpisode
from groundmill.qa_templates.registry import FAMILIES, asks_of
from groundmill.release.blind import BlindQuestion, BlindSampler, BlindScores, blind_scores
from groundmill.release.generate.sources import Sources
from groundmill.release.manifest import Counts, Drop
from groundmill.release.mix import MixRow, MixTally, with_domains
from groundmill.release.recipe import Recipe
from groundmill.release.shards import Shard
from groundmill.scoring.context import SceneView
from groundmill.settings.workspace import Workspace
from groundmill.util.hashing import digest

SAMPLE_FRAMES = 400
MIN_TARGET_SAMPLES = 200  # fewer would show no mix
_FRAMES = """
SELECT dataset, episode, count(*) FROM frames SEMI JOIN (FROM episodes WHERE status = 'done') USING (dataset, episode)
GROUP BY ALL
"""


class DryRun(BaseModel):
    frames: int
    frames_sampled: int
    # The rest is of the sample. Where that is the whole lake, it is just what the release will have.
    samples: int
    answers: int
    mix: list[MixRow]
    blind_scores: dict[str, BlindScores]
    left_out: list[Drop]  # questions
    empty_because: str | None

    def sentences(self) -> Iterator[str]:
        if self.empty_because:
            yield f"The release would be empty. {self.empty_because}"
            return
        held = f"{self.answers:,} answers in {self.samples:,} samples"
        if self.frames_sampled == self.frames:
            yield f"The lake's {self.frames:,} frames give {held}."
        else:
            yield f"A draw of {self.frames_sampled:,} of the lake's {self.frames:,} frames gives {held}."
        yield from (row.shortfall() for row in self.mix if row.short_by)
        for family, scores in self.blind_scores.items():
            outcome = "will be left out" if family in FAMILIES else "will stop the release"
            yield from (f"The family {family} {outcome}: {how}." for how in scores.shortcuts())


def dry_run(lake: Lake, plan: Sequence[PlannedEpisode], recipe: Recipe, workspace: Workspace) -> DryRun:
    with keep_small(connect(lake, [planned for planned in plan if recipe.takes(planned.dataset)])) as database:
        frames = {(dataset, episode): count for dataset, episode, count in database.execute(_FRAMES).fetchall()}
    drawn = sorted(frames, key=lambda episode: digest(recipe.seed, episode))
    before = itertools.accumulate((frames[episode] for episode in drawn), initial=0)
    sample = {episode for episode, count in zip(drawn, before, strict=False) if count < SAMPLE_FRAMES}
    total, sampled = sum(frames.values()), sum(frames[episode] for episode in sample)
    if sampled < total:
        plan, recipe = [each for each in plan if (each.dataset, each.episode) in sample], _for(sampled / total, recipe)
    sources = Sources(lake, plan, recipe, workspace, stratifies=sampled == total)
    counts, mix, to_guess = Counts(), MixTally(), list[BlindQuestion]()
    sampler = BlindSampler(asks_of(sources.families.values()), {})
    with tempfile.TemporaryDirectory(prefix="groundmill-dry-run-") as scratch:
        for shard in sources.drafting(Path(scratch)).shards(Path(scratch, "left-out"), sources.funnel, INLINE):
            counts.add(shard.samples)
            mix.add(with_domains(shard.samples, shard.scenes))
            to_guess += _blind_questions(shard.records(), sampler)
    return DryRun(
        frames=total,
        frames_sampled=sampled,
        samples=counts.samples,
        answers=counts.answers,
        mix=mix.rows(recipe),
        blind_scores=blind_scores(to_guess),
        left_out=sources.funnel.questions.drops,
        empty_because=None if counts.samples else sources.funnel.why_empty(),
    )


def _for(part: float, recipe: Recipe) -> Recipe:
    """The recipe that does to that part of the lake what this one does to all of it."""
    target = max(round(part * recipe.target_samples), min(recipe.target_samples, MIN_TARGET_SAMPLES))
    cap = recipe.caps.samples_per_dataset
    caps = recipe.caps.model_copy(update={"samples_per_dataset": cap and max(1, round(part * cap))})
    return recipe.model_copy(update={"target_samples": target, "caps": caps})


def _blind_questions(shard: Shard, sampler: BlindSampler) -> Iterator[BlindQuestion]:
    scenes = {scene.scene_id: scene for scene in shard.scenes}
    for (scene_id, frame_ids), turns in itertools.groupby(shard.samples, lambda turn: (turn.scene_id, turn.frame_ids)):
        view = SceneView.of(scenes[scene_id], frame_ids)
        for _, conversation in itertools.groupby(turns, lambda turn: turn.sample_id):
            yield from sampler.questions_in(list(conversation), view)

"""GRPO on tiny real architectures, rewarded by a real release's evidence."""

import re
from dataclasses import replace
from statistics import fmean

import pytest
import torch
from transformers import AutoModelForImageTextToText

from groundmill.errors import BadInput
from groundmill.models.refs import pin
from groundmill.release.shards import StoredImage
from groundmill.training import grpo, rewards
from groundmill.training.data.samples import CAN_BE_SCORED, stream_samples
from groundmill.training.data.tokenise import NO_LABEL, continued
from groundmill.training.job import StreamPosition
from groundmill.training.loop import train
from tests.support.lerobot_writer import write_lerobot
from tests.support.releases import build, guessable_allowed, tampered
from tests.support.tiny_vlms import KINDS, save_tiny_vlm
from tests.support.trainings import CPU, assert_same_run, job_for, noise, start
from tests.support.workspaces import WorkspaceDriver


@pytest.fixture(scope="module")
def mill(tmp_path_factory):
    folder = tmp_path_factory.mktemp("grpo")
    path = str(write_lerobot(folder / "discs", 4))
    listed = [{"name": name, "path": path, "episodes": own} for name, own in (("discs", ["0-1"]), ("singles", ["3"]))]
    (mill := WorkspaceDriver(folder / "workspace", datasets=listed)).annotate_in_process()
    return mill


@pytest.fixture(scope="module")
def counts(mill):
    """Every count of the discs, which are from 0 to 2."""
    with guessable_allowed():
        return build(mill, "counts", families=["count"], max_turns=1, validation_share=0, datasets=["discs"])


@pytest.fixture(scope="module")
def two_views(counts, tmp_path_factory):
    """Every other question has an image of another size before its own."""

    def add_views(shard):
        for number, scene in list(enumerate(shard.scenes))[::2]:
            other = replace(scene.frames[0], frame_id=f"other{number}", camera="other", width=96, height=64)
            shard.scenes[number] = replace(scene, frames=(other, *scene.frames))
            shard.images.append(StoredImage(other.frame_id, noise(number)))
            for place, turn in enumerate(shard.samples):
                if turn.scene_id == scene.scene_id:
                    shard.samples[place] = replace(turn, frame_ids=(other.frame_id, *turn.frame_ids))

    return tampered(counts, tmp_path_factory.mktemp("views"), add_views)


@pytest.fixture(scope="module")
def guesser(counts, tmp_path_factory):
    """For each architecture, a model that has half learnt to answer with a digit."""
    folder, models = tmp_path_factory.mktemp("guessers"), {}
    for kind in KINDS:
        job = job_for(
            counts,
            save_tiny_vlm(kind, folder / kind),
            folder / f"{kind}-run",
            max_steps=14,
            epochs=9,
            pack_tokens=200,
            learning_rate=0.03,
            final_learning_rate=0.03,
        )
        train(job, CPU)
        models[kind] = pin(str(job.model_folder), None, download=False)
    return models


def grpo_job(release, base, folder, own=None, **settings):
    quick = {"learning_rate": 3e-3, "questions_per_step": 3, "max_tokens": 3} | (own or {})
    return replace(job_for(release, base, folder, **({"grpo": quick, "pack_tokens": 700} | settings)), is_grpo=True)


def test_a_releases_own_answers_are_rewarded_and_others_are_not(mill):
    seen = set()
    for sample, position in stream_samples([build(mill, "all")], 0, 1, StreamPosition(), CAN_BE_SCORED):
        if position.passed % 4 == 0:
            task = rewards.rewarded_question(sample, position.passed // 4)
            ((question, answer),) = task.sample.turns
            assert re.search(r"\s(Answer|Reply|Give|List) .*\.$", question)
            assert (task.reward(answer), task.reward("[[0, 0]]"), task.reward("")) == (1, 0, 0)
            seen.add(task.key.form)
    assert seen >= {"point", "box", "count", "yes_no"}


def test_the_clip_stops_only_moves_that_have_gone_far_enough():
    log_ratios = torch.tensor([0.5, 1.1, 1.5, 0.5, 1.1, 1.5]).log().requires_grad_()
    objective = grpo.clipped_objective(log_ratios, torch.tensor([2.0, 2, 2, -2, -2, -2]), 0.2)
    assert objective.tolist() == pytest.approx([1.0, 2.2, 2.4, -1.6, -2.2, -3.0])
    assert (torch.autograd.grad(objective.sum(), log_ratios)[0] != 0).tolist() == [True, True, False, False, True, True]


@pytest.mark.parametrize("kind", KINDS)
def test_a_steps_gradient_is_the_formulas(two_views, guesser, kind, tmp_path, monkeypatch):
    groups, rewarded = [], grpo._rewarded
    monkeypatch.setattr(grpo, "_rewarded", lambda *given: groups.append(rewarded(*given)) or groups[-1])
    own = {"updates_per_step": 1, "temperature": 1.5, "questions_per_step": 8}
    train(job := grpo_job(two_views, guesser[kind], tmp_path, own, max_steps=1), CPU)
    network, loss = AutoModelForImageTextToText.from_pretrained(job.base.name), 0
    for group in groups:
        advantages = ((group.rewards - group.rewards.mean()) / group.rewards.std()).nan_to_num()
        for reply, advantage in zip(group.replies, advantages, strict=True):
            labels = (row := continued(group.prompt, [*reply], [*reply])).pop("labels")[0, 1:]
            surprise = torch.nn.functional.cross_entropy(
                network(**row).logits[0, :-1] / 1.5, labels, ignore_index=NO_LABEL
            )
            loss += advantage * surprise / (8 * len(groups))
    loss.backward()
    trained = [each.grad for name, each in network.named_parameters() if "vis" not in name and "connector" not in name]
    (step,) = job.finished_progress().steps
    assert len({group.prompt["pixel_values"].shape for group in groups if not group.is_flat}) == 2
    assert 0 < step.reward < 1 and step.clipped_share == 0
    assert step.gradient_norm == pytest.approx(torch.nn.utils.get_total_norm(trained).item(), rel=1e-3)


def test_the_reward_rises(mill, guesser, tmp_path):
    """Every answer here is 1, and the model has been taught to guess from 0 to 2."""
    with guessable_allowed():
        ones = build(mill, "ones", families=["count"], max_turns=1, validation_share=0, datasets=["singles"])
    train(
        job := grpo_job(ones, guesser["idefics3"], tmp_path, {"max_questions": 45, "temperature": 1.5}, epochs=9), CPU
    )
    steps = job.finished_progress().steps
    before, after = (fmean(each.reward for each in part) for part in (steps[:2], steps[-5:]))
    print([round(each.reward, 2) for each in steps])
    assert job.finished_progress().samples == 45 and before < 0.7 and after > before + 0.3
    assert any(each.clipped_share for each in steps)
    assert "GRPO: the mean reward was" in (job.model_folder / "README.md").read_text()


@pytest.mark.slow
def test_two_ranks_killed_and_resumed_on_one_equal_an_unbroken_run(two_views, guesser, tmp_path):
    """In `lopsided` one rank has no question, so the other could not sample if any token needed weights gathered."""
    own = {"questions_per_step": 1, "temperature": 1.5}
    lone = grpo_job(two_views, guesser["qwen3_5"], tmp_path / "lone", own, max_steps=2, lora_rank=2, packing=False)
    unbroken = grpo_job(two_views, guesser["qwen3_vl"], tmp_path / "unbroken", max_steps=3, checkpoint_every_steps=1)
    lopsided, job = replace(lone, folder=tmp_path / "lopsided"), replace(unbroken, folder=tmp_path / "broken")
    ranks = [start([lopsided, job], tmp_path / "jobs", RANK=rank, KILL_IN_STEP="3") for rank in "01"]
    train(lone, CPU)
    train(unbroken, CPU)
    assert all(each.wait(600) for each in ranks)
    assert all(any(step.gradient_norm for step in each.finished_progress().steps) for each in (lone, unbroken))
    assert_same_run(lopsided, lone, 1e-3)
    train(job, CPU)
    assert "Going on after step 2." in job.log_path.read_text()
    assert_same_run(job, unbroken, 1e-3)


def test_a_release_with_nothing_to_mark_or_that_fits_is_refused(mill, counts, guesser, tmp_path):
    held_out = build(mill, "held", families=["count"], validation_datasets=["discs", "singles"])
    with pytest.raises(BadInput, match="no training question that a rule can score"):
        train(grpo_job(held_out, guesser["idefics3"], tmp_path), CPU)
    with pytest.raises(BadInput, match="fits in a pack"):
        train(grpo_job(counts, guesser["idefics3"], tmp_path, pack_tokens=16), CPU)

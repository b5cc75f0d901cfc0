"""Whole runs of the real architectures, with tiny weights."""

import functools
import json
import signal
from dataclasses import replace

import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import AutoModelForImageTextToText, AutoProcessor

from groundmill.errors import BadInput, GroundmillError
from groundmill.models.refs import pin, releases_behind
from groundmill.models.vlm.prompting import encode_prompts, load_processor
from groundmill.training import loop, sft
from groundmill.training.data.samples import stream_samples
from groundmill.training.data.tokenise import NO_LABEL, ConversationEncoder
from groundmill.training.job import StreamPosition
from groundmill.training.loop import train
from tests.support.tiny_vlms import KINDS, save_tiny_vlm
from tests.support.trainings import CPU, assert_same_run, job_for, small_release, start, weights_of


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return small_release(tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return functools.cache(lambda kind: save_tiny_vlm(kind, tmp_path_factory.mktemp(kind)))


@pytest.fixture(scope="module")
def trained(release, base, tmp_path_factory):
    @functools.cache
    def run(kind, **settings):
        train(job := job_for(release, base(kind), tmp_path_factory.mktemp("run"), **settings), CPU)
        return job

    return run


def test_a_model_names_the_releases_that_its_base_was_trained_on(trained, release, tmp_path):
    first = pin(str(trained("idefics3").model_folder), None, download=False)
    train(job := replace(job_for(release, first, tmp_path, max_steps=1), release="next"), CPU)
    assert releases_behind(json.loads((job.model_folder / "config.json").read_text())) == ["mine@v1", "next@v1"]


@pytest.mark.parametrize("kind", KINDS)
def test_the_language_model_is_trained_and_the_result_loads(trained, kind):
    job = trained(kind)
    before, after = weights_of(job.base.name), weights_of(job.model_folder)
    unchanged = {name for name in before if torch.equal(before[name], after[name])}
    assert unchanged == {name for name in before if any(part in name for part in ("visual", "vision", "connector"))}
    progress = job.finished_progress()
    assert progress.samples == 11
    assert progress.steps[-1].loss < progress.steps[0].loss
    assert any("padded batches" in note for note in progress.notes) == (kind == "qwen3_5")
    network, loading = AutoModelForImageTextToText.from_pretrained(job.model_folder, output_loading_info=True)
    assert not any(loading.values())
    assert network.config.groundmill == {"convention": "xy_1000", "release": "mine", "version": "v1"}
    assert AutoProcessor.from_pretrained(job.model_folder).chat_template
    assert len({path.stat().st_mode for path in job.model_folder.iterdir()}) == 1, "weights are private"
    if kind == "idefics3":
        split = load_processor(job.model_folder, image_splitting=True)
        assert encode_prompts(split, ["a"], [[Image.new("RGB", (99, 99))]])["pixel_values"].shape[1] == 17
    assert "**mine**, version `v1`" in (job.model_folder / "README.md").read_text()
    board = EventAccumulator(str(job.folder / "tensorboard")).Reload()
    assert [each.value for each in board.Scalars("train/loss")] == pytest.approx([s.loss for s in progress.steps])


@pytest.mark.parametrize(("kind", "loss"), [*((kind, "token") for kind in KINDS), ("qwen3_vl", "square")])
def test_a_run_equals_plain_adamw_on_the_mean_over_each_steps_answer_tokens(trained, kind, loss):
    job, power = (trained(kind), 1) if loss == "token" else (trained(kind, loss=loss), 0.5)
    network = AutoModelForImageTextToText.from_pretrained(job.base.name)
    weights = [each for name, each in network.named_parameters() if "vis" not in name and "connector" not in name]
    groups = [{"params": [each], "weight_decay": 0.1 * (each.ndim > 1)} for each in weights]
    optimiser, encoder = (
        torch.optim.AdamW(groups, betas=(0.9, 0.95), eps=1e-4),
        ConversationEncoder(load_processor(job.base.name)),
    )
    stream = stream_samples(job.release_folders, 0, 1, StreamPosition())
    for step in job.finished_progress().steps:
        rows = [encoder.encode(next(stream)[0]) for _ in range(step.samples)]
        counts = [int((row["labels"] != NO_LABEL).sum()) ** power for row in rows]
        loss = sum(network(**row).loss * count for row, count in zip(rows, counts, strict=True)) / sum(counts)
        assert step.loss == pytest.approx(loss.item(), rel=1e-4)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        for group in optimiser.param_groups:
            group["lr"] = step.learning_rate
        optimiser.step()
        network.zero_grad()
    result = AutoModelForImageTextToText.from_pretrained(job.model_folder)
    torch.testing.assert_close(result.state_dict(), network.state_dict(), atol=1e-4, rtol=0)


def test_padded_and_without_recomputing_is_the_same_run(trained):
    assert_same_run(trained("qwen3_vl", packing=False, activation_checkpointing=False), trained("qwen3_vl"), 1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_in_bf16_the_master_weights_keep_updates_that_bf16_would_round_away(release, base, kind, tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(loop, "save_model", lambda job, network, *_: seen.append(network))
    train(job := job_for(release, base(kind), tmp_path, precision="bf16", learning_rate=1e-5), CPU)
    assert {(each.requires_grad, each.dtype) for each in seen[0].parameters()} == {
        (True, torch.float32),
        (False, torch.bfloat16),
    }
    head = seen[0].lm_head.weight
    assert not torch.equal(head, head.bfloat16().float())
    assert "step 1: loss" in job.log_path.read_text()


@pytest.mark.parametrize("kind", ["qwen3_5", "idefics3"])
def test_lora_changes_only_the_layers_matrices_and_is_merged(trained, kind):
    job = trained(kind, lora_rank=2)
    before, after = weights_of(job.base.name), weights_of(job.model_folder)
    assert before.keys() == after.keys()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {name for name in before if ".layers." in name and "proj" in name and "vis" not in name}
    assert {int(torch.linalg.matrix_rank(after[name] - before[name], atol=1e-6)) for name in changed} == {2}


@pytest.mark.parametrize("lora_rank", [None, 2])
def test_only_the_chosen_layers_change(trained, lora_rank):
    job = trained("idefics3", trained_layers=(1, 1), lora_rank=lora_rank)
    before, after = weights_of(job.base.name), weights_of(job.model_folder)
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {name for name in before if "text_model.layers.1." in name and ("proj" in name or not lora_rank)}


@pytest.mark.slow
@pytest.mark.parametrize("syncs_once", [True, False])
def test_two_fsdp_ranks_equal_one(trained, tmp_path, syncs_once):
    """With three packs a step one rank has a pass to fill, and the last step has too few packs for both."""
    alone = [
        trained("qwen3_5", packs_per_step=4),
        trained("qwen3_vl", packs_per_step=3),
        trained("idefics3", lora_rank=2, packs_per_step=3),
    ]
    together = [replace(job, folder=tmp_path / str(number)) for number, job in enumerate(alone)]
    short = {} if syncs_once else {"NO_ROOM_ON_RANK": "1"}
    ranks = [start(together, tmp_path / "jobs", RANK=rank, **short) for rank in "01"]
    assert [each.wait(600) for each in ranks] == [0, 0]
    for one, two in zip(alone, together, strict=True):
        assert_same_run(one, two, 1e-4)
        steps, syncs = len(two.finished_progress().steps), int((two.folder / "syncs").read_text())
        assert syncs == steps if syncs_once else syncs > steps


@pytest.mark.slow
def test_killed_and_resumed_equals_unbroken(trained, tmp_path):
    unbroken = trained("qwen3_5", epochs=2, packs_per_step=1, checkpoint_every_steps=2)
    job = replace(unbroken, folder=tmp_path / "run")
    assert start([job], tmp_path / "jobs", KILL_IN_STEP="6").wait(600) == -signal.SIGKILL
    assert not job.model_folder.exists()
    (job.folder / "checkpoints/step-00000006").mkdir()  # as if it had died while saving
    train(job, CPU)
    assert "Going on after step 4.\nstep 5: " in job.log_path.read_text()
    assert_same_run(job, unbroken, 0)
    assert not (job.folder / "checkpoints").exists()


@pytest.mark.slow
def test_a_checkpoint_of_two_ranks_resumes_on_one(trained, tmp_path):
    unbroken = trained("qwen3_vl", epochs=2, checkpoint_every_steps=1)
    job = replace(unbroken, folder=tmp_path / "run")
    for each in [start([job], tmp_path / "jobs", RANK=rank, KILL_IN_STEP="3") for rank in "01"]:
        assert each.wait(600)
    train(job, CPU)
    assert "Going on after step 2." in job.log_path.read_text()
    assert_same_run(job, unbroken, 1e-4)


def test_samples_longer_than_a_pack_are_counted(trained, release, base, tmp_path):
    progress = trained("idefics3", pack_tokens=100).finished_progress()
    assert progress.notes == [f"{11 - progress.samples} samples were longer than a pack, and were left out."]
    with pytest.raises(BadInput, match=r"fits in training\.pack_tokens"):
        train(job_for(release, base("idefics3"), tmp_path, pack_tokens=16), CPU)


def test_a_run_that_diverges_writes_no_model(release, base, tmp_path, monkeypatch):
    monkeypatch.setattr(sft, "learning_rate", lambda *_: float("inf"))
    with pytest.raises(GroundmillError, match="diverged at step 2"):
        train(job := job_for(release, base("idefics3"), tmp_path), CPU)
    assert not job.model_folder.exists()


def test_the_recipes_image_sizes_are_trained_on_and_saved_with_the_model(trained):
    own, sized = trained("qwen3_vl"), trained("qwen3_vl", min_pixels=9 * 1024, max_pixels=16 * 1024)
    assert sum(each.tokens for each in sized.finished_progress().steps) > sum(
        each.tokens for each in own.finished_progress().steps
    )

    def tokens(processor):
        sides = (32, 128, 640)
        return [
            int(encode_prompts(processor, ["a"], [[Image.new("RGB", (n, n))]])["mm_token_type_ids"].sum())
            for n in sides
        ]

    assert tokens(load_processor(sized.base.name)) == [1, 4, 4]
    assert tokens(load_processor(sized.base.name, pixels=sized.settings.pixels)) == [9, 16, 16]
    assert tokens(AutoProcessor.from_pretrained(sized.model_folder)) == [9, 16, 16]

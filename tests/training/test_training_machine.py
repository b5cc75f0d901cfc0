"""What training asks of a machine: memory on each rank, and Qwen3.5's kernels."""

import pytest
import torch
from transformers import AutoConfig, Qwen3_5Config
from transformers.models.qwen3_5 import modeling_qwen3_5

from groundmill.errors import BadInput, GroundmillError
from groundmill.settings.training import TrainingSettings
from groundmill.tasks.executors.node_checks import Expectations, findings_here, versions
from groundmill.training import kernels, memory
from groundmill.training.memory import check_memory, rank_memory
from tests.support.tiny_vlms import save_tiny_vlm
from tests.support.trainings import CPU

GB = 10**9


def test_a_run_stops_if_any_rank_is_short_however_much_the_others_have(tmp_path, monkeypatch):
    base, settings = save_tiny_vlm("qwen3_5", tmp_path), TrainingSettings(pack_tokens=16)
    needed = rank_memory(AutoConfig.from_pretrained(base.name), settings, 2, torch.float32).needed_bytes
    monkeypatch.setattr(memory, "ranks", lambda: (0, 2))
    monkeypatch.setattr(memory, "from_every_rank", lambda own: [own, (other_bytes, "rank 1")])
    other_bytes = 10 * needed
    assert check_memory(base, settings, CPU)
    other_bytes = needed
    assert not check_memory(base, settings, CPU)
    other_bytes = needed - 1
    with pytest.raises(BadInput, match=r"on each of 2 ranks, and rank 1 has .* use LoRA"):
        check_memory(base, settings, CPU)
    check_memory(base, settings.model_copy(update={"lora_rank": 1}), CPU)


def test_grpo_leaves_room_on_each_rank_for_the_whole_language_model():
    settings = TrainingSettings(lora_rank=64, pack_tokens=16)
    tuning, grpo = (rank_memory(Qwen3_5Config(), settings, 8, torch.bfloat16, is_grpo=each) for each in (False, True))
    assert tuning.needed_bytes < 2 * 8.95e9 < grpo.needed_bytes < 24 * GB


def test_a_9b_model_keeps_whole_gradients_only_where_they_fit():
    config = Qwen3_5Config()  # its defaults are the 9B model's
    full, lora = (rank_memory(config, TrainingSettings(lora_rank=rank), 8, torch.bfloat16) for rank in (None, 64))
    assert full.unsynced_bytes == pytest.approx(4 * 8.95e9, rel=0.01)
    assert 31 * GB < full.needed_bytes < 80 * GB  # 31 GB is what a vLLM server at 0.6 leaves of an H100
    assert (full.can_sync_once(80 * GB), full.can_sync_once(140 * GB), lora.can_sync_once(80 * GB)) == (
        False,
        True,
        True,
    )


def test_doctor_names_the_kernels_that_do_not_import_on_a_node_with_a_gpu(tmp_path, monkeypatch):
    (tmp_path / "built_for_another_torch.py").write_text("raise ImportError('undefined symbol: _ZN3c10')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(kernels, "PACKAGES", {"stale": "built_for_another_torch", "sound": "json"})
    expected = Expectations(versions(), [], {}, {}, tmp_path, packs_with_kernels=True)
    assert [each.check for each in findings_here(expected, [])] == ["versions"]
    *_, found = findings_here(expected, [80 * GB])
    assert (found.check, found.status) == ("packing kernels", "warning")
    assert (
        "stale does not import" in found.detail and "undefined symbol" in found.detail and "sound" not in found.detail
    )


@pytest.mark.parametrize("leaky", [None, "convolution", "state"])
def test_the_trial_of_the_kernels_finds_either_one_leaking(monkeypatch, leaky):
    """The kernels need a GPU. In their place, transformers' own PyTorch code is run on each sample."""
    convolve, recur = modeling_qwen3_5.causal_conv1d_fn, modeling_qwen3_5.torch_chunk_gated_delta_rule

    def convolution(states, *weights, activation, seq_idx=None, **_):
        is_whole = seq_idx is None or leaky == "convolution"
        parts = [states] if is_whole else states.split(seq_idx[0].bincount().tolist(), dim=2)
        return torch.cat([convolve(each, *weights, activation=activation) for each in parts], dim=2)

    def delta_rule(query, key, value, g, beta, cu_seqlens, **options):
        lengths = query.shape[1] if cu_seqlens is None or leaky == "state" else cu_seqlens.diff().tolist()
        parts = zip(*(each.split(lengths, dim=1) for each in (query, key, value, g, beta)), strict=True)
        return torch.cat([recur(*each, use_qk_l2norm_in_kernel=True)[0] for each in parts], dim=1), None

    monkeypatch.setattr(modeling_qwen3_5, "causal_conv1d_fn", convolution)
    monkeypatch.setattr(modeling_qwen3_5, "torch_chunk_gated_delta_rule", delta_rule)
    if leaky:
        with pytest.raises(GroundmillError, match="other outputs than separate ones"):
            kernels.try_kernels("cpu")
    else:
        kernels.try_kernels("cpu")

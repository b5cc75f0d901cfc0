"""The CUDA kernels without which Qwen3.5's linear-attention layers let one packed sample see the one before it."""

import importlib
import itertools
from collections.abc import Sequence
from typing import Any

import torch

from groundmill.errors import GroundmillError, one_line

PACKAGES = {"causal-conv1d": "causal_conv1d", "flash-linear-attention": "fla.ops.gated_delta_rule"}
MAX_DIFFERENCE = 0.05  # as a share of the result's size, in bf16


def missing_kernels() -> str | None:
    """Being installed is not enough: one that was built for another torch does not import."""
    faults = []
    for package, module in PACKAGES.items():
        try:
            importlib.import_module(module)
        except Exception as error:  # transformers, too, does without it whatever the error
            faults.append(f"{package} does not import ({one_line(error)})")
    return " and ".join(faults) or None


def boundaries(lengths: Sequence[int]) -> dict[str, torch.Tensor]:
    """Where a pack's samples begin: for the recurrent state, and for the convolution."""
    return {
        "cu_seq_lens_q": torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32),
        "seq_idx": torch.repeat_interleave(torch.tensor(lengths)).int()[None],
    }


def try_kernels(device: str) -> None:
    """Runs two samples forwards and backwards through one layer of Qwen3.5-9B's size, packed and then apart."""
    from transformers.models.qwen3_5.modeling_qwen3_5 import Qwen3_5GatedDeltaNet, Qwen3_5TextConfig

    config, lengths = Qwen3_5TextConfig(hidden_size=64), [9, 7]  # short, or a leak would fade before it counted
    layer = Qwen3_5GatedDeltaNet(config, layer_idx=0).to(device, torch.bfloat16)
    torch.nn.init.constant_(layer.A_log, -4)  # a long memory, for the same reason
    states = torch.randn(1, sum(lengths), config.hidden_size, device=device, dtype=torch.bfloat16, requires_grad=True)
    packed = layer(states, **{name: each.to(device) for name, each in boundaries(lengths).items()})
    apart = torch.cat([layer(each) for each in states.split(lengths, dim=1)], dim=1)

    def gradient(output: torch.Tensor) -> Any:
        return torch.autograd.grad(output.square().sum(), states)[0]

    for name, ours, right in (("outputs", packed, apart), ("gradients", gradient(packed), gradient(apart))):
        if not (ours - right).norm() <= MAX_DIFFERENCE * right.norm():
            raise GroundmillError(f"The kernels give packed samples other {name} than separate ones.")

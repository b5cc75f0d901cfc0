"""Attention over a pack, one sample at a time.

PyTorch runs FlashAttention-2 on each, so the flash-attn package is not needed. A mask over the whole pack would rule
that kernel out, and would compute every pair of tokens only to throw most away.
"""

from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

BY_SAMPLE = "by_sample"
# Not cuDNN's, which makes a new plan for every length that it meets.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def attend_by_sample(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    sample_lengths: tuple[int, ...] | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    """Without `sample_lengths`, it is transformers' `sdpa`."""
    with sdpa_kernel(_KERNELS):
        if sample_lengths is None:
            return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
        samples = zip(*(each.split(sample_lengths, dim=2) for each in (query, key, value)), strict=True)
        return torch.cat([sdpa_attention_forward(module, *each, None, **options)[0] for each in samples], dim=1), None


AttentionInterface.register(BY_SAMPLE, attend_by_sample)
AttentionMaskInterface.register(BY_SAMPLE, sdpa_mask)

"""Attention over a pack, one sample at a time.

PyTorch runs FlashAttention-2 on each, so the flash-attn package is not needed. A mask over the whole pack would rule
that kernel out, and would compute every pair of tokens only to throw most away.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import sdpa_mask

from groundmill.models.vlm.attention import attend

BY_SAMPLE = "by_sample"
# Not cuDNN's, which makes a new plan for every length that it meets.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def attend_by_sample(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    sample_lengths: tuple[int, ...] | None = None,
    branches: torch.Tensor | None = None,
    watch: Callable[[int, torch.Tensor, torch.Tensor], None] | None = None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    """Without `sample_lengths`, each row is one sample. Samples that share their images count as one, in `branches`."""
    if watch:
        watch(module.layer_idx, query, key)
    with sdpa_kernel(_KERNELS):
        if sample_lengths is None:
            return attend(module, query, key, value, attention_mask, **options)
        samples = zip(*(each.split(sample_lengths, dim=2) for each in (query, key, value)), strict=True)
        masks = [None] * len(sample_lengths) if branches is None else map(_mask_of, branches.split(sample_lengths))
        outputs = [attend(module, q, k, v, mask, **options)[0] for (q, k, v), mask in zip(samples, masks, strict=True)]
        return torch.cat(outputs, dim=1), None


def _mask_of(branches: torch.Tensor) -> torch.Tensor:
    return visible_in(branches)[None, None]


def visible_in(branches: torch.Tensor) -> torch.Tensor:
    """By query and key. A token sees the earlier ones of its own branch, and of branch 0, which holds the images."""
    return ((branches[:, None] == branches) | (branches == 0)).tril()


AttentionInterface.register(BY_SAMPLE, attend_by_sample)
AttentionMaskInterface.register(BY_SAMPLE, sdpa_mask)

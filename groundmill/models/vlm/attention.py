"""Attention that is quick in bf16 on a CPU.

On an EPYC, PyTorch's fused kernel is no quicker in bf16 than in fp32. Plain matrix products take about half of its
time, as long as the scores stay in the cache. For one query, as in decoding, they are slower.
"""

from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import repeat_kv, sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

QUICKEST = "quickest"
MAX_KEYS = 1024  # a backward pass keeps every score, which the fused kernel does not
SCORES_AT_ONCE = 2**20


def attend(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    **options: Any,
) -> tuple[torch.Tensor, None]:
    """Transformers' `sdpa`, but for rounding. The tensors are (rows, heads, tokens, width)."""
    rows, heads, queries, width = query.shape
    keys = key.shape[2]
    is_quicker = value.device.type == "cpu" and value.dtype == torch.bfloat16 and queries > 1 and keys <= MAX_KEYS
    if not is_quicker or options.get("dropout"):
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    is_causal = options["is_causal"] if options.get("is_causal") is not None else getattr(module, "is_causal", True)
    if attention_mask is None and is_causal:
        attention_mask = torch.ones(queries, keys, dtype=torch.bool).tril()
    if attention_mask is not None and attention_mask.dtype == torch.bool:
        attention_mask = torch.where(attention_mask, 0, torch.finfo(value.dtype).min).to(value.dtype)
    query = query.to(value.dtype) * (options.get("scaling") or width**-0.5)
    key, value = (repeat_kv(each.to(value.dtype), heads // each.shape[1]) for each in (key, value))
    at_once, outputs = max(1, SCORES_AT_ONCE // (rows * queries * keys)), []
    by_heads = (each.split(at_once, dim=1) for each in (query, key, value))
    for some_queries, some_keys, some_values in zip(*by_heads, strict=True):
        scores = some_queries @ some_keys.transpose(2, 3)
        outputs.append((scores if attention_mask is None else scores + attention_mask).softmax(-1) @ some_values)
    return torch.cat(outputs, dim=1).transpose(1, 2).contiguous(), None


AttentionInterface.register(QUICKEST, attend)
AttentionMaskInterface.register(QUICKEST, sdpa_mask)

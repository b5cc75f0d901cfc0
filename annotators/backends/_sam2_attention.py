"""SAM 2's memory attention in fewer operations. It is most of the cost of following an object on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

QUERIES_AT_ONCE = 256  # their scores then stay in the cache


class FoldedMemoryAttention(nn.Module):
    """For one head. Its weights sum to one, so the value and output projections can be one matrix, applied last.

    Memories are then averaged in their own 64 channels, and not in 256.
    """

    def __init__(self, stock: Any) -> None:
        super().__init__()
        self._query, self._key, self._scale = stock.q_proj, stock.k_proj, stock.scaling
        with torch.no_grad():
            self._weight, self._bias = stock.o_proj.weight @ stock.v_proj.weight, stock.o_proj(stock.v_proj.bias)

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        position_embeddings: tuple[Tensor, Tensor],
        num_k_exclude_rope: int = 0,
    ) -> tuple[Tensor, None]:
        cos, sin = (each[0, :, ::2] for each in position_embeddings)
        turns, query, key = torch.complex(cos, sin), self._query(query), self._key(key)
        _rotate(query, turns * self._scale)
        _rotate(key[..., : key.shape[-2] - num_k_exclude_rope, :], turns)  # object pointers have no place
        averages = [(some @ key.mT).softmax(-1) @ value for some in query.split(QUERIES_AT_ONCE, dim=-2)]
        return linear(torch.cat(averages, dim=-2), self._weight, self._bias), None


def _rotate(tokens: Tensor, turns: Tensor) -> None:
    """Rotary position embedding, in place, for the tokens of one or more frames."""
    torch.view_as_complex(tokens.unflatten(-2, (-1, len(turns))).unflatten(-1, (-1, 2))).mul_(turns)


def fold_memory_attention(network: Any) -> None:
    for layer in network.memory_attention.layers:
        layer.self_attn = FoldedMemoryAttention(layer.self_attn)
        layer.cross_attn_image = FoldedMemoryAttention(layer.cross_attn_image)

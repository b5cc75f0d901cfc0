"""Attention in bf16 on a CPU, against transformers' own."""

from types import SimpleNamespace

import pytest
import torch
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from groundmill.models.vlm import attention


@pytest.mark.parametrize("scores_at_once", [1, 2**20])
@pytest.mark.parametrize(
    ("queries", "is_causal", "is_masked"), [(9, True, False), (9, False, False), (1, True, False), (4, True, True)]
)
def test_outputs_and_gradients_are_those_of_sdpa(queries, is_causal, is_masked, scores_at_once, monkeypatch):
    monkeypatch.setattr(attention, "SCORES_AT_ONCE", scores_at_once)
    rng = torch.Generator().manual_seed(0)
    tensors = [torch.randn(2, *shape, 8, generator=rng).bfloat16() for shape in ((4, queries), (2, 9), (2, 9))]
    mask = (torch.rand(2, 1, queries, 9, generator=rng) > 0.4) if is_masked else None
    module, results = SimpleNamespace(is_causal=is_causal, num_key_value_groups=2), []
    for function, dtype in ((attention.attend, torch.bfloat16), (sdpa_attention_forward, torch.float32)):
        inputs = [each.to(dtype).clone().requires_grad_() for each in tensors]
        output = function(module, *inputs, mask, scaling=0.3)[0]
        results.append([each.float() for each in (output, *torch.autograd.grad(output.sum(), inputs))])
    torch.testing.assert_close(*results, atol=0.04, rtol=0.03)

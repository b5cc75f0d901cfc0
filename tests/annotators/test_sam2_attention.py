from types import SimpleNamespace

import pytest


@pytest.mark.parametrize(("frames", "pointers"), [(1, 4), (2, 8), (2, 0)])
def test_folded_memory_attention_gives_what_the_stock_one_does(frames, pointers):
    import torch
    from transformers import Sam2VideoConfig
    from transformers.models.sam2_video.modeling_sam2_video import Sam2VideoMemoryAttention

    from groundmill.annotators.backends._sam2_attention import QUERIES_AT_ONCE, fold_memory_attention

    torch.manual_seed(0)
    config = Sam2VideoConfig(memory_attention_rope_feat_sizes=[18, 18], memory_attention_num_layers=2)
    attention, tokens = Sam2VideoMemoryAttention(config).eval(), 18 * 18
    assert tokens > QUERIES_AT_ONCE
    image, memory = torch.randn(2, tokens, 1, 256), 5 * torch.randn(2, frames * tokens + pointers, 1, 64)
    with torch.inference_mode():
        stock = attention(image[0], memory[0], image[1], memory[1], pointers)
        fold_memory_attention(SimpleNamespace(memory_attention=attention))
        folded = attention(image[0], memory[0], image[1], memory[1], pointers)
    torch.testing.assert_close(folded, stock, rtol=0, atol=1e-4)

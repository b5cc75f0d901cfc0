"""The real Qwen3.5, Qwen3-VL and SmolVLM classes and processors, tiny and with seeded random weights."""

from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from groundmill.models.refs import pin

_SPECIAL = [
    *("<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>", "<|image_pad|>"),
    *("<|video_pad|>", "<think>", "</think>", "<image>", "<fake_token_around_image>", "<global-img>"),
    "<end_of_utterance>",
]
_PARTS = "{% for part in turn.content %}{{ part.text if part.type == 'text' else PICTURE }}{% endfor %}"
# Like the real one, it gives a think block only to an answer that ends the conversation.
_QWEN_CHAT = (
    "{% for turn in messages %}<|im_start|>{{ turn.role + '\\n' }}"
    "{{ THINK if loop.last and turn.role == 'assistant' }}"
    + _PARTS.replace("PICTURE", "'<|vision_start|><|image_pad|><|vision_end|>'")
    + "<|im_end|>{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{{ '\\n' }}{{ OPENING }}{% endif %}"
)
_THINK = "'<think>\\n\\n</think>\\n\\n'"
_CHATS = {
    "qwen3_5": _QWEN_CHAT.replace("THINK", _THINK).replace(
        "OPENING", f"{_THINK} if enable_thinking is false else '<think>\\n'"
    ),
    "qwen3_vl": _QWEN_CHAT.replace("THINK", "''").replace("OPENING", "''"),
    "idefics3": "<|im_start|>{% for turn in messages %}{{ turn.role | capitalize }}:"
    "{{ ' ' if turn.content[0].type == 'text' }}"
    + _PARTS.replace("PICTURE", "'<image>'")
    + "<end_of_utterance>{{ '\\n' }}{% endfor %}{{ 'Assistant:' if add_generation_prompt }}",
}
KINDS = tuple(_CHATS)


def _tokenizer(end):
    """A token for each byte."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({token: index for index, token in enumerate(alphabet)}, []))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    backend.add_special_tokens(_SPECIAL)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=end, pad_token="<|endoftext|>")


def save_tiny_vlm(kind, folder):
    tokenizer = _tokenizer("<end_of_utterance>" if kind == "idefics3" else "<|im_end|>")
    token = tokenizer.convert_tokens_to_ids
    # With the usual small weights, a leak between samples would be lost in the rounding.
    text = {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "intermediate_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "head_dim": 16,
        "initializer_range": 0.1,
        "pad_token_id": tokenizer.pad_token_id,
        "eos_token_id": tokenizer.eos_token_id,
    }
    vision = {"hidden_size": 16, "intermediate_size": 16, "patch_size": 16}
    if kind == "idefics3":
        vision |= {"num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 64}
        config = transformers.Idefics3Config(
            text_config=text | {"model_type": "llama"},
            vision_config=vision,
            scale_factor=2,
            image_token_id=token("<image>"),
            pad_token_id=tokenizer.pad_token_id,
        )
        images = transformers.Idefics3ImageProcessor(size={"longest_edge": 128}, max_image_size={"longest_edge": 64})
        processor = transformers.Idefics3Processor(images, tokenizer, image_seq_len=4, chat_template=_CHATS[kind])
    else:
        vision |= {"depth": 2, "num_heads": 2, "out_hidden_size": 32, "num_position_embeddings": 16}
        rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 2, 2], "partial_rotary_factor": 1.0}
        text |= {"rope_parameters": rope, "partial_rotary_factor": 1.0}
        if kind == "qwen3_5":
            text |= {"layer_types": ["linear_attention", "full_attention"]}
            text |= {f"linear_{part}_head_dim": 8 for part in ("key", "value")}
            text |= {f"linear_num_{part}_heads": 2 for part in ("key", "value")}
        else:
            vision |= {"deepstack_visual_indexes": [0]}
        config = (transformers.Qwen3_5Config if kind == "qwen3_5" else transformers.Qwen3VLConfig)(
            text_config=text,
            vision_config=vision,
            tie_word_embeddings=kind == "qwen3_vl",  # as in its small sizes
            image_token_id=token("<|image_pad|>"),
            video_token_id=token("<|video_pad|>"),
            vision_start_token_id=token("<|vision_start|>"),
            vision_end_token_id=token("<|vision_end|>"),
        )
        images = transformers.Qwen2VLImageProcessor(patch_size=16, size={"shortest_edge": 1024, "longest_edge": 8192})
        videos = transformers.Qwen3VLVideoProcessor()
        processor = transformers.Qwen3VLProcessor(images, tokenizer, videos, chat_template=_CHATS[kind])
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return pin(str(Path(folder)), None, download=False)

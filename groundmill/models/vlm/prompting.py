"""A transformers processor and its chat template, used the same way for annotating, evaluating and training."""

from collections.abc import Sequence
from typing import Any

from PIL import Image
from transformers import AutoConfig, AutoProcessor

from groundmill.settings.training import PixelRange

SMOLVLM_TYPES = ("idefics3", "smolvlm")
TILES_ACROSS = 4


def load_processor(folder: str, *, image_splitting: bool = False, pixels: PixelRange = (None, None)) -> Any:
    """SmolVLM would cut each image into as many as 17 tiles, at 17 times the cost. `pixels` is for Qwen."""
    processor = AutoProcessor.from_pretrained(folder)
    processor.tokenizer.padding_side = "left"
    if AutoConfig.from_pretrained(folder).model_type in SMOLVLM_TYPES:
        images = processor.image_processor
        if not image_splitting:  # unsplit images would be scaled up to the tiling size and straight back down
            images.size = images.max_image_size
        elif not images.do_image_splitting:  # as in a model that was trained here
            images.size = {"longest_edge": TILES_ACROSS * images.max_image_size["longest_edge"]}
        images.do_image_splitting = image_splitting
    elif any(pixels):  # Qwen's processor keeps areas under these names, and saves them
        own = processor.image_processor.size
        least, most = pixels[0] or own["shortest_edge"], pixels[1] or own["longest_edge"]
        processor.image_processor.size = {"shortest_edge": min(least, most), "longest_edge": most}
    return processor


def as_plain_text(processor: Any, text: str) -> str:
    """An instruction that spells a special token, such as <image>, must stay text."""
    for token in processor.tokenizer.added_tokens_encoder:
        if token in text and token.strip():
            text = text.replace(token, f"{token[0]} {token[1:]}")
    return text


def render_chat(processor: Any, texts: Sequence[str], image_count: int) -> str:
    """`texts` are the user's and the assistant's in turn. After a user's, it ends where the reply begins."""
    turns: list[dict[str, Any]] = [
        {"role": ("user", "assistant")[number % 2], "content": [{"type": "text", "text": text}]}
        for number, text in enumerate(texts)
    ]
    turns[0]["content"][:0] = [{"type": "image"}] * image_count
    # Always said, because Qwen3.5's default goes by the model's size.
    options = {"enable_thinking": False} if "enable_thinking" in str(processor.chat_template) else {}
    return processor.apply_chat_template(turns, add_generation_prompt=len(texts) % 2 == 1, **options)


def encode_prompts(processor: Any, texts: Sequence[str], images: Sequence[Sequence[Image.Image]]) -> Any:
    """One user turn for each row, padded on the left. Either every row has images, or none has."""
    rows = zip(texts, images, strict=True)
    prompts = [render_chat(processor, [as_plain_text(processor, text)], len(shown)) for text, shown in rows]
    start = processor.tokenizer.bos_token
    return processor(
        text=prompts,
        images=[list(shown) for shown in images] if any(images) else None,
        padding=True,
        add_special_tokens=not (start and prompts[0].startswith(start)),
        return_tensors="pt",
    )


def stop_ids_of(network: Any, processor: Any) -> list[int]:
    stops = network.generation_config.eos_token_id
    return sorted({*(stops if isinstance(stops, list) else [stops]), processor.tokenizer.eos_token_id} - {None})


def text_before_stop(processor: Any, token_ids: list[int], stop_ids: Sequence[int]) -> tuple[str, bool]:
    """And whether there was a stop, or the reply was cut off."""
    stop = next((position for position, token_id in enumerate(token_ids) if token_id in stop_ids), None)
    return processor.tokenizer.decode(token_ids[:stop], skip_special_tokens=True).strip(), stop is not None

"""A transformers chat model loaded into this process."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModelForImageTextToText

from groundmill.models.precision import compute_dtype
from groundmill.models.refs import ModelRef, best_device
from groundmill.models.vlm import Prompt, Reply
from groundmill.models.vlm.features import VisionFeatures
from groundmill.models.vlm.prompting import encode_prompts, load_processor, stop_ids_of, text_before_stop
from groundmill.settings.training import Precision

TOP_TOKENS = 20


def load_network(model: ModelRef, precision: Precision | None = None) -> Any:
    dtype = compute_dtype(device := best_device(), precision)
    return AutoModelForImageTextToText.from_pretrained(model.folder(), dtype=dtype).to(device).eval()


@functools.cache
def _load(model: ModelRef, precision: Precision | None) -> tuple[Any, Any, VisionFeatures]:
    """Stages in one actor share the weights and the vision tower's outputs, which are most of the cost."""
    network = load_network(model, precision)
    return network, load_processor(model.folder()), VisionFeatures(network, on_disk=False)


class InProcessVlm:
    def __init__(self, model: ModelRef, batch_size: int, precision: Precision | None = None) -> None:
        self._network, self._processor, self._features = _load(model, precision)
        self._batch_size = batch_size
        self._stop_ids = stop_ids_of(self._network, self._processor)

    def ask(self, prompts: Sequence[Prompt]) -> list[Reply]:
        starts = range(0, len(prompts), self._batch_size)
        return [reply for start in starts for reply in self._ask_batch(prompts[start : start + self._batch_size])]

    @torch.inference_mode()
    def _ask_batch(self, prompts: Sequence[Prompt]) -> list[Reply]:
        inputs = encode_prompts(self._processor, [each.text for each in prompts], [[each.image] for each in prompts])
        inputs = inputs.to(self._network.device, dtype=self._network.dtype)
        self._features.replace_pixels(inputs)
        output = self._network.generate(
            **inputs,
            do_sample=False,
            max_new_tokens=max(prompt.max_tokens for prompt in prompts),
            eos_token_id=self._stop_ids,
            output_logits=True,
            return_dict_in_generate=True,
        )
        generated = output.sequences[:, inputs["input_ids"].shape[1] :].tolist()
        return [
            self._reply(token_ids[: prompt.max_tokens], first_logits)
            for prompt, token_ids, first_logits in zip(prompts, generated, output.logits[0], strict=True)
        ]

    def _reply(self, token_ids: list[int], first_logits: torch.Tensor) -> Reply:
        decode = self._processor.tokenizer.decode
        top = first_logits.float().softmax(-1).topk(min(TOP_TOKENS, len(first_logits)))
        first_tokens: dict[str, float] = {}
        for token_id, probability in zip(top.indices.tolist(), top.values.tolist(), strict=True):
            first_tokens.setdefault(decode([token_id]), probability)
        return Reply(*text_before_stop(self._processor, token_ids, self._stop_ids), first_tokens)

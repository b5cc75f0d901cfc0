"""A hub model or a checkpoint that answers in this process."""

import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, LogitsProcessor

from groundmill.errors import one_line
from groundmill.models.refs import ModelRef, best_device, compute_dtype
from groundmill.models.vlm import Request, Response
from groundmill.models.vlm.attention import QUICKEST
from groundmill.models.vlm.features import VisionFeatures
from groundmill.models.vlm.prompting import SMOLVLM_TYPES, encode_prompts, load_processor, stop_ids_of, text_before_stop
from groundmill.settings.training import PixelRange, Precision


@dataclass
class _SeededSampling(LogitsProcessor):
    """Adding Gumbel noise and taking the best token is sampling. Each row has its own noise, so a reply does not
    depend on what else is in the batch, or on where an earlier run was stopped."""

    temperature: float
    generators: list[torch.Generator]

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        waits = [torch.empty_like(scores[0]).exponential_(generator=each) for each in self.generators]
        return scores / self.temperature - torch.stack(waits).log()


class LocalVlm:
    def __init__(
        self,
        model: ModelRef,
        precision: Precision | None,
        *,
        image_splitting: bool = False,
        pixels: PixelRange = (None, None),
        disk_cache: bool = False,
    ) -> None:
        dtype = compute_dtype(device := best_device(), precision)
        self._network = AutoModelForImageTextToText.from_pretrained(model.folder(), dtype=dtype).to(device).eval()
        if self._network.config.model_type in SMOLVLM_TYPES:
            self._network.set_attn_implementation(QUICKEST)
        self._processor = load_processor(model.folder(), image_splitting=image_splitting, pixels=pixels)
        self._features = VisionFeatures(self._network, on_disk=disk_cache)
        self._stop_ids = stop_ids_of(self._network, self._processor)

    def respond(self, requests: Sequence[Request]) -> list[Response]:
        alike: dict[object, dict[int, Request]] = defaultdict(dict)
        for number, request in enumerate(requests):
            alike[bool(request.images), request.temperature, request.max_tokens, request.top_tokens][number] = request
        responses: dict[int, Response] = {}
        for batch in alike.values():
            responses |= zip(batch, self._respond_or_split(list(batch.values())), strict=True)
        return [responses[number] for number in range(len(requests))]

    def _respond_or_split(self, batch: Sequence[Request]) -> list[Response]:
        """One bad image, or a batch too large for memory, must not cost the other requests."""
        try:
            return self.generate(batch)
        except (RuntimeError, ValueError, OSError) as error:
            if len(batch) == 1:
                return [Response(None, failure=one_line(error))]
        half = len(batch) // 2
        return self._respond_or_split(batch[:half]) + self._respond_or_split(batch[half:])

    @torch.inference_mode()
    def generate(self, batch: Sequence[Request]) -> list[Response]:
        """For requests that differ only in their images, text and seed. It lets every error through."""
        device, first = self._network.device, batch[0]
        images = [list(map(_decoded, each.images)) for each in batch]
        inputs = encode_prompts(self._processor, [each.text for each in batch], images)
        inputs = inputs.to(device, dtype=self._network.dtype)
        self._features.replace_pixels(inputs)
        generators = [torch.Generator(device).manual_seed(each.seed or 0) for each in batch]
        output = self._network.generate(
            **inputs,
            do_sample=False,
            logits_processor=[_SeededSampling(first.temperature, generators)] if first.temperature else None,
            max_new_tokens=first.max_tokens,
            eos_token_id=self._stop_ids,
            output_logits=bool(first.top_tokens),
            return_dict_in_generate=True,
        )
        responses = []
        for row, token_ids in enumerate(output.sequences[:, inputs["input_ids"].shape[1] :].tolist()):
            text, finished = text_before_stop(self._processor, token_ids, self._stop_ids)
            first_tokens = self._likeliest(output.logits[0][row], first.top_tokens) if first.top_tokens else {}
            responses.append(Response(text, finished, first_tokens=first_tokens))
        return responses

    def _likeliest(self, logits: torch.Tensor, count: int) -> dict[str, float]:
        top = logits.float().softmax(-1).topk(min(count, len(logits)))
        tokens: dict[str, float] = {}
        for token_id, probability in zip(top.indices.tolist(), top.values.tolist(), strict=True):
            tokens.setdefault(self._processor.tokenizer.decode([token_id]), probability)
        return tokens


def _decoded(image: bytes | Image.Image) -> Image.Image:
    return Image.open(io.BytesIO(image)).convert("RGB") if isinstance(image, bytes) else image

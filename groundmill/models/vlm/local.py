"""A hub model or a checkpoint that answers an evaluation's requests in this process."""

import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from PIL import Image
from transformers import LogitsProcessor

from groundmill.errors import one_line
from groundmill.models.refs import ModelRef
from groundmill.models.vlm.chat import Request, Response
from groundmill.models.vlm.features import VisionFeatures
from groundmill.models.vlm.in_process import load_network
from groundmill.models.vlm.prompting import encode_prompts, load_processor, stop_ids_of, text_before_stop
from groundmill.settings.training import Precision


@dataclass
class _SeededSampling(LogitsProcessor):
    """Adding Gumbel noise and taking the best token is sampling. Each row has its own noise, so a reply does not
    depend on what else is in the batch, or on where an earlier run was stopped."""

    temperature: float
    generators: list[torch.Generator]

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        waits = [torch.empty_like(scores[0]).exponential_(generator=each) for each in self.generators]
        return scores / self.temperature - torch.stack(waits).log()


class LocalChat:
    def __init__(self, model: ModelRef, *, image_splitting: bool = False, precision: Precision | None = None) -> None:
        self._network = load_network(model, precision)
        self._processor = load_processor(model.folder(), image_splitting=image_splitting)
        self._features = VisionFeatures(self._network, on_disk=True)
        self._stop_ids = stop_ids_of(self._network, self._processor)

    def respond(self, requests: Sequence[Request]) -> list[Response]:
        alike = defaultdict(list)
        for request in requests:
            alike[bool(request.images), request.temperature, request.max_tokens].append(request)
        responses: dict[Request, Response] = {}
        for batch in alike.values():
            responses |= dict(zip(batch, self._respond_or_split(batch), strict=True))
        return [responses[request] for request in requests]

    def _respond_or_split(self, batch: Sequence[Request]) -> list[Response]:
        """One bad image, or a batch too large for memory, must not cost the other requests."""
        try:
            return self._generate(batch)
        except (RuntimeError, ValueError, OSError) as error:
            if len(batch) == 1:
                return [Response(None, failure=one_line(error))]
        half = len(batch) // 2
        return self._respond_or_split(batch[:half]) + self._respond_or_split(batch[half:])

    @torch.inference_mode()
    def _generate(self, batch: Sequence[Request]) -> list[Response]:
        device, temperature = self._network.device, batch[0].temperature
        images = [[Image.open(io.BytesIO(image)).convert("RGB") for image in each.images] for each in batch]
        inputs = encode_prompts(self._processor, [each.text for each in batch], images)
        inputs = inputs.to(device, dtype=self._network.dtype)
        self._features.replace_pixels(inputs)
        generators = [torch.Generator(device).manual_seed(each.seed) for each in batch]
        sequences = self._network.generate(
            **inputs,
            do_sample=False,
            logits_processor=[_SeededSampling(temperature, generators)] if temperature else None,
            max_new_tokens=batch[0].max_tokens,
            eos_token_id=self._stop_ids,
        )
        return [self._response(token_ids) for token_ids in sequences[:, inputs["input_ids"].shape[1] :].tolist()]

    def _response(self, token_ids: list[int]) -> Response:
        return Response(*text_before_stop(self._processor, token_ids, self._stop_ids))

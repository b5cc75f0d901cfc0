"""Running rows through the network, on its device and in its precision."""

from collections.abc import Sequence
from typing import Any

import torch

from groundmill.models.vlm.features import VisionFeatures
from groundmill.training.data.packing import Row, answer_logits, pack
from groundmill.training.data.samples import Sample
from groundmill.training.data.tokenise import ConversationEncoder
from groundmill.training.model import language_model_of, ranks

FILLER = Sample("filler", (), (("a", "a"),))  # for a rank with nothing to do in a pass; its loss counts for nothing


class Forward:
    def __init__(self, network: Any, processor: Any, device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        self._dtype, self.processor = dtype, processor
        self.network, self.device, self.encoder = network, device, ConversationEncoder(processor)
        self._features = VisionFeatures(network, on_disk=True)

    def row_of(self, samples: Sequence[Sample]) -> Row:
        """All the work that the device is not needed for."""
        return pack(self.network, [self.encoder.encode(sample) for sample in samples])

    def answer_logits(self, row: Row) -> tuple[torch.Tensor, torch.Tensor]:
        row = self._on_device(row)
        with self._precision():
            return answer_logits(self.network, row)

    def generate(self, prompt: Row, **options: Any) -> list[list[int]]:
        """The new tokens of each reply."""
        inputs, language_model = self._on_device(prompt), language_model_of(self.network)
        language_model.eval()  # or activation checkpointing would turn the cache off
        with torch.no_grad(), self._precision():
            sequences = self.network.generate(**inputs, **options, use_cache=True, synced_gpus=ranks()[1] > 1)
        language_model.train()
        if ranks()[1] > 1:
            self.network.reshard()  # no backward pass follows, which would have done it
        return sequences[:, prompt["input_ids"].shape[1] :].tolist()

    def _on_device(self, row: Row) -> Row:
        row = {name: value.to(self.device) if torch.is_tensor(value) else value for name, value in row.items()}
        self._features.replace_pixels(row)  # outside autocast, so that the features are those of an evaluation
        return row

    def _precision(self) -> torch.autocast:
        return torch.autocast(self.device.type, self._dtype, enabled=self._dtype != torch.float32)

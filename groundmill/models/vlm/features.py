"""SmolVLM's vision features, kept so that an image is encoded once. On a CPU that is most of the work."""

import hashlib
from collections import OrderedDict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import platformdirs
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from transformers.modeling_outputs import BaseModelOutputWithPooling

from groundmill.models.vlm.prompting import SMOLVLM_TYPES
from groundmill.util.atomic import atomic_file

TILES_IN_MEMORY = 1024  # 150 KB each for SmolVLM-256M: more than an episode's crops
TILES_ON_DISK = 20_000


def _hash_of(tensors: Iterable[torch.Tensor]) -> str:
    running = hashlib.sha256()
    for tensor in tensors:
        running.update(tensor.detach().cpu().contiguous().view(torch.uint8).numpy())
    return running.hexdigest()[:32]


class VisionFeatures:
    """Files are named by the tower's weights and the pixels, so a base model and its fine-tunes share them."""

    def __init__(self, network: Any, *, on_disk: bool) -> None:
        self._model = network.model if network.config.model_type in SMOLVLM_TYPES else None
        self._recent: OrderedDict[str, torch.Tensor] = OrderedDict()
        self._folder: Path | None = None
        # A GPU encodes an image about as fast as a disk returns it.
        if self._model and on_disk and network.device.type == "cpu":
            tower = _hash_of([*self._model.vision_model.parameters(), *self._model.connector.parameters()])
            self._folder = platformdirs.user_cache_path("groundmill") / "vision-features" / tower
            self._folder.mkdir(parents=True, exist_ok=True)
            self._room_on_disk = TILES_ON_DISK - sum(1 for _ in self._folder.iterdir())

    def replace_pixels(self, inputs: Any) -> None:
        """Puts features in place of a processor's pixels. Other models' inputs stay as they are."""
        if self._model is None or inputs.get("pixel_values") is None:
            return
        pixels, masks = inputs.pop("pixel_values"), inputs.pop("pixel_attention_mask")
        is_tile = pixels.flatten(2).any(-1)  # a row with fewer images than the others is padded with zeros
        by_tile = self._of(pixels[is_tile].to(self._model.vision_model.dtype), masks[is_tile])
        features = [tiles.flatten(0, 1) for tiles in by_tile.split(is_tile.sum(1).tolist())]
        inputs["mm_encoder_outputs"] = {"image": BaseModelOutputWithPooling(pooler_output=features)}

    @torch.no_grad()
    def _of(self, pixels: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
        assert self._model is not None
        keys = [_hash_of(tile) for tile in zip(pixels, masks.bool(), strict=True)]
        for key in set(keys) - self._recent.keys():
            if (stored := self._read(key)) is not None:
                self._recent[key] = stored
        if new := {key: row for row, key in enumerate(keys) if key not in self._recent}:
            rows = list(new.values())
            encoded = self._model.get_image_features(pixels[rows, None], masks[rows, None], return_dict=True)
            for key, features in zip(new, encoded.pooler_output, strict=True):
                self._recent[key] = features
                self._write(key, features)
        stacked = torch.stack([self._recent[key] for key in keys])
        while len(self._recent) > TILES_IN_MEMORY:
            self._recent.popitem(last=False)
        return stacked

    def _read(self, key: str) -> torch.Tensor | None:
        try:
            return load_file(self._folder / key)["features"].clone() if self._folder else None
        except (OSError, SafetensorError):
            return None

    def _write(self, key: str, features: torch.Tensor) -> None:
        if self._folder and self._room_on_disk > 0:
            with atomic_file(self._folder / key) as draft:
                save_file({"features": features.contiguous()}, draft)
            self._room_on_disk -= 1

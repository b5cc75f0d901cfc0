"""SAM from an original `.pth` checkpoint, through Meta's `segment-anything` package."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from PIL import Image

from groundmill.annotators.backends._networks import inference
from groundmill.annotators.backends.sam import BoxSegmenter, padded_pixels, with_resized_tables
from groundmill.errors import BadInput
from groundmill.models.refs import ModelRef, autocast, best_device
from groundmill.records.geometry import Box
from groundmill.settings.schema import StageSettings
from groundmill.settings.training import Precision

if TYPE_CHECKING:
    import torch

# The same in ViT-B, ViT-L and ViT-H.
PATCH_PX = 16
WINDOW_PATCHES = 14
PROMPT_CHANNELS = 256

Weights = Mapping[str, "torch.Tensor"]


def network_for(weights: Weights, size_px: int | None) -> torch.nn.ModuleDict:
    """The network that the weights belong to, still empty. The package's own builders know only 1024 px."""
    import torch

    try:
        from segment_anything import modeling
    except ImportError as error:
        raise BadInput(
            f"This backend needs segment-anything ({error}). In the checkout, run: pip install '.[segment-anything]'"
        ) from error

    _, trained_patches, _, width = weights["image_encoder.pos_embed"].shape
    patches = size_px // PATCH_PX if size_px else trained_patches
    depth = sum(name.endswith(".attn.rel_pos_h") for name in weights)
    # Offsets x channels of one head. A block that attends to the whole image has more offsets than a window.
    tables = [weights[f"image_encoder.blocks.{index}.attn.rel_pos_h"] for index in range(depth)]
    with torch.device("meta"):
        encoder = modeling.ImageEncoderViT(
            img_size=patches * PATCH_PX,
            embed_dim=width,
            depth=depth,
            num_heads=width // tables[0].shape[1],
            norm_layer=functools.partial(torch.nn.LayerNorm, eps=1e-6),
            use_rel_pos=True,
            window_size=WINDOW_PATCHES,
            global_attn_indexes=[index for index, table in enumerate(tables) if len(table) != 2 * WINDOW_PATCHES - 1],
        )
        prompts = modeling.PromptEncoder(PROMPT_CHANNELS, (patches,) * 2, (encoder.img_size,) * 2, mask_in_chans=16)
        transformer = modeling.TwoWayTransformer(depth=2, embedding_dim=PROMPT_CHANNELS, num_heads=8, mlp_dim=2048)
        decoder = modeling.MaskDecoder(transformer_dim=PROMPT_CHANNELS, transformer=transformer)
    # transformers' value. Meta's 1e-5 is as good, but would move a few edge pixels between the two backends.
    for module in transformer.layers.modules():
        if isinstance(module, torch.nn.LayerNorm):
            module.eps = 1e-6
    return torch.nn.ModuleDict({"image_encoder": encoder, "prompt_encoder": prompts, "mask_decoder": decoder})


def _read_weights(path: str) -> Weights:
    import torch

    try:
        weights = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged file raises almost anything, and torch's text advises loading it unsafely
        raise BadInput(f"{path} cannot be read as a checkpoint of plain tensors ({type(error).__name__}).") from error
    try:
        fits = _shapes(weights) == _shapes(network_for(weights, None).state_dict())
    except (AttributeError, LookupError, ValueError):
        fits = False
    if not fits:
        raise BadInput(f"{path} is not an original SAM checkpoint (vit_b, vit_l or vit_h).")
    return weights


def _shapes(weights: Weights) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in weights.items()}


class _OriginalSam:
    def __init__(self, path: str, size_px: int | None, precision: Precision | None) -> None:
        from transformers import SamImageProcessor

        self._precision = precision
        weights = {name: tensor.float() for name, tensor in _read_weights(path).items()}
        network = network_for(weights, size_px)
        network.load_state_dict(with_resized_tables(weights, network), assign=True)
        self._device = best_device()
        self._network = network.to(self._device).eval()
        self._size_px = network.image_encoder.img_size
        # Not the package's predictor, whose resizing rounds differently: both backends must see the same pixels.
        self._images = SamImageProcessor()

    @inference
    def embed(self, image: Image.Image) -> torch.Tensor:
        pixels = padded_pixels(self._images, image, self._size_px).to(self._device)
        with autocast(pixels.device, self._precision):
            return self._network.image_encoder(pixels).float()

    @inference
    def decode(
        self, embedding: torch.Tensor, long_side_px: int, prompts: Sequence[Box]
    ) -> tuple[torch.Tensor, torch.Tensor]:
        import torch

        boxes = torch.tensor(prompts, dtype=torch.float32, device=self._device) * (self._size_px / long_side_px)
        sparse, dense = self._network.prompt_encoder(points=None, boxes=boxes, masks=None)
        positions = self._network.prompt_encoder.get_dense_pe()
        logits, scores = self._network.mask_decoder(embedding, positions, sparse, dense, multimask_output=False)
        return logits.cpu(), scores.cpu()


class OriginalSamSegmenter(BoxSegmenter):
    name = "segment-anything"
    model_is_file = True

    def __init__(self, settings: StageSettings, model: ModelRef) -> None:
        super().__init__(settings, model, _OriginalSam(model.folder(), settings.image_size_px, settings.precision))

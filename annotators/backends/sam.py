"""SAM: masks for boxes, and nameless proposals from a grid of points."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from PIL import Image

from groundmill.annotators.backends._networks import check_type, encoded_once, inference, load_network
from groundmill.annotators.interfaces import Found, Segmenter, without_duplicates
from groundmill.imaging import masks
from groundmill.imaging.masks import Mask
from groundmill.models.refs import ModelRef, autocast, best_device
from groundmill.records.geometry import Box, Point, as_box, clip
from groundmill.settings.base import Text
from groundmill.settings.schema import StageSettings
from groundmill.settings.training import Precision

if TYPE_CHECKING:
    import torch

CACHED_IMAGES = 64  # an episode's frames, so that `segment` reuses the embeddings that `detect` made
GRID_POINTS_ON_LONG_SIDE = 16
POINTS_PER_BATCH = 16
MIN_PREDICTED_IOU = 0.86
MIN_STABILITY = 0.88
DUPLICATE_IOU = 0.6
MIN_IMAGE_SHARE = 0.0008
MAX_IMAGE_SHARE = 0.4  # larger masks are tables and walls


class BoxDecoder(Protocol):
    """A loaded SAM, whichever library runs it."""

    def embed(self, image: Image.Image) -> torch.Tensor: ...

    def decode(
        self, embedding: torch.Tensor, long_side_px: int, prompts: Sequence[Box]
    ) -> tuple[torch.Tensor, torch.Tensor]: ...


def with_resized_tables(weights: Mapping[str, torch.Tensor], network: torch.nn.Module) -> dict[str, torch.Tensor]:
    """The weights, with their position tables stretched to the network's input size."""
    from torch.nn.functional import interpolate

    resized = dict(weights)
    for name, wanted in network.state_dict().items():
        table = weights[name]
        if table.shape == wanted.shape:
            continue
        if table.ndim == 4:  # absolute positions: 1 x rows x columns x channels
            channels_first = interpolate(table.permute(0, 3, 1, 2), wanted.shape[1:3], mode="bicubic")
            resized[name] = channels_first.permute(0, 2, 3, 1)
        else:  # relative positions: offsets x channels
            resized[name] = interpolate(table.T[None], len(wanted), mode="linear", align_corners=True)[0].T
    return resized


def padded_pixels(image_processor: Any, image: Image.Image, side_px: int) -> torch.Tensor:
    """SAM's input: the image, normalised, in the top left of a square."""
    square = {"height": side_px, "width": side_px}
    inputs = image_processor(image, size={"longest_edge": side_px}, pad_size=square, return_tensors="pt")
    return inputs["pixel_values"]


def _load_at_size(model: ModelRef, size_px: int | None) -> Any:
    """SAM at another input size than it was trained for. Half the side is a quarter of the work."""
    from transformers import SamConfig, SamModel

    check_type(model, ["sam"], "a SAM checkpoint")
    trained = load_network(SamModel, model)
    if size_px in (None, trained.config.vision_config.image_size):
        return trained
    config = SamConfig.from_pretrained(model.folder())
    config.vision_config.image_size = config.prompt_encoder_config.image_size = size_px
    config.prompt_encoder_config.image_embedding_size = size_px // config.vision_config.patch_size
    resized = SamModel(config)
    resized.load_state_dict(with_resized_tables(trained.state_dict(), resized))
    return resized


class _Sam:
    """One loaded SAM and its recent image embeddings, shared by the proposer and the segmenter of an actor."""

    def __init__(self, model: ModelRef, size_px: int | None, precision: Precision | None) -> None:
        from transformers import SamProcessor

        self._precision = precision
        self._network = _load_at_size(model, size_px).to(best_device()).eval()
        self._images = SamProcessor.from_pretrained(model.folder()).image_processor
        self._size_px = self._network.config.vision_config.image_size
        self._positions = self._network.get_image_wide_positional_embeddings().detach()
        self._embeddings: OrderedDict[str, torch.Tensor] = OrderedDict()

    @inference
    def embed(self, image: Image.Image) -> torch.Tensor:
        return encoded_once(image, self._encode, self._embeddings, CACHED_IMAGES)

    def _encode(self, image: Image.Image) -> torch.Tensor:
        pixels = padded_pixels(self._images, image, self._size_px)
        with autocast(self._network.device, self._precision):
            return self._network.get_image_embeddings(pixels.to(self._network.device)).float()

    @inference
    def decode(
        self, embedding: torch.Tensor, long_side_px: int, prompts: Sequence[Box] | Sequence[Point]
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Mask logits over the padded square, and predicted IoUs: one for each box, or three for each point."""
        import torch

        scaled = torch.tensor([prompts], dtype=torch.float32, device=embedding.device) * (self._size_px / long_side_px)
        if scaled.shape[-1] == 4:
            output = self._network(image_embeddings=embedding, input_boxes=scaled, multimask_output=False)
            return output.pred_masks[0].cpu(), output.iou_scores[0].cpu()
        # Coordinates are encoded in fp32, since bf16 would move them. Then a proposal only needs a rough box.
        points = scaled[:, :, None]
        prompts = self._network.get_prompt_embeddings(points, torch.ones_like(points[..., 0], dtype=torch.int))
        with autocast(embedding.device, self._precision):
            logits, scores = self._network.mask_decoder(embedding, self._positions, *prompts, multimask_output=True)
        return logits[0].float().cpu(), scores[0].float().cpu()


_shared_sam = functools.cache(_Sam)


class BoxSegmenter(Segmenter):
    needs_model = True
    follows_precision = True

    class Settings(StageSettings):
        image_size_px: int | None = 512
        batch_size: int = 32
        gpu_share: float = 0.25

    def __init__(self, settings: StageSettings, model: ModelRef, sam: BoxDecoder) -> None:
        super().__init__(settings, model)
        self._sam = sam

    def segment(self, image: Image.Image, boxes: Sequence[Box]) -> list[tuple[Mask, float]]:
        from torch.nn.functional import interpolate

        embedding, side_px = self._sam.embed(image), max(image.size)
        results = []
        for start in range(0, len(boxes), self.settings.batch_size):
            logits, scores = self._sam.decode(embedding, side_px, boxes[start : start + self.settings.batch_size])
            for mask_logits, score in zip(logits, scores[:, 0].tolist(), strict=True):
                padded = interpolate(mask_logits[None], (side_px, side_px), mode="bilinear")[0, 0]
                results.append(((padded[: image.height, : image.width] > 0).numpy(), score))
        return results


class SamSegmenter(BoxSegmenter):
    name = "sam"

    class Settings(BoxSegmenter.Settings):
        model: Text | None = "facebook/sam-vit-base"

    def __init__(self, settings: StageSettings, model: ModelRef) -> None:
        super().__init__(settings, model, _shared_sam(model, settings.image_size_px, settings.precision))


class SamProposer:
    """Finds objects without knowing what they are. A proposal's score is its mask's predicted IoU times stability."""

    def __init__(self, settings: StageSettings, model: ModelRef) -> None:
        self._sam = _shared_sam(model, settings.image_size_px, settings.precision)

    def propose(self, image: Image.Image) -> list[Found]:
        embedding, side_px = self._sam.embed(image), max(image.size)
        step_px = side_px / GRID_POINTS_ON_LONG_SIDE
        grid = [
            (float(x), float(y))
            for y in np.arange(min(step_px, image.height) / 2, image.height, step_px)
            for x in np.arange(min(step_px, image.width) / 2, image.width, step_px)
        ]
        found = []
        for start in range(0, len(grid), POINTS_PER_BATCH):
            logits, scores = self._sam.decode(embedding, side_px, grid[start : start + POINTS_PER_BATCH])
            found += _proposals(logits.flatten(0, 1), scores.flatten(), image)
        return without_duplicates(found, DUPLICATE_IOU)


def _proposals(logits: torch.Tensor, predicted_ious: torch.Tensor, image: Image.Image) -> list[Found]:
    px_per_cell = max(image.size) / logits.shape[-1]
    logits = logits[:, : max(1, round(image.height / px_per_cell)), : max(1, round(image.width / px_per_cell))]
    # A real object's outline hardly moves when the threshold does.
    stability = (logits > 1).sum((1, 2)) / (logits > -1).sum((1, 2)).clamp(min=1)
    share = (logits > 0).float().mean((1, 2))
    good = (predicted_ious >= MIN_PREDICTED_IOU) & (stability >= MIN_STABILITY)
    good &= (share >= MIN_IMAGE_SHARE) & (share <= MAX_IMAGE_SHARE)
    found = []
    for mask_logits, score in zip(logits[good], (predicted_ious.clamp(max=1) * stability)[good].tolist(), strict=True):
        cells = masks.bounding_box(masks.encode(masks.without_specks((mask_logits > 0).numpy())))
        found.append(Found(clip(as_box([value * px_per_cell for value in cells]), image.size), None, score))
    return found

"""SAM 3: its tracker makes a mask for each box, and its detector finds concepts by name. One checkpoint holds both."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from transformers import PreTrainedConfig, Sam3Model, Sam3Processor, Sam3TrackerModel, Sam3TrackerProcessor

from groundmill.annotators.interfaces import SCORE_FLOOR, Found, Region
from groundmill.errors import BadInput
from groundmill.geometry import Box, Size, area, as_box, clip
from groundmill.masks import Mask
from groundmill.models import ModelRef, best_device
from groundmill.precision import autocast
from groundmill.records import Term
from groundmill.settings.schema import StageSettings


def _load(network_class: Any, model: ModelRef) -> Any:
    folder = model.folder()
    # transformers would fill another model's gaps with random weights, and only warn.
    model_type = PreTrainedConfig.get_config_dict(folder)[0].get("model_type")
    if model_type not in ("sam3_video", network_class.config_class.model_type):
        raise BadInput(f"{model.name} is not a full SAM 3 checkpoint: its model_type is {model_type!r}.")
    return network_class.from_pretrained(folder, dtype=torch.float32).to(best_device()).eval()


class Sam3Segmenter:
    """Uses the tracker, because the detector takes a box as an example and returns all its look-alikes."""

    def __init__(self, settings: StageSettings, model: ModelRef) -> None:
        self._network = _load(Sam3TrackerModel, model)
        self._processor = Sam3TrackerProcessor.from_pretrained(model.folder())
        self._batch_size, self._precision = settings.batch_size, settings.precision

    @torch.inference_mode()
    def segment(self, picture: Image.Image, boxes: Sequence[Box]) -> list[tuple[Mask, float]]:
        if not boxes:
            return []
        device = self._network.device
        inputs = self._processor(images=picture, input_boxes=[[list(box) for box in boxes]], return_tensors="pt")
        # Only the image encoder runs in bf16, which would move a box's corners by pixels.
        with autocast(device, self._precision):
            embeddings = [each.float() for each in self._network.get_image_embeddings(inputs.pixel_values.to(device))]
        results: list[tuple[Mask, float]] = []
        for batch in inputs.input_boxes.to(device).split(self._batch_size, dim=1):
            output = self._network(image_embeddings=embeddings, input_boxes=batch, multimask_output=False)
            masks = self._processor.post_process_masks(output.pred_masks, inputs.original_sizes)[0]
            results += zip(masks[:, 0].cpu().numpy(), output.iou_scores[0, :, 0].tolist(), strict=True)
        return results


def concept_boxes(output: Any, name: str, size: Size) -> list[Found]:
    """A box's own logit says only how well it fits if the concept is there at all; the presence logit says that."""
    scores = output.pred_logits[0].float().sigmoid() * output.presence_logits[0].float().sigmoid()
    boxes_px = output.pred_boxes[0].float().cpu() * torch.tensor(size * 2)  # from corners in 0..1
    found = [
        Found(clip(as_box(box), size), name, score)
        for box, score in zip(boxes_px.tolist(), scores.tolist(), strict=True)
        if score >= SCORE_FLOOR
    ]
    return [each for each in found if area(each.box)]


class Sam3Recogniser:
    def __init__(self, settings: StageSettings, model: ModelRef) -> None:
        self._network = _load(Sam3Model, model)
        self._processor = Sam3Processor.from_pretrained(model.folder())
        self._precision = settings.precision

    @torch.inference_mode()
    def recognise(self, picture: Image.Image, terms: Sequence[Term], regions: Sequence[Region]) -> list[Found]:
        names = list(dict.fromkeys(term.name for term in terms if term.name.strip()))
        if not names:
            return []
        device = self._network.device
        pixels = self._processor(images=picture, return_tensors="pt").pixel_values.to(device)
        found = []
        with autocast(device, self._precision):
            vision = self._network.get_vision_features(pixels)
            for name in names:
                output = self._network(vision_embeds=vision, **self._tokens(name).to(device))
                found += concept_boxes(output, name, picture.size)
        return sorted(found, key=lambda each: -each.score)

    def _tokens(self, name: str) -> Any:
        # The processor pads to the text encoder's length but does not cut, and a longer name is an error.
        max_tokens = self._network.config.text_config.max_position_embeddings
        return self._processor.tokenizer(
            name, padding="max_length", truncation=True, max_length=max_tokens, return_tensors="pt"
        )

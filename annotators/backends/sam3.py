"""SAM 3: its tracker outlines and follows boxes, and its detector finds concepts by name. One checkpoint holds both."""

from collections.abc import Sequence
from typing import Any

from PIL import Image

from groundmill.annotators.backends._networks import check_type, inference, load_network
from groundmill.annotators.backends.sam2 import MemoryTracker
from groundmill.annotators.interfaces import SCORE_FLOOR, Found, Recogniser, Region, with_absorbers
from groundmill.models.refs import ModelRef, autocast
from groundmill.records.geometry import Size, area, as_box, clip
from groundmill.records.labels import Term
from groundmill.settings.base import Text
from groundmill.settings.schema import StageSettings


class Sam3Settings(StageSettings):
    model: Text | None = "facebook/sam3"
    batch_size: int = 32
    gpu_share: float = 0.5


class Sam3Tracker(MemoryTracker):
    """Not the detector, which takes a box as an example and returns all its look-alikes."""

    name = "sam3-tracker"
    version = 2
    Settings = Sam3Settings

    def __init__(self, settings: StageSettings, model: ModelRef) -> None:
        from transformers import Sam3TrackerVideoInferenceSession, Sam3TrackerVideoModel

        check_type(model, ["sam3_video", "sam3_tracker_video"], "a full SAM 3 checkpoint")
        super().__init__(settings, model, load_network(Sam3TrackerVideoModel, model), Sam3TrackerVideoInferenceSession)


def concept_boxes(output: Any, name: str, size: Size) -> list[Found]:
    """A box's own logit says only how well it fits if the concept is there at all; the presence logit says that."""
    scores = output.pred_logits[0].float().sigmoid() * output.presence_logits[0].float().sigmoid()
    boxes_px = output.pred_boxes[0].float().cpu().numpy() * (size * 2)  # from corners in 0..1
    found = [
        Found(clip(as_box(box), size), name, score)
        for box, score in zip(boxes_px.tolist(), scores.tolist(), strict=True)
        if score >= SCORE_FLOOR
    ]
    return [each for each in found if area(each.box)]


class Sam3Recogniser(Recogniser):
    name = "sam3"
    version = 2
    Settings = Sam3Settings
    needs_model = True
    reads_crops = False
    follows_precision = True

    def __init__(self, settings: StageSettings, model: ModelRef) -> None:
        from transformers import Sam3Model, Sam3Processor

        super().__init__(settings, model)
        check_type(model, ["sam3_video", "sam3"], "a full SAM 3 checkpoint")
        self._network = load_network(Sam3Model, model)
        self._processor = Sam3Processor.from_pretrained(model.folder())

    @inference
    def recognise(self, image: Image.Image, terms: Sequence[Term], regions: Sequence[Region]) -> list[Found]:
        names = list(dict.fromkeys(term.name for term in with_absorbers(terms) if term.name.strip()))
        device = self._network.device
        pixels = self._processor(images=image, return_tensors="pt").pixel_values.to(device)
        found = []
        with autocast(device, self.settings.precision):
            vision = self._network.get_vision_features(pixels)
            for name in names:
                output = self._network(vision_embeds=vision, **self._tokens(name).to(device))
                found += concept_boxes(output, name, image.size)
        return sorted(found, key=lambda each: -each.score)

    def _tokens(self, name: str) -> Any:
        # The processor pads to the text encoder's length but does not cut, and a longer name is an error.
        max_tokens = self._network.config.text_config.max_position_embeddings
        return self._processor.tokenizer(
            name, padding="max_length", truncation=True, max_length=max_tokens, return_tensors="pt"
        )

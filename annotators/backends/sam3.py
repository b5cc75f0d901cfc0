"""SAM 3: its tracker outlines and follows boxes, and its detector finds concepts by name. One checkpoint holds both."""

import weakref
from collections import OrderedDict
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from PIL import Image

from groundmill.annotators.backends._networks import check_type, encoded_once, inference, load_network
from groundmill.annotators.backends.sam2 import MemoryTracker
from groundmill.annotators.interfaces import SCORE_FLOOR, Found, Recogniser, Region, with_absorbers
from groundmill.models.refs import ModelRef, autocast
from groundmill.records.geometry import Size, area, as_box, clip
from groundmill.records.labels import Term
from groundmill.settings.base import Text
from groundmill.settings.schema import StageSettings

CACHED_NAMES = 2048
CACHED_IMAGES = 96  # all of an episode's cameras, for `recognise` to find them: at most 2 GB


class Sam3Settings(StageSettings):
    model: Text | None = "facebook/sam3"
    batch_size: int = 32
    gpu_share: float = 0.33  # beside the detector two then fit, and one has the GPU while the other cleans masks


class SharedBackbone:
    """The tracker and the detector have one backbone between them, which then sees each image once."""

    def __init__(self, backbone: Any) -> None:
        self._backbone, self._recent = backbone, OrderedDict[str, Any]()
        self.image: Any = None  # that the next call's pixels show

    @classmethod
    def put_into(cls, network: Any, model: ModelRef, settings: StageSettings) -> "SharedBackbone":
        shared = _backbones.setdefault((model, settings.precision), cls(network.vision_encoder.backbone))
        del network.vision_encoder.backbone  # or torch would want a module in its place
        network.vision_encoder.backbone = shared
        return shared

    def __call__(self, pixels: Any, **options: Any) -> Any:
        return encoded_once(self.image, lambda _: self._backbone(pixels, **options), self._recent, CACHED_IMAGES)


_backbones = weakref.WeakValueDictionary[tuple[ModelRef, str | None], SharedBackbone]()


class Sam3Tracker(MemoryTracker):
    """Not the detector, which takes a box as an example and returns all its look-alikes."""

    name = "sam3-tracker"
    version = 2
    Settings = Sam3Settings

    def __init__(self, settings: StageSettings, model: ModelRef) -> None:
        from transformers import Sam3TrackerVideoInferenceSession, Sam3TrackerVideoModel

        check_type(model, ["sam3_video", "sam3_tracker_video"], "a full SAM 3 checkpoint")
        super().__init__(settings, model, load_network(Sam3TrackerVideoModel, model), Sam3TrackerVideoInferenceSession)
        self._backbone = SharedBackbone.put_into(self._network, model, settings)

    def _encode(self, image: Image.Image) -> dict[str, Any]:
        self._backbone.image = image
        return super()._encode(image)


def concept_boxes(output: Any, names: Sequence[str], size: Size) -> list[Found]:
    """A box's own logit says only how well it fits if the concept is there at all; the presence logit says that."""
    scores = (output.pred_logits.float().sigmoid() * output.presence_logits.float().sigmoid()).tolist()
    boxes_px = (output.pred_boxes.float().cpu().numpy() * (size * 2)).tolist()  # from corners in 0..1
    found = [
        Found(clip(as_box(box), size), name, score)
        for name, own_boxes, own_scores in zip(names, boxes_px, scores, strict=True)
        for box, score in zip(own_boxes, own_scores, strict=True)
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
        self._backbone = SharedBackbone.put_into(self._network, model, settings)
        del self._network.mask_decoder  # a third of the work for each name, and the tracker's masks are the ones used
        self._network.mask_decoder = lambda **_: SimpleNamespace(pred_masks=None, semantic_seg=None, attentions=None)
        self._texts: OrderedDict[str, tuple[Any, Any]] = OrderedDict()

    @inference
    def recognise(self, image: Image.Image, terms: Sequence[Term], regions: Sequence[Region]) -> list[Found]:
        import torch

        names = list(dict.fromkeys(term.name for term in with_absorbers(terms) if term.name.strip()))
        device, found = self._network.device, []
        pixels = self._processor(images=image, return_tensors="pt").pixel_values.to(device)
        self._backbone.image = image
        with autocast(device, self.settings.precision):
            vision = self._network.get_vision_features(pixels)
            for start in range(0, len(names), self.settings.batch_size):
                batch = names[start : start + self.settings.batch_size]
                embeddings, token_masks = map(torch.cat, zip(*map(self._text_of, batch), strict=True))
                repeated = {
                    part: [level.expand(len(batch), -1, -1, -1) for level in vision[part]]
                    for part in ("fpn_hidden_states", "fpn_position_encoding")
                }
                output = self._network(
                    vision_embeds=type(vision)(**repeated),
                    text_embeds=SimpleNamespace(pooler_output=embeddings),
                    attention_mask=token_masks,
                )
                found += concept_boxes(output, batch, image.size)
        return sorted(found, key=lambda each: -each.score)

    def _text_of(self, name: str) -> tuple[Any, Any]:
        """Its embedding, and which of its tokens count."""
        if name not in self._texts:
            if len(self._texts) == CACHED_NAMES:
                self._texts.popitem(last=False)
            # The processor pads to the text encoder's length but does not cut, and a longer name is an error.
            max_tokens = self._network.config.text_config.max_position_embeddings
            tokens = self._processor.tokenizer(
                name, padding="max_length", truncation=True, max_length=max_tokens, return_tensors="pt"
            ).to(self._network.device)
            self._texts[name] = self._network.get_text_features(**tokens).pooler_output, tokens.attention_mask
        return self._texts[name]

"""Grounding DINO: boxes for the vocabulary's terms."""

import itertools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from PIL import Image

from groundmill.annotators.backends._networks import check_type, inference, load_network
from groundmill.annotators.interfaces import (
    SCORE_FLOOR,
    Detector,
    DetectorSettings,
    Found,
    with_absorbers,
    without_duplicates,
)
from groundmill.models.refs import ModelRef, precision_on
from groundmill.records.geometry import Size, area, unit_cxcywh_to_box
from groundmill.records.labels import Term
from groundmill.settings.base import Text

DUPLICATE_IOU = 0.7
MAX_APPEARANCE_WORDS = 3  # a longer description mentions other objects, and the model boxes those


@dataclass(frozen=True)
class Caption:
    """The text of one pass: `[CLS] red cup . plate . [SEP]`."""

    token_ids: list[int]
    spans: list[tuple[str, slice]]  # each term's name, and where its phrase lies in `token_ids`


def _words(text: str) -> list[str]:
    # The model ends a phrase at ".", "?" or "[SEP]", so only a hyphen or an apostrophe inside a word survives.
    return re.findall(r"[^\W_]+(?:['-][^\W_]+)*", unicodedata.normalize("NFKC", text).lower())


def phrase_for(term: Term) -> str:
    """What the model is asked to find, such as "red cup". Empty where the name has no words."""
    name = _words(term.name)
    appearance = [word for word in _words(term.appearance) if word not in name]
    return " ".join(appearance + name if name and len(appearance) <= MAX_APPEARANCE_WORDS else name)


def captions_for(terms: Sequence[Term], tokenizer: Any, max_tokens: int) -> list[Caption]:
    """As many captions as it takes to hold every phrase whole: the model cuts longer text without a word."""
    dot_id = tokenizer.convert_tokens_to_ids(".")
    captions: list[Caption] = []
    # The bare name too, or a blue block would have to pass for the "red block" that was listed.
    phrases = {phrase_for(each): term.name for term in terms for each in (term, replace(term, appearance=""))}
    for phrase, name in phrases.items():
        phrase_ids = tokenizer.encode(phrase, add_special_tokens=False)[: max_tokens - 3]  # [CLS], the dot and [SEP]
        if not phrase_ids:
            continue
        if not captions or len(captions[-1].token_ids) + len(phrase_ids) + 1 > max_tokens:
            captions.append(Caption([tokenizer.cls_token_id, tokenizer.sep_token_id], []))
        caption = captions[-1]
        start = len(caption.token_ids) - 1
        caption.token_ids[start:start] = [*phrase_ids, dot_id]
        caption.spans.append((name, slice(start, start + len(phrase_ids))))
    return captions


def named_boxes(token_logits: Any, unit_cxcywh: Any, caption: Caption, size: Size) -> list[Found]:
    """Each box under its best phrase. `token_logits` is boxes x tokens."""
    # The mean over a span, as in the authors' evaluation: by its best token, any red object would be a "red cup".
    import torch

    probabilities = token_logits.sigmoid()
    scores, best = torch.stack([probabilities[:, span].mean(-1) for _, span in caption.spans]).max(0)
    found = [
        Found(unit_cxcywh_to_box(box, size), caption.spans[index][0], score)
        for box, index, score in zip(unit_cxcywh.tolist(), best.tolist(), scores.tolist(), strict=True)
        if score >= SCORE_FLOOR
    ]
    return [each for each in found if area(each.box)]


class PhraseDetector(Detector):
    """Grounding DINO, whichever library runs it."""

    version = 2
    needs_model = True
    keyframe_stride = 4
    rival_floor = 0.35  # it boxes something for any phrase, and its authors keep boxes from here


class GroundingDinoDetector(PhraseDetector):
    name = "grounding-dino"
    episodes_per_batch = 4  # a camera has only two or three keyframes to search

    class Settings(DetectorSettings):
        model: Text | None = "IDEA-Research/grounding-dino-base"
        gpu_share: float = 0.33

    def __init__(self, settings: Settings, model: ModelRef) -> None:
        import torch
        from transformers import GroundingDinoForObjectDetection, GroundingDinoProcessor

        super().__init__(settings, model)
        check_type(model, ["grounding-dino"], "a Grounding DINO checkpoint")
        self._processor = GroundingDinoProcessor.from_pretrained(model.folder())
        # Never in bf16: the model samples features at its own box coordinates, which would keep only 8 bits.
        self._network = load_network(GroundingDinoForObjectDetection, model)
        # TF32 rounds only what goes into a matrix product. `precision: fp32` turns it off.
        if (
            precision_on(self._network.device.type, settings.precision) == "bf16"
            and self._network.device.type == "cuda"
        ):
            torch.set_float32_matmul_precision("high")

    def detect(self, images: Sequence[Image.Image], terms: Sequence[Term]) -> list[list[Found]]:
        return self.detect_each(images, [terms] * len(images))

    @inference
    def detect_each(self, images: Sequence[Image.Image], terms: Sequence[Sequence[Term]]) -> list[list[Found]]:
        device, tokenizer, max_tokens = (
            self._network.device,
            self._processor.tokenizer,
            self._network.config.max_text_len,
        )
        pixels = self._processor.image_processor(list(images), return_tensors="pt").to(device)
        found: list[list[Found]] = [[] for _ in images]
        for in_one_pass in itertools.zip_longest(
            *(captions_for(with_absorbers(own), tokenizer, max_tokens) for own in terms)
        ):
            captions = {place: caption for place, caption in enumerate(in_one_pass) if caption}
            text = tokenizer.pad({"input_ids": [each.token_ids for each in captions.values()]}, return_tensors="pt")
            output = self._network(**{part: pixels[part][list(captions)] for part in pixels}, **text.to(device))
            for (place, caption), logits, boxes in zip(captions.items(), output.logits, output.pred_boxes, strict=True):
                found[place] += named_boxes(logits, boxes, caption, images[place].size)
        return [without_duplicates(own, DUPLICATE_IOU) for own in found]

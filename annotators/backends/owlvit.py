"""OWL-ViT: boxes for any names. An image costs the same for a thousand names as for one."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.special import expit

from groundmill import names
from groundmill.annotators.backends._networks import check_type, inference, load_network
from groundmill.annotators.backends.detr import DetrDetector, class_names_of, is_closed_list
from groundmill.annotators.interfaces import Detector, DetectorSettings, Found
from groundmill.annotators.text_embeddings import Phrases, TextEmbeddings, Vectors, prompt_for
from groundmill.models.refs import ModelRef
from groundmill.names.lexicon import common_objects
from groundmill.records.geometry import Box, area, iou, suppress_duplicates, unit_cxcywh_to_box
from groundmill.records.labels import NameScore, Term
from groundmill.settings.base import Text

PROMPTS = ("a photo of {article} {phrase}.", "{phrase}", "a photo of the small {phrase}.", "a photo of a toy {phrase}.")
SCORE_FLOOR = 0.12  # its scores are low: half of the real objects on a table score under 0.35
DUPLICATE_IOU = 0.5
NAMES_STORED = 8


@dataclass(frozen=True)
class Patches:
    """What the model makes of an image before it is told any name. Each patch proposes one box."""

    boxes: list[Box]
    embeddings: Vectors
    shifts: NDArray[np.float32]
    scales: NDArray[np.float32]

    def logits(self, texts: Vectors, chosen: NDArray[np.bool_] | slice = slice(None)) -> NDArray[np.float32]:
        return (self.embeddings[chosen] @ texts.T + self.shifts[chosen]) * self.scales[chosen]


class OwlVitDetector(Detector):
    name = "owlvit"
    needs_model = True
    keyframe_stride = 4
    calibration = Path(__file__).with_suffix(".yaml")
    rival_floor = 0.2

    class Settings(DetectorSettings):
        model: Text | None = "google/owlvit-base-patch32"
        # Where the user's list holds only its classes, this DETR draws the boxes, and OWL-ViT scores them too.
        closed_list_model: Text | None = "facebook/detr-resnet-50"
        max_boxes: int = 24
        batch_size: int = 4
        gpu_share: float = 0.25

    @classmethod
    def data_version(cls) -> str:
        return common_objects().hash

    def __init__(self, settings: Settings, model: ModelRef, closed_list_model: ModelRef | None = None) -> None:
        from transformers import AutoImageProcessor, AutoTokenizer, OwlViTForObjectDetection

        super().__init__(settings, model)
        check_type(model, ["owlvit"], "an OWL-ViT checkpoint")
        self._network = load_network(OwlViTForObjectDetection, model)
        self._images = AutoImageProcessor.from_pretrained(model.folder())
        self._tokenizer = AutoTokenizer.from_pretrained(model.folder())
        self.texts = TextEmbeddings(self._embed_phrases, model, Path(__file__).with_suffix(".npz"))
        self._closed_list_model = closed_list_model
        self._closed_classes = class_names_of(closed_list_model) if closed_list_model else set()

    def looks_for(self, terms: Sequence[Term]) -> Collection[str]:
        return super().looks_for(terms) if is_closed_list(terms, self._closed_classes) else Phrases.of(terms).names

    def detect(self, images: Sequence[Image.Image], terms: Sequence[Term]) -> list[list[Found]]:
        phrases = Phrases.of(terms)
        texts, seen = self.texts.of(phrases.phrases), self._embed_images(images)
        if not is_closed_list(terms, self._closed_classes):
            return [best_boxes(each.boxes, each.logits(texts), phrases) for each in seen]
        return [
            [_scored_again(found, patches, texts, phrases) for found in self._closed_list_detector.boxes_in(image)]
            for patches, image in zip(seen, images, strict=True)
        ]

    @functools.cached_property
    def _closed_list_detector(self) -> DetrDetector:
        assert self._closed_list_model
        return DetrDetector(DetrDetector.Settings(), self._closed_list_model)

    @inference
    def _embed_phrases(self, phrases: Sequence[str]) -> Vectors:
        from torch.nn.functional import normalize

        prompts = [prompt_for(phrase, prompt) for phrase in phrases for prompt in PROMPTS]
        max_tokens = self._network.config.text_config.max_position_embeddings
        tokens = self._tokenizer(prompts, padding=True, truncation=True, max_length=max_tokens, return_tensors="pt")
        vectors = self._network.owlvit.get_text_features(**tokens.to(self._network.device)).pooler_output
        return normalize(normalize(vectors).unflatten(0, (len(phrases), -1)).mean(1)).cpu().numpy()

    @inference
    def _embed_images(self, images: Sequence[Image.Image]) -> list[Patches]:
        from torch.nn.functional import elu, normalize

        pixels = self._images(images=list(images), return_tensors="pt").pixel_values.to(self._network.device)
        grid = self._network.image_embedder(pixels)[0]
        features, head = grid.flatten(1, 2), self._network.class_head
        outputs: list[Any] = [
            self._network.box_predictor(features, grid),
            normalize(head.dense0(features), dim=-1),
            head.logit_shift(features),
            elu(head.logit_scale(features)) + 1,
        ]
        return [
            Patches([unit_cxcywh_to_box(box, image.size) for box in boxes.tolist()], *rest)
            for image, boxes, *rest in zip(images, *(each.cpu().numpy() for each in outputs), strict=True)
        ]


def best_boxes(boxes: Sequence[Box], logits: NDArray[np.float32], phrases: Phrases) -> list[Found]:
    """One box for each object, whatever it is called. `logits` is boxes x phrases."""
    scores = expit(logits.max(axis=1))
    sure = [index for index in np.flatnonzero(scores >= SCORE_FLOOR).tolist() if area(boxes[index])]
    found = []
    for rank in suppress_duplicates([boxes[each] for each in sure], scores[sure].tolist(), DUPLICATE_IOU):
        ranked = _ranked(logits[index := sure[rank]], phrases)
        found.append(Found(boxes[index], ranked[0].name, float(scores[index]), ranked))
    return found


def _ranked(logits: NDArray[np.float32], phrases: Phrases, also: str | None = None) -> tuple[NameScore, ...]:
    scores = expit(phrases.pooled(logits))
    order = np.argsort(-scores, kind="stable").tolist()
    chosen = order[:NAMES_STORED] + [each for each in order[NAMES_STORED:] if phrases.names[each] == also]
    return tuple(NameScore(phrases.names[each], float(scores[each])) for each in chosen)


def _scored_again(found: Found, patches: Patches, texts: Vectors, phrases: Phrases) -> Found:
    """Another detector's box, with what OWL-ViT makes of the same place."""
    overlaps = np.array([iou(found.box, box) for box in patches.boxes])
    there = overlaps >= min(DUPLICATE_IOU, overlaps.max())
    logits = patches.logits(texts, there).max(axis=0)
    name = names.canonical(found.name or "")
    return Found(found.box, name, float(expit(logits.max())), _ranked(logits, phrases, name), second_score=found.score)

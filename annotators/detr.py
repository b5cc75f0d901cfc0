"""DETR: a detector for the 80 COCO classes, whatever the vocabulary says."""

from collections.abc import Sequence

import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from groundmill.annotators.interfaces import SCORE_FLOOR, Found
from groundmill.geometry import suppress_duplicates, unit_cxcywh_to_box
from groundmill.models import ModelRef, best_device
from groundmill.records import Term
from groundmill.settings.schema import StageSettings

DUPLICATE_IOU = 0.7


class DetrDetector:
    def __init__(self, settings: StageSettings, model: ModelRef) -> None:
        self._processor = AutoImageProcessor.from_pretrained(model.folder())
        self._network = AutoModelForObjectDetection.from_pretrained(model.folder()).to(best_device()).eval()
        self.class_names = tuple(self._network.config.id2label.values())

    @torch.inference_mode()
    def detect(self, picture: Image.Image, terms: Sequence[Term]) -> list[Found]:
        output = self._network(**self._processor(images=picture, return_tensors="pt").to(self._network.device))
        scores, classes = output.logits[0].softmax(-1)[:, :-1].max(-1)  # the last class is "no object"
        names = self._network.config.id2label
        found = [
            Found(unit_cxcywh_to_box(box, picture.size), names[label], score)
            for box, label, score in zip(output.pred_boxes[0].tolist(), classes.tolist(), scores.tolist(), strict=True)
            if score >= SCORE_FLOOR and names[label] != "N/A"
        ]
        best = suppress_duplicates([each.box for each in found], [each.score for each in found], DUPLICATE_IOU)
        return [found[index] for index in best]

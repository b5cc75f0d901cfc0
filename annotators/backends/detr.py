"""DETR: a detector for the 80 COCO classes, whatever the vocabulary says."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from PIL import Image, ImageOps

from groundmill import names
from groundmill.annotators.backends._networks import inference, load_network
from groundmill.annotators.interfaces import SCORE_FLOOR, Detector, DetectorSettings, Found, without_duplicates
from groundmill.models.refs import ModelRef
from groundmill.records.geometry import iou, unit_cxcywh_to_box
from groundmill.records.labels import Term
from groundmill.settings.base import Text
from groundmill.util.text_files import read_json

DUPLICATE_IOU = 0.7


def class_names_of(model: ModelRef) -> set[str]:
    config = read_json(Path(model.folder(), "config.json"))
    return {names.canonical(label) for label in config.get("id2label", {}).values() if label != "N/A"}


def is_closed_list(terms: Sequence[Term], class_names: set[str]) -> bool:
    """Whether the user has listed what is wanted, and it is all among these classes."""
    return any(term.source == "list" for term in terms) and {term.name for term in terms} <= class_names


class DetrDetector(Detector):
    name = "detr"
    needs_model = True
    calibration = Path(__file__).with_suffix(".yaml")

    class Settings(DetectorSettings):
        model: Text | None = "facebook/detr-resnet-50"
        proposals_model: Text | None = "facebook/sam-vit-base"
        image_size_px: int | None = 512  # the proposing SAM's
        gpu_share: float = 0.25

    def __init__(self, settings: Settings, model: ModelRef) -> None:
        from transformers import AutoImageProcessor, AutoModelForObjectDetection

        super().__init__(settings, model)
        self._processor = AutoImageProcessor.from_pretrained(model.folder())
        self._network = load_network(AutoModelForObjectDetection, model)
        self._class_names = class_names_of(model)

    def looks_for(self, terms: Sequence[Term]) -> Collection[str]:
        return super().looks_for(terms) if is_closed_list(terms, self._class_names) else self._class_names

    def wants_proposals(self, terms: Sequence[Term]) -> bool:
        """Where it knows every name that is wanted, nameless proposals could only find unwanted objects."""
        return not is_closed_list(terms, self._class_names)

    def detect(self, images: Sequence[Image.Image], terms: Sequence[Term]) -> list[list[Found]]:
        boxes_of = self._boxes_with_mirror if is_closed_list(terms, self._class_names) else self.boxes_in
        return [boxes_of(image) for image in images]

    def _boxes_with_mirror(self, image: Image.Image) -> list[Found]:
        found, mirrored = self.boxes_in(image), self.boxes_in(ImageOps.mirror(image))
        return [replace(each, mirror=_mirror_twin(each, mirrored, image.width)) for each in found]

    @inference
    def boxes_in(self, image: Image.Image) -> list[Found]:
        """One image at a time: the padding of a batch would move the boxes of its smaller images."""
        output = self._network(**self._processor(images=image, return_tensors="pt").to(self._network.device))
        scores, classes = output.logits[0].softmax(-1)[:, :-1].max(-1)  # the last class is "no object"
        labels = self._network.config.id2label
        found = [
            Found(unit_cxcywh_to_box(box, image.size), labels[label], score)
            for box, label, score in zip(output.pred_boxes[0].tolist(), classes.tolist(), scores.tolist(), strict=True)
            if score >= SCORE_FLOOR and labels[label] != "N/A"
        ]
        return without_duplicates(found, DUPLICATE_IOU)


def _mirror_twin(found: Found, mirrored: Sequence[Found], width: int) -> tuple[float, float]:
    """The score and IoU of the box that best repeats it. A box that a detector imagined moves or vanishes."""
    twins = [
        (other.score, iou(found.box, (width - other.box[2], other.box[1], width - other.box[0], other.box[3])))
        for other in mirrored
        if other.name == found.name
    ]
    return max((twin for twin in twins if twin[1] > 0), key=lambda twin: twin[1], default=(0.0, 0.0))

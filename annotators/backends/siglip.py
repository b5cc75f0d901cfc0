"""SigLIP: ranks every name of the vocabulary for an object's crop."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.special import softmax

from groundmill.annotators.backends._networks import check_type, inference, load_network
from groundmill.annotators.interfaces import Found, Recogniser, Region
from groundmill.annotators.text_embeddings import Phrases, TextEmbeddings, Vectors, prompt_for
from groundmill.models.refs import ModelRef, autocast
from groundmill.names.lexicon import common_objects
from groundmill.records.labels import Term
from groundmill.settings.base import Text
from groundmill.settings.schema import StageSettings

PROMPT = "a photo of {article} {phrase}."
TOY_PROMPT = "a photo of a toy {phrase}."  # the food in a robot's kitchen is mostly plastic
NAMES_STORED = 8  # besides the detector's


class SiglipRecogniser(Recogniser):
    name = "siglip"
    needs_model = True
    ranks_names = True
    follows_precision = True

    class Settings(StageSettings):
        model: Text | None = "google/siglip-base-patch16-224"
        # Most crops are smaller than this. It names them as well as at its own 224 px, in half the time.
        image_size_px: int | None = 160
        gpu_share: float = 0.25

    @classmethod
    def data_version(cls) -> str:
        return common_objects().hash

    def __init__(self, settings: Settings, model: ModelRef) -> None:
        from transformers import AutoImageProcessor, AutoTokenizer, SiglipModel

        super().__init__(settings, model)
        check_type(model, ["siglip"], "a SigLIP checkpoint")
        self._network = load_network(SiglipModel, model)
        self._images = AutoImageProcessor.from_pretrained(model.folder())
        self._tokenizer = AutoTokenizer.from_pretrained(model.folder())
        self._scale = self._network.logit_scale.exp().item()
        self.texts = TextEmbeddings(self._embed_phrases, model, Path(__file__).with_suffix(".npz"))

    def recognise(self, image: Image.Image, terms: Sequence[Term], regions: Sequence[Region]) -> list[Found]:
        phrases, regions, found = Phrases.of(terms), regions[: self.settings.max_boxes], []
        texts = self.texts.of(phrases.phrases)
        for start in range(0, len(regions), self.settings.batch_size):
            batch = regions[start : start + self.settings.batch_size]
            logits = self._scale * self._embed_crops([region.crop for region in batch]) @ texts.T
            for region, shares in zip(batch, softmax(phrases.pooled(logits), axis=1), strict=True):
                found += [
                    Found(region.box, phrases.names[index], float(shares[index]))
                    for rank, index in enumerate(np.argsort(-shares, kind="stable"))
                    if rank < NAMES_STORED or phrases.names[index] in region.suggested
                ]
        return found

    @inference
    def _embed_phrases(self, phrases: Sequence[str]) -> Vectors:
        import torch
        from torch.nn.functional import normalize

        prompts = [
            (number, prompt_for(phrase, prompt))
            for number, phrase in enumerate(phrases)
            for prompt in ([PROMPT, TOY_PROMPT] if phrase in common_objects().edible else [PROMPT])
        ]
        # It was trained on padded text, and reads its last position.
        length, device = self._network.config.text_config.max_position_embeddings, self._network.device
        tokens = self._tokenizer(
            [text for _, text in prompts], padding="max_length", truncation=True, max_length=length, return_tensors="pt"
        )
        vectors = normalize(self._network.text_model(tokens.input_ids.to(device)).pooler_output).cpu()
        sums = torch.zeros(len(phrases), vectors.shape[1]).index_add(0, torch.tensor([n for n, _ in prompts]), vectors)
        return normalize(sums).numpy()

    @inference
    def _embed_crops(self, crops: Sequence[Image.Image]) -> Vectors:
        from torch.nn.functional import normalize

        side_px, device = self.settings.image_size_px or self._images.size["height"], self._network.device
        pixels = self._images(images=list(crops), size={"height": side_px, "width": side_px}, return_tensors="pt")
        with autocast(device, self.settings.precision):
            output = self._network.vision_model(pixels.pixel_values.to(device), interpolate_pos_encoding=True)
        return normalize(output.pooler_output.float()).cpu().numpy()

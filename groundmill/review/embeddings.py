"""Sentence embeddings, by which "a red mug" is close to "the crimson cup"."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from groundmill.models.refs import pin

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 256  # the model's own limit, from its sentence_bert_config.json
BATCH_SIZE = 64


def embed(sentences: Sequence[str]) -> tuple[NDArray[np.float64], str]:
    """A vector of length 1 for each sentence, and the model and revision that made them."""
    model_ref = pin(MODEL, None, download=True)
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer, model = AutoTokenizer.from_pretrained(model_ref.folder()), AutoModel.from_pretrained(model_ref.folder())
    sums = []
    for start in range(0, len(sentences), BATCH_SIZE):
        batch = list(sentences[start : start + BATCH_SIZE])
        tokens = tokenizer(batch, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
        with torch.inference_mode():
            sums.append((model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(dim=1))
    vectors = torch.cat(sums).double().numpy()
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True), str(model_ref)

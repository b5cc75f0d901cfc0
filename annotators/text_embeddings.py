"""The phrases that an open model scores, their embeddings, and pooling their scores under names.

Embedding the common objects takes minutes on a CPU, so the default models' embeddings ship beside their backends.
Running this module writes those files again.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from numpy.typing import NDArray

from groundmill import names
from groundmill.models.refs import ModelRef, pin
from groundmill.names.lexicon import common_objects
from groundmill.records.labels import Term
from groundmill.util.atomic import atomic_file
from groundmill.util.hashing import digest

Vectors = NDArray[np.float32]  # one of unit length in each row

# Stored embeddings are used only if the loaded model gives the same for this phrase, whatever the model is called.
PROBE_PHRASE = "banana"
SAME_EMBEDDING_COSINE = 0.9999
PHRASES_PER_BATCH = 32
MIN_PHRASES_WORTH_SAVING = 16


@dataclass(frozen=True)
class Phrases:
    """The episode's terms and the common objects."""

    phrases: list[str]  # those of one name stand together
    names: list[str]
    starts: list[int]  # where each name's phrases start

    @classmethod
    def of(cls, terms: Sequence[Term]) -> "Phrases":
        # A term takes only its own phrases from the list: not every bottle is the instruction's "ketchup bottle".
        described = {f"{term.appearance} {term.name}".strip(): term.name for term in terms}
        by_name: dict[str, list[str]] = {}
        for phrase, name in (common_objects().name_of | described | {t.name: t.name for t in terms}).items():
            by_name.setdefault(names.canonical(name), []).append(phrase)
        starts = np.cumsum([0, *map(len, by_name.values())])[:-1].tolist()
        return cls([phrase for each in by_name.values() for phrase in each], list(by_name), starts)

    def pooled(self, logits: NDArray[np.float32]) -> NDArray[np.float32]:
        """From a logit for each phrase to one for each name, along the last axis: synonyms add their odds."""
        return np.logaddexp.reduceat(logits, self.starts, axis=-1)


def prompt_for(phrase: str, template: str) -> str:
    """By its first letter, and not by `names.with_article`: the shipped embeddings were made so."""
    return template.format(article="an" if phrase[0] in "aeiou" else "a", phrase=phrase)


class TextEmbeddings:
    def __init__(self, embed: Callable[[Sequence[str]], Vectors], model: ModelRef, shipped: Path) -> None:
        self._embed, self.shipped = embed, shipped
        cache_folder = platformdirs.user_cache_path("groundmill") / "text"
        self._cache = cache_folder / f"{digest(shipped.name, model.revision)}.npz"
        self._known: dict[str, Vectors] = {}
        (probe,) = embed([PROBE_PHRASE])
        for path in (path for path in (shipped, self._cache) if path.is_file()):
            with np.load(path) as file:
                stored = dict(zip(file["phrases"].tolist(), file["vectors"].astype(np.float32), strict=True))
            if stored[PROBE_PHRASE].shape == probe.shape and stored[PROBE_PHRASE] @ probe >= SAME_EMBEDDING_COSINE:
                self._known |= stored

    def of(self, phrases: Sequence[str]) -> Vectors:
        new = [phrase for phrase in dict.fromkeys([PROBE_PHRASE, *phrases]) if phrase not in self._known]
        for start in range(0, len(new), PHRASES_PER_BATCH):
            batch = new[start : start + PHRASES_PER_BATCH]
            # Rounded as a stored one is, so that a score does not depend on what was cached.
            self._known |= zip(batch, self._embed(batch).astype(np.float16).astype(np.float32), strict=True)
        if len(new) >= MIN_PHRASES_WORTH_SAVING:
            save(self._known, self._cache)
        return np.stack([self._known[phrase] for phrase in phrases])


def save(vectors: Mapping[str, Vectors], path: Path) -> None:
    with atomic_file(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, phrases=list(vectors), vectors=np.array(list(vectors.values()), np.float16))


if __name__ == "__main__":
    from groundmill.annotators.backends.owlvit import OwlVitDetector
    from groundmill.annotators.backends.siglip import SiglipRecogniser

    backends: list[Any] = [OwlVitDetector, SiglipRecogniser]
    for backend in backends:
        settings, listed = backend.Settings(), list(common_objects().name_of)
        texts = backend(settings, pin(settings.model or "", None, download=True)).texts
        save(dict(zip(listed, texts.of(listed), strict=True)), texts.shipped)

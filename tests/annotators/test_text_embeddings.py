"""The open vocabulary's phrases, and their stored embeddings."""

import numpy as np
import pytest

from groundmill.annotators.backends.owlvit import OwlVitDetector, best_boxes
from groundmill.annotators.backends.siglip import SiglipRecogniser
from groundmill.annotators.decide.naming import kind_of
from groundmill.annotators.text_embeddings import PROBE_PHRASE, Phrases, TextEmbeddings, save
from groundmill.models.refs import ModelRef, pin
from groundmill.names.lexicon import common_objects
from groundmill.records.labels import Term
from groundmill.util.hashing import digest


def phrases_by_name(*terms):
    phrases = Phrases.of([Term("front", name, looks, "instruction") for name, looks in terms])
    return dict(zip(phrases.names, map(set, np.split(np.array(phrases.phrases), phrases.starts[1:])), strict=True))


def test_synonyms_stand_under_the_usual_word_and_a_term_takes_only_its_own_phrases():
    assert {"cloth", "rag", "towel"} <= phrases_by_name()["cloth"]
    found = phrases_by_name(("ketchup bottle", ""), ("glimmerflask", ""), ("block", "red"), ("block", "blue"))
    assert (found["ketchup bottle"], found["glimmerflask"]) == ({"ketchup bottle"}, {"glimmerflask"})
    assert "water bottle" in found["bottle"] and {"red block", "blue block", "toy block"} <= found["block"]


def test_the_robot_hands_and_background_are_always_looked_for():
    assert {kind_of(name) for name in phrases_by_name()} == {"thing", "robot", "hand", "ignore"}
    assert len(common_objects().name_of) >= 1000


def test_synonyms_pool_their_evidence_and_one_thing_gets_one_box():
    phrases = Phrases.of([])
    logits = np.full((3, len(phrases.phrases)), -9, np.float32)
    for box, phrase, logit in [
        (0, "sponge", -0.5),
        (0, "rag", -0.9),
        (0, "towel", -0.9),
        (1, "cup", -1),
        (2, "cup", -3),
    ]:
        logits[box, phrases.phrases.index(phrase)] = logit
    (found,) = best_boxes([(0, 0, 50, 50), (2, 2, 50, 50), (60, 60, 90, 90)], logits, phrases)
    assert (found.box, [each.name for each in found.names[:2]]) == ((0, 0, 50, 50), ["cloth", "sponge"])


def test_stored_embeddings_serve_the_same_weights_under_any_name_and_no_others(tmp_path, index_cache):
    asked, wanted = [], [f"thing {number}" for number in range(20)]

    def embedder(weights):
        def embed(phrases):
            asked.extend(each for each in phrases if each != PROBE_PHRASE)
            vectors = np.array([np.random.default_rng(int(digest(weights, e), 16)).normal(size=8) for e in phrases])
            return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)

        return embed

    def embedded(weights, name):
        asked.clear()
        vectors = TextEmbeddings(embedder(weights), ModelRef(name, weights), tmp_path / "shipped.npz").of(wanted)
        count = len(asked)
        assert vectors == pytest.approx(embedder(weights)(wanted), abs=1e-3)
        return count

    save(
        dict(zip([PROBE_PHRASE, *wanted], embedder("a")([PROBE_PHRASE, *wanted]), strict=True)),
        tmp_path / "shipped.npz",
    )
    assert [embedded("a", "/a/folder"), embedded("b", "hub/name"), embedded("b", "hub/name")] == [0, 20, 0]


@pytest.mark.slow
@pytest.mark.parametrize("backend_class", [OwlVitDetector, SiglipRecogniser])
def test_the_shipped_embeddings_are_the_real_models_and_cover_the_list(backend_class):
    settings = backend_class.Settings()
    backend = backend_class(settings, pin(settings.model, None, download=True))
    with np.load(backend.texts.shipped) as file:
        shipped = dict(zip(file["phrases"].tolist(), file["vectors"], strict=True))
    assert shipped.keys() == common_objects().name_of.keys()
    sample = [PROBE_PHRASE, *list(shipped)[::150]]
    assert np.array([shipped[each] for each in sample]) == pytest.approx(backend._embed_phrases(sample), abs=1e-3)

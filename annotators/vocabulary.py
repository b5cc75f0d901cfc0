"""The `vocabulary` stage: which names to look for, from the instruction, the user's list and a backend."""

import random
import re
from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

from groundmill import names
from groundmill.annotators.interfaces import Lister
from groundmill.annotators.model_stage import ModelStage
from groundmill.annotators.stage import KeyFunction, StageContext
from groundmill.records.labels import EpisodeLabels, Term
from groundmill.settings.schema import Profile
from groundmill.util.hashing import digest

_DETERMINERS = set(
    """a an the this that these those all both each every some any another its your two three four""".split()
)
# A noun phrase ends at any of these.
_BREAKS = set(
    """above across after against along and around at away back before behind below beneath beside between by close
    down facing for from held in inside into is it near next of off on onto or out outside over so them then there
    through to together toward towards under underneath until up upright using which while with""".split()
)
_PLACES = set(
    """bottom center centre corner direction edge end front left middle position rear right side top way""".split()
)
_LOOKS = set(
    """beige big black blue brown clear dark empty golden gray green grey large light little long metal metallic
    orange pink plastic purple red round short silver small square striped tall tiny toy transparent white wooden
    yellow""".split()
)
_ORDER = set("""closest farthest first last leftmost lower nearest other rightmost same second third upper""".split())
_ADVERBS = set("""again carefully forward fully gently neatly quickly slightly slowly""".split())


class Vocabulary(ModelStage):
    name = "vocabulary"
    reads = ("frames",)
    writes = ("vocabulary",)
    default_backends: ClassVar[dict[Profile, str]] = {"cpu": "instruction", "gpu": "vlm"}
    gpu_seconds = 0.04
    listed: Mapping[str, Sequence[str]]  # each dataset's `vocabulary` setting

    @classmethod
    def create(cls, context: StageContext) -> Self:
        stage = super().create(context)
        stage.listed = {name: source.reader.settings.vocabulary or () for name, source in context.sources.items()}
        return stage

    def key_function(self, dataset: str) -> KeyFunction:
        plain, listed = super().key_function(dataset), sorted(set(self.listed[dataset]))
        return (lambda before: digest(plain(before), listed)) if listed else plain

    def annotate(self, labels: EpisodeLabels) -> None:
        list_vocabulary(labels, self.backend, self.listed[labels.dataset])


def list_vocabulary(labels: EpisodeLabels, lister: Lister, listed_names: Sequence[str] = ()) -> None:
    """A name stands once for each of its appearances."""
    nouns = [noun for frame in labels.frames for noun in instruction_nouns(frame.instruction)]
    probes = random.Random(labels.episode).sample(names.CAN_BE_ABSENT, lister.probes)
    terms: dict[tuple[str, str, str, bool], Term] = {}
    for camera, frames in labels.frames_by_camera().items():
        instructed = [Term(camera, name, appearance, "instruction") for name, appearance in nouns]
        wanted = [Term(camera, names.canonical(name), "", "list") for name in listed_names]
        tried = [Term(camera, name, "", "probe") for name in probes]
        for term in (*instructed, *lister.list_objects(frames), *wanted, *tried):
            if term.name:
                terms.setdefault((camera, term.name, term.appearance, term.source == "list"), term)
    labels.vocabulary = list(terms.values())


def instruction_nouns(instruction: str) -> list[tuple[str, str]]:
    """Each object's canonical name and its appearance words: `("bottle", "yellow")`."""
    found: list[tuple[str, str]] = []
    for clause in re.split(r"[.,;:!?()]", instruction):
        for words, has_determiner in _phrases(names.words_of(clause)):
            found += _nouns(words, has_determiner)
    described = {name for name, appearance in found if appearance}
    specific = (noun for noun in dict.fromkeys(found) if noun[0] not in names.VAGUE)
    return [(name, looks) for name, looks in specific if looks or name not in described]


def _phrases(words: list[str]) -> list[tuple[list[str], bool]]:
    phrases: list[tuple[list[str], bool]] = [([], False)]
    for position, word in enumerate(words):
        is_verb = len(words) > 1 and (position == 0 or words[position - 1] in ("and", "then"))
        if word in _BREAKS or word in _DETERMINERS:
            phrases.append(([], word in _DETERMINERS))
        elif is_verb and words[position + 1 : position + 2] and words[position + 1] in _DETERMINERS:
            continue  # "brush the table"
        else:
            phrases[-1][0].append(word)
    return [phrase for phrase in phrases if phrase[0]]


def _nouns(words: list[str], has_determiner: bool) -> list[tuple[str, str]]:
    words = [word for word in words if word not in _PLACES | _ORDER | _ADVERBS and not word.isdigit()]
    if len(words) > 1 and words[-1] in ("piece", "toy") and words[-2] not in _LOOKS:
        words = words[:-1]  # "the fish piece" is a fish
    if has_determiner:
        # After "the", the phrase names an object even if the lexicon has never heard of it.
        looks = [word for word in words[:-1] if word in _LOOKS]
        name = names.canonical(" ".join(word for word in words[:-1] if word not in _LOOKS) + " " + "".join(words[-1:]))
        if name and len(name.split()) <= 3 and (name in names.KNOWN or name not in _LOOKS):
            return [(name, " ".join(looks))]
    nouns, end = [], len(words)
    while end:
        start = next((i for i in range(end) if names.canonical(" ".join(words[i:end])) in names.KNOWN), None)
        if start is None:
            end -= 1
            continue
        name, end = names.canonical(" ".join(words[start:end])), start
        while end and words[end - 1] in _LOOKS:
            end -= 1
        nouns.append((name, " ".join(words[end:start])))
    return nouns[::-1]

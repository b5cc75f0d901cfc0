"""What one version of `lexicon.yaml` says about names, and the common objects that detectors look for."""

import functools
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from groundmill.names.grammar import Grammar, singular_candidates, without_marks
from groundmill.settings.yaml_files import read_yaml
from groundmill.util.hashing import digest


def words_of(text: str) -> list[str]:
    return re.findall(r"[^\W_]+(?:['-][^\W_]+)*", unicodedata.normalize("NFKC", text).lower())


class Lexicon:
    def __init__(self, content: dict[str, Any]) -> None:
        self.content = content
        self.grammar = Grammar(content)
        self.spoken = self.grammar.spoken
        self.synonyms = {word: words[0] for words in content["synonyms"] for word in words}
        self._group_mates: dict[str, set[str]] = defaultdict(set)
        self._kinds: dict[str, set[str]] = defaultdict(set)
        for kind, groups in content["kinds"].items():
            for group in groups:
                for name in group:
                    self._group_mates[name].update(group)
                    self._kinds[name].add(kind)
        self._broad = {name: set(kinds) for name, kinds in content["broad"].items()}
        self.things = frozenset(self._kinds)
        self.vague = frozenset(content["vague"]) | frozenset(self._broad)
        self.known = self.things.union(self.vague, content["background"], content["robot"], content["hand"])
        # A release compares the same few names millions of times.
        for method in ("canonical", "head", "interchangeable", "confusable"):
            setattr(self, method, functools.lru_cache(maxsize=1 << 18)(getattr(self, method)))

    def canonical(self, name: str) -> str:
        words = words_of(name)
        if len(words) > 1 and words[0] in ("a", "an", "the"):
            words = words[1:]
        for start in range(len(words)):
            for last in singular_candidates(words[-1]):
                tail = " ".join([*words[start:-1], last])
                if tail in self.known or tail in self.synonyms:
                    return " ".join([*words[:start], tail]) if start else self.synonyms.get(tail, tail)
        return " ".join(words)

    def head(self, name: str) -> str | None:
        return self._known_ending(without_marks(name)) or self._known_ending(self.spoken(name))

    def _known_ending(self, name: str) -> str | None:
        words = self.canonical(name).split()
        tails = (self.synonyms.get(tail, tail) for tail in (" ".join(words[start:]) for start in range(len(words))))
        return next((tail for tail in tails if tail in self.known), None)

    def interchangeable(self, a: str, b: str) -> bool:
        head_a, head_b = self.head(a) or a, self.head(b) or b
        same_last_word = words_of(self.spoken(a))[-1:] == words_of(self.spoken(b))[-1:]
        if head_a == head_b or same_last_word or head_b in self._group_mates.get(head_a, ()):
            return True
        pairs = ((head_a, head_b), (head_b, head_a))
        return any(self._broad.get(broad, set()) & self._kinds.get(narrow, set()) for broad, narrow in pairs)

    def confusable(self, a: str, b: str) -> bool:
        kinds_a, kinds_b = (self._kinds.get(self.head(name) or name, set()) for name in (a, b))
        return self.interchangeable(a, b) or bool(kinds_a & kinds_b) or bool(set(words_of(a)) & set(words_of(b)))


_EDIBLE_GROUPS = ("fruit", "vegetable", "food")


@dataclass(frozen=True)
class CommonObjects:
    name_of: dict[str, str]  # by phrase; every name is a phrase too
    broader: dict[str, str]  # by name
    edible: frozenset[str]  # phrases
    parts: frozenset[str]  # names

    @functools.cached_property
    def hash(self) -> str:
        return digest(self.name_of, sorted(self.edible))


@functools.cache
def common_objects() -> CommonObjects:
    content = read_yaml(Path(__file__).with_name("common_objects.yaml"))
    groups = content["broader"] | content["things"] | {key: content[key] for key in ("robot", "hand", "background")}
    entries = [(group, entry.split("|")) for group, listed in groups.items() for entry in listed]
    return CommonObjects(
        name_of={phrase: phrases[0] for _, phrases in entries for phrase in phrases},
        broader={phrases[0]: group for group, phrases in entries if group in content["broader"]},
        edible=frozenset(phrase for group, phrases in entries if group in _EDIBLE_GROUPS for phrase in phrases),
        parts=frozenset(content["parts"]),
    )

"""WordNet 3.0's physical nouns, from the extract that `wordnet_build.py` writes, and what labels mean by them."""

import functools
import lzma
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from groundmill.errors import BadInput
from groundmill.names.lexicon import Lexicon, words_of

LEADING, ATTESTED = "*", "+"


class Sense(NamedTuple):
    id: int
    realm: str  # person, animal, body, food, plant, artifact or other
    is_leading: bool  # the word is WordNet's first for this sense: "toilet" is, "can" is not
    is_attested: bool  # the word was met in this sense in WordNet's tagged texts


def key_of(name: str) -> str:
    """Spellings differ in their gaps: wineglass, wine glass, wine-glass."""
    return re.sub(r"[\W_]+", "", name.lower())


class WordNet:
    def __init__(self, path: Path) -> None:
        _notice, senses, words = lzma.decompress(path.read_bytes()).decode("ascii").split("\n\n")
        # A run asks about a few hundred words, so lines are parsed on demand.
        self._senses = senses.split("\n")
        cells = words.replace("\n", "\t").split("\t")
        self._words = dict(zip(cells[::2], cells[1::2], strict=True))

    def senses(self, name: str) -> list[Sense]:
        """The commonest first."""
        entries = self._words.get(key_of(name), "").split()
        found = ((int(entry.rstrip(LEADING + ATTESTED)), entry) for entry in entries)
        return [Sense(id, self._senses[id].split("\t")[0], LEADING in entry, ATTESTED in entry) for id, entry in found]

    def lineage(self, sense_id: int) -> frozenset[int]:
        """The sense, and all that it is a kind of."""
        return frozenset({sense_id}).union(*map(self.lineage, self._links(sense_id, column=1)))

    def parts(self, sense_id: int) -> set[int]:
        """Inherited ones too: a taxi has a wheel because a wheeled vehicle has."""
        return {part for each in self.lineage(sense_id) for part in self._links(each, column=2)}

    def _links(self, sense_id: int, column: int) -> list[int]:
        return [int(each) for each in self._senses[sense_id].split("\t")[column].split()]


@functools.cache
def load(file_name: str) -> WordNet:
    # The name may come from a release's manifest, so it only chooses among the shipped files.
    shipped = {path.name: path for path in Path(__file__).parent.glob("wordnet-*.xz")}
    if file_name not in shipped:
        raise BadInput(f"The release needs the word list {file_name!r}, which this groundmill lacks. Upgrade it.")
    return WordNet(shipped[file_name])


ANIMATE_REALMS = frozenset({"person", "animal", "body"})


@dataclass(frozen=True)
class Meaning:
    nouns: tuple[str, ...]  # the name and its endings, where known, longest first: paper cup, cup
    realm: str | None
    everyday: frozenset[int]  # WordNet senses
    everyday_lineage: frozenset[int]
    possible: frozenset[int]
    possible_lineage: frozenset[int]


class Meanings:
    def __init__(self, lexicon: Lexicon) -> None:
        content = lexicon.content
        self._lexicon, self._wordnet = lexicon, load(content["wordnet"])
        self._realms = {name: realm for realm, names in content["realms"].items() for name in names}
        self._kind_of: dict[str, list[str]] = defaultdict(list)
        for broad, names in content["includes"].items():
            for name in names:
                self._kind_of[name].append(broad)
        called_alike = [*(group for groups in content["kinds"].values() for group in groups), *content["called_alike"]]
        self._called_alike, self._look_alike = _mates(called_alike), _mates([*called_alike, *content["look_alike"]])
        self._comes_with: dict[str, list[str]] = content["comes_with"]
        self._listed = {*self._look_alike, *self._comes_with, *self._kind_of, *content["includes"]}
        self._vague = set(content["vague"])
        for method in ("of", "_listed_nouns", "_listed_kinds", "_companions", "may_be_called", "related"):
            setattr(self, method, functools.lru_cache(maxsize=1 << 18)(getattr(self, method)))

    def is_known(self, label: str) -> bool:
        nouns = self.of(label).nouns
        return bool(nouns) and nouns[0] not in self._vague

    def is_animate(self, label: str) -> bool:
        return self.of(label).realm in ANIMATE_REALMS

    def may_be_called(self, label: str, name: str) -> bool:
        a, b = self.of(label), self.of(name)
        if a.everyday & b.everyday_lineage or b.everyday & a.everyday_lineage:
            return True
        if self._lexicon.interchangeable(label, name) and not (self._is_idiom(label, b) or self._is_idiom(name, a)):
            return True
        return any(
            self._listed_kinds(x) & self._called_alike.get(noun, {noun})
            for x, y in ((label, name), (name, label))
            for noun in self._listed_nouns(y)
        )

    def related(self, a: str, b: str) -> bool:
        if self._lexicon.interchangeable(a, b) or self.may_be_called(a, b):
            return True
        return self._suggests(a, b) or self._suggests(b, a)

    def of(self, label: str) -> Meaning:
        words = words_of(self._lexicon.spoken(label).replace("-", " "))
        spellings = [self._spellings(words[start:]) for start in range(max(len(words) - 4, 0), len(words))]
        nouns = tuple(found[0] for found in spellings if found)
        every = [sense for found in spellings for name in found for sense in self._wordnet.senses(name)]
        noun = nouns[0] if nouns else ""
        bracketed = self._as_bracketed(label, every)
        senses = bracketed or next(filter(None, map(self._everyday, nouns)), [])
        realm = senses[0].realm if senses else None
        broader = [sense for broad in self._kind_of.get(noun, ()) for sense in self._everyday(broad)]
        # WordNet lacks "stop sign". It is a sign, but not every sign is one.
        is_only_a_kind = noun in self._listed and not bracketed and not self._everyday(noun)
        return Meaning(
            nouns=nouns,
            realm=realm if bracketed else self._realms.get(noun, realm),
            everyday=frozenset(() if is_only_a_kind else (sense.id for sense in senses)),
            everyday_lineage=self._lineage([*senses, *broader]),
            possible=frozenset(sense.id for sense in every),
            possible_lineage=self._lineage([*every, *broader]),
        )

    def _spellings(self, words: list[str]) -> list[str]:
        """The known ways to write these words: the lexicon's usual one first, then the singular."""
        names = [" ".join([*words[:-1], last]) for last in self._lexicon.grammar.singulars(words[-1])]
        usual = [self._lexicon.synonyms[name] for name in names if name in self._lexicon.synonyms]
        listed = [name for name in (*usual, *names) if name in self._listed or name in self._lexicon.known]
        return [*listed, *filter(self._wordnet.senses, names)]

    def _everyday(self, noun: str) -> list[Sense]:
        """The senses in the noun's usual realm, without slang: a toilet is a "can" only in WordNet."""
        senses = self._wordnet.senses(noun)
        if broader := self._lexicon.content["senses"].get(noun):
            return self._kinds_of(self._wordnet.senses(broader), senses)
        realm = self._realms.get(noun) or _usual_realm(senses)
        in_realm = [sense for sense in senses if sense.realm == realm]
        is_grouped = noun in self._look_alike
        return in_realm[:1] + [sense for sense in in_realm[1:] if sense.is_leading and not is_grouped]

    def _as_bracketed(self, label: str, senses: list[Sense]) -> list[Sense]:
        """The senses that are a kind of what the bracket says: `bat_(animal)`, but not `blinder_(for_horses)`."""
        hints = [word for bracket in re.findall(r"\(([^()]*)\)", label) for word in words_of(bracket)[-1:]]
        return self._kinds_of([sense for hint in hints for sense in self._everyday(hint)], senses)

    def _kinds_of(self, broader: list[Sense], senses: list[Sense]) -> list[Sense]:
        return [sense for sense in senses if any(each.id in self._wordnet.lineage(sense.id) for each in broader)]

    def _lineage(self, senses: Iterable[Sense]) -> frozenset[int]:
        return frozenset().union(*(self._wordnet.lineage(sense.id) for sense in senses))

    def _is_idiom(self, label: str, other: Meaning) -> bool:
        """Whether the label only sounds like the other: a hot dog is food, and a dog an animal."""
        meaning = self.of(label)
        is_food_and_animal = (meaning.realm, other.realm) == ("food", "animal")
        return is_food_and_animal and len(meaning.nouns) > 1 and meaning.nouns[-1] in other.nouns

    def _listed_nouns(self, label: str) -> set[str]:
        """The longest of the label's nouns that the lexicon's groups hold."""
        meaning = self.of(label)
        nouns = [noun for noun in meaning.nouns if noun in self._listed]
        return {noun for noun in nouns[:1] if noun == meaning.nouns[0] or self.of(noun).realm == meaning.realm}

    @functools.cached_property
    def _listed_by_sense(self) -> dict[int, set[str]]:
        found = defaultdict(set)
        for noun in self._listed:
            for sense in self._everyday(noun):
                found[sense.id].add(noun)
        return found

    def _listed_kinds(self, label: str) -> set[str]:
        """With those that it is a kind of: a taxi joins the groups of "car"."""
        meaning, own = self.of(label), self._listed_nouns(label)
        # A listed noun's groups are its own: "bike" is in those of both bicycle and motorcycle.
        senses = (
            meaning.everyday_lineage - meaning.everyday if own & set(meaning.nouns[:1]) else meaning.everyday_lineage
        )
        return own.union(*(self._listed_by_sense.get(sense, ()) for sense in senses))

    def _companions(self, label: str) -> tuple[set[int], set[str]]:
        """What is in view with it, as senses and as nouns. A car has a car door, and so a door."""
        listed = {noun for kind in self._listed_kinds(label) for noun in self._comes_with.get(kind, ())}
        parts = {part for sense in self.of(label).everyday for part in self._wordnet.parts(sense)}
        senses = set().union(*map(self._wordnet.lineage, parts), *(self.of(noun).everyday_lineage for noun in listed))
        return senses, listed

    def _suggests(self, seen: str, name: str) -> bool:
        a, b = self.of(seen), self.of(name)
        companion_senses, companion_nouns = self._companions(seen)
        look_alikes = set().union(*(self._look_alike.get(kind, ()) for kind in self._listed_kinds(seen)))
        # An oven door belongs to an oven, and a milk carton holds milk.
        mentioned = {key_of(self._lexicon.canonical(word)) for word in words_of(f"{seen} {self._lexicon.spoken(seen)}")}
        return bool(
            a.possible_lineage & b.possible
            or look_alikes & self._listed_kinds(name)
            or companion_senses & b.everyday
            or companion_nouns.intersection(b.nouns)
            or mentioned.intersection(map(key_of, b.nouns))
        )


def _mates(groups: Iterable[list[str]]) -> dict[str, set[str]]:
    mates = defaultdict(set)
    for group in groups:
        for name in group:
            mates[name].update(group)
    return dict(mates)


def _usual_realm(senses: list[Sense]) -> str | None:
    """WordNet's order, except that a toaster is seldom a person, and a banana seldom the tree."""
    realms = [sense.realm for sense in senses if sense.realm != "person" or sense.is_attested]
    first = next((realm for realm in realms if realm != "other"), senses[0].realm if senses else None)
    return "food" if first == "plant" and "food" in realms else first

"""How a label is said: its words, article and plural."""

import functools
import re
from typing import Any
from unittest.mock import patch


@functools.cache
def _inflect() -> Any:
    # Its run-time type checks would parse its whole source again for each method, which takes three seconds.
    with patch("typeguard.typechecked", lambda method: method):
        import inflect

    return inflect.engine()


@functools.lru_cache(maxsize=65536)
def plural(name: str) -> str:
    *qualifiers, noun = name.split()
    return " ".join([*qualifiers, _inflect().plural_noun(noun)])


@functools.lru_cache(maxsize=65536)
def with_article(name: str) -> str:
    return _inflect().a(name)


def without_marks(label: str) -> str:
    """Without a dataset's numbering, brackets and underscores: `005_soup_can`, `orange_(fruit)`."""
    return " ".join(re.sub(r"^\d+_|\(.*?\)|_", " ", label).split()) or label


def singular_candidates(word: str) -> list[str]:
    """The word itself, then whatever it could be the plural of. The lexicon decides which is real."""
    endings = (("s", ""), ("es", ""), ("ies", "y"), ("ves", "f"), ("ves", "fe"))
    return [word, *(word.removesuffix(ending) + stem for ending, stem in endings if word.endswith(ending))]


class Grammar:
    """The rules, with the exceptions that one version of the lexicon lists. The first versions had no `grammar`."""

    def __init__(self, content: dict[str, Any]) -> None:
        tables = content.get("grammar", {})
        self.has_tables = bool(tables)
        self._spoken: dict[str, str] = tables.get("spoken", {})
        self._plurals: dict[str, str] = tables.get("plurals", {})
        self._singulars = {many: one for one, many in self._plurals.items() if many != one}
        self._pairs = {*content["pairs"], *tables.get("pairs", ())}
        self._mass = {*content["mass"], *tables.get("mass", ())}
        self._countable = {*tables.get("countable", ()), *self._plurals}
        for method in ("spoken", "is_plural", "is_countable", "plural", "with_article"):
            setattr(self, method, functools.lru_cache(maxsize=65536)(getattr(self, method)))

    def spoken(self, label: str) -> str:
        plain = without_marks(label)
        with_bracket = " ".join(re.sub(r"^\d+_|_", " ", label).split())
        return self._spoken.get(with_bracket.lower()) or self._spoken.get(plain.lower(), plain)

    def singulars(self, word: str) -> list[str]:
        if word in self._singulars:
            return [self._singulars[word], word]
        return singular_candidates(word) if self.is_plural(word) else [word]

    def is_plural(self, label: str) -> bool:
        noun = self._noun(label)
        if noun in self._countable or noun in self._mass:
            return False
        return noun in self._pairs or noun in self._singulars or bool(re.search(r"[^su']s$", noun))

    def is_countable(self, label: str) -> bool:
        noun = self._noun(label)
        return not self.is_plural(label) and (noun in self._countable or noun not in self._mass)

    def plural(self, label: str) -> str:
        before, noun, after = self._split(label)
        # Markup, numbers and other scripts are left as their author wrote them.
        if not self.is_countable(label) or not re.fullmatch(r"[A-Za-zÀ-ÿ]+", noun):
            return self.spoken(label)
        many = self._plurals.get(noun.lower()) or plural(noun.lower())
        # Keep the label's capitals: TVs, iPods.
        same = next((i for i, (x, y) in enumerate(zip(noun.lower(), many, strict=False)) if x != y), len(noun))
        return before + noun[:same] + many[same:] + after

    def with_article(self, label: str) -> str:
        name = self.spoken(label)
        if self._noun(label) in self._pairs:
            return f"a pair of {name}"
        if not self.is_countable(label):
            return name
        first_word = re.search(r"[^\W_]+", name)
        return f"{with_article(first_word[0]).split()[0] if first_word else 'a'} {name}"

    def _split(self, label: str) -> tuple[str, str, str]:
        """Around the word that takes the plural: `chest` in `old chest of drawers`."""
        phrase, *rest = re.split(r"(?i)( (?:of|on|in|with|for) )", self.spoken(label), maxsplit=1)
        start = max(phrase.rfind(" "), phrase.rfind("-")) + 1
        return phrase[:start], phrase[start:], "".join(rest)

    def _noun(self, label: str) -> str:
        """That word, or with the one before it where the lexicon lists the two: `ice cream`, `live chicken`."""
        before, noun, _ = self._split(label)
        compound = " ".join([*before.split()[-1:], noun]).lower()
        is_listed = compound in self._mass or compound in self._countable or compound in self._pairs
        return compound if is_listed else noun.lower()

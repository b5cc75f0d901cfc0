"""WordNet 3.0's physical nouns, from the extract that `wordnet_build.py` writes."""

import functools
import lzma
import re
from pathlib import Path
from typing import NamedTuple

from groundmill.errors import BadInput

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

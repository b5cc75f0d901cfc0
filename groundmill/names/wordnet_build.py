"""Rebuilds the WordNet extract: `python -m groundmill.names.wordnet_build /usr/share/wordnet OUT.xz`.

The text has three blocks, with a blank line between them: WordNet's notice; a line for each sense (realm, hypernyms,
parts), which others refer to by its position; and a line for each word (its senses, the commonest first).
"""

import functools
import lzma
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from groundmill.names.wordnet import ATTESTED, LEADING, key_of

# A sense's realm is the first of these that it is a kind of. Each root is a word and its sense number.
REALMS = {
    "person": [("person", 1)],
    "animal": [("animal", 1)],
    "body": [("body_part", 1), ("body_covering", 1), ("body", 1)],
    "food": [("food", 1), ("food", 2)],
    "plant": [("plant", 2), ("plant_part", 1), ("fungus", 1)],
    "artifact": [("artifact", 1)],
    "other": [("physical_entity", 1)],
}
LEFT_OUT = [("physical_process", 1), ("location", 1)]


class Synset(NamedTuple):
    first_word: str
    hypernyms: list[str]
    parts: list[str]


def extract(folder: Path) -> str:
    synsets = {row[0]: _synset(row) for row in _rows(folder / "data.noun")}
    index = {row[0]: row[-int(row[2]) :] for row in _rows(folder / "index.noun")}
    attested = {(row[0].split("%")[0], int(row[1])) for row in _rows(folder / "cntlist.rev") if "%1" in row[0]}

    # Named people and places have no hypernyms, only classes that they are instances of, and so drop out.
    @functools.cache
    def lineage(offset: str) -> frozenset[str]:
        return frozenset({offset}).union(*map(lineage, synsets[offset].hypernyms))

    def is_under(offset: str, roots: list[tuple[str, int]]) -> bool:
        return any(index[word][number - 1] in lineage(offset) for word, number in roots)

    kept = [offset for offset in synsets if is_under(offset, REALMS["other"]) and not is_under(offset, LEFT_OUT)]
    position = {offset: str(number) for number, offset in enumerate(kept)}
    senses = []
    for offset in kept:
        realm = next(realm for realm, roots in REALMS.items() if is_under(offset, roots))
        links = (" ".join(position[each] for each in linked if each in position) for linked in synsets[offset][1:])
        senses.append("\t".join([realm, *links]))

    words: dict[str, dict[str, str]] = defaultdict(dict)
    for word, offsets in index.items():
        for number, offset in enumerate(offsets, 1):
            if offset in position and len(word) > 1 and not word.isdigit():
                marks = LEADING * (synsets[offset].first_word == word) + ATTESTED * ((word, number) in attested)
                words[key_of(word)].setdefault(offset, position[offset] + marks)
    word_lines = [f"{key}\t{' '.join(words[key].values())}" for key in sorted(words)]
    notice = Path(__file__).with_name("wordnet-LICENSE.txt").read_text(encoding="ascii")
    return "\n\n".join("\n".join(filter(None, block)) for block in (notice.splitlines(), senses, word_lines))


def _rows(path: Path) -> list[list[str]]:
    lines = path.read_text(encoding="ascii").splitlines()
    return [line.split("|")[0].split() for line in lines if not line.startswith(" ")]


def _synset(row: list[str]) -> Synset:
    pointers = row[5 + 2 * int(row[3], 16) :]
    links = list(zip(pointers[::4], pointers[1::4], strict=True))
    return Synset(row[4].lower(), *([offset for kind, offset in links if kind == wanted] for wanted in ("@", "%p")))


if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    target.write_bytes(lzma.compress(extract(source).encode("ascii")))

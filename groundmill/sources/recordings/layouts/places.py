"""The two notations of a layout: patterns that find episodes, and places that say where something is."""

import functools
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

from groundmill.settings.layout import PLACEHOLDER
from groundmill.sources.files.images import IMAGE_SUFFIXES
from groundmill.sources.files.video import VIDEO_SUFFIXES
from groundmill.sources.recordings.layouts.containers import KINDS

ANY_FOLDERS = "**/"

_SUFFIXES = "|".join(map(re.escape, (*KINDS, *VIDEO_SUFFIXES, *IMAGE_SUFFIXES)))
_PLACE = re.compile(
    rf"(?:(?P<file>[^:]*?(?:{_SUFFIXES})|[^:]*/(?=$)|(?=:))(?::|(?=\[)|$))?"
    r"(?P<key>.*?)"
    r"(?:\[(?:(?P<first>\d+)(?::(?P<stop>\d+))?|(?P<column>[^=\[\]]+)=(?P<value>[^\[\]]*))\])?",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class Place:
    """`KEY`, `FILE`, `FOLDER/` or `FILE:KEY`, and then perhaps `[3]`, `[0:3]` or `[COLUMN=VALUE]`."""

    file: str  # blank for the episode's own
    key: str
    values: slice | None = None  # of each row
    where: tuple[str, str] | None = None  # the rows in which this column has this value

    @classmethod
    def parse(cls, text: str, names: Mapping[str, str]) -> "Place":
        """Fills in `names` last, so that a colon or a bracket in a file's name means nothing."""

        def filled(part: str | None) -> str:
            return re.sub(r"\*\*/|\{\w+\}", lambda found: names.get(found[0].strip("{}"), ""), part or "")

        parts = _PLACE.fullmatch(text)
        assert parts, "the key matches anything"
        values = slice(int(parts["first"]), int(parts["stop"] or int(parts["first"]) + 1)) if parts["first"] else None
        where = (parts["column"].strip(), filled(parts["value"]).strip()) if parts["column"] else None
        # A blank folder is the dataset's own, and must not be taken for the episode's file.
        return cls(filled(parts["file"]) or ("./" if parts["file"] else ""), filled(parts["key"]), values, where)

    @property
    def is_video(self) -> bool:
        return self.file.lower().endswith(VIDEO_SUFFIXES)

    @property
    def is_image_files(self) -> bool:
        return self.file.lower().endswith(("/", *IMAGE_SUFFIXES))


def match(pattern: str, path: str) -> dict[str, str] | None:
    """What each `{name}`, and `**/`, stands for in `path`."""
    found = _compiled(pattern).fullmatch(unicodedata.normalize("NFC", path))
    if found is None:
        return None
    # Names are taken from the path as it is spelt, where they can be, since they go on to name other files.
    names = (_compiled(pattern).fullmatch(path) or found).groupdict()
    return {ANY_FOLDERS if name == "_" else name.removeprefix("_"): value for name, value in names.items()}


@functools.lru_cache(maxsize=256)
def _compiled(pattern: str) -> re.Pattern[str]:
    parts, seen = [], set()
    for part in re.split(r"(\*\*/|\*|\{\w+\}|(?:\.[A-Za-z]\w*)+$)", unicodedata.normalize("NFC", pattern)):
        if part == ANY_FOLDERS or PLACEHOLDER.fullmatch(part):
            name, text = ("_", "(?:[^/]+/)*") if part == ANY_FOLDERS else (f"_{part[1:-1]}", "[^/]+")
            parts.append(f"(?P={name})" if name in seen else f"(?P<{name}>{text})")
            seen.add(name)
        else:
            parts.append("[^/]*" if part == "*" else f"(?i:{re.escape(part)})" if part[:1] == "." else re.escape(part))
    return re.compile("".join(parts))

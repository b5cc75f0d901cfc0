"""The shipped list of common objects, which open detectors look for in every image."""

import functools
from dataclasses import dataclass
from pathlib import Path

from groundmill.settings.yaml_files import read_yaml
from groundmill.util.hashing import digest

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

"""The licences that datasets state, as SPDX ids where they can be recognised."""

import re
from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML, YAMLError

from groundmill.sources.files.base import DatasetFiles

_HEAD_BYTES = 2**16
_CREATIVE_COMMONS_URL = r"creativecommons\.org/(?:licenses/(by(?:-nc)?(?:-sa|-nd)?)|publicdomain/zero)/(\d\.\d)(/\w+)?"
_CREATIVE_COMMONS_TITLE = r"attribution(-noncommercial)?(-sharealike|-noderivatives)? 4\.0 international"
_CLAUSE_IDS = {"-noncommercial": "-NC", "-sharealike": "-SA", "-noderivatives": "-ND"}
# The hub writes SPDX ids in lower case.
_SPELLINGS = {each.lower(): each for each in ("MIT", "Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "Unlicense")}
# A permissive text with such a rider is another licence.
_RIDERS = r"non-?commercial|commons clause|(research|academic|educational) (purposes|use)|advertising materials"


def licence_at(url: str) -> str | None:
    """The SPDX id of a Creative Commons address."""
    found = re.search(_CREATIVE_COMMONS_URL, url.lower())
    if not found:
        return None
    clauses, version, rest = found.groups()
    port = f"-{rest[1:]}" if rest and rest[1:] not in ("legalcode", "deed") else ""  # a country's own version
    return f"{f'CC-{clauses}' if clauses else 'CC0'}-{version}{port}".upper()


def stated_licence(files: DatasetFiles) -> str | None:
    """From the README's front matter, else from a licence file at the top, else from the hub repository's card.

    Several are joined by AND.
    """
    at_top = files.glob("*")
    for readme in (path for path in at_top if path.lower() == "readme.md"):
        if stated := _front_matter_licence(_start(files, readme)):
            return stated
    paths = [path for path in at_top if re.fullmatch(r"(licen[cs]e|copying)([-_.].*)?", path.lower())]
    in_files = " AND ".join(dict.fromkeys(_recognised(_start(files, path)) or f"see {path}" for path in paths))
    return in_files or _card_licence(files.repository_card)


def _start(files: DatasetFiles, path: str) -> str:
    with files.open(path) as file:
        # A licence text with one Latin-1 copyright sign is still recognised. In a name, the byte stays visible.
        return file.read(_HEAD_BYTES).decode("utf-8-sig", errors="backslashreplace")


def _front_matter_licence(readme: str) -> str | None:
    # Only these keys are parsed: a card's front matter can be long, and is often not valid YAML elsewhere.
    front = re.split(r"^---\s*$", readme.lstrip(), maxsplit=2, flags=re.MULTILINE)
    entries = re.findall(r"^license(?:_name)?:.*(?:\n[ \t-].*)*", front[1], re.MULTILINE) if front[1:] else []
    try:
        card = {} if front[0] else YAML(typ="base", pure=True).load("\n".join(entries)) or {}
    except (YAMLError, RecursionError):
        return None
    return _card_licence(card) if isinstance(card, dict) else None


def _card_licence(card: Mapping[str, Any]) -> str | None:
    stated = card.get("license")
    listed = stated if isinstance(stated, list) else [stated]
    names = [card.get("license_name", each) if each == "other" else each for each in listed]
    known = [_spelled(name) for name in names if isinstance(name, str) and name not in ("", "null", "unknown")]
    return None if known == ["other"] else " AND ".join(known) or None


def _spelled(name: str) -> str:
    is_capitals = re.fullmatch(r"(cc0|cc-[a-z-]+|[al]?gpl)-\d\.\d", name)
    return name.upper() if is_capitals else _SPELLINGS.get(name.lower(), name)


def _recognised(text: str) -> str | None:
    words = " ".join(text.lower().split())
    found = []
    if title := re.search(_CREATIVE_COMMONS_TITLE, words[:300]):
        found.append(f"CC-BY{''.join(_CLAUSE_IDS[clause] for clause in title.groups() if clause)}-4.0")
    if "cc0 1.0 universal" in words[:300]:
        found.append("CC0-1.0")
    if not found and re.search(_RIDERS, words):
        return None
    if re.search(r"apache license,? version 2\.0", words):
        found.append("Apache-2.0")
    if "permission is hereby granted, free of charge" in words and "sublicense, and/or sell copies" in words:
        found.append("MIT")
    if "redistribution and use in source and binary forms" in words:
        found.append("BSD-3-Clause" if "endorse or promote" in words else "BSD-2-Clause")
    return found[0] if len(found) == 1 else None

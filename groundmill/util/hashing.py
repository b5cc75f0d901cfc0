"""Content hashes: stage keys, ids and checksums."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

_as_json = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def digest(*parts: object) -> str:
    """A 96-bit hash of JSON-like values. Ids in stored lakes depend on it, so it must never change."""
    return hashlib.sha256(_as_json(parts).encode()).hexdigest()[:24]


def uniform(*parts: object) -> float:
    """A number from 0 up to 1 that looks random, and depends on `parts` alone."""
    return int(digest(*parts)[:13], 16) / 16**13


def short_hash(text: str) -> int:
    """To group by, where millions of texts would take too much room. It is never stored."""
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), signed=True)


def sha256_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def sha256_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def frame_id_of(dataset: str, episode: str, camera: str, frame_index: int, image: bytes) -> str:
    return digest(dataset, episode, camera, frame_index, sha256_bytes(image))


def answer_id_of(frame_ids: Sequence[str], query: str) -> str:
    """The same under any recipe, seed and wording."""
    return sha256_bytes(" ".join([*frame_ids, query]).encode())[:24]


ANSWER_ID_SQL = "left(sha256(array_to_string(frame_ids, ' ') || ' ' || query), 24)"

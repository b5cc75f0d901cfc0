"""Whether a frame or an episode is a benchmark's."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow.parquet as pq

from groundmill.imaging.frame_encoding import shared_image
from groundmill.imaging.perceptual_hashes import HASH_BYTES, HashIndex, as_array
from groundmill.lake.arrow import from_table, to_table
from groundmill.records.labels import Frame
from groundmill.release.exclusion.ids import name_id
from groundmill.release.exclusion.well_known import WELL_KNOWN
from groundmill.release.exclusion.window_hashes import PAIR_BYTES, WindowIndex
from groundmill.release.manifest import CheckedBenchmark
from groundmill.util.hashing import digest, sha256_bytes

BENCHMARKS_FILE = "benchmarks-00000.parquet"


@dataclass(frozen=True, slots=True)
class BenchmarkHashes:
    """What a release stores of a benchmark. Nothing in it depends on where the benchmark lies."""

    name: str
    known_as: tuple[str, ...]  # the well-known benchmarks that it supplied images of
    pictures: int
    unreadable: int
    perceptual_hashes: bytes  # joined; of every orientation
    sha256s: tuple[str, ...]  # of its images' files
    ids: tuple[str, ...]  # distinctive file names, and checksums that its rows give
    fingerprints: tuple[str, ...]  # of its episodes
    window_hashes: bytes = b""  # joined pairs


class Benchmarks:
    def __init__(
        self, hashed: Sequence[BenchmarkHashes] = (), episodes: Mapping[tuple[str, str], str] | None = None
    ) -> None:
        """`episodes` gives a benchmark's name by location and episode. Locations are this machine's, and not stored."""
        self._hashed = sorted(hashed, key=lambda each: each.name)
        self._episodes = episodes or {}
        self._by_id = {key: each.name for each in self._hashed[::-1] for key in (*each.ids, *each.sha256s)}
        self._by_fingerprint = {key: each.name for each in self._hashed[::-1] for key in each.fingerprints}
        self._ends = np.cumsum([len(each.perceptual_hashes) // HASH_BYTES for each in self._hashed])
        joined = b"".join(each.perceptual_hashes for each in self._hashed)
        self._index = HashIndex(as_array(joined)) if joined else None
        self._window_ends = np.cumsum([len(each.window_hashes) // PAIR_BYTES for each in self._hashed])
        joined = b"".join(each.window_hashes for each in self._hashed)
        self._windows = WindowIndex(joined) if joined else None

    def match_frame(self, frame: Frame, phash: bytes) -> str | None:
        """The name of a benchmark that holds this image."""
        if not self._hashed:
            return None
        # Later frames' files are numbered, sometimes with twelve digits as COCO's are.
        own_id = name_id(frame.source_path) if frame.frame_index == 0 else None
        if name := self._by_id.get(own_id or "") or self._by_id.get(sha256_bytes(frame.image) if frame.image else ""):
            return name
        if self._index and (row := self._index.nearest(phash)) is not None:
            return self._hashed[np.searchsorted(self._ends, row, side="right")].name
        if self._windows and frame.image and (row := self._windows.match(shared_image(frame.image))) is not None:
            return self._hashed[np.searchsorted(self._window_ends, row, side="right")].name
        return None

    def match_episode(self, location: str, episode: str, fingerprint: str | None) -> str | None:
        """`location` is the source's, as the lake's plan has it."""
        return self._episodes.get((location, episode)) or self._by_fingerprint.get(fingerprint or "")

    def without(self, others: "Benchmarks") -> "Benchmarks":
        """Those whose hashes `others` lack, whatever they are called."""
        known = {replace(each, name="", known_as=()) for each in others._hashed}
        return Benchmarks([each for each in self._hashed if replace(each, name="", known_as=()) not in known])

    def digest(self) -> str:
        fields = (field for each in self._hashed for field in astuple(each))
        return digest([sha256_bytes(each) if isinstance(each, bytes) else each for each in fields])

    def checked(self) -> list[CheckedBenchmark]:
        return [
            CheckedBenchmark(name=each.name, pictures=each.pictures, ids=len({*each.ids, *each.sha256s}))
            for each in self._hashed
        ]

    def not_checked(self) -> list[str]:
        return [name for name in WELL_KNOWN if not any(name in each.known_as for each in self._hashed)]

    def write(self, folder: Path) -> None:
        if self._hashed:
            table = to_table(self._hashed, BenchmarkHashes)
            pq.write_table(table, folder / BENCHMARKS_FILE, compression="zstd", write_statistics=False)

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / BENCHMARKS_FILE
        return cls(from_table(pq.read_table(path, partitioning=None), BenchmarkHashes) if path.is_file() else ())

"""Whether a frame or an episode is a benchmark's, and which well-known benchmark that is."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow.parquet as pq

from groundmill.imaging.frame_encoding import shared_image
from groundmill.imaging.perceptual_hashes import HASH_BYTES, HashIndex, as_array
from groundmill.lake.arrow import from_table, to_table
from groundmill.records.labels import Frame, Scene
from groundmill.release.exclusion.ids import name_id
from groundmill.release.exclusion.window_hashes import PAIR_BYTES, WindowIndex
from groundmill.release.manifest import CheckedBenchmark
from groundmill.util.hashing import digest, sha256_bytes

BENCHMARKS_FILE = "benchmarks-00000.parquet"


@dataclass(frozen=True, slots=True)
class BenchmarkHashes:
    """What a release stores of a benchmark. Nothing in it depends on where the benchmark is."""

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

    def match_scenes(self, scenes: Sequence[Scene]) -> str | None:
        """The first benchmark that holds a frame of theirs, whether or not a sample shows that frame."""
        frames = (pair for scene in scenes for pair in zip(scene.frames, scene.phashes, strict=True))
        return next(filter(None, (self.match_frame(*pair) for pair in frames)), None)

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


# The benchmarks that a release is expected to have been checked against.
# Each with a file that only it has, as a pattern from its top folder.
WELL_KNOWN = {
    "Where2Place": r"point_questions\.jsonl",
    "PixMo-Count": None,  # its files are named like any other on the hub
    "RoboSpatial": r"(data/)?compatibility-\d+-of-\d+\.parquet",
    "RefSpatial": r"(location|placement)/question\.json|(data/)?placement-\d+-of-\d+\.parquet",
    "PointArena": r"selected_images(\.zip|/.*)",
    "RoboAfford": r"annotations_(norm|abs)xy\.json",
    "ShareRobot": r"(affordance|trajectory)/test\.json",
}
_OTHER_NAMES = {"PointArena": ["pointbench"]}
_SAYS_NOTHING = re.compile(r"(selected_)?images?|data|test|val(idation)?|snapshots|[\da-f]{40}|.*\.[a-z]+")


def recognise(name: str, location: str, paths: Sequence[str], with_images: Collection[str]) -> tuple[str, ...]:
    """Those that supplied images. `paths` are the benchmark's files, of which `with_images` gave some."""
    if not with_images:
        return ()
    # Folders further up say whose project this is, and not what the data is.
    own_folder = next((part for part in location.lower().split("/")[::-1] if not _SAYS_NOTHING.fullmatch(part)), "")
    tops = {path.partition("/")[0] for path in with_images}
    said = [_plain(each) for each in (name, own_folder, *tops)]
    return tuple(
        known
        for known, marker in WELL_KNOWN.items()
        if any(spelling in each for each in said for spelling in (_plain(known), *_OTHER_NAMES.get(known, ())))
        or (marker and any(each.startswith(top) for top in _folders_with(marker, paths) for each in with_images))
    )


def _plain(text: str) -> str:
    return re.sub(r"[^a-z\d]", "", text.lower())


def _folders_with(marker: str, paths: Sequence[str]) -> set[str]:
    pattern = re.compile(rf"(|.*?/)(?:{marker})", re.IGNORECASE)
    return {found[1] for path in paths if (found := pattern.fullmatch(path))}

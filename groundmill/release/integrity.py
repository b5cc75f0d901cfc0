"""Refusing to use a release whose files are not the published ones."""

from pathlib import Path

from groundmill.errors import GroundmillError
from groundmill.release.manifest import Manifest, read_manifest
from groundmill.util.hashing import sha256_file


def data_files(folder: Path, pattern: str = "*.parquet") -> list[Path]:
    """Not hidden ones, which nothing reads: macOS leaves a `._NAME` beside each file that it copies."""
    return sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))


def read_intact_manifest(folder: Path, pattern: str = "*.parquet") -> Manifest:
    """Having checked the data files that match `pattern`."""
    manifest = read_manifest(folder)
    if manifest.content_version() != manifest.version:
        raise GroundmillError(f"The release at {folder} is damaged: its manifest has changed since it was published.")
    found = {path.name for path in data_files(folder, pattern)}
    for name in sorted(found | {name for name in manifest.checksums if Path(name).match(pattern)}):
        if name not in found:
            raise GroundmillError(f"The release at {folder} is damaged: {name} is missing.")
        if sha256_file(folder / name) != manifest.checksums.get(name):
            raise GroundmillError(f"The release at {folder} is damaged: {name} has no matching checksum.")
    return manifest

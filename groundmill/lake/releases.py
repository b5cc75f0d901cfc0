"""Where published releases lie: `releases/NAME/VERSION/`, with `releases/NAME/latest` naming the newest."""

import uuid
from pathlib import Path

from groundmill.errors import BadInput

MANIFEST_FILE = "manifest.json"
REPORT_FILE = "report.html"
CARD_FILE = "README.md"


def releases_folder(lake_folder: Path) -> Path:
    return lake_folder / "releases"


def latest_releases(lake_folder: Path) -> list[Path]:
    pointers = sorted(releases_folder(lake_folder).glob("*/latest"))
    folders = (pointer.parent / pointer.read_text().strip() for pointer in pointers)
    return [folder for folder in folders if (folder / MANIFEST_FILE).is_file()]


def find_release(lake_folder: Path, name: str) -> Path:
    """`name` is NAME for the latest version, or NAME@VERSION."""
    latest = {folder.parent.name: folder for folder in latest_releases(lake_folder)}
    name, _, version = name.partition("@")
    if name not in latest:
        raise BadInput(f"There is no release named {name!r}. Published: {', '.join(latest) or 'none'}.")
    versions = {folder.name: folder for folder in latest[name].parent.iterdir() if folder.is_dir()}
    if version and version not in versions:
        raise BadInput(f"Release {name!r} has no version {version!r}. It has: {', '.join(sorted(versions))}.")
    return versions[version] if version else latest[name]


def shard_paths(release_folder: Path, kind: str) -> list[Path]:
    return sorted(release_folder.glob(f"{kind}-{'[0-9]' * 5}.parquet"))


def mark_latest(release_folder: Path) -> None:
    draft = release_folder.with_name(f".latest-{uuid.uuid4().hex}")
    draft.write_text(release_folder.name + "\n")
    draft.replace(release_folder.with_name("latest"))

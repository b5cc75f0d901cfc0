"""Where published releases are stored: `releases/NAME/VERSION/`, with `releases/NAME/latest` naming the newest."""

import json
from pathlib import Path, PurePosixPath

from groundmill.errors import BadInput
from groundmill.lake.files import Storage

MANIFEST_FILE = "manifest.json"
REPORT_FILE = "report.html"
CARD_FILE = "README.md"


def releases_folder(lake_folder: Path) -> Path:
    return lake_folder / "releases"


def versions_of(storage: Storage, name: str) -> list[str]:
    """Those that are whole, as paths in the lake."""
    return [each for each in _folders_in(storage, f"releases/{name}") if storage.exists(f"{each}/{MANIFEST_FILE}")]


def published_at(storage: Storage, release: str) -> str:
    return json.loads(storage.read(f"{release}/{MANIFEST_FILE}"))["published_at"]


def _folders_in(storage: Storage, relative: str) -> list[str]:
    entries = storage.entries(relative).items()
    return sorted(path for path, each in entries if not each.is_file and not each.base_name.startswith("."))


def latest_releases(storage: Storage) -> dict[str, str]:
    """By name, as paths in the lake."""
    pointed = (each for each in _folders_in(storage, "releases") if storage.exists(f"{each}/latest"))
    folders = (f"{each}/{storage.read(f'{each}/latest').decode().strip()}" for each in pointed)
    return {PurePosixPath(each).parent.name: each for each in folders if storage.exists(f"{each}/{MANIFEST_FILE}")}


def find_release(storage: Storage, name: str) -> Path:
    """A local folder. `name` is NAME for the latest version, or NAME@VERSION."""
    latest = latest_releases(storage)
    name, _, version = name.partition("@")
    if name not in latest:
        raise BadInput(f"There is no release named {name!r}. Published: {', '.join(latest) or 'none'}.")
    entries = storage.entries(f"releases/{name}").items()
    versions = {each.base_name: path for path, each in entries if not each.is_file}
    if version and version not in versions:
        raise BadInput(f"Release {name!r} has no version {version!r}. It has: {', '.join(sorted(versions))}.")
    return storage.download(versions[version] if version else latest[name])


def _shard_pattern(kind: str) -> str:
    return f"{kind}-{'[0-9]' * 5}.parquet"


def shard_paths(release_folder: Path, kind: str) -> list[Path]:
    return sorted(release_folder.glob(_shard_pattern(kind)))


def stored_shards(storage: Storage, release: str, kind: str) -> list[str]:
    """For `storage.filesystem`, which reads them in place."""
    return sorted(each.path for path, each in storage.files(release).items() if Path(path).match(_shard_pattern(kind)))


def publish(storage: Storage, release_folder: Path) -> None:
    storage.upload_folder(release_folder, last=MANIFEST_FILE)
    storage.write(f"releases/{release_folder.parent.name}/latest", f"{release_folder.name}\n".encode())

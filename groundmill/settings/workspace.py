"""A workspace: a folder with `groundmill.yaml` and, by default, `lake/`."""

import os
import re
import secrets
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

from filelock import FileLock

from groundmill.errors import BadInput
from groundmill.settings.profiles import profile_for_this_machine
from groundmill.settings.schema import Calibration, DatasetSettings, Profile, Settings
from groundmill.settings.yaml_files import read_yaml, validate, write_yaml
from groundmill.util.hashing import digest

SETTINGS_FILE = "groundmill.yaml"
Section = Literal["datasets", "benchmarks"]


def workspace_folder(folder: str | Path | None = None) -> Path:
    return Path(folder or os.environ.get("GROUNDMILL_WORKSPACE") or ".").expanduser().resolve()


def absolute(path: Path) -> Path:
    """A file keeps its own name: in a hub cache it is a link to a blob with no extension and no neighbours."""
    return path.parent.resolve() / path.name if path.is_file() else path.resolve()


@dataclass(frozen=True)
class Workspace:
    folder: Path
    settings: Settings

    @classmethod
    def open(cls, folder: str | Path | None = None, profile: Profile | None = None) -> Self:
        path = workspace_folder(folder) / SETTINGS_FILE
        if not path.is_file():
            raise BadInput(
                f"There is no {SETTINGS_FILE} in {path.parent}. "
                "Run `groundmill add PATH` there, or set GROUNDMILL_WORKSPACE to a workspace."
            )
        settings = validate(Settings, read_yaml(path) | ({"profile": profile} if profile else {}), path)
        if "://" in settings.lake and not re.match(r"s3://\w", settings.lake):
            raise BadInput(f"{path}: lake must be a folder or s3://BUCKET/PREFIX, not {settings.lake!r}.")
        return cls(path.parent, settings)

    @classmethod
    def open_or_default(cls, folder: str | Path | None = None, profile: Profile | None = None) -> Self:
        """For a command that needs no dataset listed."""
        if (workspace_folder(folder) / SETTINGS_FILE).is_file():
            return cls.open(folder, profile)
        return cls(workspace_folder(folder), Settings(profile=profile or profile_for_this_machine()))

    def with_settings(self, **changes: object) -> Self:
        return replace(self, settings=self.settings.model_copy(update=changes))

    def resolve(self, location: str) -> str:
        """Makes a path from the settings absolute, whichever folder the command runs in. URLs stay as they are."""
        return location if "://" in location else str(absolute(self.folder / Path(location).expanduser()))

    def resolve_model(self, name: str) -> str:
        """An absolute path where `name` is or looks like a path; otherwise it is a hub id."""
        is_folder = name.startswith((".", "/", "~")) or (self.folder / name).exists()
        return self.resolve(name) if is_folder else name

    def resolve_program(self, name: str) -> str:
        """Links are not followed, since a virtual environment's Python is one to a Python outside it."""
        return str(self.folder / Path(name).expanduser()) if "/" in name else name

    @property
    def lake_url(self) -> str | None:
        return self.settings.lake.rstrip("/") if "://" in self.settings.lake else None

    @property
    def lake_folder(self) -> Path:
        """The lake itself or, for one on S3, where its releases and models are built and copied to."""
        if self.lake_url:
            return self.folder / "lake-copies" / digest(self.lake_url)[:8]
        return Path(self.resolve(self.settings.lake))

    @property
    def datasets(self) -> list[DatasetSettings]:
        return self.listed("datasets")

    @property
    def benchmarks(self) -> list[DatasetSettings]:
        return self.listed("benchmarks")

    def listed(self, section: Section) -> list[DatasetSettings]:
        return [each.model_copy(update={"path": self.resolve(each.path)}) for each in getattr(self.settings, section)]


def add_dataset(folder: Path, dataset: DatasetSettings, section: Section = "datasets") -> None:
    """Lists a dataset, keeping the file's comments. Adding it again updates the options given."""
    path = folder / SETTINGS_FILE
    listed = Workspace.open(folder).listed(section) if path.exists() else []
    content: Any = read_yaml(path, keep_comments=True) if path.exists() else {"profile": profile_for_this_machine()}
    content[section] = content.get(section) or []
    entry = dataset.model_dump(mode="json", exclude_defaults=True)
    for index, other in enumerate(listed):
        if (other.name, other.path) == (dataset.name, dataset.path):
            content[section][index].update({key: value for key, value in entry.items() if key != "path"})
            break
        if other.name == dataset.name:
            raise BadInput(f"{other.path} is already listed as {dataset.name!r}: choose another name with --name.")
        if other.path == dataset.path:
            raise BadInput(f"{dataset.path} is already listed, as {other.name!r}.")
    else:
        content[section].append(entry)
    folder.mkdir(parents=True, exist_ok=True)
    write_yaml(path, content)


def save_calibration(folder: Path, calibration: Calibration) -> None:
    """It takes the place of a threshold that was set by hand."""
    content = read_yaml(folder / SETTINGS_FILE, keep_comments=True)
    content["decide"] = content.get("decide") or {}
    content["decide"].pop("min_confidence", None)
    content["decide"]["calibration"] = calibration.model_dump(mode="json")
    write_yaml(folder / SETTINGS_FILE, content)


PRIVATE_FOLDER = ".groundmill"


def private_folder(workspace_folder: Path) -> Path:
    """Git ignores it, so that a clone is another workspace and holds no secret."""
    (folder := workspace_folder / PRIVATE_FOLDER).mkdir(exist_ok=True)
    if not (ignore := folder / ".gitignore").exists():
        ignore.write_text("*\n")
    return folder


def lasting_token(workspace_folder: Path, name: str, mode: int) -> str:
    """Random, and the same from then on, even for two processes that ask at once."""
    path = private_folder(workspace_folder) / name
    with FileLock(path.with_suffix(".lock")):
        if not (path.exists() and path.stat().st_size):
            path.touch(mode)
            path.write_text(secrets.token_hex(16))
        return path.read_text()

"""Declaring options, and those that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from groundmill.errors import BadInput
from groundmill.settings.schema import DatasetSettings, Profile
from groundmill.settings.workspace import Section, Workspace
from groundmill.settings.yaml_files import validate


def argument(metavar: str, help_text: str) -> Any:
    return typer.Argument(metavar=metavar, help=help_text)


def option(metavar: str, help_text: str = "", **limits: Any) -> Any:
    return typer.Option(metavar=metavar, help=help_text, **limits)


def flag(name: str, help_text: str) -> Any:
    return typer.Option(name, help=help_text)


JsonFlag = Annotated[bool, flag("--json", "Print one JSON value and nothing else.")]
ProfileOption = Annotated[Profile | None, typer.Option(help="The model profile, in place of the workspace's own.")]
GpusOption = Annotated[int | None, option("N", "Train on at most N GPUs.", min=0)]

PathArgument = Annotated[str, argument("PATH", "A folder, a file, an s3://, gs:// or hf:// URL, or OWNER/NAME.")]
MaxEpisodesOption = Annotated[int | None, option("N", "Only the first N episodes that are present.", min=1)]
GripperOption = Annotated[
    list[str] | None, option("COLUMN[:INDEX,...]", "A gripper's signal, in place of the guess. Repeat it for each arm.")
]
HighMeansOption = Annotated[
    Literal["open", "closed"] | None, typer.Option(help="What a high gripper value means, in place of the guess.")
]
FormatOption = Annotated[
    str | None, typer.Option("--format", help="The dataset's format, in place of the detected one.")
]
PresetOption = Annotated[str | None, typer.Option(help="The dataset's family, in place of the detected one.")]
IgnoreLabelsFlag = Annotated[bool, flag("--ignore-labels", "Have the annotators label a labelled set.")]


def dataset_from(
    path: str, grippers: list[str] | None = None, high_means: str | None = None, **options: object
) -> DatasetSettings:
    from groundmill.sources.files.locations import locate, without_revision

    location = locate(path)
    last_part = Path(without_revision(location))
    # `instances.json` and `1.0.0` say less than the folder that holds them.
    is_generic = re.fullmatch(r"\d+(\.\d+)+", last_part.name) or last_part.stem in ("instances", "refs", "data")
    given = {
        "name": last_part.parent.name if is_generic else last_part.stem if last_part.is_file() else last_part.name,
        "path": location,
        "grippers": [_parse_gripper(text) for text in grippers] if grippers else None,
        "high_means_open": None if high_means is None else high_means == "open",
    }
    return validate(DatasetSettings, given | {key: value for key, value in options.items() if value}, "the options")


def as_listed(dataset: DatasetSettings, section: Section = "datasets") -> DatasetSettings:
    """With the settings that the workspace already has for its path, if any. The command's own options win."""
    listed = Workspace.open_or_default().listed(section)
    given = {key: value for key, value in dataset if value is not None and key != "name"}
    return next((each for each in listed if each.path == dataset.path), dataset).model_copy(update=given)


def _parse_gripper(text: str) -> dict[str, Any]:
    if not (match := re.fullmatch(r"([^:]+)(?::(\d+(?:,\d+)*))?", text.replace(", ", ","))):
        raise BadInput(f"--gripper {text!r} is not COLUMN or COLUMN:INDEX,..., such as action:6.")
    return {"column": match[1], "indices": [int(index) for index in (match[2] or "0").split(",")]}

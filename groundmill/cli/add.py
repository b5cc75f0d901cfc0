"""`add`, and the options that describe a dataset."""

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from groundmill.errors import BadInput

if TYPE_CHECKING:
    from groundmill.settings.schema import DatasetSettings
    from groundmill.settings.workspace import Section
    from groundmill.sources import Source


class HighMeans(StrEnum):
    open = "open"
    closed = "closed"


PathArgument = Annotated[
    str, typer.Argument(metavar="PATH", help="A folder, a file, an s3:// or gs:// URL, or OWNER/NAME on the hub.")
]
MaxEpisodesOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Only the first N episodes that are present.")
]
GripperOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN[:INDEX,...]", help="A gripper's signal, in place of the guess. Repeat it for each arm."
    ),
]
HighMeansOption = Annotated[
    HighMeans | None, typer.Option(help="What a high gripper value means, in place of the guess.")
]


FormatOption = Annotated[
    str | None, typer.Option("--format", help="The dataset's format, in place of the detected one.")
]
PresetOption = Annotated[str | None, typer.Option(help="The dataset's family, in place of the detected one.")]
IgnoreLabelsFlag = Annotated[bool, typer.Option("--ignore-labels", help="Have the annotators label a labelled set.")]

_SETTING_OF_GUESS = {
    "finger_position": "wrist_to_fingers_m",
    "polarity": "high_means_open",
    "frame_rate": "fps",
    "colour_order": "bgr_cameras",
    "depth_unit": "depth_unit_m",
}


def dataset_from_options(
    path: str, grippers: list[str] | None, high_means: HighMeans | None, **options: object
) -> "DatasetSettings":
    from groundmill.settings.schema import DatasetSettings
    from groundmill.settings.yaml_files import validate
    from groundmill.sources.files.locations import locate

    location = locate(path)
    last_part = Path(location)
    # `instances.json` and `1.0.0` say less than the folder that holds them.
    is_generic = re.fullmatch(r"\d+(\.\d+)+", last_part.name) or last_part.stem in ("instances", "refs", "data")
    given = {
        "name": last_part.parent.name if is_generic else last_part.stem if last_part.is_file() else last_part.name,
        "path": location,
        "grippers": [_parse_gripper(text) for text in grippers] if grippers else None,
        "high_means_open": None if high_means is None else high_means == HighMeans.open,
    }
    return validate(DatasetSettings, given | {key: value for key, value in options.items() if value}, "the options")


def as_listed(dataset: "DatasetSettings", section: "Section" = "datasets") -> "DatasetSettings":
    """With the settings that the workspace already has for its path, if any. The command's own options win."""
    from groundmill.settings.workspace import SETTINGS_FILE, Workspace, workspace_folder

    listed = Workspace.open().listed(section) if (workspace_folder() / SETTINGS_FILE).is_file() else []
    given = {key: value for key, value in dataset if value is not None and key != "name"}
    return next((each for each in listed if each.path == dataset.path), dataset).model_copy(update=given)


def _parse_gripper(text: str) -> dict[str, Any]:
    if not (match := re.fullmatch(r"([^:]+)(?::(\d+(?:,\d+)*))?", text.replace(", ", ","))):
        raise BadInput(f"--gripper {text!r} is not COLUMN or COLUMN:INDEX,..., such as action:6.")
    return {"column": match[1], "indices": [int(index) for index in (match[2] or "0").split(",")]}


def describe(source: "Source") -> list[str]:
    """How the dataset was understood, in a few lines."""
    from groundmill.sources.recordings.source import RecordingSource

    lines = list(source.reader.notes)
    if not isinstance(source, RecordingSource):
        return lines
    if preset := source.preset:
        lines.append(
            f"Preset {preset.name}" + ("." if preset.met_real_data else ", which has not been tested on real data.")
        )
    lines += [
        f"Gripper {each.arm!r}: {each.column}:{','.join(map(str, each.indices))}, {'relative, ' * each.relative}"
        f"high means {'open' if each.high_means_open else 'closed'} ({each.basis})"
        for each in source.grippers
    ]
    lines += [] if source.grippers else ["No gripper signal was found, so there are no grasp keyframes."]
    if settings := dict.fromkeys(_SETTING_OF_GUESS[guess.about] for guess in source.guesses):
        lines.append(
            f"Guessed: {', '.join(settings)}. Until you set them, a question that rests on one is asked only where "
            "the images confirm it."
        )
    return lines


def add(
    path: PathArgument,
    name: Annotated[str | None, typer.Option(help="Its name in the lake. By default, the folder's.")] = None,
    max_episodes: MaxEpisodesOption = None,
    ignore_labels: IgnoreLabelsFlag = False,
    complete: Annotated[
        bool, typer.Option("--complete", help="Its COCO file labels every instance of each category that it uses.")
    ] = False,
    exclude: Annotated[
        bool, typer.Option("--exclude", help="List it as a benchmark: no release may hold any of its images.")
    ] = False,
    licence: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Its licence, in place of the one that its files state.")
    ] = None,
    format_name: FormatOption = None,
    preset: PresetOption = None,
    gripper: GripperOption = None,
    high_means: HighMeansOption = None,
) -> None:
    """List a dataset or a benchmark in groundmill.yaml, creating the file if need be."""
    from groundmill.settings.workspace import Workspace, add_dataset, workspace_folder
    from groundmill.sources import as_found, open_source, why_no_images
    from groundmill.util.progress import log

    options = {"max_episodes": max_episodes, "ignore_labels": ignore_labels, "format": format_name, "preset": preset}
    dataset = dataset_from_options(path, gripper, high_means, name=name, licence=licence, complete=complete, **options)
    listed = as_listed(dataset, "benchmarks" if exclude else "datasets")
    dataset = dataset.model_copy(update={"name": name or listed.name})
    if exclude:
        _add_benchmark(dataset, listed)
        return
    source = open_source(listed)
    episodes = source.episodes()
    if problem := why_no_images(source):
        log(f"Warning: nothing in it can be annotated as it stands: {problem}")
    dataset = as_found(dataset, source)
    add_dataset(workspace_folder(), dataset)
    profile = Workspace.open().settings.profile
    print(f"Added {dataset.name} ({source.format}, {len(episodes):,} episodes listed). Profile: {profile}.")
    for line in describe(source):
        print(line)
    print(f"Licence: {dataset.licence}." if dataset.licence else "No licence is stated for the whole: see --licence.")
    if getattr(source.reader, "drafted_settings", None):
        print("Its layout was worked out from the files and saved in groundmill.yaml. Check it there.")


def _add_benchmark(given: "DatasetSettings", listed: "DatasetSettings") -> None:
    from groundmill.release.exclusion import Benchmarks, hash_benchmark
    from groundmill.settings.workspace import Workspace, add_dataset, workspace_folder
    from groundmill.util.progress import log

    if given.max_episodes:
        log("--max-episodes does not limit a benchmark: all its images are hashed. To exclude some, set `episodes`.")
    hashed = hash_benchmark(listed.model_copy(update={"name": given.name}))
    add_dataset(workspace_folder(), given.model_copy(update={"max_episodes": None}), "benchmarks")
    (checked,) = Benchmarks([hashed.hashes]).checked()
    print(f"Added benchmark {given.name}: {checked.pictures:,} images hashed, {checked.ids:,} ids and checksums.")
    if hashed.masks_and_blanks:
        print(f"Left out as masks, depth maps or blank: {hashed.masks_and_blanks:,}.")
    if hashed.hashes.unreadable:
        print(f"Unreadable images or files: {hashed.hashes.unreadable:,}.")
    if hashed.hashes.known_as:
        print(f"Recognised as {', '.join(hashed.hashes.known_as)}.")
    for dataset in (each for each in Workspace.open().datasets if each.path == given.path):
        print(f"It is also the dataset {dataset.name}. The benchmark wins: what it covers enters no release.")

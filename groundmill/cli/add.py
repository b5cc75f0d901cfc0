"""`add`."""

from typing import TYPE_CHECKING, Annotated

import typer

from groundmill.cli import options
from groundmill.cli.options import flag, option
from groundmill.settings.schema import DatasetSettings
from groundmill.settings.workspace import Workspace, add_dataset, workspace_folder
from groundmill.util.progress import log

if TYPE_CHECKING:
    from groundmill.sources import Source


_SETTING_OF_GUESS = {
    "finger_position": "wrist_to_fingers_m",
    "polarity": "high_means_open",
    "frame_rate": "fps",
    "colour_order": "bgr_cameras",
    "depth_unit": "depth_unit_m",
}


def describe(source: "Source") -> list[str]:
    """How the dataset was understood, in a few lines."""
    from groundmill.inspection.gripper_survey import reading_of
    from groundmill.sources.recordings.source import RecordingSource

    lines = list(source.reader.notes)
    if not isinstance(source, RecordingSource):
        return lines
    if preset := source.preset:
        caveat = "" if preset.met_real_data else ", which has not been tested on real data"
        lines.append(f"Preset {preset.name}{caveat}.")
    lines += [f"Gripper {each.arm!r}: {reading_of(each)} ({each.basis})" for each in source.grippers]
    lines += [] if source.grippers else ["No gripper signal was found, so there are no grasp keyframes."]
    if settings := dict.fromkeys(_SETTING_OF_GUESS[guess.about] for guess in source.guesses):
        lines.append(
            f"Guessed: {', '.join(settings)}. Until you set them, a question that rests on one is asked only where "
            "the images confirm it."
        )
    return lines


def add(
    path: options.PathArgument,
    name: Annotated[str | None, typer.Option(help="Its name in the lake. By default, the folder's.")] = None,
    max_episodes: options.MaxEpisodesOption = None,
    ignore_labels: options.IgnoreLabelsFlag = False,
    complete: Annotated[
        bool, flag("--complete", "Its labels cover every instance of each category that they use.")
    ] = False,
    exclude: Annotated[
        bool, flag("--exclude", "List it as a benchmark: no release may hold any of its images.")
    ] = False,
    licence: Annotated[str | None, option("TEXT", "Its licence, in place of the one that its files state.")] = None,
    format_name: options.FormatOption = None,
    preset: options.PresetOption = None,
    gripper: options.GripperOption = None,
    high_means: options.HighMeansOption = None,
) -> None:
    """List a dataset or a benchmark in groundmill.yaml, creating the file if need be."""
    from groundmill.inspection.polarity_check import check_polarity
    from groundmill.sources import as_found, open_source, why_no_images
    from groundmill.sources.recordings.source import RecordingSource

    given = {"max_episodes": max_episodes, "ignore_labels": ignore_labels, "format": format_name, "preset": preset}
    dataset = options.dataset_from(path, gripper, high_means, name=name, licence=licence, complete=complete, **given)
    listed = options.as_listed(dataset, "benchmarks" if exclude else "datasets")
    dataset = dataset.model_copy(update={"name": name or listed.name})
    if exclude:
        _add_benchmark(dataset, listed)
        return
    source = open_source(listed)
    episodes = source.episodes()
    if problem := why_no_images(source):
        log(f"Warning: nothing in it can be annotated as it stands: {problem}")
    dataset = as_found(dataset, source)
    if isinstance(source, RecordingSource) and (check := check_polarity(source)).high_means_open is not None:
        dataset, source = (
            dataset.model_copy(update={"high_means_open": check.high_means_open}),
            check.applied_to(source),
        )
    add_dataset(workspace_folder(), dataset)
    profile = Workspace.open().settings.profile
    print(f"Added {dataset.name} ({source.format}, {len(episodes):,} episodes listed). Profile: {profile}.")
    for line in describe(source):
        print(line)
    print(f"Licence: {dataset.licence}." if dataset.licence else "No licence is stated for the whole: see --licence.")
    if getattr(source.reader, "drafted_settings", None):
        print("Its layout was worked out from the files and saved in groundmill.yaml. Check it there.")


def _add_benchmark(given: DatasetSettings, listed: DatasetSettings) -> None:
    from groundmill.release.exclusion.loading import hash_benchmark
    from groundmill.release.exclusion.matching import Benchmarks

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

"""`inspect`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from groundmill.cli import options
from groundmill.cli.add import describe
from groundmill.cli.output import print_json, print_rows, print_yaml
from groundmill.errors import BadInput, GroundmillError, Unreadable
from groundmill.settings.schema import KeyframeSettings
from groundmill.settings.workspace import Workspace
from groundmill.util.progress import progress_bar

if TYPE_CHECKING:
    from groundmill.cli.camera_survey import CameraSurvey
    from groundmill.inspection.gripper_survey import GripperSurvey
    from groundmill.sources import Source
    from groundmill.sources.base import Assumption
    from groundmill.sources.labelled.source import LabelledSource
    from groundmill.sources.recordings.source import RecordingSource

MAX_PRINTED_EPISODES = 30
MAX_PRINTED_PROBLEMS = 3
MAX_PRINTED_NAMES = 6


def inspect(
    path: options.PathArgument,
    page: Annotated[
        Path | None, options.argument("[PAGE]", "Where --report writes: an .html file or a folder.")
    ] = None,
    report: Annotated[
        bool, options.flag("--report", "Write a page with each camera at each grasp and release, and every guess.")
    ] = False,
    max_episodes: options.MaxEpisodesOption = None,
    ignore_labels: options.IgnoreLabelsFlag = False,
    format_name: options.FormatOption = None,
    preset: options.PresetOption = None,
    gripper: options.GripperOption = None,
    high_means: options.HighMeansOption = None,
    as_json: options.JsonFlag = False,
) -> None:
    """Show what a dataset holds and which keyframes would be taken. Runs no model."""
    from groundmill.cli.camera_survey import CameraSurvey
    from groundmill.inspection.gripper_survey import GripperSurvey
    from groundmill.inspection.polarity_check import check_polarity
    from groundmill.sources import open_source
    from groundmill.sources.labelled.source import LabelledSource
    from groundmill.sources.selection import first_few_if_remote

    given = {"max_episodes": max_episodes, "ignore_labels": ignore_labels, "format": format_name, "preset": preset}
    if page and not report:
        raise BadInput(f"`inspect` takes one dataset. To write its page to {page}, add --report.")
    workspace = Workspace.open_or_default()
    # Inside a workspace, show what `annotate` would really do, and elsewhere what it would do after `add`.
    dataset = options.as_listed(options.dataset_from(path, gripper, high_means, **given))
    page = _page_path(page or workspace.folder / "reports", dataset.name) if report else None
    source, keyframes, grippers = open_source(dataset), workspace.settings.keyframes, None
    if not isinstance(source, LabelledSource):
        check = check_polarity(source, even_if_stated=report)
        source = source if any(each.path == dataset.path for each in workspace.datasets) else check.applied_to(source)
        grippers = GripperSurvey(source, check)
    episodes, unreadable, listed = [], [], source.episodes()
    listed = listed if as_json else first_few_if_remote(source.reader, listed)
    cameras = CameraSurvey(keyframes)
    with progress_bar("inspect", len(listed), "episode") as bar:
        for episode in listed:
            try:
                if isinstance(source, LabelledSource):
                    episodes.append(_describe_labelled(source, episode))
                elif grippers:
                    episodes.append(_describe_recording(source, episode, keyframes, cameras, grippers))
            except Unreadable as error:
                unreadable.append({"episode": episode, "reason": str(error)})
            bar.update()
    draft = dict(getattr(source.reader, "drafted_settings", {}))
    assumptions = source.reader.assumptions if isinstance(source, LabelledSource) else source.assumptions()
    assumptions = [*assumptions, *cameras.assumptions()]
    warnings = [*grippers.doubts(), *grippers.disagreements()] if grippers else []
    if page:
        from groundmill.inspection.page import write_inspection

        shown = [*grippers.readings(), *assumptions] if grippers else assumptions
        write_inspection(page, source, shown, warnings, episodes, unreadable, grippers.odd_episodes if grippers else ())
    assumptions += [*grippers.found_later(), *warnings] if grippers else []
    if as_json:
        found = getattr(source, "preset", None)
        first_grippers = [
            {k: v for k, v in asdict(each).items() if k not in ("min_travel", "is_guessed")}
            for each in getattr(source, "grippers", ())
        ]
        understood = {
            "preset": found and found.name,
            "grippers": first_grippers,
            "guesses": [asdict(each) for each in source.guesses],
            "assumptions": [asdict(each) for each in assumptions],
            "notes": source.reader.notes,
            "draft": draft or None,
            "report": page and str(page),
        }
        print_json({"format": source.format, **understood, "episodes": episodes, "unreadable": unreadable})
    else:
        _print_summary(source, assumptions, episodes, unreadable)
        if draft:
            print("The layout below was worked out from the files. `add` saves it, and you can then correct it:\n")
            print_yaml(draft)
        if page:
            print(f"Report: {page}")
    if not episodes:
        cause = unreadable[0]["reason"] if unreadable else "it lists none"
        raise GroundmillError(f"No episode of {source.location} could be read ({cause}).")


def _page_path(given: Path, dataset: str) -> Path:
    """Only an .html file is ever replaced."""
    if given.suffix.lower() in (".html", ".htm"):
        return given.absolute()
    if given.is_file():
        raise BadInput(f"{given} is a file, and not a page: give an .html file or a folder.")
    return given.absolute() / f"inspect-{dataset.replace('/', '-')}.html"


def _describe_recording(
    source: "RecordingSource",
    episode: str,
    settings: KeyframeSettings,
    cameras: "CameraSurvey",
    grippers: "GripperSurvey",
) -> dict[str, Any]:
    from groundmill.annotators.keyframes.from_actions import keyframes_of

    recording = source.read(episode)
    return {
        "episode": episode,
        "length": recording.length,
        "fps": recording.fps,
        "instruction": recording.instruction,
        "cameras": recording.cameras,
        "missing_cameras": recording.missing_cameras,
        **cameras.describe(source, episode, recording),
        **grippers.describe(episode, recording),
        "poses": list(recording.poses),
        "notes": recording.notes,
        "keyframes": [asdict(each) for each in keyframes_of(source, episode, recording, settings)],
    }


def _describe_labelled(source: "LabelledSource", episode: str) -> dict[str, Any]:
    length, example = source.length(episode), source.reader.read(episode)
    images = example.pictures
    return {
        "episode": episode,
        "length": length,
        "instruction": "",
        "cameras": list(dict.fromkeys(each.camera for each in images)),
        "keyframes": [{"frame_index": index, "reason": "start"} for index in sorted({p.frame_index for p in images})],
        "labels": dict(Counter(label.name or "(unnamed)" for each in images for label in each.labels).most_common()),
        "expressions": sum(len(each.expressions) for each in images),
        "contacts": sum(len(each.contacts) for each in images),
        "conversations": len(example.conversations),
        "depth": any(each.geometry.depth_m is not None for each in images),
    }


def _row(episode: dict[str, Any]) -> dict[str, object]:
    if "labels" in episode:
        names = [f"{name} {count}" for name, count in episode["labels"].items()]
        shown = ", ".join(names[:MAX_PRINTED_NAMES]) + (", ..." if len(names) > MAX_PRINTED_NAMES else "")
        extras = [f"{episode[key]} {key}" for key in ("expressions", "contacts", "conversations") if episode[key]]
        also = ", ".join(extras + ["depth"] * episode["depth"])
        return {"episode": episode["episode"], "labels": shown, "also": also}
    return {
        "episode": episode["episode"],
        "frames": episode["length"],
        "instruction": episode["instruction"] or "(none)",
        "keyframes": ", ".join(f"{each['reason']} {each['frame_index']}" for each in episode["keyframes"]),
    }


def _print_summary(
    source: "Source",
    assumptions: Sequence["Assumption"],
    episodes: list[dict[str, Any]],
    unreadable: list[dict[str, str]],
) -> None:
    print(f"{source.reader.settings.path}: {source.format}. Readable episodes: {len(episodes):,}.")
    present = Counter(camera for each in episodes for camera in each["cameras"])
    missing = Counter(camera for each in episodes for camera in each.get("missing_cameras", ()))
    moving = {camera for each in episodes for camera in each.get("moving_cameras", ())}
    for camera in dict.fromkeys([*present, *missing]):
        absent = f": missing in {missing[camera]:,} of {len(episodes):,}" if missing[camera] else ""
        print(f"Camera {camera}{' (moves)' * (camera in moving)}{absent}")
    for line in describe(source):
        print(line)
    for each in assumptions:
        override = f" To change that, set `{each.override}`." if each.override else ""
        print(f"{each.subject}: {each.reading} ({each.basis}).{override}")
    noted = [f"Episode {each['episode']}: {note}" for each in episodes for note in each.get("notes", ())]
    for line in noted[:MAX_PRINTED_EPISODES]:
        print(line)
    print_rows([_row(each) for each in episodes[:MAX_PRINTED_EPISODES]])
    if len(episodes) > MAX_PRINTED_EPISODES:
        print(f"... and {len(episodes) - MAX_PRINTED_EPISODES:,} more; --json has them all.")
    if unreadable:
        print(f"Episodes that cannot be read: {len(unreadable):,}, such as")
        print(*(f"  {each['episode']}: {each['reason']}" for each in unreadable[:MAX_PRINTED_PROBLEMS]), sep="\n")

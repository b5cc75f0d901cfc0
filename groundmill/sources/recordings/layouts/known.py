"""Recognising the layouts in `known.yaml`."""

import functools
import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import Field
from ruamel.yaml import YAML

from groundmill.errors import Unreadable
from groundmill.settings.base import StrictModel
from groundmill.settings.layout import Layout
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.recordings.layouts.colour_order import ALOHA_LENGTHS
from groundmill.sources.recordings.layouts.draft import FILES_SAMPLED, LayoutGuess, gaps
from groundmill.sources.recordings.layouts.episode_files import EpisodeFiles
from groundmill.sources.recordings.layouts.listing import episodes_in, matching_files, spread
from groundmill.sources.recordings.layouts.survey import Survey, grippers_in, image_arrays, keys_in, survey

MIN_BASE_SPEED = 0.05  # in metres or radians a second; a parked base reports a little noise


class KnownLayout(StrictModel):
    format: str
    family: str
    has: tuple[str, ...]  # the keys by which it is recognised
    layout: Layout  # places that a dataset lacks are dropped
    # Signals differ between datasets, so they are looked for among the keys that match these. Cameras may have any.
    keys: tuple[str, ...] = ("*",)
    gripper_columns: str = ""  # which way they count is for the family's preset to say
    gripper_indices: dict[int, list[int]] = Field(default_factory=dict)  # by width, where not each arm's last value
    settings: dict[str, Any] = Field(default_factory=dict)
    # Other families that write the same layout, each with keys that tell it, and patterns for their text.
    other_families: dict[str, dict[str, str]] = Field(default_factory=dict)
    swaps_jpeg_colours: bool = False  # whether its recorder hands RGB to OpenCV's JPEG encoder
    family_if_it_drives: tuple[str, str] | None = None  # the key of a base's speeds, and the family if it has any
    # For a file that states no instruction: a pattern of its name, whose group has the words with underscores.
    instruction_in_name: str = ""
    upside_down_unless: tuple[str, str] | None = None  # a key, and its text


@functools.cache
def _all_known() -> list[KnownLayout]:
    return [KnownLayout(**each) for each in YAML(typ="safe", pure=True).load(Path(__file__).with_name("known.yaml"))]


def known_layout(files: DatasetFiles, paths: Sequence[str]) -> LayoutGuess | None:
    for known in _all_known():
        with ExitStack() as stack:
            samples = []
            for file in spread(list(matching_files(files, paths, known.layout.episodes)), FILES_SAMPLED):
                with suppress(Unreadable):
                    episode = stack.enter_context(EpisodeFiles(files, episodes_in(files, file, known.layout)[0]))
                    if all(episode.node(episode.place(key), key) is not None for key in known.has):
                        samples.append(episode)
            if samples:
                return _fitted(known, samples)
    return None


def _fitted(known: KnownLayout, samples: Sequence[EpisodeFiles]) -> LayoutGuess:
    def is_there(place: str | None) -> bool:
        return bool(place) and any(_has(episode, place or "") for episode in samples)

    found, stated = Survey(), known.layout
    for episode in samples:
        with suppress(Unreadable):
            cameras = [key for key, is_camera in image_arrays(episode).items() if is_camera]
            keys = [k for k in keys_in(episode) if k in cameras or any(fnmatchcase(k, each) for each in known.keys)]
            found.add(survey(episode, keys))
    beside = {name: {"pictures": camera.pictures} for name, camera in stated.cameras.items()}
    present = {name: camera for name, camera in beside.items() if is_there(camera["pictures"])}
    found.cameras = found.cameras or present or beside  # with none at all, each episode says which file it misses
    notes = []
    if known.upside_down_unless and not _says(samples[0], *known.upside_down_unless):
        found.cameras = {name: camera | {"upside_down": True} for name, camera in found.cameras.items()}
        notes.append("Its images are stored upside down, and are flipped.")
    content = stated.model_dump(exclude_defaults=True, exclude={"cameras", "instruction", "poses"}) | found.layout()
    content["poses"] = {arm: pose for arm, pose in stated.poses.items() if is_there(pose.position)}
    content |= {"instruction": stated.instruction} if is_there(stated.instruction) else {}
    settings = _settings(known, found)
    if known.swaps_jpeg_colours and is_there(ALOHA_LENGTHS):
        settings["bgr_cameras"] = ["*"]
    layout = Layout.model_validate(content)
    family = _family(known, samples[0])
    if known.family_if_it_drives and any(_drives(episode, known.family_if_it_drives[0]) for episode in samples):
        family = known.family_if_it_drives[1]
    is_named = any(instruction_in_name(known.instruction_in_name, episode.entry.path) for episode in samples)
    notes += [gap for gap in gaps(layout) if not (is_named and gap.startswith("No instruction"))]
    return LayoutGuess(
        layout, settings, notes, known.format, family, known.swaps_jpeg_colours, known.instruction_in_name
    )


def instruction_in_name(pattern: str, path: str) -> str:
    found = pattern and re.fullmatch(pattern, PurePosixPath(path).stem)
    return found[1].replace("_", " ") if found else ""


def _drives(episode: EpisodeFiles, key: str) -> bool:
    with suppress(Unreadable):
        return bool((abs(episode.rows(key).numbers()) > MIN_BASE_SPEED).any())
    return False


def _family(known: KnownLayout, episode: EpisodeFiles) -> str:
    for family, signs in known.other_families.items():
        for key, pattern in signs.items():
            if _has(episode, key) and (pattern == "*" or fnmatchcase("".join(episode.rows(key).texts()), pattern)):
                return family
    return known.family


def _settings(known: KnownLayout, found: Survey) -> dict[str, Any]:
    tables = {name: table for name, table in found.values.items() if fnmatchcase(name, known.gripper_columns)}
    grippers = [
        gripper
        for name, table in tables.items()
        for gripper in grippers_in(name, table, known.gripper_indices.get(table.shape[1], ()))
    ]
    if "?" in known.gripper_columns:  # a column for each arm, named as its pose is
        grippers = [gripper | {"arm": gripper["column"].partition("_")[0]} for gripper in grippers]
    return known.settings | ({"grippers": grippers} if grippers else {})


def _has(episode: EpisodeFiles, text: str) -> bool:
    with suppress(Unreadable):
        place = episode.place(text)
        return bool(episode.existing(place)) if place.is_video else episode.node(place, place.key) is not None
    return False


def _says(episode: EpisodeFiles, key: str, text: str) -> bool:
    return _has(episode, key) and episode.rows(key).texts() == [text]

"""Recognising the layouts in `known.yaml`."""

import functools
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import Field
from ruamel.yaml import YAML

from groundmill.errors import Unreadable
from groundmill.settings.base import StrictModel
from groundmill.settings.layout import Layout
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.recordings.layouts.draft import FILES_SAMPLED, LayoutGuess, gaps
from groundmill.sources.recordings.layouts.episode_files import EpisodeFiles
from groundmill.sources.recordings.layouts.listing import episodes_in, matching_files, spread
from groundmill.sources.recordings.layouts.survey import Survey, grippers_in, keys_in, survey


class KnownLayout(StrictModel):
    format: str
    family: str
    has: tuple[str, ...]  # the keys by which it is recognised
    layout: Layout  # places that a dataset lacks are dropped
    # Cameras and signals differ between datasets, so they are looked for among the keys that match these.
    keys: tuple[str, ...] = ("*",)
    gripper_columns: str = ""  # which way they count is for the family's preset to say
    gripper_indices: dict[int, list[int]] = Field(default_factory=dict)  # by width, where not each arm's last value
    settings: dict[str, Any] = Field(default_factory=dict)
    # Other families that write the same layout, each with keys that tell it, and patterns for their text.
    other_families: dict[str, dict[str, str]] = Field(default_factory=dict)
    bgr_if_it_has: str | None = None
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
            keys = [key for key in keys_in(episode) if any(fnmatchcase(key, pattern) for pattern in known.keys)]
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
    if is_there(known.bgr_if_it_has):
        settings["bgr_cameras"] = ["*"]
        notes += ["Its recorder swaps red and blue in JPEGs, so they are swapped back. `bgr_cameras: []` stops that."]
    layout = Layout.model_validate(content)
    return LayoutGuess(layout, settings, [*notes, *gaps(layout)], known.format, _family(known, samples[0]))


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

"""Drafting a layout for files that nobody has described."""

import itertools
import json
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from groundmill.errors import BadText, Unreadable, as_unreadable
from groundmill.settings.layout import Layout
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.images import IMAGE_SUFFIXES
from groundmill.sources.files.video import VIDEO_SUFFIXES
from groundmill.sources.recordings.image_roles import words
from groundmill.sources.recordings.layouts.colour_order import opencv_cameras
from groundmill.sources.recordings.layouts.containers import KINDS, ROOT, kind_of, suffix_of
from groundmill.sources.recordings.layouts.containers.tree import Tree
from groundmill.sources.recordings.layouts.episode_files import EpisodeFiles
from groundmill.sources.recordings.layouts.listing import Entry, episodes_in, matching_files, spread
from groundmill.sources.recordings.layouts.neighbours import Arrangement, arrangements, shared_rows, tidied
from groundmill.sources.recordings.layouts.places import Place, match
from groundmill.sources.recordings.layouts.survey import ROBOT_WORDS, Survey, keys_in, survey
from groundmill.sources.recordings.layouts.timeline import DEFAULT_FPS
from groundmill.util.text_files import NotUtf8, stream_lines

FILES_SAMPLED = 5  # of each kind
MAX_SAMPLED_TEXT_BYTES = 50_000_000  # larger ones are annotations of a whole dataset
_HEAD_BYTES, _HEAD_LINES = 2**16, 10_000
_GROUP = re.compile(r"((?:demo|traj|trajectory|episode|ep|run|trial|rollout)[_-]?)\d+", re.IGNORECASE)
_EPISODE_COLUMNS = ("episode_index", "episode_id", "episode")


@dataclass(frozen=True)
class LayoutGuess:
    layout: Layout
    settings: Mapping[str, object]  # the dataset's other settings
    notes: Sequence[str]
    format: str = ""
    family: str = ""  # blank for a draft
    swaps_jpeg_colours: bool = False  # its recorder hands RGB to OpenCV's encoder
    instruction_in_name: str = ""  # a pattern, as in `KnownLayout`


def draft_layout(files: DatasetFiles, paths: Sequence[str]) -> LayoutGuess | None:
    """None unless the files hold a recording: images over time, or a robot's signals."""
    without_images = None
    for path in _candidates(files, paths):
        with suppress(Unreadable), as_unreadable():
            with EpisodeFiles(files, Entry(path, {})) as file:
                parting = _parting(file)
            for arrangement in [Arrangement(ROOT, ())] if path == ROOT else arrangements(path, paths):
                found = _survey(files, paths, path, arrangement, parting)
                if found.cameras and _is_recording(path, found):
                    return _draft(files, paths, path, arrangement, parting, found)
                if found.signals and kind_of(path) in ("hdf5", "zarr") and not without_images:
                    without_images = _draft(files, paths, path, arrangement, parting, found)
    _refuse_logs_not_in_utf8(files, paths)
    has_footage = any(path.lower().endswith(VIDEO_SUFFIXES + IMAGE_SUFFIXES) for path in paths)
    return None if has_footage and not files.chosen else without_images


def _refuse_logs_not_in_utf8(files: DatasetFiles, paths: Sequence[str]) -> None:
    """Or their videos would pass for plain footage, without a word."""
    for path, error in _not_in_utf8(files, _candidates(files, paths)):
        text = files.read(path)[:_HEAD_BYTES].replace(b"\0", b"").decode("latin-1")
        if ROBOT_WORDS.search(words(text)) and any(each.neighbours for each in arrangements(path, paths)):
            raise error


def _not_in_utf8(files: DatasetFiles, paths: Iterable[str]) -> Iterator[tuple[str, NotUtf8]]:
    for path in (path for path in paths if kind_of(path) in ("json", "csv", "text")):
        try:
            with suppress(Unreadable), files.open(path) as file:
                list(itertools.islice(stream_lines(file, path), _HEAD_LINES))
        except NotUtf8 as error:
            yield path, error
        except BadText:
            continue


def _candidates(files: DatasetFiles, paths: Sequence[str]) -> Iterator[str]:
    """Files that may each be an episode."""
    own = [files.chosen] if files.chosen else paths
    yield from (path for path in own if path == ROOT)
    for suffix in (suffix for suffix, kind in KINDS.items() if kind != "text"):
        alike = [path for path in own if suffix_of(path) == suffix]
        telling = [path for path in alike if ROBOT_WORDS.search(words(posixpath.basename(path)))]
        for path in dict.fromkeys([*spread(telling, 2), *spread(alike, FILES_SAMPLED)]):
            if kind_of(path) not in ("json", "csv") or (files.stat(path) or (0,))[0] <= MAX_SAMPLED_TEXT_BYTES:
                yield path


def _parting(file: EpisodeFiles) -> dict[str, str]:
    """The layout's setting that parts this file into episodes, if it holds several."""
    own = file.place("")
    with as_unreadable(file.entry.path):
        for parent in ("", "data", "episodes"):
            node = file.node(own, parent)
            for name in node.names() if isinstance(node, Tree) else ():
                if (group := _GROUP.fullmatch(name)) and isinstance(file.node(own, f"{parent}/{name}"), Tree):
                    return {"groups": posixpath.join(parent, f"{group[1]}*")}
    for key in ("meta/episode_ends", "episode_ends"):
        if file.node(own, key) is not None:
            return {"episode_ends": key}
    for key in (key for key in _EPISODE_COLUMNS if file.node(own, key) is not None):
        if (rows := file.rows_if_there(key)) and 1 < len(np.unique(rows.read())) <= len(rows) / 2:
            return {"episode_column": key}
    return {}


def _survey(
    files: DatasetFiles, paths: Sequence[str], path: str, arrangement: Arrangement, parting: dict[str, str]
) -> Survey:
    """Of this file's first episode, and then of others, which may have cameras that it lacks."""
    layout = Layout.model_validate({"episodes": arrangement.episodes, **parting})
    matching = list(matching_files(files, paths, layout.episodes))
    found, neighbours = Survey(), list(arrangement.neighbours)
    for file in [each for each in matching if each.path == path] + spread(matching, FILES_SAMPLED):
        if file.path != path:
            if not (found.cameras or found.signals) or not _is_recording(path, found, images_may_come=True):
                break
            alike = (each for each in arrangements(file.path, paths) if each.episodes == arrangement.episodes)
            neighbours += [place for each in alike for place in each.neighbours if place not in neighbours]
        with suppress(Unreadable), EpisodeFiles(files, episodes_in(files, file, layout)[0]) as episode:
            # An NPY file's one array has no key, so it goes by its file's name.
            places = [place or arrangement.episodes for place in keys_in(episode)]
            for place in neighbours:
                with suppress(Unreadable):
                    places += keys_in(episode, place) if suffix_of(place) else [place]
            found.add(survey(episode, [*places, *shared_rows(episode, paths)]))
    return found


def _is_recording(path: str, found: Survey, *, images_may_come: bool = False) -> bool:
    """Tables and arrays also lie beside plain footage and labelled images, and those have their own readers."""
    places = [Place.parse(camera["pictures"], {}) for camera in found.cameras.values()]
    if any(ROBOT_WORDS.search(words(name)) for name in found.signals):
        return True
    if any(not place.is_video and not place.is_image_files for place in places):
        return kind_of(path) != "parquet" or "time" in found.singles
    is_dense = kind_of(path) in ("hdf5", "zarr", "npz", "npy") and bool(found.signals)
    return is_dense and (images_may_come or any(place.is_video for place in places))


def _draft(
    files: DatasetFiles, paths: Sequence[str], path: str, arranged: Arrangement, parting: dict[str, str], found: Survey
) -> LayoutGuess:
    content = {"episodes": arranged.episodes, **parting, **found.layout()}
    content["poses"] = found.guess_poses()
    pattern, renamed = tidied(arranged.episodes, list(Layout.model_validate(content).places()), path, paths)
    content = _renamed(content, renamed) | {"episodes": ROOT if path == ROOT else pattern}
    if len(numbered := set(re.findall(r"\{folder\d+\}", pattern))) == 1:
        content = json.loads(json.dumps(content).replace(numbered.pop(), "{folder}"))
    layout = Layout.model_validate(content)
    settings, gripper_note = found.guess_grippers()
    if "joint_action/left_arm" in layout.signals:  # RoboTwin, which hands RGB to OpenCV's encoder
        with EpisodeFiles(files, Entry(path, {})) as episode:
            settings |= {"bgr_cameras": swapped} if (swapped := opencv_cameras(episode, layout)) else {}
    others = [] if files.chosen else [other for other in paths if suffix_of(other) == suffix_of(path)]
    unmatched = [other for other in others if match(layout.episodes[0], other) is None and other[-4:] != ".npy"]
    notes = [*_guesses(layout, gripper_note, unmatched), *gaps(layout)]
    if not layout.instruction:
        texts = spread([other for other in paths if suffix_of(other) in (".txt", ".csv", ".jsonl")], FILES_SAMPLED)
        notes += [f"{error} It may hold instructions." for _, error in _not_in_utf8(files, texts)][:1]
    return LayoutGuess(layout, settings, notes)


def _renamed(content: Any, renamed: Mapping[str, str]) -> Any:
    if isinstance(content, dict):
        return {key: _renamed(value, renamed) for key, value in content.items()}
    return renamed.get(content, content)


def _guesses(layout: Layout, gripper_note: str | None, unmatched: Sequence[str]) -> Iterator[str]:
    if gripper_note:
        yield gripper_note
    if layout.poses:
        yield "Guessed that the poses are in metres, with quaternions in the order x, y, z, w."
    if any(camera.camera_to_world for camera in layout.cameras.values()):
        yield "Guessed that the extrinsics go from camera to world. If not, write world_to_camera."
    if any(camera.depth for camera in layout.cameras.values()):
        yield "Guessed that depth is in millimetres if it is whole numbers, and otherwise in metres."
    for name, camera in layout.cameras.items():
        if camera.pictures.lower().endswith(IMAGE_SUFFIXES):
            yield f"Camera {name} is one image for each episode, which is taken to be the first frame."
    if unmatched:
        yield f"Files like {unmatched[0]} ({len(unmatched):,} of them) are not taken to be episodes."


def gaps(layout: Layout) -> Iterator[str]:
    """A note for each thing that was not found."""
    if not layout.cameras:
        yield "No camera was found."
    if not layout.instruction:
        yield "No instruction was found. The dataset's `instruction` setting gives one to every episode."
    has_video = any(Place.parse(camera.pictures, {}).is_video for camera in layout.cameras.values())
    if not (layout.time or layout.fps or has_video):
        yield f"No time or frame rate was found, so {DEFAULT_FPS:g} frames a second is assumed. Set `fps` to change it."

"""Guessing the pattern of a dataset's episode files, and which other files go with each."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from groundmill.errors import Unreadable
from groundmill.settings.layout import PLACEHOLDER
from groundmill.sources.files.images import IMAGE_SUFFIXES
from groundmill.sources.files.video import VIDEO_SUFFIXES
from groundmill.sources.recordings.image_roles import words
from groundmill.sources.recordings.layouts.cameras import image_number
from groundmill.sources.recordings.layouts.containers import suffix_of
from groundmill.sources.recordings.layouts.episode_files import EpisodeFiles
from groundmill.sources.recordings.layouts.places import ANY_FOLDERS
from groundmill.sources.recordings.layouts.survey import keys_in

MAX_NEIGHBOURS = 40
MAX_SHARED_TABLES = 8
_ID_COLUMN = re.compile(
    r"id|episode|ep|name|file|filename|video|videoid|index|(episode|video|file|traj) (id|index|name)"
)


@dataclass(frozen=True)
class Arrangement:
    episodes: str  # a pattern
    neighbours: tuple[str, ...]  # places


def arrangements(path: str, paths: Sequence[str]) -> Iterator[Arrangement]:
    """The likelier first: an episode's files share its name, or they share its folder."""
    suffix, (folder, name) = suffix_of(path), posixpath.split(path)
    stem = name[: len(name) - len(suffix)]
    peers = [other for other in paths if suffix_of(other) == suffix]
    recurs = sum(posixpath.basename(other) == name for other in peers) > 1
    is_role = not re.search(r"\d", stem) and (recurs or suffix == ".npy")
    if not is_role:
        yield _by_name(path, stem, suffix, paths)
    if is_role or sum(posixpath.dirname(other) == folder for other in peers) == 1:
        yield _by_folder(folder, name, paths)


def _units(paths: Sequence[str]) -> Iterator[str]:
    """What a place could name: a container, a video, an image, or a folder of numbered images."""
    for path in paths:
        if image_number(path) is not None:
            yield f"{posixpath.dirname(path)}/"
        if suffix_of(path) or path.lower().endswith(VIDEO_SUFFIXES + IMAGE_SUFFIXES):
            stem, suffix = posixpath.splitext(path)
            yield stem + (suffix.lower() if suffix.isupper() else suffix)  # a place finds either


def _by_folder(folder: str, name: str, paths: Sequence[str]) -> Arrangement:
    prefix = f"{folder}/" if folder else ""
    inside = [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]
    others = tuple(f"{posixpath.dirname(path)}/" for path in inside if path.endswith(f"/{name}"))
    units = dict.fromkeys(_units([path for path in inside if path != name and not path.startswith(others)]))
    places = [ANY_FOLDERS + unit.lstrip("/") for unit in units if image_number(unit) is None]
    return Arrangement(ANY_FOLDERS + name, tuple(places) if len(places) <= MAX_NEIGHBOURS else ())


def _by_name(path: str, stem: str, suffix: str, paths: Sequence[str]) -> Arrangement:
    folders = path.split("/")[:-1]
    placeholders = {name: f"{{folder{number}}}" for number, name in enumerate(folders, 1)} | {stem: "{episode}"}
    token = re.compile(rf"(?<![^\W_]){re.escape(stem)}(?![^\W_])")
    by_kind = defaultdict(list)
    for unit in dict.fromkeys(_units([other for other in paths if other != path and token.search(other)])):
        # Only the first mention is the episode's name: camera 0 of episode 0 is `0/0.mp4`.
        *steps, last = token.sub("{episode}", unit, count=1).split("/")
        place = "/".join([*(step if step == stem else placeholders.get(step, step) for step in steps), last])
        if "{episode}" in place:
            is_image = unit.lower().endswith(("/", *IMAGE_SUFFIXES))
            by_kind["image" if is_image else suffix_of(unit) or "video"].append(place)
    best_fit = {kind: max(map(_fit, found)) for kind, found in by_kind.items()}
    places = [place for kind, found in by_kind.items() for place in found if _fit(place) == best_fit[kind]]
    places = [place for place in places if not any(o != place and o[-1] == "/" and place.startswith(o) for o in places)]
    pattern = "/".join([*(placeholders[name] for name in folders), "{episode}" + suffix])
    return Arrangement(pattern, tuple(places) if len(places) <= MAX_NEIGHBOURS else ())


def _fit(place: str) -> tuple[int, int]:
    """Another episode's files can mention this one's number, but deeper down, and in none of its folders."""
    return len(set(PLACEHOLDER.findall(place))), -place.partition("{episode}")[0].count("/")


def shared_rows(episode: EpisodeFiles, paths: Sequence[str]) -> Iterator[str]:
    """The places of the episode's row in a table of all episodes."""
    names = episode.entry.names
    tables = [path for path in paths if suffix_of(path) in (".csv", ".jsonl") and path != episode.entry.path]
    named = [path for path in tables if posixpath.splitext(posixpath.basename(path))[0] in names.values()]
    for path in [*named, *(tables if len(tables) <= MAX_SHARED_TABLES else ())] if "episode" in names else ():
        stem, suffix = posixpath.splitext(path)
        by_value = {value: f"{{{name}}}" for name, value in names.items()}
        file = "/".join(by_value.get(step, step) for step in stem.split("/")) + suffix
        with suppress(Unreadable):
            columns = keys_in(episode, file) if "{episode}" not in file else []
            for key in (column.rpartition(":")[2] for column in columns):
                if _ID_COLUMN.fullmatch(words(key)) and episode.rows_if_there(f"{columns[0]}[{key}={{episode}}]"):
                    yield from (f"{column}[{key}={{episode}}]" for column in columns)
                    return


def tidied(pattern: str, places: Sequence[str], path: str, paths: Sequence[str]) -> tuple[str, dict[str, str]]:
    """The pattern with only the placeholders that it needs, and each place as it then reads."""
    folder, name = posixpath.split(pattern)
    beside = [place for place in places if PLACEHOLDER.search(place)]
    if pattern.startswith(ANY_FOLDERS):
        return pattern, {}
    peers = [other.split("/") for other in paths if suffix_of(other) == suffix_of(path)]
    prefix = f"{folder}/" if folder else ""
    are_relative = all(place.startswith(prefix) and "{folder" not in place[len(prefix) :] for place in beside)
    if are_relative and "{episode}" not in folder and (prefix or not beside):
        return ANY_FOLDERS + name, {place: ANY_FOLDERS + place[len(prefix) :] for place in beside}
    names_differ = len({peer[-1] for peer in peers}) == len(peers)
    steps = []
    for depth, (step, actual) in enumerate(zip(pattern.split("/"), path.split("/"), strict=True)):
        varies = any(peer[depth : depth + 1] != [actual] for peer in peers)
        is_used = "{episode}" in step or any(step in place for place in beside)
        steps.append(step if is_used else "*" if varies and names_differ else actual)
    return "/".join(steps), {}

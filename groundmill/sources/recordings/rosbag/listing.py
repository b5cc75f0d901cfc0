"""Which files make up each bag. A long recording is split into numbered parts."""

import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import PurePosixPath

from groundmill.errors import Unreadable
from groundmill.settings.yaml_files import parse_yaml
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.recordings.rosbag.storage import ROS1_SUFFIXES, ROS2_SUFFIXES, open_part

METADATA_FILE = "metadata.yaml"
_METADATA_KEY = "rosbag2_bagfile_information"
# From the last message of one part to the first of the next. Closing a file can stall a recorder.
_MIN_GAP_NS, _MAX_GAP_NS = -(10**8), 2 * 10**9
# Recorders count from 0 with no padding. ROS 1's also puts the time at which each part began in its name.
_PART = re.compile(r"(?P<stem>.*?)(?P<time>_?\d{4}(-\d\d){5})?_(?P<number>0|[1-9]\d*)")
# Newer versions of rosbag2 put the number first (ros2/rosbag2, pull request 2265).
_DATED_PART = re.compile(r"(?P<number>0|[1-9]\d*)_(?P<stem>.+)(?P<time>_\d{4}_\d\d_\d\d-\d\d_\d\d_\d\d)")
_COUNTS_EPISODES = re.compile(r"(?i)(?<![a-z])(ep|episode|demo|trial|take|traj|trajectory|rollout)s?$")


@dataclass(frozen=True)
class Bag:
    parts: tuple[str, ...]
    metadata: str | None = None


def bag_files(files: DatasetFiles) -> list[str]:
    found = files.find(*ROS2_SUFFIXES, *ROS1_SUFFIXES, beside_chosen=files.chosen == METADATA_FILE)
    ros2 = [path for path in found if not is_ros1(path)]
    converted = {*map(_name, ros2), *(path.rpartition("/")[0] for path in ros2)}
    # Playing a bag leaves an unpacked copy, and converting one leaves the original.
    packed = {path.removesuffix(".zstd") for path in ros2 if path.endswith(".zstd")}
    return [path for path in found if path not in packed and not (is_ros1(path) and _name(path) in converted)]


def is_ros1(path: str) -> bool:
    return path.lower().endswith(ROS1_SUFFIXES)


def find_bags(files: DatasetFiles) -> tuple[dict[str, Bag], list[str]]:
    """By episode, and notes. A folder with rosbag2's metadata is one bag, and so are parts that follow on in time."""
    by_folder, notes = defaultdict(list), list[str]()
    for path in bag_files(files):
        by_folder[path.rpartition("/")[0]].append(path)
    bags = {}
    for folder, paths in by_folder.items():
        metadata, ros2 = str(PurePosixPath(folder, METADATA_FILE)), [path for path in paths if not is_ros1(path)]
        has_metadata = ros2 and files.chosen not in paths and files.exists(metadata)
        if has_metadata and _METADATA_KEY.encode() in files.read(metadata):
            bags[folder or _name(ros2[0]).removesuffix("_0")] = Bag(tuple(ros2), metadata)
            paths = [path for path in paths if is_ros1(path)]
        for name, parts in _without_metadata(files, folder, paths, notes):
            is_taken = name in bags or (name in by_folder and name != folder)
            bags[parts[0] if is_taken else name] = Bag(tuple(parts))
    return bags, notes


def _name(path: str) -> str:
    return re.sub(r"(?i)\.((mcap|db3)(\.zstd)?|bag(\.active)?)$", "", path)


def _without_metadata(
    files: DatasetFiles, folder: str, paths: Sequence[str], notes: list[str]
) -> Iterator[tuple[str, list[str]]]:
    """Each bag's name and parts, in the order of `paths`."""
    series = defaultdict(list)
    for path in paths:
        name = PurePosixPath(_name(path)).name
        if match := _DATED_PART.fullmatch(name) or _PART.fullmatch(name):
            series[match["stem"], match.re, is_ros1(path)].append((path, match))
    folder_name = PurePosixPath(folder or files.location).name
    following: dict[str, str] = {}
    names = {}
    for numbered in (each for each in series.values() if len(each) > 1):
        (first, match), (second, _) = numbered[:2]
        stem, is_dated = match["stem"], match.re is _DATED_PART
        is_folders = not is_ros1(first) and (stem == folder_name or (is_dated and folder_name.startswith(stem)))
        is_named_by_recorder = is_folders or match["time"] or stem.startswith("rosbag2_")
        if not is_named_by_recorder:  # then they are usually episodes, and one pair shows whether they may be parts
            if not _may_be_parts(files, first, second):
                continue
            if not is_ros1(first) or _COUNTS_EPISODES.search(stem):
                notes.append(_kept_apart(first, second, stem))
                continue
        unnumbered = folder_name if is_folders and is_dated else stem + (match["time"] or "")
        names[first] = folder if is_folders and folder else posixpath.join(folder, unnumbered)
        following |= _links(files, [(path, int(each["number"])) for path, each in numbered], notes)
    later = set(following.values())
    for path in (path for path in paths if path not in later):
        parts = [path]
        while parts[-1] in following:
            parts.append(following[parts[-1]])
        yield (names.get(path, _name(path)) if len(parts) > 1 else _name(path)), parts


def _kept_apart(first: str, second: str, stem: str) -> str:
    note = f"{first} and {second} follow on in time, like parts of one bag, but are read as episodes."
    remedy = f" Restore their {METADATA_FILE}, or put them in a folder named {stem}, to join them."
    return note if is_ros1(first) else note + remedy


def _links(files: DatasetFiles, numbered: Sequence[tuple[str, int]], notes: list[str]) -> dict[str, str]:
    """For each part, the next, where that follows on in both number and time."""
    following = {}
    for (before, number), (after, next_number) in pairwise(numbered):
        if next_number == number + 1 and _follows(files, before, after):
            following[before] = after
        elif not is_ros1(after):
            notes.append(
                f"{after} is named like a part of a bag whose {METADATA_FILE} is missing. It does not follow on "
                f"from {before}, so it starts another episode."
            )
    return following


def _may_be_parts(files: DatasetFiles, first: str, second: str) -> bool:
    """For ROS 2 the answer only leads to a note, which is not worth a download."""
    return (is_ros1(first) or not files.is_remote) and _follows(files, first, second)


def _follows(files: DatasetFiles, before: str, after: str) -> bool:
    earlier, later = (_span_ns(files, path, files.stat(path)) for path in (before, after))
    if earlier is None or later is None:
        return False
    return later[0] > earlier[0] and _MIN_GAP_NS <= later[0] - earlier[1] <= _MAX_GAP_NS


@functools.lru_cache(maxsize=2)
def _span_ns(files: DatasetFiles, path: str, stat: object) -> tuple[int, int] | None:
    try:
        with open_part(files, path) as part:
            return (min(bounds_ns), max(bounds_ns)) if (bounds_ns := part.bounds_ns()) else None
    except Unreadable:  # it is an episode by itself, which says why
        return None


def listed_messages(files: DatasetFiles, bag: Bag) -> int:
    """As the metadata counts them. Raises where a part is missing, which would pass for a shorter episode."""
    if bag.metadata is None:
        return 0
    try:
        stated = parse_yaml(files.read(bag.metadata), bag.metadata)[_METADATA_KEY]
        listed, count = stated["relative_file_paths"], int(stated.get("message_count", 0))
    except (ValueError, KeyError, TypeError) as error:
        raise Unreadable(f"{bag.metadata} is damaged: it does not list the bag's files") from error
    if len(listed) > len(bag.parts):
        present = {PurePosixPath(path).name for path in bag.parts}
        absent = next(name for name in listed if PurePosixPath(name).name not in present)
        raise Unreadable(f"{bag.metadata} lists {absent}, which is missing")
    return count

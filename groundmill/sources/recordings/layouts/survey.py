"""Guessing what each of an episode's arrays and files is, from its name, shape and values."""

import itertools
import math
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from groundmill.errors import Unreadable, as_unreadable
from groundmill.settings.layout import PLACEHOLDER
from groundmill.sources.recordings.channels import share_at_two_levels
from groundmill.sources.recordings.image_roles import names_another_role, words
from groundmill.sources.recordings.layouts.containers import suffix_of
from groundmill.sources.recordings.layouts.containers.tree import leaves
from groundmill.sources.recordings.layouts.episode_files import EpisodeFiles, Rows
from groundmill.sources.recordings.layouts.geometry import EXTRINSICS_SHAPES, INTRINSICS_SHAPES
from groundmill.sources.recordings.layouts.image_arrays import image_kind, is_camera_array
from groundmill.sources.recordings.layouts.places import Place
from groundmill.sources.recordings.packing import gripper_indices
from groundmill.sources.recordings.signals import MAX_ROWS_OFF

MAX_KEYS = 400  # of one file
MAX_GUESSED_VALUES = 128  # in a row of a signal
ROBOT_WORDS = re.compile(r"\b(joint|grip|proprio|(actions?|states?|qpos|eef?|tcp|arm\d*|j\d|poses?|cmd|commands?)\b)")

_BOOKKEEPING = re.compile(r"\b(episode|index|idx|id|frame|step|rewards?|dones?|success|is|next obs|time\w*|fps)\b|^t$")
_INSTRUCTIONS = ("instruction", "language", "lang", "prompt", "description", "text", "caption", "task")  # best first
_TIME = re.compile(r"t|ts|(time|timestamps?|stamp|times)( (s|sec|ms|us|ns))?")
_FPS = re.compile(r"fps|hz|frame rate|framerate|control freq")
# Words that say what is stored, and not which camera it belongs to.
_NOT_A_VIEW = re.compile(
    r"obs(ervations?)?|data|images?|imgs?|rgb|colou?r|depths?|videos?|frames|cam(era)?s?|calib(ration)?|"
    r"(in|ex)trinsics?|matrix|to|world|base|w2c|c2w|k"
)
# An arm's last value is its gripper.
_GRIPPERS_BY_WIDTH = {1: [0], 7: [6], 8: [7], 14: [6, 13], 16: [7, 15]}
_SIDES = ("left", "right")
_ONE_ARM = re.compile(r"\b(?:left|right)\b|\d+")


@dataclass
class Survey:
    """Places, by what they seem to hold."""

    cameras: dict[str, dict[str, Any]] = field(default_factory=dict)
    signals: dict[str, str] = field(default_factory=dict)
    values: dict[str, NDArray[np.float64]] = field(default_factory=dict)  # by signal: frames x values
    singles: dict[str, str] = field(default_factory=dict)  # instruction, time and fps

    def add(self, other: "Survey") -> None:
        """What is already known stays."""
        # One camera can get a longer name in an episode that has more of them.
        known = [camera["pictures"] for camera in self.cameras.values()]
        cameras = {name: camera for name, camera in other.cameras.items() if camera["pictures"] not in known}
        for name, theirs in (vars(other) | {"cameras": cameras}).items():
            ours = getattr(self, name)
            ours.update({key: value for key, value in theirs.items() if key not in ours})

    def layout(self) -> dict[str, Any]:
        cameras = {name: each if len(each) > 1 else each["pictures"] for name, each in self.cameras.items()}
        singles = {name: place for name, place in self.singles.items() if name != "fps" or "time" not in self.singles}
        return {"cameras": cameras, "signals": self.signals, **singles}

    def guess_grippers(self) -> tuple[dict[str, Any], str | None]:
        """Dataset settings, and a note. A signal that is named as a gripper is found later, as in any format."""
        if any(re.search(r"grip|jaw|claw|finger", name.lower()) for name in self.values):
            return {}, None
        for word in ("action", "state", "qpos", "joint"):
            tables = {name: table for name, table in self.values.items() if word in name.lower() and table.shape[1] > 1}
            if found := {name: arms for name, table in tables.items() if (arms := grippers_in(name, table))}:
                first = next(iter(found))
                names = [name for name in found if _ONE_ARM.sub("", words(name)) == _ONE_ARM.sub("", words(first))]
                if len(names) > 1 and len(found[first]) == 1:  # a column for each arm
                    marks = {name: "".join(_ONE_ARM.findall(words(name))) for name in names}
                    found[first] = [found[n][0] | {"arm": m if m in _SIDES else f"arm{m}"} for n, m in marks.items()]
                return {"grippers": found[first]}, f"Guessed which value of each arm in {first} is its gripper."
        return {}, None

    def guess_poses(self) -> dict[str, dict[str, str]]:
        """An arm's fourth to seventh values are a quaternion if they have unit length. Measurements come first."""
        for name in sorted(self.values, key=lambda name: name.startswith("action")):
            table, place = self.values[name], self.signals[name]
            starts = {7: [0], 8: [0], 14: [0, 7], 16: [0, 8]}.get(table.shape[1], [])
            lengths = [np.linalg.norm(table[:, start + 3 : start + 7], axis=1) for start in starts]
            if starts and np.allclose(lengths, 1, atol=0.01) and not place.endswith("]"):
                return {
                    arm: {"position": f"{place}[{at}:{at + 3}]", "quaternion_xyzw": f"{place}[{at + 3}:{at + 7}]"}
                    for arm, at in zip(_SIDES if len(starts) == 2 else ["arm"], starts, strict=True)
                }
        return {}


def keys_in(episode: EpisodeFiles, file: str = "") -> list[str]:
    """The place of every array in the episode's own file, or in another."""
    place = episode.place(file)
    with as_unreadable(episode.path(place)):
        keys = [key for key, _ in itertools.islice(leaves(episode.node(place)), MAX_KEYS) if "{" not in key]
    if file:
        return [f"{file}:{key}" if key else file for key in keys]
    return [f":{key}" if Place.parse(key, {}).file else key for key in keys]


def image_arrays(episode: EpisodeFiles) -> dict[str, bool]:
    """Each key that holds an image for each frame, and whether those are a camera's."""
    found = {}
    for key in keys_in(episode):
        with suppress(Unreadable):
            if image_kind(rows := episode.rows(key)):
                found[key] = is_camera_array(rows, _label(key))
    return found


def survey(episode: EpisodeFiles, places: Sequence[str]) -> Survey:
    found, arrays, footage = Survey(), {}, []
    for place in places:
        if (parsed := episode.place(place)).is_video or parsed.is_image_files:
            footage.append(place)
        else:
            with suppress(Unreadable):
                arrays[place] = episode.rows(place)
    labels = {place: _label(place) for place in (*arrays, *footage)}
    named = {place: words(label) for place, label in labels.items()}
    footage += [p for p, rows in arrays.items() if image_kind(rows) or (len(rows.shape) > 2 and "depth" in named[p])]
    colour = [place for place in footage if _shows_a_camera(place, arrays, labels[place])]
    short = [posixpath.basename(labels[place]) or "camera" for place in colour]
    names = short if len(set(short)) == len(short) else [labels[place].replace("/", ".") for place in colour]
    found.cameras = {name: {"pictures": place} for name, place in zip(names, colour, strict=True)}
    others = {place: rows for place, rows in arrays.items() if place not in footage}
    for role, place in _geometry([place for place in footage if place not in colour], others, named):
        views = {name: _view(named[camera["pictures"]]) for name, camera in found.cameras.items()}
        for name in (name for name, view in views.items() if view == _view(named[place]) or len(views) == 1):
            found.cameras[name].setdefault(role, place)
        others.pop(place, None)
    tables = {place: rows for place, rows in others.items() if _is_table(rows)}
    length = _length(tables, [len(arrays[place]) for place in colour if place in arrays], named)
    tables = {place: rows for place, rows in tables.items() if abs(len(rows) - length) <= MAX_ROWS_OFF}
    for place, rows in tables.items():
        name = re.sub(r"^(data|steps|frames)/", "", labels[place]) or "state"
        if not _BOOKKEEPING.search(words(name)) and name not in found.signals:
            with suppress(Unreadable):
                found.values[name] = np.nan_to_num(rows.numbers().reshape(len(rows), -1))
                found.signals[name] = place
    found.singles = dict(_singles(others, tables, labels))
    return found


def _label(place: str) -> str:
    """The key, or else what a file's path says beyond which episode it is of."""
    _, colon, key = place.rpartition(":")
    parsed = Place.parse(place, {})
    if colon or not parsed.file:
        return key.partition("[")[0]
    path = place.removeprefix("**/").rstrip("/")
    stem = path if place.endswith("/") else path[: -len(suffix_of(path) or posixpath.splitext(path)[1])]
    return "/".join(filter(None, (PLACEHOLDER.sub("", part).strip("_-. ") for part in stem.split("/"))))


def _view(named: str) -> set[str]:
    return {word for word in re.findall(r"[^\W\d]+|\d+", named) if not _NOT_A_VIEW.fullmatch(word)}


def _shows_a_camera(place: str, arrays: Mapping[str, Rows], label: str) -> bool:
    if place in arrays:
        return is_camera_array(arrays[place], label)
    return not names_another_role(label, is_colour=bool(re.search("rgb|colou?r", label.lower())))


def _geometry(footage: Sequence[str], arrays: Mapping[str, Rows], named: Mapping[str, str]) -> list[tuple[str, str]]:
    roles = [("depth", place) for place in footage if "depth" in named[place] and not Place.parse(place, {}).is_video]
    for place, rows in arrays.items():
        shapes, name = {rows.shape, rows.shape[1:]}, named[place]
        if re.search(r"intrinsic|camera matrix|\bk$", name) and shapes & set(INTRINSICS_SHAPES):
            roles.append(("intrinsics", place))
        elif re.search(r"world to cam|\bw2c", name) and shapes & set(EXTRINSICS_SHAPES):
            roles.append(("world_to_camera", place))
        elif re.search(r"extrinsic|to world|to base|\bc2w", name) and shapes & set(EXTRINSICS_SHAPES):
            roles.append(("camera_to_world", place))
    if any(role == "world_to_camera" for role, _ in roles):
        return [(role, place) for role, place in roles if role != "camera_to_world"]
    return roles


def _is_table(rows: Rows) -> bool:
    is_numeric = rows.array.dtype.kind in "biuf" and len(rows.shape) in (1, 2)
    return is_numeric and len(rows) > 1 and 0 < math.prod(rows.shape[1:]) <= MAX_GUESSED_VALUES


def _length(tables: Mapping[str, Rows], camera_lengths: Sequence[int], named: Mapping[str, str]) -> int:
    robot = [len(rows) for place, rows in tables.items() if ROBOT_WORDS.search(named[place])]
    counts = Counter(camera_lengths or robot or map(len, tables.values()))
    return max(counts, key=lambda length: (counts[length], length), default=0)


def _singles(
    arrays: Mapping[str, Rows], tables: Mapping[str, Rows], labels: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    last = {place: words(re.split(r"[/.]", labels[place])[-1]) for place in arrays}
    texts = [place for place, rows in arrays.items() if rows.array.dtype.kind in "OSUT"]
    worded = (place for word in _INSTRUCTIONS for place in texts if re.search(rf"\b{word}s?\b", last[place]))
    beside = (place for place in texts if place.lower().endswith(".txt") and not last[place])
    times = (place for place in tables if _TIME.fullmatch(last[place]))
    rates = (place for place in arrays if _FPS.fullmatch(last[place]) and place not in texts)
    for name, places in (("instruction", itertools.chain(worded, beside)), ("time", times), ("fps", rates)):
        yield from ((name, place) for place in itertools.islice(places, 1))


def grippers_in(column: str, table: NDArray[np.float64], indices: Sequence[int] = ()) -> list[dict[str, Any]]:
    """Gripper settings: each arm's last value, unless that does not move as a gripper does and another value does."""
    if not indices:
        indices = _GRIPPERS_BY_WIDTH.get(table.shape[1], [])
        found = gripper_indices([table]) if indices or "action" in column.lower() else []
        unlike = [np.ptp(table[:-2, i]) == 0 or share_at_two_levels(table[:, i], 0.2) < 0.7 for i in indices if found]
        indices = found if len(found) >= len(indices) and (any(unlike) or not indices) else indices
    sides = [{"arm": side} for side in _SIDES] if len(indices) == 2 else [{}] * len(indices)
    return [{"column": column, "indices": [index], **side} for index, side in zip(indices, sides, strict=True)]

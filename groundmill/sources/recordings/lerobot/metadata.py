"""The files under a LeRobot dataset's `meta/`."""

import glob
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import BaseModel, Field, StringConstraints, model_validator

from groundmill.errors import BadInput, Unreadable
from groundmill.settings.yaml_files import validate
from groundmill.sources.files.base import DatasetFiles, leads_outside
from groundmill.sources.files.rows import read_rows
from groundmill.sources.recordings.signals import MAX_SIGNAL_VALUES, clean_instruction

INFO_FILE = "meta/info.json"
VERSIONS = ("v2.0", "v2.1", "v3.0")
_WORDS_OF_ANY_CAMERA = {"observation", "observations", "image", "images", "rgb", "color", "colour", "depth"}


class LeRobotFeature(BaseModel):
    dtype: Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, pattern=r"^\s*[ -~]+$")]
    shape: list[int] | None = None
    names: Any = None
    is_depth_map: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_depth_flag(cls, feature: Any) -> Any:
        """LeRobot has kept it in three places."""
        if not isinstance(feature, dict):
            return feature
        groups = [feature[key] for key in ("info", "video_info") if isinstance(feature.get(key), dict)]
        flags = [group[key] for group in groups for key in ("is_depth_map", "video.is_depth_map") if key in group]
        return feature | {"is_depth_map": any(flag is True for flag in flags) if flags else None}

    @property
    def width(self) -> int:
        return math.prod(self.shape or [])

    def value_names(self) -> list[str]:
        """One name for each value, or blanks where the dataset's names do not fit the shape."""
        names = self.names
        if isinstance(names, dict) and all(isinstance(position, int) for position in names.values()):
            names = sorted(names, key=names.__getitem__)
        elif isinstance(names, dict):
            names = list(names.values())
        groups = names if isinstance(names, list) else []
        flat = [str(name) for group in groups for name in (group if isinstance(group, list) else [group])]
        return flat if len(flat) == self.width else [""] * self.width


class SubtaskSpan(BaseModel):
    """A subtask, as AgiBot's exports list them."""

    instruction: str | None = None
    start_frame_index: int
    end_frame_index: int


class LeRobotInfo(BaseModel):  # signatures hash it and its parts with their fields' names
    codebase_version: str
    fps: float = Field(gt=0, allow_inf_nan=False)
    features: dict[str, LeRobotFeature]
    data_path: str
    video_path: str | None = None
    chunks_size: int = Field(default=1000, gt=0)
    robot_type: str | None = None
    instruction_segments: dict[str, list[SubtaskSpan]] = {}

    @property
    def video_template(self) -> str:
        return self.video_path or "videos/{video_key}"

    def is_depth(self, key: str) -> bool:
        flag, words = self.features[key].is_depth_map, _words(key)
        if flag is not False:
            return flag or "depth" in key.lower()
        # Until it could record depth, LeRobot wrote `false` for every video. So `top_depth` beside `top` is depth.
        others = [_words(other) for other in self.columns("video", "image") if "depth" not in other.lower()]
        is_twin = words - _WORDS_OF_ANY_CAMERA in [set(), *(other - _WORDS_OF_ANY_CAMERA for other in others)]
        is_grey = 1 in (self.features[key].shape or ())
        return "depth" in words and not words & {"rgb", "color", "colour"} and (is_twin or is_grey)

    def columns(self, *dtypes: str) -> list[str]:
        return [key for key, feature in self.features.items() if feature.dtype.startswith(dtypes)]


@dataclass(frozen=True)
class VideoEntry:
    """Signatures hash its `repr`, so no name in it may change."""

    path: str
    from_s: float | None  # None where v3.0 metadata leaves it out
    to_s: float


@dataclass(frozen=True)
class EpisodeEntry:
    """Signatures hash its `repr`, so no name in it may change."""

    index: int
    tasks: tuple[str, ...]
    data_path: str
    videos: dict[str, VideoEntry]
    length: int | None = None
    first_row: int | None = None  # counted over the whole dataset
    is_ambiguous: bool = False  # it is listed twice, with different videos


def _words(key: str) -> set[str]:
    return set(re.findall(r"[a-z]+|\d+", key.lower()))


def files_like(files: DatasetFiles, template: str, camera: str = "") -> list[str]:
    """Those that a path template could stand for."""
    fixed = (glob.escape(part) for part in re.split(r"(?:\{[^}]*\})+", template.replace("{video_key}", camera)))
    return files.glob("*".join(fixed))


@contextmanager
def _reading(files: DatasetFiles, relative: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise BadInput(f"{files.location}/{relative} lacks the field {error}.") from error
    except (Unreadable, OSError, ValueError, TypeError, AttributeError, IndexError) as error:
        raise BadInput(f"{files.location}/{relative} cannot be read: {error}") from error


def _rows(files: DatasetFiles, relative: str) -> list[dict[str, Any]]:
    with files.open(relative) as file:
        return list(read_rows(file, relative, columns=lambda column: not column.name.startswith("stats")))


def read_info(files: DatasetFiles) -> LeRobotInfo:
    with _reading(files, INFO_FILE):
        content = files.json(INFO_FILE)
        version = content["codebase_version"]
    if version not in VERSIONS:
        raise BadInput(f"{files.location} is LeRobot {version!r}; groundmill reads {', '.join(VERSIONS)}.")
    return validate(LeRobotInfo, content, f"{files.location}/{INFO_FILE}")


def read_value_names(files: DatasetFiles, info: LeRobotInfo) -> dict[str, list[str]]:
    """For each numeric column. GR00T's `modality.json` names stretches that `info.json` only numbers."""
    names = {
        column: info.features[column].value_names()
        for column in info.columns("float", "int", "uint", "bool")
        if info.features[column].width <= MAX_SIGNAL_VALUES and column != "timestamp" and not column.endswith("index")
    }
    if files.exists(relative := "meta/modality.json"):
        with _reading(files, relative):
            modality = files.json(relative)
            for group, default_column in (("action", "action"), ("state", "observation.state")):
                for part, stretch in modality.get(group, {}).items():
                    values = names.get(stretch.get("original_key") or default_column, [])
                    for index in range(len(values))[stretch["start"] : stretch["end"]]:
                        values[index] = f"{part} {values[index]}"
    return names


def read_texts(files: DatasetFiles, kind: str) -> dict[int, str]:
    """The wordings of each `task` or `subtask`, by its index."""
    for relative in (f"meta/{kind}s.parquet", f"meta/{kind}s.jsonl"):
        if files.exists(relative):
            with _reading(files, relative):
                # In the Parquet file the text is a pandas index, which may have no name.
                return {
                    int(row[f"{kind}_index"]): clean_instruction(row.get(kind, row.get("__index_level_0__")))
                    for row in _rows(files, relative)
                }
    return {}


def read_episodes(files: DatasetFiles, info: LeRobotInfo, cameras: Sequence[str]) -> dict[str, EpisodeEntry]:
    entries = []
    is_v3 = info.codebase_version == "v3.0"
    if not (listings := files.glob("meta/episodes/*/*.parquet") if is_v3 else ["meta/episodes.jsonl"]):
        raise BadInput(f"{files.location} lists no episodes: meta/episodes/ holds no Parquet file.")
    for relative in listings:
        with _reading(files, relative):
            entries += [_entry(row, info, cameras) for row in _rows(files, relative)]
    by_episode: dict[str, EpisodeEntry] = {}
    for entry in sorted(entries, key=lambda entry: entry.index):
        before = by_episode.get(str(entry.index), entry)
        is_ambiguous = before.is_ambiguous or before.videos != entry.videos
        by_episode[str(entry.index)] = replace(entry, is_ambiguous=True) if is_ambiguous else entry
    return by_episode


def _number(value: Any) -> float | None:
    """pandas writes NaN for a value that is missing."""
    return value if isinstance(value, int | float) and 0 <= value < math.inf else None


def _entry(row: dict[str, Any], info: LeRobotInfo, cameras: Sequence[str]) -> EpisodeEntry:
    index, shared_files = int(row["episode_index"]), info.codebase_version == "v3.0"

    def path(template: str, prefix: str, camera: str = "") -> str:
        chunk = int(row.get(f"{prefix}/chunk_index") or 0) if shared_files else index // info.chunks_size
        file = int(row.get(f"{prefix}/file_index") or 0)
        # Exports mix up the two versions' names for the same numbers.
        numbers = {"chunk_index": chunk, "episode_chunk": chunk, "file_index": file, "episode_file": file}
        try:
            filled = template.format(episode_index=index, video_key=camera, **numbers)
        except (KeyError, IndexError, ValueError) as error:
            raise BadInput(f"The path template {template!r} in {INFO_FILE} cannot be filled in: {error}") from error
        if leads_outside(filled):
            raise BadInput(f"The path template {template!r} in {INFO_FILE} points outside the dataset.")
        return filled

    videos = {}
    for camera in (camera for camera in info.columns("video") if camera in cameras):
        prefix = f"videos/{camera}"
        from_s = _number(row.get(f"{prefix}/from_timestamp")) if shared_files else 0.0
        to_s = _number(row.get(f"{prefix}/to_timestamp")) or math.inf
        videos[camera] = VideoEntry(path(info.video_template, prefix, camera), from_s, to_s)
    tasks = row.get("tasks") or []
    tasks = tuple(clean_instruction(task) for task in ([tasks] if isinstance(tasks, str) else tasks))
    length, first_row = _number(row.get("length")), _number(row.get("dataset_from_index"))
    counts = int(length) if length else None, None if first_row is None else int(first_row)
    return EpisodeEntry(index, tasks, path(info.data_path, "data"), videos, *counts)

"""`dataset_info.json`, which lists the shards, and `features.json`, which says what a record holds."""

import math
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt
from pydantic.alias_generators import to_camel

from groundmill.errors import BadInput, Unreadable
from groundmill.settings.yaml_files import validate
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.recordings.image_roles import names_another_role
from groundmill.sources.recordings.signals import MAX_SIGNAL_VALUES

INFO_FILE = "dataset_info.json"
FEATURES_FILE = "features.json"
MAX_EPISODES = 50_000_000  # far above any real set, and few enough to list
_DEFAULT_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_NOT_A_SIGNAL = re.compile(r"embedding|terminate|depth")


class _CamelCase(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class Split(_CamelCase):
    name: str
    shard_lengths: list[NonNegativeInt] = Field(default_factory=list)  # in episodes
    filepath_template: str = _DEFAULT_TEMPLATE


class RldsInfo(_CamelCase):
    name: str
    splits: list[Split]
    file_format: str = "tfrecord"

    def shard_name(self, split: Split, shard: int) -> str:
        count = len(split.shard_lengths)
        index, total = (str(number).zfill(max(5, len(str(count)))) for number in (shard, count))
        parts = {"DATASET": self.name, "SPLIT": split.name, "FILEFORMAT": self.file_format}
        parts |= {"SHARD_INDEX": index, "NUM_SHARDS": total, "SHARD_X_OF_Y": f"{index}-of-{total}"}
        return re.sub(r"\{(\w+)\}", lambda found: parts.get(found[1], found[0]), split.filepath_template)


@dataclass(frozen=True)
class Feature:
    """One leaf of an episode's tree of features. Fingerprints hash its `repr`, so no name in it may change."""

    key: str  # in the record, such as `steps/observation/image`
    dtype: str
    shape: tuple[int, ...] = ()  # of one step; -1 where it varies
    encoding: str = "none"  # a flat list of values, or one item a step: `bytes`, `zlib` or `image`

    @property
    def name(self) -> str:
        return self.key.removeprefix("steps/")

    @property
    def per_step(self) -> bool:
        return self.key.startswith("steps/")

    @property
    def size(self) -> int:
        """Values a step, or 0 where that varies."""
        return math.prod(max(length, 0) for length in self.shape)

    @property
    def holds_images(self) -> bool:
        is_image = len(self.shape) == 3 and self.shape[2] in (1, 3, 4) and min(self.shape[:2]) >= 16
        return self.per_step and (self.encoding == "image" or is_image)

    @property
    def role(self) -> Literal["text", "camera", "signal", "other"]:
        name = self.name.lower()
        if self.dtype in ("string", "object"):
            return "text" if self.size == 1 else "other"
        if not self.per_step:
            return "other"
        if name.endswith("instruction") and "int" in self.dtype and self.size > 1:
            return "text"  # Language Table stores a number for each character
        if self.holds_images:
            is_camera = self.dtype == "uint8" and not names_another_role(self.name, is_colour=self.shape[2:] != (1,))
            return "camera" if is_camera else "other"
        is_signal = name.startswith(("action", "observation/")) and not _NOT_A_SIGNAL.search(name)
        return "signal" if is_signal and 0 < self.size <= MAX_SIGNAL_VALUES else "other"


def version_folders(files: DatasetFiles) -> list[str]:
    """The nearest folders that hold a version of a dataset, as in `name/1.0.0`, the newest last."""
    if files.chosen and files.chosen not in (INFO_FILE, FEATURES_FILE) and ".tfrecord" not in files.chosen:
        return []
    for above in ("",) if files.chosen else ("", "*/", "*/*/"):
        # Hugging Face's datasets have a `dataset_info.json` too.
        if folders := [posixpath.dirname(path) for path in files.glob(above + INFO_FILE)]:
            beside = {*map(posixpath.dirname, files.glob(above + FEATURES_FILE) + files.glob(above + "*.tfrecord*"))}
            if folders := [folder for folder in folders if folder in beside]:
                return folders
    return []


def read_info(files: DatasetFiles, folder: str) -> RldsInfo:
    path = posixpath.join(folder, INFO_FILE)
    info = validate(RldsInfo, _read_json(files, path), f"{files.location}/{path}")
    if sum(sum(split.shard_lengths) for split in info.splits) > MAX_EPISODES:
        raise BadInput(f"{files.location}/{path} lists more than the limit of {MAX_EPISODES:,} episodes.")
    return info


def read_features(files: DatasetFiles, folder: str) -> dict[str, Feature]:
    """By name."""
    path = posixpath.join(folder, FEATURES_FILE)
    try:
        features = sorted(_leaves(_read_json(files, path), ""), key=lambda feature: feature.key)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise BadInput(f"{files.location}/{path} is not a TFDS description of features: {error!r}") from error
    if not any(feature.per_step for feature in features):
        raise BadInput(f"{files.location}/{path} describes no `steps`, so this is not an RLDS dataset.")
    return {feature.name: feature for feature in features}


def _leaves(node: dict[str, Any], key: str) -> Iterator[Feature]:
    """Lists within a step, audio and the like are passed over."""
    if "featuresDict" in node:
        for name, child in node["featuresDict"].get("features", {}).items():
            yield from _leaves(child, f"{key}/{name}" if key else name)
    elif "sequence" in node and key == "steps":
        yield from _leaves(node["sequence"]["feature"], key)
    elif "text" in node:
        yield Feature(key, "string")
    elif leaf := node.get("image") or node.get("tensor"):
        shape = tuple(int(length) for length in leaf.get("shape", {}).get("dimensions", ()))
        yield Feature(key, str(leaf["dtype"]), shape, "image" if "image" in node else leaf.get("encoding") or "none")


def _read_json(files: DatasetFiles, path: str) -> Any:
    try:
        return files.json(path)
    except Unreadable as error:
        raise BadInput(f"{files.location}: {error}.") from error
    except (OSError, ValueError) as error:
        raise BadInput(f"{files.location}/{path} cannot be read as JSON: {error}") from error

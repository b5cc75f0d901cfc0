"""A transformers checkpoint's tensors, read and written a few at a time."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from groundmill.errors import BadInput, one_line
from groundmill.models.refs import WEIGHTS_INDEX, ModelRef, shards_in
from groundmill.util.text_files import parse_json, read_text

SINGLE_FILE = "model.safetensors"
BYTES_PER_SHARD = 256 * 2**20  # a shard is held in memory until it is written


@dataclass(frozen=True)
class StoredTensor:
    path: Path
    shape: list[int]


class Checkpoint:
    def __init__(self, model: ModelRef) -> None:
        self.name, self.folder = model.name, Path(model.folder())
        self.tensors: dict[str, StoredTensor] = {}
        try:
            self.config: dict[str, Any] = dict(parse_json(read_text(self.folder / "config.json"), "config.json"))
            for path in self._weight_files():
                with safe_open(path, "pt") as file:
                    for key in file.keys():  # noqa: SIM118
                        self.tensors[key] = StoredTensor(path, file.get_slice(key).get_shape())
        except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
            raise BadInput(f"{self.name} is not a whole checkpoint: {one_line(error)}") from error

    def _weight_files(self) -> list[Path]:
        """Those that `from_pretrained` would load."""
        if (self.folder / SINGLE_FILE).is_file() or not (self.folder / WEIGHTS_INDEX).is_file():
            return [self.folder / SINGLE_FILE]
        return [self.folder / name for name in shards_in(self.folder / WEIGHTS_INDEX)]

    def read(self, key: str, rows: slice | None = None) -> torch.Tensor:
        """The file is opened each time, since whatever was read through an open one stays in memory."""
        with safe_open(self.tensors[key].path, "pt") as file:
            tensor = (file.get_tensor(key) if rows is None else file.get_slice(key)[rows]).clone()
        if tensor.is_floating_point() and tensor.isnan().any():
            raise BadInput(f"{self.name} holds NaN in {key}.")
        return tensor


def write_weights(folder: Path, tensors: Iterable[tuple[str, torch.Tensor]]) -> None:
    """Shards are renamed at the end, since their names say how many there are."""
    keys_by_shard, total_bytes = [], 0
    for number, shard in enumerate(_in_shards(tensors)):
        save_file(shard, folder / str(number), metadata={"format": "pt"})
        keys_by_shard.append(list(shard))
        total_bytes += sum(each.nbytes for each in shard.values())
        shard.clear()  # or two would be in memory at once
    count, weight_map = len(keys_by_shard), dict[str, str]()
    for number, keys in enumerate(keys_by_shard):
        name = SINGLE_FILE if count == 1 else f"model-{number + 1:05d}-of-{count:05d}.safetensors"
        (folder / str(number)).rename(folder / name)
        weight_map |= dict.fromkeys(keys, name)
    if count > 1:
        index = {"metadata": {"total_size": total_bytes}, "weight_map": weight_map}
        (folder / WEIGHTS_INDEX).write_text(json.dumps(index, indent=1), encoding="utf-8")


def _in_shards(tensors: Iterable[tuple[str, torch.Tensor]]) -> Iterator[dict[str, torch.Tensor]]:
    shard: dict[str, torch.Tensor] = {}
    for key, tensor in tensors:
        shard[key] = tensor.contiguous()
        del tensor  # an embedding must not stay in memory while the next tensor is merged
        if sum(each.nbytes for each in shard.values()) >= BYTES_PER_SHARD:
            yield shard
            shard = {}
    if shard:
        yield shard

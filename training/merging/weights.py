"""A transformers checkpoint's tensors, read and written a few at a time."""

import json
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
    shape: tuple[int, ...]


class Checkpoint:
    def __init__(self, model: ModelRef) -> None:
        self.name, self.folder = model.name, Path(model.folder())
        self.tensors: dict[str, StoredTensor] = {}
        try:
            self.config: dict[str, Any] = dict(parse_json(read_text(self.folder / "config.json"), "config.json"))
            for path in self._weight_files():
                with safe_open(path, "pt") as file:
                    for key in file.keys():  # noqa: SIM118
                        self.tensors[key] = StoredTensor(path, tuple(file.get_slice(key).get_shape()))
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


class ShardWriter:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: dict[str, torch.Tensor] = {}
        self._shards: list[list[str]] = []
        self._held_bytes = self._total_bytes = 0

    def add(self, key: str, tensor: torch.Tensor) -> None:
        self._held[key] = tensor.contiguous()
        self._held_bytes += tensor.nbytes
        if self._held_bytes >= BYTES_PER_SHARD:
            self._write()

    def _write(self) -> None:
        save_file(self._held, self._folder / str(len(self._shards)), metadata={"format": "pt"})
        self._shards.append(list(self._held))
        self._held, self._held_bytes, self._total_bytes = {}, 0, self._total_bytes + self._held_bytes

    def finish(self) -> None:
        if self._held:
            self._write()
        count, weight_map = len(self._shards), dict[str, str]()
        for number, keys in enumerate(self._shards):
            name = SINGLE_FILE if count == 1 else f"model-{number + 1:05d}-of-{count:05d}.safetensors"
            (self._folder / str(number)).rename(self._folder / name)
            weight_map |= dict.fromkeys(keys, name)
        if count > 1:
            index = {"metadata": {"total_size": self._total_bytes}, "weight_map": weight_map}
            (self._folder / WEIGHTS_INDEX).write_text(json.dumps(index, indent=1), encoding="utf-8")

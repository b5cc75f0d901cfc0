"""Which weights a model name stands for, and on which device and in which precision they run."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

from groundmill.errors import BadInput
from groundmill.settings.training import Precision
from groundmill.util.hashing import digest, sha256_file
from groundmill.util.text_files import read_json

if TYPE_CHECKING:
    import torch


# Configuration, tokenizers and safetensors. Pickled weights are never fetched.
_MODEL_FILES = ["*.json", "*.txt", "*.jinja", "*.model", "*.safetensors"]
WEIGHTS_INDEX = "model.safetensors.index.json"
_PROCESSOR_FILES = """
    generation_config.json preprocessor_config.json processor_config.json video_preprocessor_config.json
    tokenizer.json tokenizer_config.json special_tokens_map.json added_tokens.json vocab.json vocab.txt merges.txt
    tokenizer.model spiece.model sentencepiece.bpe.model chat_template.jinja chat_template.json
""".split()


@dataclass(frozen=True)
class ModelRef:
    """A model pinned to one revision: a hub commit, a hash of a folder, or a label for what a server runs."""

    name: str
    revision: str

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}"

    def folder(self) -> str:
        """The local folder that `from_pretrained` loads, or an original checkpoint's file."""
        if (received := self.received_folder()).is_dir():
            return str(received if (received / "config.json").exists() else next(received.iterdir()))
        if Path(self.name).is_absolute():
            return self.name
        return str(_cached(self.name, self.revision) or _download(self.name, self.revision))

    def size_bytes(self) -> int:
        return sum(path.stat().st_size for path in model_files(Path(self.folder())))

    def received_folder(self) -> Path:
        """Where a node keeps the copy that a driver sent it."""
        return platformdirs.user_cache_path("groundmill") / "models" / digest(self.revision)

    def is_here(self) -> bool:
        if self.received_folder().is_dir():
            return True
        try:  # another machine may have other weights at the same path
            is_path = Path(self.name).is_absolute()
            return pin(self.name, self.revision, download=False, is_file=is_path and Path(self.name).is_file()) == self
        except BadInput:
            return False


def model_files(path: Path) -> list[Path]:
    return [path] if path.is_file() else sorted(each for pattern in _MODEL_FILES for each in path.glob(pattern))


def releases_behind(config: Any) -> list[str]:
    """From a model's config.json: each release that groundmill trained it or its ancestors on, as NAME@VERSION."""
    ours = config.get("groundmill") if isinstance(config, dict) else None
    if not isinstance(ours, dict):
        return []
    names, versions = (str(ours.get(key) or "").split("+") for key in ("release", "version"))
    own = [f"{name}@{version}" for name, version in zip(names, versions, strict=False) if name]
    return list(dict.fromkeys([*ours.get("earlier_releases", ()), *own]))


def pin(name: str, revision: str | None, *, download: bool, is_file: bool = False) -> ModelRef:
    """Pins a folder (an absolute path) or a hub id. A cached copy wins, so later runs never ask the hub."""
    if is_file:
        if not Path(name).is_file():
            raise BadInput(f"{name} is not a file: this backend loads an original .pth checkpoint.")
        return ModelRef(name, digest(sha256_file(Path(name))))
    if Path(name).is_absolute():
        return ModelRef(name, _folder_revision(Path(name)))
    snapshot = _cached(name, revision)
    if snapshot is None and not download:
        return ModelRef(name, "not-downloaded")
    return ModelRef(name, (snapshot or _download(name, revision)).name)


def _folder_revision(folder: Path) -> str:
    if not _holds_model(folder):
        raise BadInput(f"{folder} is not a model folder: it needs config.json and .safetensors weights.")
    return digest([(path.name, sha256_file(path)) for path in model_files(folder)])


def _holds_model(folder: Path) -> bool:
    shards = shards_in(index) if (index := folder / WEIGHTS_INDEX).is_file() else []
    has_weights = any(folder.glob("*.safetensors")) and all((folder / each).is_file() for each in shards)
    return has_weights and (folder / "config.json").is_file()


def shards_in(index: Path) -> list[str]:
    return sorted(set(read_json(index)["weight_map"].values()))


def _cached(name: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, "config.json", revision=revision)
    except ValueError:  # not a hub id
        return None
    return Path(config).parent if isinstance(config, str) and _holds_model(Path(config).parent) else None


def _download(name: str, revision: str | None) -> Path:
    """File by file, as `from_pretrained` does: a mirror may serve a model's files and not their listing."""
    from huggingface_hub import hf_hub_download

    try:
        snapshot = Path(hf_hub_download(name, "config.json", revision=revision)).parent
        for file in _PROCESSOR_FILES:
            _fetch_if_there(name, file, snapshot.name)
        # The weights come last, so that a download which was cut short never passes for a whole one.
        if not _fetch_if_there(name, "model.safetensors", snapshot.name):
            index = _fetch_if_there(name, WEIGHTS_INDEX, snapshot.name)
            for shard in shards_in(index) if index else ():
                hf_hub_download(name, shard, revision=snapshot.name)
    except Exception as error:  # the hub client lets its HTTP library's errors through, besides its own
        raise BadInput(
            f"Model {name!r} is not a folder and could not be downloaded ({str(error).splitlines()[0]}). "
            "Check the name; for a gated model, accept its terms and run `hf auth login`; or give a local folder."
        ) from error
    if not _holds_model(snapshot):
        raise BadInput(f"Model {name!r} has no config.json with .safetensors weights.")
    return snapshot


def _fetch_if_there(name: str, file: str, commit: str) -> Path | None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

    try:
        return Path(hf_hub_download(name, file, revision=commit))
    except (EntryNotFoundError, HfHubHTTPError) as error:
        # A mirror says 403 or 404 without the hub's headers, which the client reports as a failed connection.
        responses = (getattr(each, "response", None) for each in (error, error.__cause__))
        if any(each is not None and each.status_code in (403, 404) for each in responses):
            return None
        raise


def best_device() -> str:
    import torch

    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def give_weights_the_usual_mode(model_folder: Path) -> None:
    """safetensors writes files that only their owner can read, whatever the umask, and a server may be another user."""
    for path in model_folder.glob("*.safetensors"):
        shutil.copymode(model_folder / "config.json", path)


def precision_on(device: str, precision: Precision | None = None) -> Precision:
    """Unless it is given, bf16 on a GPU that has it in hardware.

    A CPU keeps fp32 even where bf16 is faster, so that labels do not depend on which machine made them.
    """
    import torch

    has_bf16 = device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return precision or ("bf16" if has_bf16 else "fp32")


def compute_dtype(device: str, precision: Precision | None = None) -> "torch.dtype":
    import torch

    return torch.bfloat16 if precision_on(device, precision) == "bf16" else torch.float32


def autocast(device: Any, precision: Precision | None) -> "torch.autocast":
    """For an annotator whose weights stay in fp32."""
    import torch

    return torch.autocast(device.type, torch.bfloat16, enabled=compute_dtype(device.type, precision) == torch.bfloat16)

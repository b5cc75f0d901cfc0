"""Loading the base model, choosing what is trained, and spreading it over the ranks."""

import importlib
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from safetensors import safe_open
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from transformers import AutoConfig, AutoModelForImageTextToText

from groundmill.errors import BadInput
from groundmill.models.refs import ModelRef, compute_dtype
from groundmill.models.vlm.prompting import SMOLVLM_TYPES
from groundmill.settings.training import TrainingSettings

TRAINABLE_TYPES = ("qwen3_5", "qwen3_vl", *SMOLVLM_TYPES)
BYTES_PER_TRAINED_WEIGHT = 16  # in fp32: itself, its gradient and Adam's two moments
SHARE_FOR_WEIGHTS = 0.8  # of what is free on a GPU; activations take the rest
_LAYERS_LINEAR_WEIGHTS = r"model\.(language_model|text_model)\.layers\.\d+\.\w+\.\w*proj\w*"


def ranks() -> tuple[int, int]:
    """This process's rank, and how many there are."""
    return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)


def imports(*modules: str) -> bool:
    """Being installed is not enough: a kernel that was built for another torch fails here."""
    try:
        return all(map(importlib.import_module, modules))
    except (ImportError, OSError, RuntimeError):
        return False


def check_trainable(base: ModelRef) -> None:
    if (found := AutoConfig.from_pretrained(base.folder()).model_type) not in TRAINABLE_TYPES:
        raise BadInput(f"{base.name} is a {found} model. Qwen3.5, Qwen3-VL and SmolVLM models can be trained.")


def memory_of(device: torch.device) -> int:
    """In bytes, of all the ranks together."""
    if device.type == "cuda":
        return int(torch.cuda.mem_get_info(device)[0] * SHARE_FOR_WEIGHTS) * ranks()[1]
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def check_fits(base: ModelRef, settings: TrainingSettings, memory_bytes: int) -> None:
    """From the files' headers, before anything is loaded."""
    weights = 0
    for path in Path(base.folder()).glob("*.safetensors"):
        with safe_open(path, "pt") as file:
            names = (name for name in file.keys() if not any(part in name for part in ("vis", "connector", "mtp.")))  # noqa: SIM118
            weights += sum(math.prod(file.get_slice(name).get_shape()) for name in names)
    if not settings.lora_rank and (needed := weights * BYTES_PER_TRAINED_WEIGHT) > memory_bytes:
        raise BadInput(
            f"Tuning all of {base.name} takes about {needed / 1e9:.3g} GB before activations, and this run has "
            f"{memory_bytes / 1e9:.3g} GB for that. Give it more GPUs, or use LoRA: set `training.lora_rank: 64`."
        )


def language_model_of(network: Any) -> Any:
    return network.model.text_model if network.config.model_type in SMOLVLM_TYPES else network.model.language_model


def load_base(base: ModelRef, dtype: torch.dtype, device: torch.device) -> Any:
    """Left on the CPU, where every rank of a machine shares the files' pages."""
    has_flash = device.type == "cuda" and dtype == torch.bfloat16 and imports("flash_attn")
    attention = "flash_attention_2" if has_flash else "sdpa"
    return AutoModelForImageTextToText.from_pretrained(base.folder(), dtype=dtype, attn_implementation=attention)


def add_lora(network: Any, settings: TrainingSettings) -> Any:
    """Changes `network` in place. What it returns can merge the adapters back in."""
    from peft import LoraConfig, get_peft_model

    assert settings.lora_rank
    torch.manual_seed(settings.seed)  # the same on every rank
    rank = settings.lora_rank
    return get_peft_model(network, LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=_LAYERS_LINEAR_WEIGHTS))


def prepare_for_training(network: Any, settings: TrainingSettings, device: torch.device) -> None:
    language_model = language_model_of(network)
    if settings.lora_rank:
        add_lora(network, settings)
    else:
        network.requires_grad_(False)
        language_model.requires_grad_(True)
        network.lm_head.requires_grad_(True)
    if settings.activation_checkpointing:
        language_model.activation_checkpointing_enable({"use_reentrant": False})
    network.eval()
    language_model.train()
    if ranks()[1] > 1:
        _shard(network, compute_dtype(device.type, settings.precision), device)
    else:
        _keep_in_fp32(network.parameters())
        network.to(device)


def _keep_in_fp32(parameters: Iterable[torch.nn.Parameter]) -> None:
    for parameter in parameters:
        if parameter.requires_grad and parameter.dtype != torch.float32:
            parameter.data = parameter.data.float()


def _shard(network: Any, dtype: torch.dtype, device: torch.device) -> None:
    """A layer at a time, so that no rank ever holds the whole model in fp32."""
    options = {
        "mesh": init_device_mesh(device.type, (ranks()[1],)),
        "mp_policy": MixedPrecisionPolicy(param_dtype=dtype, reduce_dtype=torch.float32),
    }
    language_model = language_model_of(network)
    for layer in language_model.layers:
        _keep_in_fp32(layer.parameters())
        fully_shard(layer, **options)
    # The frozen tower stays whole on each rank. Sharded, it would hang a step in which one rank has no image.
    tower = [module.to(device) for module in network.model.children() if module is not language_model]
    _keep_in_fp32(network.parameters())
    fully_shard(network, ignored_params={each for module in tower for each in module.parameters()}, **options)


def trained_weights(network: Any) -> dict[str, torch.nn.Parameter]:
    return {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}

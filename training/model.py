"""Loading the base model, choosing what is trained, and spreading it over the ranks."""

from collections.abc import Iterable
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from transformers import AutoConfig, AutoModelForImageTextToText

from groundmill.errors import BadInput
from groundmill.models.refs import ModelRef, compute_dtype
from groundmill.models.vlm.attention import QUICKEST
from groundmill.models.vlm.prompting import SMOLVLM_TYPES
from groundmill.settings.training import TrainingSettings
from groundmill.training.attention import BY_SAMPLE

Value = TypeVar("Value")
TRAINABLE_TYPES = ("qwen3_5", "qwen3_vl", *SMOLVLM_TYPES)
_LAYERS_LINEAR_WEIGHTS = r"model\.(language_model|text_model)\.layers\.({numbers})\.\w+\.\w*proj\w*"
PLACE_CODE_WIDTH = 6  # what the probe of `guidance` reads


def ranks() -> tuple[int, int]:
    """This process's rank, and how many there are."""
    return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)


def from_every_rank(own: Value) -> list[Value]:
    values = [own] * ranks()[1]
    if len(values) > 1:
        dist.all_gather_object(values, own)
    return values


def check_trainable(base: ModelRef, settings: TrainingSettings) -> None:
    config = AutoConfig.from_pretrained(base.folder())
    if (found := config.model_type) not in TRAINABLE_TYPES:
        raise BadInput(f"{base.name} is a {found} model. Qwen3.5, Qwen3-VL and SmolVLM models can be trained.")
    count = config.get_text_config().num_hidden_layers
    if any(layers and layers[1] >= count for layers in (settings.trained_layers, settings.guided_layers)):
        raise BadInput(
            f"{base.name} has only the layers 0 to {count - 1}: see training.trained_layers and guided_layers."
        )
    if settings.guided_layers and not (found in SMOLVLM_TYPES and settings.packing):
        raise BadInput("training.guided_layers needs a SmolVLM model, and training.packing.")
    if settings.share_images and found == "qwen3_5":
        raise BadInput(f"The linear-attention layers of {base.name} cannot share images: remove training.share_images.")


def language_model_of(network: Any) -> Any:
    return network.model.text_model if network.config.model_type in SMOLVLM_TYPES else network.model.language_model


def load_base(base: ModelRef, dtype: torch.dtype, device: torch.device) -> Any:
    """Left on the CPU, where every rank of a machine shares the files' pages."""
    attention = {"text_config": BY_SAMPLE, "vision_config": QUICKEST}
    return AutoModelForImageTextToText.from_pretrained(base.folder(), dtype=dtype, attn_implementation=attention)


def add_lora(network: Any, settings: TrainingSettings) -> Any:
    """Changes `network` in place. What it returns can merge the adapters back in."""
    from peft import LoraConfig, get_peft_model

    assert settings.lora_rank
    torch.manual_seed(settings.seed)  # the same on every rank
    rank, layers = settings.lora_rank, _trained_layers(network, settings)
    weights = _LAYERS_LINEAR_WEIGHTS.format(numbers="|".join(map(str, layers)))
    return get_peft_model(network, LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=weights))


def _trained_layers(network: Any, settings: TrainingSettings) -> range:
    first, last = settings.trained_layers or (0, len(language_model_of(network).layers) - 1)
    return range(first, last + 1)


def choose_trained(network: Any, settings: TrainingSettings) -> None:
    language_model = language_model_of(network)
    network.requires_grad_(False)
    if settings.lora_rank:
        add_lora(network, settings)
    elif settings.trained_layers:
        for number in _trained_layers(network, settings):
            language_model.layers[number].requires_grad_(True)
    else:
        language_model.requires_grad_(True)
        network.lm_head.requires_grad_(True)
    if settings.guided_layers:  # on the network, so that it is updated and checkpointed with it
        network.place_probe = torch.nn.Linear(language_model.config.hidden_size, PLACE_CODE_WIDTH)
        for each in network.place_probe.parameters():
            torch.nn.init.zeros_(each)


def prepare_for_training(network: Any, settings: TrainingSettings, device: torch.device) -> None:
    language_model = language_model_of(network)
    choose_trained(network, settings)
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

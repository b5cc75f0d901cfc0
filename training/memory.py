"""How much memory a rank needs to train a model, worked out from its config before any weight is loaded."""

import os
import socket
from dataclasses import dataclass
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForImageTextToText

from groundmill.errors import BadInput
from groundmill.models.refs import ModelRef, compute_dtype
from groundmill.settings.training import TrainingSettings
from groundmill.training.data.packing import has_recurrent_layers
from groundmill.training.model import choose_trained, from_every_rank, language_model_of, ranks

FP32_BYTES = 4
BYTES_PER_TRAINED_WEIGHT = 4 * FP32_BYTES  # itself, its gradient and Adam's two moments
# What a layer holds for each token while its gradient is taken, in multiples of the hidden size. Linear attention
# without its kernels works in fp32, and holds the most.
LAYER_WIDTHS, LINEAR_ATTENTION_WIDTHS = 24, 72
ANSWER_SHARE = 0.1  # of a pack's tokens. Only they have logits, in three fp32 copies.
# Of what is free. Saving one sync is not worth running out: the allocator wastes some, and answers may be long.
SHARE_TO_FILL = 0.8


@dataclass(frozen=True)
class RankMemory:
    needed_bytes: int
    # On top of that, if a step's gradients are synced only after its last pass: until then they cannot be sharded.
    unsynced_bytes: int

    def can_sync_once(self, free_bytes: int) -> bool:
        return self.needed_bytes + self.unsynced_bytes <= SHARE_TO_FILL * free_bytes


def rank_memory(
    config: Any, settings: TrainingSettings, rank_count: int, dtype: torch.dtype, *, is_grpo: bool = False
) -> RankMemory:
    with torch.device("meta"):
        choose_trained(network := AutoModelForImageTextToText.from_config(config), settings)
    language_model, text, size = language_model_of(network), config.get_text_config(), dtype.itemsize
    sharded = {*language_model.parameters(), *network.lm_head.parameters()}
    tower = sum(each.numel() for each in set(network.parameters()) - sharded)
    trained = sum(each.numel() for each in sharded if each.requires_grad)
    frozen = sum(each.numel() for each in sharded) - trained
    weights = size * tower + (BYTES_PER_TRAINED_WEIGHT * trained + size * frozen) // rank_count

    in_layer = LINEAR_ATTENTION_WIDTHS if has_recurrent_layers(network) else LAYER_WIDTHS
    kept = text.num_hidden_layers * (1 if settings.activation_checkpointing else in_layer)
    width_bytes, logit_bytes = text.hidden_size * size, int(ANSWER_SHARE * text.vocab_size * 3 * FP32_BYTES)
    activations = settings.pack_tokens * (kept * width_bytes + max(in_layer * width_bytes, logit_bytes))
    if rank_count == 1:
        return RankMemory(weights + activations, unsynced_bytes=0)

    # FSDP keeps the embeddings, the head and two layers whole, with their gradients. It reduces those from a copy in
    # fp32, by when the activations are gone.
    whole = sharded - set(language_model.layers[2:].parameters())
    gradients = sum(each.numel() for each in whole if each.requires_grad)
    gathered = size * (sum(each.numel() for each in whole) + gradients)
    updating = weights + gathered + max(activations, FP32_BYTES * gradients)
    # While GRPO samples, every layer is whole and there are no gradients. Its cache takes the activations' place.
    sampling = weights + size * (trained + frozen) - FP32_BYTES * trained // rank_count + activations
    return RankMemory(max(updating, sampling) if is_grpo else updating, FP32_BYTES * trained)


def free_bytes(device: torch.device) -> int:
    """This rank's own. CPU ranks are taken to share one machine."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // ranks()[1]


def check_memory(base: ModelRef, settings: TrainingSettings, device: torch.device, *, is_grpo: bool = False) -> bool:
    """Every rank calls it, and all stop if one is short. Returns whether all have room to sync once a step."""
    dtype, count = compute_dtype(device.type, settings.precision), ranks()[1]
    memory = rank_memory(AutoConfig.from_pretrained(base.folder()), settings, count, dtype, is_grpo=is_grpo)
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "memory"
    free, where = min(from_every_rank((free_bytes(device), f"rank {ranks()[0]} ({name} of {socket.gethostname()})")))
    if memory.needed_bytes > free:
        lighter = "a lower `training.pack_tokens`" if settings.lora_rank else "LoRA: set `training.lora_rank: 64`"
        raise BadInput(
            f"Tuning {base.name} takes about {memory.needed_bytes / 1e9:.3g} GB"
            f"{f' on each of {count} ranks' * (count > 1)}, and {where} has {free / 1e9:.3g} GB free. "
            f"Stop what else runs there, give it more GPUs, or use {lighter}."
        )
    return memory.can_sync_once(free)

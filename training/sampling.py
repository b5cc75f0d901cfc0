"""Sampling a group of replies to each of many questions, in batches.

transformers' `generate` would read a prompt and its images again for each reply, and a prompt is often a hundred times
as long as one. Here it is read once, and its group shares the cache.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch.distributed.fsdp import FSDPModule

from groundmill.models.vlm.prompting import SMOLVLM_TYPES, stop_ids_of
from groundmill.settings.training import GrpoSettings, TrainingSettings
from groundmill.training.data.packing import Row, even_batches
from groundmill.training.data.samples import Sample
from groundmill.training.forward import Forward
from groundmill.training.model import language_model_of

Reply = tuple[int, ...]  # tokens, with the stop token if it came to one

PACKS_IN_CACHE = 4  # a batch caches this many packs of tokens, which takes about the memory of training on one
# In a reply, one of these would be taken for the place of an image.
_IMAGE_TOKENS = ("image_token_id", "video_token_id", "vision_start_token_id")


@dataclass(frozen=True)
class _Question:
    number: int
    sample: Sample
    generator: torch.Generator
    tokens: int  # at most, of the prompt and one reply


def sample_replies(
    forward: Forward, samples: Sequence[Sample], seeds: Sequence[int], settings: TrainingSettings
) -> list[list[Reply]]:
    """Every rank calls it, even with no samples. A group depends on its seed, and not on its batch or its rank."""
    questions = [
        _Question(
            number,
            sample,
            torch.Generator(forward.device).manual_seed(seed),
            forward.encoder.measure(sample).tokens + settings.grpo.max_tokens,
        )
        for number, (sample, seed) in enumerate(zip(samples, seeds, strict=True))
    ]
    groups: dict[int, list[Reply]] = {}
    with torch.no_grad(), _ready_to_sample(forward.network):
        for batch in even_batches(questions, PACKS_IN_CACHE * settings.pack_tokens // settings.grpo.group_size):
            prompts = forward.encoder.first_prompts([each.sample for each in batch])
            prompts = forward.on_device(prompts | {"position_ids": _positions(forward.network, prompts)})
            with forward.precision():  # around all the tokens, so that fp32 weights are cast once
                replies = _decode(forward, prompts, [each.generator for each in batch], settings.grpo)
            groups.update(zip((each.number for each in batch), replies, strict=True))
    return [groups[number] for number in range(len(samples))]


@contextmanager
def _ready_to_sample(network: Any) -> Iterator[None]:
    """FSDP would gather each layer for each token. Gathered once, the ranks need not wait for each other either."""
    language_model = language_model_of(network)
    sharded = [module for module in network.modules() if isinstance(module, FSDPModule)]
    layers = [module for module in sharded if module is not network]  # the root stays whole after a forward pass anyway
    for layer in layers:
        layer.set_reshard_after_forward(False)
    for module in sharded:
        module.unshard()
    language_model.eval()  # or activation checkpointing would turn the cache off
    yield
    language_model.train()
    for layer in layers:
        layer.set_reshard_after_forward(True)
    for module in sharded:
        module.reshard()


def _decode(
    forward: Forward, inputs: Row, generators: Sequence[torch.Generator], own: GrpoSettings
) -> list[list[Reply]]:
    """From the model's own distribution, whatever its generation config says. A reply leaves the batch when it ends."""
    network, stop_ids = forward.network, stop_ids_of(forward.network, forward.processor)
    banned = [getattr(network.config, name) for name in _IMAGE_TOKENS if hasattr(network.config, name)]
    groups: list[list[list[int]]] = [[[] for _ in range(own.group_size)] for _ in generators]
    # The replies that have not ended, each with its question's place, and the row of the last pass that each follows.
    going = [(place, reply) for place, group in enumerate(groups) for reply in group]
    rows = [place for place, _ in going]
    for length in range(1, own.max_tokens + 1):
        output = network(**inputs, use_cache=True, logits_to_keep=1)
        logits = output.logits[:, -1].float()
        logits[:, banned] = -torch.inf
        counts = Counter(place for place, _ in going)
        by_place = zip(counts, (logits[rows] / own.temperature).softmax(-1).split(list(counts.values())), strict=True)
        tokens = torch.cat([each.multinomial(1, generator=generators[place]) for place, each in by_place])
        for (_, reply), token in zip(going, tokens[:, 0].tolist(), strict=True):
            reply.append(token)
        goes_on = [reply[-1] not in stop_ids for _, reply in going]
        if length == own.max_tokens or not any(goes_on):
            break
        going, rows = list(itertools.compress(going, goes_on)), list(itertools.compress(rows, goes_on))
        output.cache.reorder_cache(torch.tensor(rows))
        inputs = {
            "input_ids": tokens[goes_on],
            "attention_mask": torch.nn.functional.pad(inputs["attention_mask"][rows], (0, 1), value=1),
            "position_ids": inputs["position_ids"][..., rows, -1:] + 1,
            "cache": output.cache,
        }
        rows = list(range(len(going)))
    return [list(map(tuple, group)) for group in groups]


def _positions(network: Any, prompts: Row) -> torch.Tensor:
    """Of prompts that are padded on the left: (rows, tokens), or for Qwen (3, rows, tokens)."""
    if network.config.model_type in SMOLVLM_TYPES:
        return (prompts["attention_mask"].cumsum(1) - 1).clamp(min=0)
    return network.model.get_rope_index(**prompts)[0]

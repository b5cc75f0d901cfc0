"""Samples into packs and steps; a pack as one row, in which no sample sees another; and the loss on that row."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from groundmill.models.vlm.prompting import SMOLVLM_TYPES
from groundmill.training.data.tokenise import NO_LABEL, MeasuredSample
from groundmill.training.job import StreamPosition

Row = dict[str, Any]


@dataclass(frozen=True)
class Step:
    """An optimiser step's samples. They depend on the data and the recipe, never on the number of ranks."""

    packs: list[list[MeasuredSample]]
    end: StreamPosition

    @property
    def samples(self) -> list[MeasuredSample]:
        return [each for pack in self.packs for each in pack]

    def rows_of(self, rank: int, ranks: int, *, packed: bool) -> list[list[MeasuredSample]]:
        """A rank's forward passes. Empty ones even out the count, because FSDP's ranks wait for each other in each."""
        rows = self.packs if packed else [[each] for each in self.samples]
        own = rows[rank::ranks]
        return own + [[]] * (-(-len(rows) // ranks) - len(own))


def steps_of(
    samples: Iterable[tuple[MeasuredSample, StreamPosition]], pack_tokens: int, packs_per_step: int
) -> Iterator[Step]:
    """A sample longer than a pack is passed over: cutting it could cut through an image."""
    packs: list[list[MeasuredSample]] = []
    room, end = 0, StreamPosition()
    for sample, position in samples:
        if sample.tokens <= pack_tokens:
            if sample.tokens > room:
                if len(packs) == packs_per_step:
                    yield Step(packs, end)
                    packs = []
                packs.append([])
                room = pack_tokens
            packs[-1].append(sample)
            room -= sample.tokens
        end = position
    if packs:
        yield Step(packs, end)


def has_recurrent_layers(network: Any) -> bool:
    """Qwen3.5's gated delta nets, which read no position ids."""
    return "linear_attention" in (getattr(network.config.get_text_config(), "layer_types", None) or ())


def pack(network: Any, rows: Sequence[Row]) -> Row:
    """The arguments of one forward pass, and `labels`."""
    is_smolvlm = network.config.model_type in SMOLVLM_TYPES
    packed: Row = {"use_cache": False}  # a cache, too, would hide the boundaries
    for name in dict.fromkeys(name for row in rows for name in row):
        is_by_image = name in ("pixel_values", "image_grid_thw") and not is_smolvlm
        packed[name] = torch.cat([row[name] for row in rows if name in row], dim=0 if is_by_image else 1)
    lengths = [row["input_ids"].shape[1] for row in rows]
    # Attention finds the boundaries where these start again.
    packed["position_ids"] = torch.cat([torch.arange(length) for length in lengths])[None]
    if not is_smolvlm:
        spatial = [
            network.model.get_rope_index(row["input_ids"], row["mm_token_type_ids"], row.get("image_grid_thw"))[0]
            for row in rows
        ]
        packed["position_ids"] = torch.cat([packed["position_ids"][None], torch.cat(spatial, dim=2)])
    is_recurrent = has_recurrent_layers(network)
    if len(rows) > 1 and (is_recurrent or "flash" in network.config._attn_implementation):
        ends = torch.tensor([0, *itertools.accumulate(lengths)], dtype=torch.int32)
        for side in ("q", "k"):  # queries and keys
            packed |= {f"cu_seq_lens_{side}": ends, f"max_length_{side}": max(lengths)}
        if is_recurrent:
            packed["seq_idx"] = torch.repeat_interleave(torch.tensor(lengths)).int()[None]
    return packed


def answer_logits(network: Any, row: Row) -> tuple[torch.Tensor, torch.Tensor]:
    """Logits where an answer's token is to come next, and those tokens. All of a pack's would take 16 GB."""
    following = torch.nn.functional.pad(row["labels"][:, 1:], (0, 1), value=NO_LABEL)
    is_answer = following != NO_LABEL
    inputs = {name: value for name, value in row.items() if name != "labels"}
    return network(**inputs, logits_to_keep=is_answer).logits.float(), following[is_answer]

"""Samples into packs and steps; the tensors of a pack or a padded batch, in which no sample sees another."""

import bisect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import torch
from torch.nn.utils.rnn import pad_sequence

from groundmill.models.vlm.prompting import SMOLVLM_TYPES
from groundmill.training.data.tokenise import NO_LABEL, MeasuredSample, SameImages
from groundmill.training.job import StreamPosition
from groundmill.training.kernels import boundaries

Row = dict[str, Any]
_PADDING = {"input_ids": 0, "mm_token_type_ids": 0, "labels": NO_LABEL}  # of each tensor that has a value per token


class _HasTokens(Protocol):
    @property
    def tokens(self) -> int: ...


Measured = TypeVar("Measured", bound=_HasTokens)


@dataclass(frozen=True)
class Step:
    """An optimiser step's samples. They depend on the data and the recipe, never on the number of ranks."""

    packs: list[list[MeasuredSample]]
    end: StreamPosition

    @property
    def samples(self) -> list[MeasuredSample]:
        return [each for pack in self.packs for each in pack]

    def passes_of(self, rank: int, ranks: int, pack_tokens: int, *, packed: bool) -> list[list[MeasuredSample]]:
        """A rank's forward passes. Empty ones even out the count, because FSDP's ranks wait for each other in each."""
        passes = self.packs if packed else even_batches(self.samples, pack_tokens, ranks)
        own = passes[rank::ranks]
        return own + [[]] * (-(-len(passes) // ranks) - len(own))


def even_batches(samples: Sequence[Measured], max_tokens: int, ranks: int = 1) -> list[list[Measured]]:
    """As few passes for each rank as `max_tokens` allows, and then as small, so that no rank waits long."""
    longest_first = sorted(samples, key=lambda each: -each.tokens)

    def batches(tokens: int) -> list[list[Measured]]:
        found, start = [], 0
        while start < len(longest_first):
            found.append(longest_first[start : start + max(1, tokens // longest_first[start].tokens)])
            start += len(found[-1])
        return found

    count = -(-len(batches(max_tokens)) // ranks) * ranks
    return batches(bisect.bisect_left(range(max_tokens), True, key=lambda tokens: len(batches(tokens)) <= count))


def steps_of(
    samples: Iterable[tuple[MeasuredSample, StreamPosition]],
    pack_tokens: int,
    packs_per_step: int,
    *,
    share_images: bool = False,
) -> Iterator[Step]:
    """A sample longer than a pack is passed over: cutting it could cut through an image."""
    packs: list[list[MeasuredSample]] = []
    room, end = 0, StreamPosition()
    for sample, position in samples:
        if sample.tokens <= pack_tokens:
            is_shared = share_images and packs and packs[-1][-1].sample.images == sample.sample.images
            if (tokens := sample.tokens - (sample.leading_tokens if is_shared else 0)) > room:
                if len(packs) == packs_per_step:
                    yield Step(packs, end)
                    packs = []
                packs.append([])
                room, tokens = pack_tokens, sample.tokens
            packs[-1].append(sample)
            room -= tokens
        end = position
    if packs:
        yield Step(packs, end)


def has_recurrent_layers(network: Any) -> bool:
    """Qwen3.5's gated delta nets, which read no position ids."""
    return "linear_attention" in (getattr(network.config.get_text_config(), "layer_types", None) or ())


def pack(network: Any, rows: Sequence[Row]) -> Row:
    """The arguments of one forward pass, and `labels`, with the samples end to end."""
    return pack_sharing(network, [SameImages([row], 0) for row in rows])


def pack_sharing(network: Any, groups: Sequence[SameImages]) -> Row:
    """The same, but a group's leading tokens are there only once. Each sample's own follow as a branch of them."""
    packed = _images_of(network, [group.rows[0] for group in groups])
    parts = [_joined(network, group) for group in groups]
    packed |= {name: torch.cat([part[name] for part in parts], dim=-1) for name in parts[0]}
    if all(len(group.rows) == 1 for group in groups):
        del packed["branches"]  # a mask would rule out FlashAttention
    lengths = tuple(part["input_ids"].shape[1] for part in parts)
    is_recurrent = len(groups) > 1 and has_recurrent_layers(network)
    return packed | {"use_cache": False, "sample_lengths": lengths} | (boundaries(lengths) if is_recurrent else {})


def _joined(network: Any, group: SameImages) -> Row:
    """Its tensors that have a value for each token."""
    parts = []
    for number, row in enumerate(group.rows):
        places = torch.arange(row["input_ids"].shape[1])
        is_flat = network.config.model_type in SMOLVLM_TYPES
        part = {name: row[name] for name in _PADDING if name in row}
        part["position_ids"] = places[None] if is_flat else _positions_in_space(network, row)
        part["branches"] = (places >= group.leading_tokens) * (number + 1)
        parts.append({name: value[..., group.leading_tokens if number else 0 :] for name, value in part.items()})
    return {name: torch.cat([part[name] for part in parts], dim=-1) for name in parts[0]}


def pad(network: Any, rows: Sequence[Row]) -> Row:
    """The same, with a sample on each row. No mask is needed: padding comes last, and no token sees a later one."""
    padded = _images_of(network, rows)
    for name in _PADDING.keys() & rows[0].keys():
        padded[name] = pad_sequence([row[name][0] for row in rows], batch_first=True, padding_value=_PADDING[name])
    if network.config.model_type not in SMOLVLM_TYPES:
        by_token = [_positions_in_space(network, row)[:, 0].T for row in rows]
        padded["position_ids"] = pad_sequence(by_token, batch_first=True).permute(2, 0, 1)
    return padded | {"use_cache": False}


def _images_of(network: Any, rows: Sequence[Row]) -> Row:
    """In one list. The model gives them out to the image tokens in order, whichever row those are on."""
    axis = 1 if network.config.model_type in SMOLVLM_TYPES else 0
    names = {name for row in rows for name in row} - _PADDING.keys()
    return {name: torch.cat([row[name] for row in rows if name in row], dim=axis) for name in names}


def _positions_in_space(network: Any, row: Row) -> torch.Tensor:
    """Qwen's time, height and width for each token: (3, 1, tokens)."""
    return network.model.get_rope_index(row["input_ids"], row["mm_token_type_ids"], row.get("image_grid_thw"))[0]


def answer_positions(row: Row) -> torch.Tensor:
    """True where an answer's token is to come next."""
    return torch.nn.functional.pad(row["labels"][:, 1:] != NO_LABEL, (0, 1))


def answer_logits(network: Any, row: Row) -> tuple[torch.Tensor, torch.Tensor]:
    """The logits at those positions, and the tokens that come. All of a pack's would take 16 GB."""
    is_answer = answer_positions(row)
    inputs = {name: value for name, value in row.items() if name != "labels"}
    return network(**inputs, logits_to_keep=is_answer).logits.float(), row["labels"].roll(-1, dims=1)[is_answer]

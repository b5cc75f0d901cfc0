"""Losses that show a SmolVLM where to look, and where each image token is. docs/guides/training.md has the method.

From the digits alone, a model that has never pointed must find the object, learn its place and write it down all at
once, and no part is rewarded until the others work. Here each part has a loss of its own, made from the answer's text.
"""

import itertools
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import rms_norm

from groundmill.records.geometry import ANSWER_SCALE
from groundmill.training.attention import visible_in
from groundmill.training.data.packing import Row, answer_positions
from groundmill.training.forward import Forward
from groundmill.training.model import PLACE_CODE_WIDTH, language_model_of

# Each is for one position, against 1 for an answer token's cross-entropy.
ATTENTION_WEIGHT, TARGET_PLACE_WEIGHT, OWN_PLACE_WEIGHT = 0.4, 1.2, 5.0
DIGIT_WEIGHTS = (1.0, 0.2, 0.04, 0.04)  # the last digits of a point are mostly chance
GUIDED_DIGITS = 2
FIRST_DIGIT_SPREAD = 70  # in answer coordinates, as is the next
POINT_SPREAD = 55
PROBE_GAIN = 6  # under Adam, as good as that many times the learning rate
_HUNDREDS_MIDDLES = range(150, 1000, 100)  # of the numbers that start with 1 to 9
_PLACE = re.compile(r"\[(\d+), (\d+)(?:, (\d+), (\d+))?\]")


@dataclass(frozen=True)
class Coordinate:
    """One number of a point or a box."""

    digits: range  # among the row's answer tokens
    value: int
    centre: tuple[float, float]  # of the point or box
    spread: tuple[float, float]


def coordinates_in(tokens: list[str]) -> Iterator[Coordinate]:
    """Those that are written a digit to a token."""
    token_at = [number for number, token in enumerate(tokens) for _ in token]
    for place in _PLACE.finditer("".join(tokens)):
        values = [int(each) for each in place.groups() if each]
        x1, y1, x2, y2 = (values * 2)[:4]
        centre = (x1 + x2) / 2, (y1 + y2) / 2
        spread = max(POINT_SPREAD, (x2 - x1) / 3), max(POINT_SPREAD, (y2 - y1) / 3)
        for group, value in enumerate(values, 1):
            digits = range(token_at[place.start(group)], token_at[place.end(group) - 1] + 1)
            if max(values) <= ANSWER_SCALE and [tokens[each] for each in digits] == list(str(value)):
                yield Coordinate(digits, value, centre, spread)


class _Seen:
    """What one forward pass had before, inside and after the guided layers."""

    before: torch.Tensor
    after: torch.Tensor

    def __init__(self) -> None:
        self.attention: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}  # queries and keys, by layer

    def keep_input(self, layer: Any, inputs: tuple[torch.Tensor, ...]) -> None:
        self.before = inputs[0][0]

    def keep_output(self, layer: Any, inputs: Any, output: torch.Tensor) -> None:
        self.after = output[0]

    def watcher(self, layers: range) -> Callable[[int, torch.Tensor, torch.Tensor], None]:
        def watch(layer: int, queries: torch.Tensor, keys: torch.Tensor) -> None:
            if layer in layers:
                self.attention[layer] = queries[0], keys[0]

        return watch


class Guidance:
    def __init__(self, forward: Forward, layers: tuple[int, int]) -> None:
        self._forward, self._layers = forward, range(layers[0], layers[1] + 1)
        self._tokenizer, self._tile_tokens = forward.processor.tokenizer, forward.processor.image_seq_len
        self._digit_ids = torch.tensor(self._tokenizer.convert_tokens_to_ids(list("0123456789")), device=forward.device)
        side = math.isqrt(self._tile_tokens)
        middles = (torch.arange(side, device=forward.device) + 0.5) * ANSWER_SCALE / side
        self._cells = torch.cartesian_prod(middles, middles).flip(1)  # x and y of each image token, row by row
        # A place's code is a few cosines of its x and y. Near places have like codes.
        waves = range(1, PLACE_CODE_WIDTH // 2 + 1)
        self._codes = torch.cat([(self._cells * math.pi * each / ANSWER_SCALE).cos() for each in waves], dim=1)

    def losses(self, row: Row) -> tuple[torch.Tensor, torch.Tensor]:
        """Each answer token's plain cross-entropy, and the loss to descend in its place, for each answer token too."""
        row, seen = self._forward.on_device(row), _Seen()
        layers = language_model_of(self._forward.network).layers
        with (
            layers[self._layers[0]].register_forward_pre_hook(seen.keep_input),
            layers[self._layers[-1]].register_forward_hook(seen.keep_output),
        ):
            logits, tokens = self._forward.answer_logits(row | {"watch": seen.watcher(self._layers)})
        chances = logits.log_softmax(-1)
        plain = -chances.gather(1, tokens[:, None])[:, 0]
        coordinates = list(coordinates_in([self._tokenizer.decode(each) for each in tokens.tolist()]))
        is_image = row["input_ids"][0] == self._forward.network.config.image_token_id
        own_codes = self._codes.repeat(int(is_image.sum()) // self._tile_tokens, 1)
        own_place = OWN_PLACE_WEIGHT * self._misreading(seen.before[is_image], own_codes).sum()
        looking = self._looking(row, seen, coordinates, is_image)
        return plain.detach(), self._of_digits(plain, chances, coordinates) + looking + own_place / len(plain)

    def _of_digits(self, plain: torch.Tensor, chances: torch.Tensor, coordinates: list[Coordinate]) -> torch.Tensor:
        """A near miss in the hundreds costs less than a far one. Only the choice among digits is weighted down:
        if the choice between a digit and a comma were too, numbers would end early."""
        weights = torch.ones_like(plain)
        for each in coordinates:
            weights[each.digits.start : each.digits.stop] = plain.new_tensor(DIGIT_WEIGHTS[: len(each.digits)])
        three_digits = [each for each in coordinates if len(each.digits) == 3]
        first = torch.tensor([each.digits[0] for each in three_digits], dtype=torch.long, device=plain.device)
        values = plain.new_tensor([each.value for each in three_digits])
        wanted = _bell((values[:, None, None] - plain.new_tensor(_HUNDREDS_MIDDLES)[:, None]) / FIRST_DIGIT_SPREAD)
        of_digits = chances[:, self._digit_ids]
        losses = plain.index_put((first,), -(of_digits[first, 1:] * wanted).sum(1))
        return weights * losses - (1 - weights) * of_digits.logsumexp(1)

    def _looking(self, row: Row, seen: _Seen, coordinates: list[Coordinate], is_image: torch.Tensor) -> torch.Tensor:
        """Where a leading digit is to come next: attend to the place in the last image, and hold its code."""
        positions = answer_positions(row)[0].nonzero()[:, 0]
        losses = torch.zeros(len(positions), device=positions.device)
        branches = row.get("branches", torch.zeros_like(is_image))
        guided = [(digit, each) for each in coordinates for digit in each.digits[:GUIDED_DIGITS]]
        for start, end in itertools.pairwise(itertools.accumulate(row["sample_lengths"], initial=0)):
            own = [(digit, each) for digit, each in guided if start <= positions[digit] < end]
            if not (own and len(tile := is_image[start:end].nonzero()[-self._tile_tokens :, 0])):
                continue
            digits = torch.tensor([digit for digit, _ in own], device=positions.device)
            centres, spreads = losses.new_tensor([(each.centre, each.spread) for _, each in own])[:, :, None].unbind(1)
            wanted = _bell((self._cells - centres) / spreads)
            asking = positions[digits]
            is_hidden = ~visible_in(branches[start:end])[asking - start]
            by_layer = [_log_attention(q[:, asking], k[:, start:end], is_hidden) for q, k in seen.attention.values()]
            straying = -(torch.cat(by_layer)[:, :, tile] * wanted).sum(-1).mean(0)
            misreading = self._misreading(seen.after[asking], wanted @ self._codes)
            losses = losses.index_put((digits,), ATTENTION_WEIGHT * straying + TARGET_PLACE_WEIGHT * misreading)
        return losses

    def _misreading(self, states: torch.Tensor, codes: torch.Tensor) -> torch.Tensor:
        """One probe reads image tokens and answers alike, so attention has only to copy what it finds."""
        probe = self._forward.network.place_probe
        read = probe(rms_norm(states.float(), states.shape[-1:]).to(probe.weight.dtype))
        return (PROBE_GAIN * read.float() - codes).square().mean(1)


def _bell(offsets: torch.Tensor) -> torch.Tensor:
    """Gaussian shares of the choices. `offsets` are in standard deviations, by row, choice and axis."""
    return (-offsets.square().sum(-1) / 2).softmax(1)


def _log_attention(queries: torch.Tensor, keys: torch.Tensor, is_hidden: torch.Tensor) -> torch.Tensor:
    """By head, query and key."""
    keys = keys.float().repeat_interleave(len(queries) // len(keys), dim=0)
    scores = queries.float() @ keys.transpose(1, 2) / math.sqrt(keys.shape[-1])
    return scores.masked_fill(is_hidden, -math.inf).log_softmax(-1)

"""A sample as tokens, with a label on its answers and on nothing else."""

import functools
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from PIL import Image

from groundmill.errors import BadInput
from groundmill.models.vlm.prompting import as_plain_text, encode_prompts, render_chat
from groundmill.records.geometry import Size
from groundmill.training.data.samples import Sample

NO_LABEL = -100
_QUESTION, _ANSWER, _NEXT_QUESTION = "[[question]]", "[[answer]]", "[[next question]]"


@dataclass(frozen=True)
class MeasuredSample:
    sample: Sample
    tokens: int
    answer_tokens: int
    leading_tokens: int = 0  # up to the end of its images: the same in every sample that shows them


@dataclass(frozen=True)
class SameImages:
    rows: Sequence[dict[str, torch.Tensor]]
    leading_tokens: int


def continued(prompt: dict[str, torch.Tensor], token_ids: list[int], labels: list[int]) -> dict[str, torch.Tensor]:
    row = dict(prompt)
    del row["attention_mask"]
    row["labels"] = torch.tensor([[NO_LABEL] * row["input_ids"].shape[1] + labels])
    row["input_ids"] = torch.cat([row["input_ids"], torch.tensor([token_ids])], dim=1)
    if "mm_token_type_ids" in row:
        row["mm_token_type_ids"] = torch.nn.functional.pad(row["mm_token_type_ids"], (0, len(token_ids)))
    return row


class ConversationEncoder:
    """Every answer follows exactly what the model is given when it is asked for one, think block included.

    Qwen3.5's template drops the think block from all turns but the last, so rendering a whole conversation would not
    do. The pieces between the texts are cut from the template once instead.
    """

    def __init__(self, processor: Any) -> None:
        self._processor = processor
        prompt, answered = (render_chat(processor, texts, 0) for texts in ([_QUESTION], [_QUESTION, _ANSWER]))
        self._before_answer = answered.removeprefix(prompt).partition(_ANSWER)[0]
        after_answer = render_chat(processor, [_QUESTION, _ANSWER, _NEXT_QUESTION], 0).partition(_ANSWER)[2]
        self._stop_id = self._ids(after_answer)[0]
        stop = processor.tokenizer.decode([self._stop_id])
        if self._before_answer.strip() or stop not in processor.tokenizer.added_tokens_encoder:
            raise BadInput("The model's chat template does not put an answer between its prompt and a stop token.")
        self._next_prompt = after_answer.removeprefix(stop)
        self._image_tokens = functools.lru_cache(maxsize=4096)(self._count_image_tokens)

    def encode(self, sample: Sample) -> dict[str, torch.Tensor]:
        """The processor's tensors for one row, and `labels`, which are not shifted."""
        return continued(self.first_prompts([sample]), *self._after_first_prompt(sample))

    def encode_together(self, samples: Sequence[Sample]) -> SameImages:
        """Of samples that show the same images, which are decoded and scaled only once."""
        prompt = self.first_prompts(samples[:1])
        leading = prompt["input_ids"].shape[1] - len(self._first_prompt(samples[0])[1])
        by_token = {"input_ids", "attention_mask", "mm_token_type_ids"}
        prompt |= {name: prompt[name][:, :leading] for name in by_token & prompt.keys()}
        rows = []
        for sample in samples:
            asked, (token_ids, labels) = self._first_prompt(sample)[1], self._after_first_prompt(sample)
            rows.append(continued(prompt, asked + token_ids, [NO_LABEL] * len(asked) + labels))
        return SameImages(rows, leading)

    def first_prompts(self, samples: Sequence[Sample]) -> dict[str, torch.Tensor]:
        """A row for each, padded on the left."""
        images = [[Image.open(io.BytesIO(image)).convert("RGB") for image in each.images] for each in samples]
        return dict(encode_prompts(self._processor, [each.turns[0][0] for each in samples], images))

    def measure(self, sample: Sample) -> MeasuredSample:
        """Decodes no image, since every rank measures every sample."""
        sizes = tuple(Image.open(io.BytesIO(image)).size for image in sample.images)
        (before, asked), (_, labels) = self._first_prompt(sample), self._after_first_prompt(sample)
        leading = len(before) + self._image_tokens(sizes)
        answer_tokens = sum(label != NO_LABEL for label in labels)
        return MeasuredSample(sample, leading + len(asked) + len(labels), answer_tokens, leading)

    def _first_prompt(self, sample: Sample) -> tuple[list[int], list[int]]:
        """Up to its last image, which is still one token, and after that."""
        token_ids = self._ids(render_chat(self._processor, [self._plain(sample.turns[0][0])], len(sample.images)))
        ends = (place for place, each in enumerate(token_ids, 1) if each == self._processor.image_token_id)
        cut = max(ends, default=0)
        return token_ids[:cut], token_ids[cut:]

    def _after_first_prompt(self, sample: Sample) -> tuple[list[int], list[int]]:
        token_ids: list[int] = []
        labels: list[int] = []
        for number, (question, answer) in enumerate(sample.turns):
            asked = self._ids(self._next_prompt.replace(_NEXT_QUESTION, self._plain(question))) if number else []
            said = [*self._ids(self._before_answer + self._plain(answer)), self._stop_id]
            token_ids += asked + said
            labels += [NO_LABEL] * len(asked) + said
        return token_ids, labels

    def _count_image_tokens(self, sizes: tuple[Size, ...]) -> int:
        """How many more tokens a prompt has once the processor has made room for its images."""
        encoded = encode_prompts(self._processor, [_QUESTION], [[Image.new("RGB", size) for size in sizes]])
        return encoded["input_ids"].shape[1] - len(self._ids(render_chat(self._processor, [_QUESTION], len(sizes))))

    def _plain(self, text: str) -> str:
        return as_plain_text(self._processor, text.strip())

    def _ids(self, text: str) -> list[int]:
        return self._processor.tokenizer(text, add_special_tokens=False)["input_ids"]

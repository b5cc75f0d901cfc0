"""groundmill's training loop beside transformers' stock `Trainer`: padded batches, and logits for every token.

Both tune SmolVLM's language model on the same samples of a release, at one tile an image. groundmill starts with no
vision features stored, and then runs again with them, as a second epoch or release would.
"""

import argparse
import itertools
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForImageTextToText, Trainer, TrainerCallback, TrainingArguments

from groundmill.models.refs import pin
from groundmill.models.vlm.prompting import load_processor
from groundmill.settings.profiles import SMALL_VLM, training_settings
from groundmill.settings.schema import Settings
from groundmill.training import loop
from groundmill.training.data.samples import stream_samples
from groundmill.training.data.tokenise import NO_LABEL, ConversationEncoder
from groundmill.training.job import StreamPosition, TrainingJob


class Clock(TrainerCallback):
    def on_train_begin(self, *_, **__) -> None:
        self.started_s = time.monotonic()

    def on_train_end(self, *_, **__) -> None:
        self.seconds = time.monotonic() - self.started_s

    def around(self, steps: Callable) -> Callable:
        """The same span of groundmill's loop, with reading and decoding."""

        def timed(*arguments: object) -> Iterator:
            self.on_train_begin()
            for step in steps(*arguments):
                self.on_train_end()
                yield step

        return timed


def stock_tokens_per_s(folder: str, samples: list, batch_size: int, is_bf16: bool, scratch: Path) -> float:
    network, processor = (
        AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32),
        load_processor(folder),
    )
    for frozen in (network.model.vision_model, network.model.connector):
        frozen.requires_grad_(False)
    encoder, clock = ConversationEncoder(processor), Clock()

    def collate(batch: list) -> dict:
        rows = [encoder.encode(each) for each in batch]
        rows = [row | {"attention_mask": torch.ones_like(row["input_ids"])} for row in rows]
        fill = {"input_ids": processor.tokenizer.pad_token_id, "labels": NO_LABEL}
        return {name: pad_sequence([row[name][0] for row in rows], True, fill.get(name, 0)) for name in rows[0]}

    options = {"per_device_train_batch_size": batch_size, "num_train_epochs": 1, "bf16": is_bf16, "use_cpu": True}
    options |= {"save_strategy": "no", "report_to": [], "remove_unused_columns": False, "disable_tqdm": True}
    Trainer(network, TrainingArguments(str(scratch), **options), collate, samples, callbacks=[clock]).train()
    return sum(encoder.measure(each).tokens for each in samples) / clock.seconds


def main(release: Path, precision: str, steps: int, scratch: Path) -> None:
    base = pin(SMALL_VLM, None, download=True)
    os.environ["XDG_CACHE_HOME"] = str(scratch)
    settings, rates = training_settings(Settings(profile="cpu"), precision=precision, max_steps=steps), {}
    for run in ("new images", "stored features"):
        with mock.patch.object(loop, "supervised_steps", (clock := Clock()).around(loop.supervised_steps)):
            loop.train(job := TrainingJob(release, "timed", "", base, settings, scratch / run), torch.device("cpu"))
        done = job.finished_progress()
        rates[run] = sum(each.tokens for each in done.steps) / clock.seconds
    stream = stream_samples([release], settings.seed, 1, StreamPosition())
    samples = [sample for sample, _ in itertools.islice(stream, done.samples)]
    images = [image for sample in samples for image in sample.images]
    print(f"{len(samples)} samples show {len(images)} images, {len(set(images))} of them different")
    for own in dict.fromkeys(("fp32", precision)):
        stock = stock_tokens_per_s(base.folder(), samples, round(len(samples) / steps), own == "bf16", scratch)
        ratios = ", ".join(f"{run} {rate:.0f} ({rate / stock:.1f} times)" for run, rate in rates.items())
        print(f"Tokens a second: Trainer in {own} {stock:.0f}; groundmill in {precision}: {ratios}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="a release's folder")
    parser.add_argument("--precision", choices=("bf16", "fp32"), default="bf16")
    parser.add_argument("--steps", type=int, default=4)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(arguments.release.absolute(), arguments.precision, arguments.steps, Path(folder))

"""Supervised steps: cross-entropy on the answers' tokens."""

import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
import torch.distributed as dist

from groundmill.training.data.packing import Row, Step, steps_of
from groundmill.training.data.samples import count_training_samples, stream_samples
from groundmill.training.data.tokenise import MeasuredSample
from groundmill.training.forward import FILLER, Forward
from groundmill.training.guidance import Guidance
from groundmill.training.job import Progress, StepLog, StreamPosition, TrainingJob
from groundmill.training.model import ranks
from groundmill.training.optimiser import Updater, learning_rate

Item = TypeVar("Item")
_POWERS = {"token": 0.0, "square": -0.5}  # a token's weight is this power of the number of answer tokens in its sample


def supervised_steps(
    job: TrainingJob, forward: Forward, updater: Updater, progress: Progress, packed: bool, syncs_once: bool
) -> Iterator[tuple[StepLog, StreamPosition, int]]:
    """Takes each, and yields it with the position after it and the number of samples in the whole run."""
    settings = job.settings
    total = sum(map(count_training_samples, job.release_folders)) * settings.epochs
    guidance = Guidance(forward, settings.guided_layers) if settings.guided_layers else None
    for step, rows in _one_ahead(_prepared_steps(job, forward, progress.position, packed)):
        started_s, number = time.monotonic(), len(progress.steps) + 1
        torch.manual_seed(settings.seed + number)  # so that dropout, where a model has any, survives a restart
        loss, all_weight = torch.zeros((), device=forward.device), _token_weights(step.samples, settings.loss).sum()
        for count, (row, weights) in enumerate(rows, 1):
            if syncs_once and ranks()[1] > 1:
                forward.network.set_requires_gradient_sync(count == len(rows))
            losses, descended = guidance.losses(row) if guidance else _plain_losses(forward, row)
            shares = (weights / all_weight).to(forward.device)
            ((descended * shares).sum() * ranks()[1]).backward()  # FSDP takes the mean of the ranks' gradients
            loss += (losses * shares).sum()
        if dist.is_initialized():
            dist.all_reduce(loss)
        rate = learning_rate(settings, progress.steps, step.end.passed, total)
        done = StepLog(
            step=number,
            loss=loss.item(),
            learning_rate=rate,
            gradient_norm=updater.apply(rate, number),
            samples=len(step.samples),
            tokens=sum(each.tokens for each in step.samples),
            answer_tokens=sum(each.answer_tokens for each in step.samples),
            seconds=time.monotonic() - started_s,
        )
        yield done, step.end, total


def _plain_losses(forward: Forward, row: Row) -> tuple[torch.Tensor, torch.Tensor]:
    """For each answer token: what is logged, and what is descended."""
    losses = torch.nn.functional.cross_entropy(*forward.answer_logits(row), reduction="none")
    return losses.detach(), losses


def _token_weights(samples: Sequence[MeasuredSample], loss: str) -> torch.Tensor:
    counts = torch.tensor([each.answer_tokens for each in samples])
    return (counts ** _POWERS[loss]).repeat_interleave(counts)


def _prepared_steps(
    job: TrainingJob, forward: Forward, start: StreamPosition, packed: bool
) -> Iterator[tuple[Step, list[tuple[Row, torch.Tensor]]]]:
    """Each with this rank's rows, and the weights of their answer tokens."""
    settings = job.settings

    def prepared(samples: Sequence[MeasuredSample]) -> tuple[Row, torch.Tensor]:
        if not samples:
            return forward.row_of([FILLER]), torch.zeros(1)
        row = forward.row_of([each.sample for each in samples], packed=packed, share_images=settings.share_images)
        return row, _token_weights(samples, settings.loss)

    stream = stream_samples(job.release_folders, settings.seed, settings.epochs, start, by_image=settings.share_images)
    measured = ((forward.encoder.measure(sample), position) for sample, position in stream)
    for step in steps_of(measured, settings.pack_tokens, settings.packs_per_step, share_images=settings.share_images):
        yield step, [prepared(each) for each in step.passes_of(*ranks(), settings.pack_tokens, packed=packed)]


def _one_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """Reads and decodes the next step's images while the device works on this one."""
    iterator = iter(items)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, iterator, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, iterator, None)
            yield item

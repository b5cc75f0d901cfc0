"""The training loop. Every rank runs it, in a process group that the launcher has set up, or one runs it alone."""

import itertools
import shutil
from collections.abc import Sequence
from contextlib import closing
from statistics import fmean

import torch
from tensorboardX import SummaryWriter

from groundmill.errors import BadInput
from groundmill.models.refs import compute_dtype
from groundmill.models.vlm.prompting import load_processor
from groundmill.training.forward import Forward, why_not_to_pack
from groundmill.training.grpo import grpo_steps
from groundmill.training.job import Progress, StepLog, TrainingJob
from groundmill.training.memory import check_memory
from groundmill.training.model import check_trainable, from_every_rank, load_base, prepare_for_training, ranks
from groundmill.training.optimiser import Updater
from groundmill.training.save import resume, save_checkpoint, save_model
from groundmill.training.sft import supervised_steps

_CHARTED = ("loss", "learning_rate", "gradient_norm", "reward", "flat_share", "clipped_share")


def train(job: TrainingJob, device: torch.device) -> None:
    """Goes on from the job's checkpoint if it has one, and ends by writing its model."""
    settings, is_first = job.settings, ranks()[0] == 0
    check_trainable(job.base, settings)
    syncs_once = check_memory(job.base, settings, device, is_grpo=job.is_grpo)
    job.folder.mkdir(parents=True, exist_ok=True)
    dtype = compute_dtype(device.type, settings.precision)
    network, processor = load_base(job.base, dtype, device), load_processor(job.base.folder(), pixels=settings.pixels)
    prepare_for_training(network, settings, device)
    updater = Updater(network, settings)
    progress = resume(job.folder / "checkpoints", network, updater.optimiser)
    forward = Forward(network, processor, device, dtype)
    packed = settings.packing and _can_pack(forward, job, progress)
    if is_first and progress.steps:
        job.log(f"Going on after step {len(progress.steps):,}.")
    if is_first and ranks()[1] > 1:
        job.log(f"Gradients are synced {'once a step' if syncs_once else 'after each pass, to save memory'}.")
    steps = (grpo_steps if job.is_grpo else supervised_steps)(job, forward, updater, progress, packed, syncs_once)
    remaining = settings.max_steps and settings.max_steps - len(progress.steps)
    # TensorBoard drops what a killed run wrote after its last checkpoint.
    board = SummaryWriter(str(job.folder / "tensorboard"), purge_step=len(progress.steps) + 1, write_to_disk=is_first)
    with closing(board):
        for done, position, total in itertools.islice(steps, remaining):
            progress.steps.append(done)
            progress.position = position
            if is_first:
                for name, value in done.model_dump(include=set(_CHARTED), exclude_none=True).items():
                    board.add_scalar(f"train/{name}", value, done.step)
                figure = f"loss {done.loss:.3f}" if done.reward is None else f"reward {done.reward:.3f}"
                job.log(f"step {done.step:,}: {figure}, {position.passed:,} of {total:,} samples")
            if done.step % settings.checkpoint_every_steps == 0:
                board.flush()
                save_checkpoint(job.folder / "checkpoints", network, updater.optimiser, progress)
    if not progress.steps and job.is_grpo:
        raise BadInput(f"{job.release} has no training question that a rule can score and that fits in a pack.")
    if not progress.steps:
        raise BadInput(f"No sample of {job.release} fits in training.pack_tokens ({settings.pack_tokens:,}).")
    if job.is_grpo:
        _note(job, progress, _summary_of_rewards(progress.steps))
    if progress.too_long:
        _note(job, progress, f"{progress.too_long:,} samples were longer than a pack, and were left out.")
    save_model(job, network, processor, progress, device)
    if is_first:
        shutil.rmtree(job.folder / "checkpoints", ignore_errors=True)


def _summary_of_rewards(steps: Sequence[StepLog]) -> str:
    tenth = max(1, len(steps) // 10)
    first, last = (fmean(each.reward or 0 for each in part) for part in (steps[:tenth], steps[-tenth:]))
    return (
        f"GRPO: the mean reward was {first:.3f} over the first tenth of the steps and {last:.3f} over the last. "
        f"{fmean(each.flat_share or 0 for each in steps):.0%} of the questions taught nothing, "
        "all their replies being rewarded alike."
    )


def _can_pack(forward: Forward, job: TrainingJob, progress: Progress) -> bool:
    own = why_not_to_pack(forward)
    if ranks()[1] > 1:
        forward.network.reshard()  # no backward pass follows, which would have done it
    if reason := next(filter(None, from_every_rank(own)), None):
        if job.settings.guided_layers:
            raise BadInput(f"training.guided_layers needs packing, which {job.base.name} cannot have: {reason}.")
        _note(job, progress, f"{job.base.name} is trained in padded batches, with the same steps: {reason}.")
    return reason is None


def _note(job: TrainingJob, progress: Progress, note: str) -> None:
    if note not in progress.notes:
        progress.notes.append(note)
    if ranks()[0] == 0:
        job.log(note)

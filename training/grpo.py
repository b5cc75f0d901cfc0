"""GRPO steps: sample a group of replies to each question, and move towards those that beat their group. No KL term."""

import itertools
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from groundmill.models.vlm.prompting import stop_ids_of, text_before_stop
from groundmill.settings.training import TrainingSettings
from groundmill.training.data.packing import Row, even_batches, pack, pad
from groundmill.training.data.samples import CAN_BE_SCORED, Sample, count_training_samples, stream_samples
from groundmill.training.data.tokenise import continued
from groundmill.training.forward import FILLER, Forward
from groundmill.training.job import Progress, StepLog, StreamPosition, TrainingJob
from groundmill.training.model import from_every_rank, ranks
from groundmill.training.optimiser import Updater, learning_rate
from groundmill.training.rewards import RewardedQuestion, rewarded_question
from groundmill.training.sampling import Reply, sample_replies
from groundmill.util.hashing import digest


@dataclass(frozen=True)
class Group:
    prompt: Row
    replies: list[Reply]
    rewards: torch.Tensor

    @property
    def is_flat(self) -> bool:
        return bool((self.rewards == self.rewards[0]).all())

    @property
    def advantages(self) -> torch.Tensor:
        """Not of a flat group."""
        return (self.rewards - self.rewards.mean()) / self.rewards.std()


@dataclass(frozen=True)
class _Lesson:
    """A reply to learn from. Short ones are often drawn several times, and are then run once."""

    prompt: Row
    reply: Reply
    advantage: float
    copies: int

    @property
    def tokens(self) -> int:
        return self.prompt["input_ids"].shape[1] + len(self.reply)


@dataclass
class _Pass:
    row: Row
    advantages: torch.Tensor  # these are by answer token
    copies: torch.Tensor
    reply_lengths: torch.Tensor
    sampled_log_probabilities: torch.Tensor | None = None


def clipped_objective(log_ratios: torch.Tensor, advantages: torch.Tensor, clip: float) -> torch.Tensor:
    ratios = log_ratios.exp()
    return torch.minimum(ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages)


def grpo_steps(
    job: TrainingJob, forward: Forward, updater: Updater, progress: Progress, packed: bool, syncs_once: bool
) -> Iterator[tuple[StepLog, StreamPosition, int]]:
    """Takes each, and yields it with the position after it and the number of questions in the whole run."""
    settings, own = job.settings, job.settings.grpo
    available = sum(count_training_samples(each, CAN_BE_SCORED) for each in job.release_folders) * settings.epochs
    total = min(available, own.max_questions)
    schedule = settings.model_copy(update={"learning_rate": own.learning_rate})
    stream = stream_samples(job.release_folders, settings.seed, settings.epochs, progress.position, CAN_BE_SCORED)
    # Any of a sample's turns may be the one asked, so the whole of it has to fit.
    remaining = (
        (sample, position)
        for sample, position in itertools.islice(stream, total - progress.position.passed)
        if forward.encoder.measure(sample).tokens <= settings.pack_tokens
    )
    while questions := list(itertools.islice(remaining, own.questions_per_step)):
        started_s, number, end = time.monotonic(), len(progress.steps) + 1, questions[-1][1]
        groups = _own_groups(forward, settings, questions)
        passes = _own_passes(forward, groups, settings.pack_tokens, packed)
        rate = learning_rate(schedule, progress.steps, end.passed, total)
        torch.manual_seed(settings.seed + number)  # so that dropout, where a model has any, survives a restart
        for _ in range(own.updates_per_step):
            loss, clipped = _back_propagate(forward, passes, settings, len(questions) * own.group_size, syncs_once)
            norm = updater.apply(rate, number)
        replies = [(group.prompt["input_ids"].shape[1], len(reply)) for group in groups for reply in group.replies]
        rewards, flat = sum(group.rewards.mean().item() for group in groups), sum(group.is_flat for group in groups)
        sums = [loss, clipped, rewards, flat, sum(map(sum, replies)), sum(length for _, length in replies)]
        loss, clipped, rewards, flat, tokens, answer_tokens = map(sum, zip(*from_every_rank(sums), strict=True))
        done = StepLog(
            step=number,
            loss=loss,
            learning_rate=rate,
            gradient_norm=norm,
            samples=len(questions),
            tokens=round(tokens),
            answer_tokens=round(answer_tokens),
            seconds=time.monotonic() - started_s,
            reward=rewards / len(questions),
            flat_share=flat / len(questions),
            clipped_share=clipped / answer_tokens,
        )
        yield done, end, total


def _own_groups(
    forward: Forward, settings: TrainingSettings, questions: Sequence[tuple[Sample, StreamPosition]]
) -> list[Group]:
    rank, count = ranks()
    own = questions[rank::count]
    # So that a reply depends neither on the rank nor on where a run was stopped.
    draws = [int(digest(settings.seed, position.passed)[:12], 16) for _, position in own]
    asked = [rewarded_question(sample, draw) for (sample, _), draw in zip(own, draws, strict=True)]
    sampled = sample_replies(forward, [each.sample for each in asked], draws, settings)
    return [_rewarded(forward, question, replies) for question, replies in zip(asked, sampled, strict=True)]


def _rewarded(forward: Forward, question: RewardedQuestion, replies: list[Reply]) -> Group:
    stop_ids = stop_ids_of(forward.network, forward.processor)
    texts = (text_before_stop(forward.processor, list(reply), stop_ids) for reply in replies)
    rewards = [question.reward(text) if has_ended else 0.0 for text, has_ended in texts]
    return Group(forward.encoder.first_prompts([question.sample]), replies, torch.tensor(rewards))


def _own_passes(forward: Forward, groups: Sequence[Group], pack_tokens: int, packed: bool) -> list[_Pass]:
    """Fillers even out the count, because FSDP's ranks wait for each other in each."""
    lessons = [
        _Lesson(group.prompt, reply, group.advantages[group.replies.index(reply)].item(), copies)
        for group in groups
        if not group.is_flat
        for reply, copies in Counter(group.replies).items()
    ]
    passes = []
    for batch in even_batches(lessons, pack_tokens):
        rows = [continued(each.prompt, list(each.reply), list(each.reply)) for each in batch]
        by_token = [(each.advantage, each.copies, len(each.reply)) for each in batch for _ in each.reply]
        row = (pack if packed else pad)(forward.network, rows)
        passes.append(_Pass(row, *torch.tensor(by_token, device=forward.device).T))
    zero, missing = torch.zeros(1, device=forward.device), max(from_every_rank(len(passes))) - len(passes)
    return passes + [_Pass(forward.row_of([FILLER]), zero, zero, zero + 1) for _ in range(missing)]


def _back_propagate(
    forward: Forward, passes: Sequence[_Pass], settings: TrainingSettings, all_replies: int, syncs_once: bool
) -> tuple[float, float]:
    """Returns this rank's share of the loss, and how many of its tokens were clipped.

    The loss is the mean over all ranks' replies of the mean over each one's tokens.
    """
    loss = clipped = 0.0
    for count, each in enumerate(passes, 1):
        if syncs_once and ranks()[1] > 1:
            forward.network.set_requires_gradient_sync(count == len(passes))
        logits, tokens = forward.answer_logits(each.row)
        now = -torch.nn.functional.cross_entropy(logits / settings.grpo.temperature, tokens, reduction="none")
        if each.sampled_log_probabilities is None:
            each.sampled_log_probabilities = now.detach()
        log_ratios = now - each.sampled_log_probabilities
        objective = clipped_objective(log_ratios, each.advantages, settings.grpo.clip)
        share = -(objective * each.copies / each.reply_lengths).sum() / all_replies
        (share * ranks()[1]).backward()  # FSDP takes the mean of the ranks' gradients
        loss += share.item()
        clipped += ((objective < log_ratios.exp() * each.advantages) * each.copies).sum().item()
    return loss, clipped

"""GRPO steps: sample a group of replies to each question, and move towards those that beat their group. No KL term."""

import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
import torch.distributed as dist

from groundmill.models.vlm.prompting import stop_ids_of, text_before_stop
from groundmill.settings.training import TrainingSettings
from groundmill.training.data.packing import Row, pack
from groundmill.training.data.samples import CAN_BE_SCORED, Sample, count_training_samples, stream_samples
from groundmill.training.data.tokenise import continued
from groundmill.training.forward import FILLER, Forward
from groundmill.training.job import Progress, StepLog, StreamPosition, TrainingJob
from groundmill.training.model import ranks
from groundmill.training.optimiser import Updater, learning_rate
from groundmill.training.rewards import rewarded_question
from groundmill.util.hashing import digest

# In a reply, one of these would be taken for the place of an image.
_IMAGE_TOKENS = ("image_token_id", "video_token_id", "vision_start_token_id")


@dataclass(frozen=True)
class Group:
    prompt: Row
    replies: list[list[int]]
    rewards: torch.Tensor

    @property
    def is_flat(self) -> bool:
        return bool((self.rewards == self.rewards[0]).all())

    @property
    def advantages(self) -> torch.Tensor:
        """Not of a flat group."""
        return (self.rewards - self.rewards.mean()) / self.rewards.std()


@dataclass
class _Pass:
    row: Row
    advantages: torch.Tensor  # these are by answer token
    weights: torch.Tensor
    sampled_log_probabilities: torch.Tensor | None = None


def clipped_objective(log_ratios: torch.Tensor, advantages: torch.Tensor, clip: float) -> torch.Tensor:
    ratios = log_ratios.exp()
    return torch.minimum(ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages)


def grpo_steps(
    job: TrainingJob, forward: Forward, updater: Updater, progress: Progress, packed: bool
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
        passes = _own_passes(forward, groups, settings.pack_tokens if packed else 0, len(questions) * own.group_size)
        rate = learning_rate(schedule, progress.steps, end.passed, total)
        for _ in range(own.updates_per_step):
            loss, clipped = _back_propagate(forward, passes, settings)
            norm = updater.apply(rate, number)
        replies = [(group.prompt["input_ids"].shape[1], len(reply)) for group in groups for reply in group.replies]
        rewards, flat = sum(group.rewards.mean().item() for group in groups), sum(group.is_flat for group in groups)
        sums = [loss, clipped, rewards, flat, sum(map(sum, replies)), sum(length for _, length in replies)]
        loss, clipped, rewards, flat, tokens, answer_tokens = _over_ranks(sums, forward, dist.ReduceOp.SUM)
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


def _over_ranks(values: Sequence[float], forward: Forward, operation: dist.ReduceOp) -> list:
    gathered = torch.tensor(values, dtype=torch.float32, device=forward.device)
    if dist.is_initialized():
        dist.all_reduce(gathered, operation)
    return gathered.tolist()


def _own_groups(
    forward: Forward, settings: TrainingSettings, questions: Sequence[tuple[Sample, StreamPosition]]
) -> list[Group]:
    rank, count = ranks()
    own = list(questions[rank::count])
    # FSDP's ranks wait for each other at each token, so one with fewer questions answers a spare.
    spares = [questions[0]] * (-(-len(questions) // count) - len(own))
    return [_sample_group(forward, settings, *each) for each in own + spares][: len(own)]


def _sample_group(forward: Forward, settings: TrainingSettings, sample: Sample, position: StreamPosition) -> Group:
    draw, config = int(digest(settings.seed, position.passed)[:12], 16), forward.network.config
    question, stop_ids = rewarded_question(sample, draw), stop_ids_of(forward.network, forward.processor)
    prompt = forward.encoder.first_prompt(question.sample)
    torch.manual_seed(draw)  # so that a reply depends neither on the rank nor on where a run was stopped
    sampled = forward.generate(
        prompt,
        num_return_sequences=settings.grpo.group_size,
        max_new_tokens=settings.grpo.max_tokens,
        eos_token_id=stop_ids,
        suppress_tokens=[getattr(config, name) for name in _IMAGE_TOKENS if hasattr(config, name)],
        # The model's own distribution, whatever its generation config would make of it.
        do_sample=True,
        temperature=settings.grpo.temperature,
        top_k=0,
        top_p=1.0,
        repetition_penalty=1.0,
    )
    replies = [each[: next((n + 1 for n, token in enumerate(each) if token in stop_ids), None)] for each in sampled]
    texts = (text_before_stop(forward.processor, reply, stop_ids) for reply in replies)
    rewards = [question.reward(text) if has_ended else 0.0 for text, has_ended in texts]
    return Group(prompt, replies, torch.tensor(rewards))


def _own_passes(forward: Forward, groups: Sequence[Group], pack_tokens: int, all_replies: int) -> list[_Pass]:
    """The loss is the mean over replies of the mean over each one's tokens."""
    passes = []
    for group in (group for group in groups if not group.is_flat):
        size = max(1, pack_tokens // (group.prompt["input_ids"].shape[1] + max(map(len, group.replies))))
        for start in range(0, len(group.replies), size):
            replies = group.replies[start : start + size]
            lengths = torch.tensor([len(reply) for reply in replies])
            row = pack(forward.network, [continued(group.prompt, reply, reply) for reply in replies])
            by_reply = (group.advantages[start : start + size], 1 / lengths / all_replies)
            passes.append(_Pass(row, *(each.repeat_interleave(lengths).to(forward.device) for each in by_reply)))
    (most,), nothing = _over_ranks([len(passes)], forward, dist.ReduceOp.MAX), torch.zeros(1, device=forward.device)
    return passes + [_Pass(forward.row_of([FILLER]), nothing, nothing) for _ in range(round(most) - len(passes))]


def _back_propagate(forward: Forward, passes: Sequence[_Pass], settings: TrainingSettings) -> tuple[float, float]:
    """Returns this rank's share of the loss, and how many of its tokens were clipped."""
    loss = clipped = 0.0
    for each in passes:
        logits, tokens = forward.answer_logits(each.row)
        now = -torch.nn.functional.cross_entropy(logits / settings.grpo.temperature, tokens, reduction="none")
        if each.sampled_log_probabilities is None:
            each.sampled_log_probabilities = now.detach()
        log_ratios = now - each.sampled_log_probabilities
        objective = clipped_objective(log_ratios, each.advantages, settings.grpo.clip)
        share = -(objective * each.weights).sum()
        (share * ranks()[1]).backward()  # FSDP takes the mean of the ranks' gradients
        loss += share.item()
        clipped += (objective < log_ratios.exp() * each.advantages).sum().item()
    return loss, clipped

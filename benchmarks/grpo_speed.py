"""What GRPO spends on each sampled reply, in groundmill's loop or, with --trl, in TRL's `GRPOTrainer`.

python -m benchmarks.grpo_speed RELEASE MODEL, where both are folders. Both trainers get the same questions, rewards and
settings. --trl needs `pip install trl`. With `--ranks 2` the weights are sharded.
"""

import argparse
import io
import itertools
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import Any
from unittest import mock

import torch
import torch.distributed as dist
from PIL import Image
from torch.distributed.fsdp import FSDPModule, register_fsdp_forward_method

from groundmill.models.refs import pin
from groundmill.models.vlm.prompting import load_processor, stop_ids_of, text_before_stop
from groundmill.settings.training import GrpoSettings, TrainingSettings
from groundmill.tasks.environment import silence_telemetry
from groundmill.training import loop
from groundmill.training.data.samples import CAN_BE_SCORED, stream_samples
from groundmill.training.job import StreamPosition, TrainingJob
from groundmill.training.model import ranks
from groundmill.training.rewards import rewarded_question
from groundmill.util.hashing import digest

EPOCHS = 100  # so that a small release has enough questions


class Meter:
    """Counts the work of one rank, from the first question's turn to the last update."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._is_sampling = False

    def start(self, network: Any) -> None:
        modules = list(network.modules())
        layers = [each for each in modules if type(each).__name__.endswith("DecoderLayer")]
        tower = next(each for each in modules if type(each).__name__.endswith(("VisionModel", "VisionTransformer")))
        tower.register_forward_pre_hook(self._count_images, with_kwargs=True)
        layers[0].register_forward_pre_hook(self._count_tokens, prepend=True)
        self._started_s = time.process_time()

    def stop(self) -> None:
        self.cpu_s = time.process_time() - self._started_s

    def _count_images(self, _: Any, __: Any, given: dict) -> None:
        self.counts["images encoded"] += len(given["grid_thw" if "grid_thw" in given else "pixel_values"])

    def _count_tokens(self, layer: Any, given: tuple) -> None:
        rows, length, _ = given[0].shape
        self.counts["tokens through a layer"] += rows * length
        self.counts["decoding passes"] += length == 1
        is_sharded = isinstance(layer, FSDPModule) and hasattr(next(layer.parameters()), "placements")
        self.counts["decoding passes that gathered weights"] += length == 1 and is_sharded


def own_rewards(job: TrainingJob, meter: Meter) -> list[float]:
    steps = loop.grpo_steps

    def metered(job: TrainingJob, forward: Any, *others: Any) -> Any:
        meter.start(forward.network)
        yield from steps(job, forward, *others)
        meter.stop()

    with mock.patch.object(loop, "grpo_steps", metered):
        loop.train(job, torch.device("cpu"))
    return [each.reward for each in job.finished_progress().steps] if ranks()[0] == 0 else []


def trl_trainer(job: TrainingJob, **options: Any) -> Any:
    import datasets
    from transformers import AutoModelForImageTextToText
    from transformers.distributed import DistributedConfig
    from trl import GRPOConfig, GRPOTrainer

    settings, own, count = job.settings, job.settings.grpo, ranks()[1]
    sharding = DistributedConfig(fsdp_size=count) if count > 1 else None  # accelerate shards only on GPUs
    network = AutoModelForImageTextToText.from_pretrained(
        job.base.folder(), dtype=torch.float32, distributed_config=sharding
    )
    register_fsdp_forward_method(network, "generate")  # or the vision tower is called with sharded weights
    for name, parameter in network.named_parameters():
        parameter.requires_grad_("vis" not in name and "connector" not in name)
    processor = load_processor(job.base.folder())
    stop_ids = stop_ids_of(network, processor)
    stream = stream_samples(job.release_folders, settings.seed, EPOCHS, StreamPosition(), CAN_BE_SCORED)
    questions = [
        rewarded_question(sample, int(digest(settings.seed, position.passed)[:12], 16))
        for sample, position in itertools.islice(stream, own.max_questions)
    ]
    rows = [
        {
            "prompt": [{"role": "user", "content": each.sample.turns[0][0]}],
            "images": [Image.open(io.BytesIO(image)).convert("RGB") for image in each.sample.images],
            "number": number,
        }
        for number, each in enumerate(questions)
    ]

    def reward(completion_ids: list[list[int]], number: list[int], **_: Any) -> list[float]:
        texts = (text_before_stop(processor, reply, stop_ids) for reply in completion_ids)
        return [questions[n].reward(text) * has_ended for n, (text, has_ended) in zip(number, texts, strict=True)]

    config = {
        "output_dir": job.folder,
        "num_train_epochs": 1,
        "shuffle_dataset": False,
        "per_device_train_batch_size": own.group_size,
        "gradient_accumulation_steps": own.questions_per_step // count,
        "num_generations": own.group_size,
        "num_iterations": own.updates_per_step,
        "max_completion_length": own.max_tokens,
        "temperature": own.temperature,
        "epsilon": own.clip,
        "beta": 0.0,
        "loss_type": "grpo",
        "learning_rate": own.learning_rate,
        "chat_template_kwargs": {"enable_thinking": False},
        "activation_checkpointing": settings.activation_checkpointing,
        "use_cpu": True,
        "bf16": False,
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }
    dataset = datasets.Dataset.from_list(rows)
    return GRPOTrainer(network, reward, GRPOConfig(**config | options), dataset, processing_class=processor)


def trl_rewards(job: TrainingJob, meter: Meter) -> list[float]:
    from transformers import PrinterCallback

    trainer = trl_trainer(job)
    trainer.remove_callback(PrinterCallback)
    meter.start(trainer.model)
    trainer.train()
    meter.stop()
    return [each["reward"] for each in trainer.state.log_history if "reward" in each]


def measure(release: Path, model: Path, own: GrpoSettings, *, in_trl: bool) -> None:
    meter, base = Meter(), pin(str(model.resolve()), None, download=False)
    sizes = {"pack_tokens": 4096, "min_pixels": None, "max_pixels": None}
    settings = TrainingSettings(grpo=own, epochs=EPOCHS, warmup_steps=0, activation_checkpointing=False, **sizes)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch  # no vision features are stored yet
        job = TrainingJob(release.resolve(), "release", "version", base, settings, Path(scratch, "run"), is_grpo=True)
        rewards = (trl_rewards if in_trl else own_rewards)(job, meter)
    if ranks()[0] == 0:
        replies = len(rewards) * own.questions_per_step * own.group_size / ranks()[1]
        print(f"{replies:.0f} replies on this rank, mean reward {fmean(rewards):.2f}: {dict(meter.counts)}")
        print(f"{1000 * meter.cpu_s / replies:.1f} ms of CPU time for each reply, its updates included")


def join(rank: int, count: int, meeting_place: str) -> None:
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(count), LOCAL_WORLD_SIZE=str(count))
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    dist.init_process_group("gloo", init_method=f"file://{meeting_place}", rank=rank, world_size=count)


def run_rank(rank: int, given: argparse.Namespace, scratch: str) -> None:
    silence_telemetry()  # TRL reports each trainer that is made
    if given.ranks > 1:
        join(rank, given.ranks, f"{scratch}/ranks")
    sizes = {"questions_per_step": given.questions, "max_questions": given.questions * given.steps}
    measure(given.release, given.model, GrpoSettings(max_tokens=given.max_tokens, **sizes), in_trl=given.trl)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--trl", action="store_true")
    parser.add_argument("--questions", type=int, default=16, help="in each step")
    parser.add_argument("--steps", type=int, default=2)
    parser.add_argument("--max-tokens", type=int, default=16)
    parser.add_argument("--ranks", type=int, default=1)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(run_rank, (given, folder), given.ranks, start_method="fork")

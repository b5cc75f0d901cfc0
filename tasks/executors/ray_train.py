"""Running a training job: on Ray, with one rank for each GPU across machines, or inline if one rank will do."""

import gc
import itertools
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from groundmill.errors import GroundmillError, one_line
from groundmill.models.refs import ModelRef, best_device
from groundmill.settings.training import TrainingSettings
from groundmill.tasks.cluster import Cluster
from groundmill.tasks.environment import cluster_address
from groundmill.tasks.executors.sizing import Node
from groundmill.training.job import TrainingJob
from groundmill.training.merging.job import Merge
from groundmill.util.progress import log

MAX_CPUS_PER_GPU_RANK = 8
FOLLOW_EVERY_S = 2.0
LOOK_FOR_GPUS_EVERY_S = 10.0
MAX_ATTEMPTS_TO_PLACE = 10  # of a minute each


@dataclass(frozen=True)
class Ranks:
    count: int
    cpus: float  # for each
    on_gpus: bool

    def __str__(self) -> str:
        return f"{self.count} {'GPU' if self.on_gpus else 'CPU worker'}{'s' * (self.count != 1)}"


def ranks_for(settings: TrainingSettings, nodes: Sequence[Node]) -> Ranks:
    """Sure to fit, since Ray would wait for ever on what does not."""
    with_gpus = [node for node in nodes if node.gpus >= 1]
    if with_gpus and settings.gpus != 0:
        count = sum(int(node.gpus) for node in with_gpus)
        cpus = min(MAX_CPUS_PER_GPU_RANK, *(node.cpus // node.gpus for node in with_gpus))
        return Ranks(min(count, settings.gpus or count, settings.packs_per_step), cpus, on_gpus=True)
    count = min(settings.cpu_workers, settings.packs_per_step)
    return Ranks(count, max(node.cpus for node in nodes) // count, on_gpus=False)


def _ranks_once_free(settings: TrainingSettings, base: ModelRef, cluster: Cluster) -> Ranks:
    """Counted again while it waits, since a node may leave. Ray itself would wait without a word."""
    import ray

    cluster.start()
    for number in itertools.count():
        ranks = ranks_for(settings, cluster.nodes_for([base]))
        if not ranks.on_gpus or ray.available_resources().get("GPU", 0) >= ranks.count:
            break
        if not number:
            log(f"Waiting for {ranks} to be free. training.gpus sets how many to use.")
        time.sleep(LOOK_FOR_GPUS_EVERY_S)
    return ranks


def _inline_rank(settings: TrainingSettings, executor: str) -> Ranks | None:
    """None if it takes Ray: several ranks do, and so does a cluster that the user has named."""
    if executor != "inline" or cluster_address():
        return None
    import torch

    ranks = ranks_for(settings, [Node(os.cpu_count() or 1, torch.cuda.device_count(), 0)])
    return ranks if ranks.count == 1 else None


def run_training(job: TrainingJob, cluster: Cluster, executor: str) -> None:
    inline = _inline_rank(job.settings, executor)
    ranks, run_one = inline or _ranks_once_free(job.settings, job.base, cluster), _run_here if inline else _run_alone
    log(f"Training {job.base.name} on release {job.release} with {ranks}, in {job.folder}")
    job.folder.mkdir(parents=True, exist_ok=True)
    with _following(job.log_path):
        error = run_one(_train, job, ranks) if ranks.count == 1 else _run_with_ray_train(job, ranks)
    if isinstance(error, GroundmillError):
        raise error
    if error:
        cause = str(error).strip().splitlines()[-1:] or [type(error).__name__]
        advice = "The same command goes on from the last checkpoint."
        if "out of memory" in str(error):
            advice = "Give it more GPUs. Or start afresh with a lower training.pack_tokens, or with training.lora_rank."
        raise GroundmillError(f"Training stopped: {cause[0][:400]} {advice}") from error


def _train(job: TrainingJob, device: Any) -> None:
    import torch

    from groundmill.training.loop import train

    _check_shared(job.release_folder)
    train(job, torch.device(device))


def _check_shared(folder: Path) -> None:
    if not folder.is_dir():
        raise GroundmillError(f"{folder} is not on every machine: training needs the lake on a shared disk.")


def run_merging(merge: Merge, cluster: Cluster, settings: TrainingSettings, executor: str) -> None:
    one_rank = settings.model_copy(update={"packs_per_step": 1})
    inline = _inline_rank(one_rank, executor)
    ranks, run_one = inline or _ranks_once_free(one_rank, merge.base, cluster), _run_here if inline else _run_alone
    log(f"Merging by {merge.method} with {ranks}, into {merge.folder}")
    merge.folder.parent.mkdir(parents=True, exist_ok=True)
    if error := run_one(_merge, merge, ranks):
        raise error if isinstance(error, GroundmillError) else GroundmillError(f"Merging stopped: {error}")


def _merge(merge: Merge, device: str) -> None:
    from groundmill.training.merging.merge import run_merge

    _check_shared(merge.folder.parent)
    run_merge(merge, "cuda" if device == "cuda" else "cpu")


def _on_own_device(function: Callable[[Any, str], None], job: object, on_gpu: bool) -> None:
    if not on_gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    function(job, best_device())


def _run_here(function: Callable[[Any, str], None], job: object, ranks: Ranks) -> BaseException | None:
    import torch

    try:
        function(job, "cpu" if torch.cuda.is_available() and not ranks.on_gpus else best_device())
    except Exception as error:
        return error
    gc.collect()
    torch.cuda.empty_cache()  # for the evaluation that follows
    return None


def _run_alone(function: Callable[[Any, str], None], job: object, ranks: Ranks) -> BaseException | None:
    """A lone rank needs no process group, and so opens no port."""
    import ray
    from ray.exceptions import RayError

    task = ray.remote(num_cpus=ranks.cpus, num_gpus=int(ranks.on_gpus), max_retries=0, max_calls=1)(_on_own_device)
    running = task.remote(function, job, ranks.on_gpus)
    try:
        ray.get(running)
    except RayError as error:
        cause = getattr(error, "cause", error)
        return cause if isinstance(cause, GroundmillError) else RuntimeError(one_line(cause))
    except BaseException:
        # It would keep its GPU. Never after it has returned: cancelling a task as it ends can abort Ray's driver.
        ray.cancel(running, force=True)
        raise
    return None


def _train_as_rank(config: dict[str, Any]) -> None:
    from ray.train.torch import get_device

    _train(config["job"], get_device() if config["on_gpus"] else "cpu")


def _run_with_ray_train(job: TrainingJob, ranks: Ranks) -> BaseException | None:
    from ray.train import FailureConfig, RunConfig, ScalingConfig, TrainingFailedError
    from ray.train.torch import TorchTrainer

    from groundmill.tasks.executors.process_group import LoopbackOnOneMachine

    scaling = ScalingConfig(num_workers=ranks.count, use_gpu=ranks.on_gpus, resources_per_worker={"CPU": ranks.cpus})
    patience = FailureConfig(controller_failure_limit=MAX_ATTEMPTS_TO_PLACE)
    trainer = TorchTrainer(
        _train_as_rank,
        train_loop_config={"job": job, "on_gpus": ranks.on_gpus},
        torch_config=LoopbackOnOneMachine(),
        scaling_config=scaling,
        # A new name each time, because the job's own checkpoints do the resuming.
        run_config=RunConfig(name=uuid.uuid4().hex, failure_config=patience, storage_path=str(job.folder / "ray")),
    )
    try:
        trainer.fit()
    except TrainingFailedError as error:
        failures = list(getattr(error, "worker_failures", {}).values()) or [error]
        return next((each for each in failures if isinstance(each, GroundmillError)), failures[0])
    return None


@contextmanager
def _following(log_path: Path) -> Iterator[None]:
    """Shows what the first rank writes, from whichever machine it is on."""
    log_path.touch()
    finished = threading.Event()
    with log_path.open(encoding="utf-8") as log_file:
        log_file.seek(0, os.SEEK_END)

        def follow() -> None:
            is_over = False
            while not is_over:
                is_over = finished.wait(FOLLOW_EVERY_S)
                for line in log_file.readlines():
                    log(line.rstrip())

        (follower := threading.Thread(target=follow, daemon=True)).start()
        try:
            yield
        finally:
            finished.set()
            follower.join()

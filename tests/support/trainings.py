"""Small releases and jobs for the training tests. Run as a program, it trains a pickled job."""

import io
import os
import pickle
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from torch.distributed.fsdp._fully_shard import _fsdp_param_group
from transformers import AutoConfig

from groundmill.settings.training import TrainingSettings
from groundmill.training import loop, memory
from groundmill.training.job import TrainingJob
from groundmill.training.optimiser import Updater

CPU = torch.device("cpu")


def noise(seed, size=(96, 64)):
    encoded = io.BytesIO()
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (*size[::-1], 3), dtype=np.uint8)).save(encoded, "PNG")
    return encoded.getvalue()


def small_release(folder, scenes_per_shard=(7, 6)):
    """Samples of one to three turns and one or two images. Every fifth is held out."""
    from tests.support.written_releases import format_1_release, scene_of, turn, write_release

    shards, number = [], 0
    for count in scenes_per_shard:
        turns, scenes = [], []
        for number in range(number, number + count):  # noqa: B020
            images = {f"f{number}-{view}": noise(number + view, (64 + 32 * view, 64)) for view in range(1 + number % 2)}
            scenes.append(scene_of(f"scene{number}", images))
            split = "validation" if number % 5 == 4 else "train"
            for place in range(1 + number % 3):
                answer = f"[[{number}, {place}]]" if place else "no"
                turns.append(turn(f"s{number}", f"scene{number}", images, f"Thing {number}?", answer, place, split))
        shards.append((turns, scenes))
        number += 1
    return write_release(folder / "mine", format_1_release(folder / "stored"), shards)


def job_for(release, base, folder, **settings):
    quick = {"pack_tokens": 300, "packs_per_step": 2, "learning_rate": 1e-2, "warmup_steps": 1, "epsilon": 1e-4}
    quick |= {"min_pixels": None, "max_pixels": None}
    return TrainingJob(release, "mine", "v1", base, TrainingSettings(**(quick | settings)), folder)


def weights_of(folder):
    return load_file(Path(folder, "model.safetensors"))


def _killed_in_step(number):
    apply = Updater.apply

    def or_die(updater, rate, step):
        norm = apply(updater, rate, step)
        if step == number:
            os.kill(os.getpid(), signal.SIGKILL)
        return norm

    Updater.apply = or_die


def _leave_only_what_is_needed(job):
    needed = memory.rank_memory(AutoConfig.from_pretrained(job.base.name), job.settings, 2, torch.float32).needed_bytes
    memory.free_bytes = lambda device: needed


if __name__ == "__main__":
    if "RANK" in os.environ:
        rank, store = int(os.environ["RANK"]), f"file://{sys.argv[1]}.ranks"
        torch.distributed.init_process_group("gloo", init_method=store, rank=rank, world_size=2)
    if "KILL_IN_STEP" in os.environ:
        _killed_in_step(int(os.environ["KILL_IN_STEP"]))
    for job in pickle.loads(Path(sys.argv[1]).read_bytes()):
        if os.environ.get("NO_ROOM_ON_RANK") == os.environ.get("RANK", "0"):
            _leave_only_what_is_needed(job)
        with mock.patch.object(_fsdp_param_group, "foreach_reduce", wraps=_fsdp_param_group.foreach_reduce) as reduce:
            loop.train(job, CPU)
        if os.environ.get("RANK") == "0":  # how often the gradients of any one layer were synced
            by_layer = Counter(id(call.args[0][0]) for call in reduce.call_args_list)
            (job.folder / "syncs").write_text(str(max(by_layer.values(), default=0)))


def assert_same_run(job, other, tolerance):
    steps, other_steps = (each.finished_progress().steps for each in (job, other))
    assert [(each.samples, each.tokens, each.learning_rate) for each in steps] == [
        (each.samples, each.tokens, each.learning_rate) for each in other_steps
    ]
    for name in ("loss", "gradient_norm"):
        ours, theirs = ([getattr(step, name) for step in each] for each in (steps, other_steps))
        assert ours == pytest.approx(theirs, rel=tolerance, abs=1e-6)  # a GRPO loss may be 0 but for rounding
    torch.testing.assert_close(weights_of(job.model_folder), weights_of(other.model_folder), atol=tolerance, rtol=0)


def start(jobs, path, **environment):
    path.write_bytes(pickle.dumps(jobs))
    command = [sys.executable, "-m", "tests.support.trainings", path]
    return subprocess.Popen(
        command, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"} | environment
    )

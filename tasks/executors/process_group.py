"""How the ranks of a training run find one another. Importing it imports torch."""

import os
import sys
import tempfile
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import ray
import torch.distributed as dist
from ray.train.torch import TorchConfig

_RaysBackend: Any = TorchConfig().backend_cls


@dataclass
class LoopbackOnOneMachine(TorchConfig):
    """PyTorch's TCP rendezvous listens on every interface, with no login. Ranks on one machine meet in a file."""

    @property
    def backend_cls(self) -> type:
        return _Backend


class _Backend(_RaysBackend):
    def on_start(self, worker_group: Any, backend_config: TorchConfig) -> None:
        if len(set(worker_group.execute(_node_id))) > 1:
            super().on_start(worker_group, backend_config)
            return
        worker_group.execute(_join, worker_group.execute_single(0, _meeting_place), backend_config)


def _node_id() -> str:
    return ray.get_runtime_context().get_node_id()


def _meeting_place() -> str:
    """A new file that only this user can open. PyTorch removes it when the last rank leaves."""
    descriptor, path = tempfile.mkstemp(prefix="groundmill-ranks-")
    os.close(descriptor)
    return f"file://{path}"


def _join(url: str, config: TorchConfig) -> None:
    context, loopback = ray.train.get_context(), "lo0" if sys.platform == "darwin" else "lo"
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    os.environ.update(LOCAL_RANK=str(context.get_local_rank()))
    os.environ.setdefault("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1")  # as Ray sets it: a dead rank fails the others
    dist.init_process_group(
        config.backend,
        init_method=url,
        rank=context.get_world_rank(),
        world_size=context.get_world_size(),
        timeout=timedelta(seconds=config.timeout_s),
    )

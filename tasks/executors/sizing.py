"""How many actors a worker gets, and what each asks of the cluster."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from groundmill.errors import BadInput
from groundmill.executor import Resources

CPUS_PER_MODEL = 4  # torch gains little from more threads on models this small
MEMORY_PER_MODEL_BYTES = 3 * 2**30
MAX_LIGHT_ACTORS = 16  # for decoding, or for waiting on a server


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float
    memory_bytes: float
    node_id: str = ""
    name: str = ""


@dataclass(frozen=True)
class PoolSize:
    replicas: int
    cpus: float  # for each
    gpu_share: float
    whole_gpus: int = 0  # that are to be reserved, to keep within a cap
    node_ids: tuple[str, ...] = ()  # where it may run; none means anywhere

    def __str__(self) -> str:
        gpu = f"{self.gpu_share:g} GPU" if self.gpu_share else "no GPU"
        return f"{self.replicas} actor{'s' * (self.replicas != 1)} with {self.cpus:g} CPU and {gpu} each"


def combined(each: Sequence[Resources]) -> Resources:
    """For stages that share their actors."""
    return replace(
        each[0],
        weights=tuple(dict.fromkeys(model for needs in each for model in needs.weights)),
        gpu_share=max(needs.gpu_share for needs in each),
        replicas=max(needs.replicas or 0 for needs in each) or None,
    )


def size_pool(name: str, needs: Resources, nodes: Sequence[Node], most: int, max_gpus: int | None = None) -> PoolSize:
    """A pool that is sure to fit, since Ray would wait for ever on one that does not."""
    wanted, has_weights = needs.replicas or 0, bool(needs.weights or needs.gpu_share)
    share = needs.gpu_share if max_gpus != 0 and any(node.gpus for node in nodes) else 0.0
    nodes = [node for node in nodes if node.cpus and (node.gpus or not share)]
    if not nodes:
        raise BadInput("The Ray cluster has no node that offers both the CPUs and the GPUs that a stage needs.")
    if share:
        per_gpu = math.floor(1 / share + 1e-9)
        slots = [int(node.gpus) * per_gpu for node in nodes]
        if wanted > sum(slots):
            raise BadInput(
                f"{name}: {wanted} replicas at {share:g} GPU each do not fit on "
                f"{sum(node.gpus for node in nodes):g} GPUs."
            )
    elif has_weights:
        each_bytes = max(needs.memory_bytes, MEMORY_PER_MODEL_BYTES)
        slots = [max(1, int(min(node.cpus // CPUS_PER_MODEL, node.memory_bytes // each_bytes))) for node in nodes]
    else:
        slots = [max(1, int(node.cpus)) for node in nodes]
    replicas = min(wanted or (sum(slots) if has_weights else min(sum(slots), MAX_LIGHT_ACTORS)), most)
    whole_gpus = 0
    if share and max_gpus and max_gpus < sum(int(node.gpus) for node in nodes):
        replicas = min(replicas, max_gpus * per_gpu)
        whole_gpus = math.ceil(replicas / per_gpu) if per_gpu > 1 else 0
    crowding = math.ceil(replicas / sum(slots))
    cpus = min(node.cpus / min(slot * crowding, replicas) for node, slot in zip(nodes, slots, strict=True))
    if whole_gpus:  # each is reserved with CPUs for a full load of actors
        cpus = min(cpus, *(node.cpus / slot for node, slot in zip(nodes, slots, strict=True)))
    cpus = min(cpus, 2 * CPUS_PER_MODEL if has_weights else 1)
    # Ray takes fractions only below one.
    cpus = math.floor(cpus) if cpus >= 1 else math.floor(cpus * 1000) / 1000
    return PoolSize(replicas, cpus, share, whole_gpus, tuple(node.node_id for node in nodes if node.node_id))

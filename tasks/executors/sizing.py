"""How many actors a stage gets, and what each asks of the cluster."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from groundmill.annotators.stage_specs import StageSpec
from groundmill.errors import BadInput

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


def size_pool(
    specs: Sequence[StageSpec], nodes: Sequence[Node], episodes: int, max_gpus: int | None = None
) -> PoolSize:
    """A pool that is sure to fit, since Ray would wait for ever on one that does not. No specs means decoding."""
    wanted = max((spec.settings.replicas or 0 for spec in specs), default=0)
    has_weights = any(spec.loads_weights for spec in specs)
    has_gpus = any(node.gpus for node in nodes)
    share = max(spec.settings.gpu_share for spec in specs if spec.loads_weights) if has_weights and has_gpus else 0.0
    nodes = [node for node in nodes if node.cpus and (node.gpus or not share)]
    if not nodes:
        raise BadInput("The Ray cluster has no node that offers both the CPUs and the GPUs that a stage needs.")
    if share:
        per_gpu = math.floor(1 / share + 1e-9)
        slots = [int(node.gpus) * per_gpu for node in nodes]
        if wanted > sum(slots):
            raise BadInput(
                f"stages.{specs[0].stage}: {wanted} replicas at {share:g} GPU each do not fit on "
                f"{sum(node.gpus for node in nodes):g} GPUs."
            )
    elif has_weights:
        slots = [
            max(1, int(min(node.cpus // CPUS_PER_MODEL, node.memory_bytes // MEMORY_PER_MODEL_BYTES))) for node in nodes
        ]
    else:
        slots = [max(1, int(node.cpus)) for node in nodes]
    replicas = min(wanted or (sum(slots) if has_weights else min(sum(slots), MAX_LIGHT_ACTORS)), episodes)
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

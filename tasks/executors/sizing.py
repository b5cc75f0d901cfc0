"""How many actors a worker gets, and what each asks of the cluster."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from groundmill.errors import BadInput
from groundmill.executor import Resources, Worker

CPUS_PER_MODEL = 4  # torch gains little from more threads on models this small
MEMORY_PER_MODEL_BYTES = 3 * 2**30
MAX_LIGHT_ACTORS = 16  # for decoding, or for waiting on a server
LIGHT_ACTORS_PER_GPU = 4  # where that is more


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
    gpu_slots: tuple[int, ...] = ()  # for each replica, which of the reserved GPUs; none leaves it to Ray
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
        gpu_seconds=sum(needs.gpu_seconds for needs in each),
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
                f"The stage {name}: {wanted} replicas at {share:g} GPU each do not fit on "
                f"{sum(node.gpus for node in nodes):g} GPUs."
            )
    elif has_weights:
        each_bytes = max(needs.memory_bytes, MEMORY_PER_MODEL_BYTES)
        slots = [max(1, int(min(node.cpus // CPUS_PER_MODEL, node.memory_bytes // each_bytes))) for node in nodes]
    else:
        slots = [max(1, int(node.cpus)) for node in nodes]
    replicas = min(wanted or (sum(slots) if has_weights else min(sum(slots), MAX_LIGHT_ACTORS)), most)
    gpu_slots: tuple[int, ...] = ()
    if share and max_gpus and max_gpus < sum(int(node.gpus) for node in nodes):
        replicas = min(replicas, max_gpus * per_gpu)
        # Left alone, Ray would spread the shares over more GPUs than the cap allows.
        gpu_slots = tuple(replica // per_gpu for replica in range(replicas) if per_gpu > 1)
    crowding = math.ceil(replicas / sum(slots))
    cpus = min(node.cpus / min(slot * crowding, replicas) for node, slot in zip(nodes, slots, strict=True))
    if gpu_slots:  # each is reserved with CPUs for a full load of actors
        cpus = min(cpus, *(node.cpus / slot for node, slot in zip(nodes, slots, strict=True)))
    cpus = min(cpus, 2 * CPUS_PER_MODEL if has_weights else 1)
    # Ray takes fractions only below one.
    cpus = math.floor(cpus) if cpus >= 1 else math.floor(cpus * 1000) / 1000
    return PoolSize(replicas, cpus, share, gpu_slots, _ids(nodes))


def size_together(
    workers: Sequence[Worker[Any, Any]], nodes: Sequence[Sequence[Node]], max_gpus: int | None = None
) -> list[PoolSize] | None:
    """Pools that all fit at once, each on its own `nodes`. None if they do not, or if a model would get no GPU."""
    if not all(nodes) or any(each.resources.weights and not each.resources.gpu_share for each in workers):
        return None
    on_gpus = [number for number, each in enumerate(workers) if each.resources.gpu_share]
    gpu_nodes = [node for node in nodes[on_gpus[0]] if node.gpus] if on_gpus else []
    gpu_nodes = [node for node in gpu_nodes if all(node in nodes[number] for number in on_gpus)]
    gpus = sum(int(node.gpus) for node in gpu_nodes)
    gpus = gpus if max_gpus is None else min(gpus, max_gpus)
    cores_per_gpu = min((node.cpus / node.gpus for node in gpu_nodes), default=1)
    slots = _share_out({number: workers[number] for number in on_gpus}, gpus, int(cores_per_gpu))
    if slots is None or cores_per_gpu < 1:
        return None
    actors_by_gpu = Counter(itertools.chain(*slots.values()))
    cpus_each = 1
    if actors_by_gpu:
        cores = cores_per_gpu / max(actors_by_gpu.values())
        cpus_each = int(min(CPUS_PER_MODEL, max(1, cores // 2)))  # the other half is for decoding and motion
    light = [number for number in range(len(workers)) if number not in slots]
    free = sum(node.cpus for node in {*itertools.chain(*nodes)}) - cpus_each * actors_by_gpu.total()
    sizes = {
        number: PoolSize(len(own), cpus_each, workers[number].resources.gpu_share, tuple(own), _ids(gpu_nodes))
        for number, own in slots.items()
    }
    for left, number in zip(range(len(light), 0, -1), light, strict=True):
        most = workers[number].resources.replicas or max(MAX_LIGHT_ACTORS, LIGHT_ACTORS_PER_GPU * len(actors_by_gpu))
        replicas = int(min(most, workers[number].count, free // left, sum(node.cpus for node in nodes[number])))
        if replicas < 1:
            return None
        sizes[number], free = PoolSize(replicas, 1, 0, (), _ids(nodes[number])), free - replicas
    return [sizes[number] for number in range(len(workers))]


def _share_out(workers: Mapping[int, Worker[Any, Any]], gpus: int, max_actors: int) -> dict[int, list[int]] | None:
    """For each worker, its replicas' GPUs. Those that fit on one GPU are a team, with replicas of each on its GPUs."""
    teams: list[list[int]] = []
    for number in workers:
        if team := next((team for team in teams if _fits([*team, number], workers, max_actors)), None):
            team.append(number)
        else:
            teams.append([number])
    work_s = {number: each.resources.gpu_seconds * each.count for number, each in workers.items()}
    chosen = {number: each.resources.replicas or 0 for number, each in workers.items()}
    crews = [Counter(team) for team in teams]  # the replicas on each of a team's GPUs
    for crew in crews:  # room that is left goes to the busiest: while one replica is on its CPU, another has the GPU
        while more := [number for number in crew if _fits([*crew.elements(), number], workers, max_actors)]:
            crew[max(more, key=lambda number: work_s[number] / crew[number])] += 1
    counts = [max(1, *(math.ceil(chosen[number] / each) for number, each in crew.items())) for crew in crews]
    if sum(counts) > gpus:
        return None
    for _ in range(gpus - sum(counts)):
        open_to_more = [
            at
            for at, team in enumerate(teams)
            if not any(map(chosen.get, team)) and any(counts[at] < workers[number].count for number in team)
        ]
        if open_to_more:
            counts[max(open_to_more, key=lambda at: sum(work_s[number] for number in teams[at]) / counts[at])] += 1
    slots: dict[int, list[int]] = {}
    for at, crew in enumerate(crews):
        own = [*range(sum(counts[:at]), sum(counts[: at + 1]))]
        slots |= {number: (own * each)[: chosen[number] or workers[number].count] for number, each in crew.items()}
    return slots


def _fits(replicas: Sequence[int], workers: Mapping[int, Worker[Any, Any]], max_actors: int) -> bool:
    """On one GPU."""
    return len(replicas) <= max_actors and round(sum(workers[each].resources.gpu_share for each in replicas), 6) <= 1


def _ids(nodes: Sequence[Node]) -> tuple[str, ...]:
    return tuple(node.node_id for node in nodes if node.node_id)

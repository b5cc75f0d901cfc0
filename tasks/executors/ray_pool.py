"""Mapping a pool of Ray actors over episodes, or over batches of questions."""

import math
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import ray
from ray.exceptions import RayActorError, RayError
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from groundmill.errors import GroundmillError, NodeLost
from groundmill.tasks.executors.nodes import cluster_nodes
from groundmill.tasks.executors.sizing import PoolSize

POLL_S = 5.0
MAX_DEATHS_WHILE_LOADING = 2  # beyond one for each replica
CLOSE_TIMEOUT_S = 20.0


def map_over_pool(
    worker_class: type,
    arguments: Sequence[object],
    size: PoolSize,
    work: Iterable[Any],
    threads: int = 1,
    queued: int = 0,
) -> Generator[Any, None, None]:
    """Outcomes as they finish, with a None every few seconds between, so that the caller can commit.

    An actor starts work once it has loaded, so one that waits for somebody else's GPU holds up no other. Work that
    was in a crashed actor yields nothing. An actor holds an item for each thread, and `queued` more, so
    that it need not wait while the caller reads or commits.
    """
    with ExitStack() as cleanup:
        actor_class = ray.remote(worker_class).options(max_concurrency=threads, **_placement(size, cleanup))
        loading: dict[Any, Any] = {}  # calls, each with its actor
        working: dict[Any, Any] = {}
        idle: deque[Any] = deque()

        def start() -> None:
            actor = actor_class.remote(*arguments)
            # Also when the run is cancelled: a call in progress would otherwise keep its GPU.
            cleanup.callback(ray.kill, actor)
            loading[actor.load.remote()] = actor

        for _ in range(size.replicas):
            start()
        remaining, deaths = iter(work), 0
        item = next(remaining, None)
        while item or working:
            while item and idle:
                actor = idle.popleft()
                working[actor.run.remote(item)], item = actor, next(remaining, None)
            if not (ready := ray.wait([*working, *loading], timeout=POLL_S)[0]):
                if not working:
                    _check_nodes(size)
                yield None
                continue
            has_loaded = ready[0] in loading
            actor = (loading if has_loaded else working).pop(ready[0])
            try:
                outcome = ray.get(ready[0])
            except RayError as error:
                if has_loaded and (deaths := deaths + 1) > size.replicas + MAX_DEATHS_WHILE_LOADING:
                    _check_nodes(size)
                    cause = str(error).strip().splitlines()[-1]
                    raise GroundmillError(f"An actor died while loading its model: {cause}") from error
                if has_loaded or isinstance(error, RayActorError):
                    ray.kill(actor)
                    working = {call: other for call, other in working.items() if other is not actor}
                    idle = deque(other for other in idle if other is not actor)
                    start()
                    continue
                outcome = None
            if has_loaded and outcome:
                raise outcome
            idle.extend([actor] * (threads + queued if has_loaded else 1))
            yield outcome
        if hasattr(worker_class, "close") and (calls := [actor.close.remote() for actor in set(idle)]):
            ray.wait(calls, num_returns=len(calls), timeout=CLOSE_TIMEOUT_S)


def _check_nodes(size: PoolSize) -> None:
    if set(size.node_ids) - {node.node_id for node in cluster_nodes()}:
        raise NodeLost("A node has left the cluster, and no actor could start on the others.")


def _placement(size: PoolSize, cleanup: ExitStack) -> dict[str, Any]:
    options: dict[str, Any] = {"num_cpus": size.cpus, "num_gpus": size.gpu_share}
    on_nodes = {"ray.io/node-id": f"in({','.join(size.node_ids)})"} if size.node_ids else {}
    if not size.whole_gpus:
        return options | {"label_selector": on_nodes}
    # Left alone, Ray would spread the shares over more GPUs than the cap allows.
    bundle = {"GPU": 1, "CPU": size.cpus * math.ceil(size.replicas / size.whole_gpus)}
    group = placement_group([bundle] * size.whole_gpus, bundle_label_selector=[on_nodes] * size.whole_gpus)
    cleanup.callback(remove_placement_group, group)
    return options | {"scheduling_strategy": PlacementGroupSchedulingStrategy(group)}

"""A pool of Ray actors, each with a copy of one worker."""

import math
import os
from collections import deque
from collections.abc import Generator, Iterable
from contextlib import ExitStack
from typing import Any

import ray
from ray.exceptions import RayActorError, RayError
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from groundmill.errors import GroundmillError, NodeLost, WorkerBroken
from groundmill.executor import Worker
from groundmill.tasks.executors.nodes import cluster_nodes
from groundmill.tasks.executors.sizing import PoolSize

POLL_S = 5.0
MAX_DEATHS_WHILE_LOADING = 2  # beyond one for each replica
CLOSE_TIMEOUT_S = 20.0


class WorkerActor:
    """It returns groundmill's errors, so that they reach the user as themselves and not in a remote traceback."""

    def __init__(self, worker: Worker[Any, Any], hide_gpus: bool) -> None:
        self._worker = worker
        if hide_gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""

    def call(self, method: str, *arguments: object) -> Any:
        try:
            return getattr(self._worker, method)(*arguments)
        except WorkerBroken:
            os._exit(1)
        except GroundmillError as error:
            return error


def map_over_pool(
    worker: Worker[Any, Any],
    size: PoolSize,
    work: Iterable[Any],
    threads: int = 1,
    queued: int = 0,
) -> Generator[Any, None, None]:
    """Results as they finish, with a None every few seconds between, so that the caller can commit.

    An actor starts work once it has loaded, so one that waits for somebody else's GPU holds up no other. Work that
    was in a crashed actor yields nothing. An actor holds an item for each thread, and `queued` more, so
    that it need not wait while the caller reads or commits.
    """
    with ExitStack() as cleanup:
        actor_class = ray.remote(WorkerActor).options(max_concurrency=threads, **_placement(size, cleanup))
        hide_gpus = bool(worker.resources.gpu_share and not size.gpu_share)  # it would take one that it was not given
        loading: dict[Any, Any] = {}  # calls, each with its actor
        working: dict[Any, Any] = {}
        idle: deque[Any] = deque()

        def start() -> None:
            actor = actor_class.remote(worker, hide_gpus)
            # Also when the run is cancelled: a call in progress would otherwise keep its GPU.
            cleanup.callback(ray.kill, actor)
            loading[actor.call.remote("load")] = actor

        for _ in range(size.replicas):
            start()
        remaining, deaths = iter(work), 0
        item = next(remaining, None)
        while item or working:
            while item and idle:
                actor = idle.popleft()
                working[actor.call.remote("run", item)], item = actor, next(remaining, None)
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
            if isinstance(outcome, GroundmillError):
                raise outcome
            idle.extend([actor] * (threads + queued if has_loaded else 1))
            yield outcome
        if calls := [actor.call.remote("close") for actor in set(idle)]:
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

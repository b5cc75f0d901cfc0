"""Pools of Ray actors, one for each worker, and items streaming through them."""

import os
from collections import defaultdict, deque
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray.exceptions import ObjectLostError, RayError, RayTaskError
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from groundmill.errors import GroundmillError, NodeLost, WorkerBroken
from groundmill.executor import Onward, Worker
from groundmill.tasks.executors.nodes import cluster_nodes
from groundmill.tasks.executors.sizing import PoolSize
from groundmill.util.progress import log

POLL_S = 5.0
MAX_DEATHS_WHILE_LOADING = 2  # beyond one for each replica
MIN_ITEMS_EACH_TO_QUEUE = 4  # with fewer, one actor's queue could hold what an idle one might have done
CLOSE_TIMEOUT_S = 20.0


class WorkerActor:
    def __init__(self, worker: Worker[Any, Any], hide_gpus: bool) -> None:
        self._worker = worker
        if hide_gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""

    def call(self, method: str, *arguments: object) -> Any:
        """groundmill's errors are returned, so that they reach the user as themselves and not in a remote traceback."""
        try:
            return getattr(self._worker, method)(*arguments)
        except WorkerBroken:
            os._exit(1)
        except GroundmillError as error:
            return error

    def run(self, item: object) -> tuple[Any, ...]:
        """The driver fetches only the first value. The others are the onward items, which stay in Ray's store."""
        returned, onward = self.call("run", item), list[Any]()
        if isinstance(returned, Onward):
            returned, onward = replace(returned, items=range(len(returned.items))), [*returned.items]
        return returned, *onward, *[None] * (self._worker.max_onward_items - len(onward))


@dataclass(frozen=True)
class _Call:
    pool: "Pool"
    replica: int
    onward_items: Sequence[Any] = ()  # references. There are none while the actor loads.


class Pool:
    """An actor starts work once it has loaded, so one that waits for somebody else's GPU holds up no other."""

    def __init__(self, worker: Worker[Any, Any], size: PoolSize, isolate: bool) -> None:
        self.worker, self.size = worker, size
        self._threads = 1 if isolate else worker.resources.threads
        worker.at_once = min(worker.count, size.replicas * self._threads)
        # With a spare item, an actor need not wait while the driver reads or commits.
        self.items_each = self._threads + (not isolate and worker.count >= MIN_ITEMS_EACH_TO_QUEUE * worker.at_once)
        self.entering: deque[Any] = deque()  # items
        self.arriving: deque[Any] = deque()  # references to items from other pools, which go first
        self.actors: dict[int, Any] = {}  # by replica
        self._runs: dict[int, Any] = {}  # their `run` methods
        self._held: dict[int, int] = {}  # how many items, by the replicas that have loaded
        self._deaths = 0
        self.placements: list[dict[str, Any]] = []

    @property
    def waiting(self) -> int:
        return len(self.entering) + len(self.arriving)

    def start(self, replica: int) -> dict[Any, _Call]:
        actor_class = ray.remote(WorkerActor).options(max_concurrency=self._threads, **self.placements[replica])
        hide_gpus = bool(self.worker.resources.gpu_share and not self.size.gpu_share)  # it asked, and was given none
        self.actors[replica] = actor_class.remote(self.worker, hide_gpus)
        self._runs[replica] = self.actors[replica].run.options(num_returns=1 + self.worker.max_onward_items)
        return {self.actors[replica].call.remote("load"): _Call(self, replica)}

    def hand_out(self) -> dict[Any, _Call]:
        calls = {}
        while self.waiting and min(self._held.values(), default=self.items_each) < self.items_each:
            replica = min(self._held, key=self._held.__getitem__)
            result, *onward_items = self._runs[replica].remote((self.arriving or self.entering).popleft())
            calls[result] = _Call(self, replica, onward_items)
            self._held[replica] += 1
        return calls

    def make_room(self, replica: int) -> None:
        self._held[replica] = self._held.get(replica, 1) - 1

    def drop(self, replica: int) -> None:
        ray.kill(self.actors.pop(replica))
        self._held.pop(replica, None)

    def give_up(self, replica: int, error: GroundmillError) -> None:
        self.drop(replica)
        if not self.actors:
            raise error
        log(f"{self.worker.name} goes on with one replica fewer: {error}")

    def count_death_while_loading(self, error: RayError) -> None:
        self._deaths += 1
        if self._deaths > self.size.replicas + MAX_DEATHS_WHILE_LOADING:
            self.check_nodes()
            cause = str(error).strip().splitlines()[-1]
            raise GroundmillError(f"An actor died while loading its model: {cause}") from error

    def check_nodes(self) -> None:
        if set(self.size.node_ids) - {node.node_id for node in cluster_nodes()}:
            raise NodeLost("A node has left the cluster, and no actor could start on the others.")

    def close(self) -> list[Any]:
        return [self.actors[replica].call.remote("close") for replica in self._held]

    def kill(self) -> None:
        """Also when the run is cancelled: a call in progress would otherwise keep its GPU."""
        for actor in self.actors.values():
            ray.kill(actor)


def run_pools(pools: Sequence[Pool], items: Iterable[Any]) -> Generator[Any, None, None]:
    """As `Executor.map`. Items enter only while the actors can hold all under way, which bounds the memory."""
    with ExitStack() as cleanup:
        _place(pools, cleanup)
        calls: dict[Any, _Call] = {}
        for pool in pools:
            cleanup.callback(pool.kill)
            for replica in range(pool.size.replicas):
                calls |= pool.start(replica)
        remaining, most = iter(items), 1 + sum(pool.size.replicas * pool.items_each for pool in pools)
        while True:
            under_way = sum(pool.waiting for pool in pools) + sum(bool(each.onward_items) for each in calls.values())
            while under_way < most and (item := next(remaining, None)) is not None:
                next(pool for pool in pools if pool.worker.takes(item)).entering.append(item)
                under_way += 1
            if not under_way:
                break
            for pool in pools:
                calls |= pool.hand_out()
            if ready := ray.wait([*calls], timeout=POLL_S)[0]:
                yield _finish(ready[0], calls, pools)
                continue
            for pool in pools:
                if pool.waiting and not any(each.pool is pool and each.onward_items for each in calls.values()):
                    pool.check_nodes()
            yield None
        if closing := [call for pool in pools for call in pool.close()]:
            ray.wait(closing, num_returns=len(closing), timeout=CLOSE_TIMEOUT_S)


def _finish(reference: Any, calls: dict[Any, _Call], pools: Sequence[Pool]) -> Any:
    """The call's result, if it has one."""
    call = calls.pop(reference)
    pool, was_loading = call.pool, not call.onward_items
    try:
        result = ray.get(reference)
    except RayError as error:
        if was_loading:
            pool.count_death_while_loading(error)
        # Any other error means a dead actor, which would lose each item that it got. One is Ray's for memory.
        if was_loading or not isinstance(error, RayTaskError | ObjectLostError):
            for lost in [each for each, other in calls.items() if (other.pool, other.replica) == (pool, call.replica)]:
                del calls[lost]
            pool.drop(call.replica)
            calls |= pool.start(call.replica)
            return None
        result = None  # such as an item that was stored on a node that has gone
    if isinstance(result, GroundmillError):
        if not was_loading:
            raise result
        pool.give_up(call.replica, result)
        return None
    pool.make_room(call.replica)
    if isinstance(result, Onward):
        pools[result.worker].arriving.extend(call.onward_items[: len(result.items)])
        return result.result
    return result


def _place(pools: Sequence[Pool], cleanup: ExitStack) -> None:
    """Each reserved GPU is a placement group of its own, so that one that is busy or lost holds up no other."""
    cpus: dict[int, float] = defaultdict(float)
    on_nodes = [{"ray.io/node-id": f"in({','.join(ids)})"} if (ids := pool.size.node_ids) else {} for pool in pools]
    for pool in pools:
        for slot in pool.size.gpu_slots:
            cpus[slot] += pool.size.cpus
    groups: dict[int, Any] = {}
    for pool, selector in zip(pools, on_nodes, strict=True):
        for slot in sorted(set(pool.size.gpu_slots) - groups.keys()):
            groups[slot] = placement_group([{"GPU": 1, "CPU": cpus[slot]}], bundle_label_selector=[selector])
            cleanup.callback(remove_placement_group, groups[slot])
        reserved = [{"scheduling_strategy": PlacementGroupSchedulingStrategy(groups[s])} for s in pool.size.gpu_slots]
        needs = {"num_cpus": pool.size.cpus, "num_gpus": pool.size.gpu_share}
        pool.placements = [needs | where for where in reserved or [{"label_selector": selector}] * pool.size.replicas]

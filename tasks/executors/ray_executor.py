"""The executor that runs work on Ray, and choosing a workspace's executor."""

import functools
import itertools
import math
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from groundmill.errors import GroundmillError, NodeLost, one_line
from groundmill.executor import INLINE, Executor, Item, Result, Worker
from groundmill.settings.schema import Settings
from groundmill.settings.training import Precision
from groundmill.tasks.cluster import Cluster
from groundmill.tasks.environment import cluster_address, show_hidden_gpus
from groundmill.tasks.executors.sizing import Node, PoolSize, size_pool, size_together
from groundmill.util.progress import log

SPARE_SHARE = 0.5  # of the cores: work that waits its turn, so that none is idle while the driver reads or writes


def executor_for(settings: Settings, cluster: Cluster, max_gpus: int | None = None) -> Executor:
    """Only an actor can be kept off the GPUs, so a cap of none needs Ray."""
    return INLINE if settings.executor == "inline" and max_gpus != 0 else RayExecutor(cluster, max_gpus)


@dataclass(frozen=True)
class RayExecutor(Executor):
    cluster: Cluster
    max_gpus: int | None = None

    def map(
        self, workers: Sequence[Worker[Item, Result]], items: Iterable[Item], *, isolate: bool = False
    ) -> Generator[Result | None, None, None]:
        self.cluster.start()
        from groundmill.tasks.executors.ray_pool import Pool, run_pools

        nodes, first = [self._nodes_for(worker) for worker in workers], workers[0]
        if len(workers) > 1:
            if not (sizes := size_together(workers, nodes, self.max_gpus)):
                raise NodeLost("The stages no longer fit on the cluster together.")
        elif nodes[0]:
            sizes = [self._size_alone(first, nodes[0], 1 if isolate else first.resources.threads)]
        elif first.resources.node_check:
            log(f"No node of the cluster can read the files for {first.name}, so the driver reads them.")
            yield from INLINE.map(workers, items)
            return
        else:
            raise GroundmillError(f"No node of the cluster can run {first.name}: none has its weights and a CPU.")
        for worker, size in zip(workers, sizes, strict=True):
            log(f"{worker.task} on {size}")
        yield from run_pools([Pool(worker, size, isolate) for worker, size in zip(workers, sizes, strict=True)], items)

    def fit_together(self, workers: Sequence[Worker[Item, Result]]) -> bool:
        self.cluster.start()
        return bool(size_together(workers, [self._nodes_for(worker) for worker in workers], self.max_gpus))

    def _nodes_for(self, worker: Worker[Any, Any]) -> list[Node]:
        from groundmill.tasks.executors.nodes import on_each

        needs = worker.resources
        nodes = [node for node in self.cluster.nodes_for(needs.weights) if node.cpus or needs.on_driver_node]
        if not (needs.node_check and cluster_address()):
            return nodes
        # As an argument, since Ray makes a task only of a plain function.
        ours, theirs = needs.node_check(), on_each(nodes, lambda check: check(), needs.node_check)
        return [node for node, seen in zip(nodes, theirs, strict=True) if seen == ours]

    def _size_alone(self, worker: Worker[Any, Any], nodes: Sequence[Node], threads: int) -> PoolSize:
        import ray

        if worker.resources.on_driver_node:
            return PoolSize(replicas=1, cpus=0, gpu_share=0, node_ids=(ray.get_runtime_context().get_node_id(),))
        return size_pool(worker.name, worker.resources, nodes, math.ceil(worker.count / threads), self.max_gpus)

    def map_in_order(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Ray only saves time here, so whatever it cannot do is done in this process."""
        first_two = list(itertools.islice(rest := iter(items), 2))
        if len(first_two) < 2:  # one item cannot be shared out
            return map(function, first_two)
        import ray

        try:
            self.cluster.start()
            if ray.available_resources().get("CPU", 0) < 1:
                raise GroundmillError("the cluster has no free core")
            stored = ray.put(function)
        except Exception as error:  # pickling a user's own family can raise anything
            log(f"This runs on one core, and not on Ray: {one_line(error)}")
            return map(function, itertools.chain(first_two, rest))
        return _in_order(function, stored, itertools.chain(first_two, rest))

    def default_precision(self) -> Precision:
        """One for all the actors: bf16 only if every GPU has it."""
        if self.max_gpus == 0:
            return "fp32"
        if not cluster_address():  # Ray is not started for this, since there may turn out to be no work
            return INLINE.default_precision()
        self.cluster.start()
        from groundmill.tasks.executors.nodes import cluster_nodes, on_each

        found = on_each([node for node in cluster_nodes() if node.gpus], _precision_of_node, max_calls=1)
        return "bf16" if found and all(each == "bf16" for each in found) else "fp32"


def _precision_of_node() -> Precision:
    show_hidden_gpus()
    return INLINE.default_precision()


def _in_order(function: Callable[[Item], Result], stored_function: Any, items: Iterable[Item]) -> Iterator[Result]:
    import ray
    from ray.exceptions import RayError

    remote, cores = ray.remote(num_cpus=1)(_call), ray.cluster_resources().get("CPU", 1)
    calls: deque[tuple[Any, Item]] = deque()

    def oldest_result() -> Result:
        call, item = calls.popleft()
        try:
            return ray.get(call)
        except RayError as error:  # a user's family may need a file that only this machine has
            result = function(item)
            log(f"A batch was done here, since a Ray worker failed: {one_line(getattr(error, 'cause', error))}")
            return result

    # After an error the few calls in flight are left to finish: cancelling one as it ends can abort Ray's driver.
    for item in items:
        # In a list, or Ray would unpickle the function each time.
        calls.append((remote.remote([stored_function], item), item))
        if len(calls) > cores + max(1, SPARE_SHARE * cores):
            yield oldest_result()
    while calls:
        yield oldest_result()


@functools.lru_cache(maxsize=1)
def _fetched(stored_function: Any) -> Any:
    import cv2
    import ray

    cv2.setNumThreads(1)  # each core has a worker of its own
    return ray.get(stored_function)


def _call(stored_function: list[Any], item: Any) -> Any:
    return _fetched(stored_function[0])(item)

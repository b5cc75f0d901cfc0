"""Generating and auditing a release on every core that Ray has."""

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from groundmill.errors import GroundmillError, one_line
from groundmill.release.spreading import Item, Result
from groundmill.tasks.cluster import Cluster
from groundmill.util.progress import log

MAX_FRAMES_IN_DRIVER = 1000  # starting Ray would take as long as it saved
SPARE_SHARE = 0.5  # of the cores: work that waits its turn, so that none is idle while the driver reads or writes


@dataclass(frozen=True)
class OverRay:
    cluster: Cluster

    def __call__(self, function: Callable[[Item], Result], items: Iterable[Item], frames: int) -> Iterator[Result]:
        """Ray only saves time here, so whatever it cannot do is done in this process."""
        if frames <= MAX_FRAMES_IN_DRIVER:
            return map(function, items)
        import ray

        try:
            self.cluster.start()
            if ray.available_resources().get("CPU", 0) < 1:
                raise GroundmillError("the cluster has no free core")
            stored = ray.put(function)
        except Exception as error:  # pickling a user's own family can raise anything
            log(f"This runs on one core, and not on Ray: {one_line(error)}")
            return map(function, items)
        return _in_order(function, stored, items)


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

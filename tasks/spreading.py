"""Generating and auditing a release on every core that Ray has."""

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from groundmill.errors import GroundmillError, brief
from groundmill.progress import say
from groundmill.release.spreading import Item, Result
from groundmill.tasks.cluster import Cluster

MAX_FRAMES_IN_DRIVER = 1000  # starting Ray would take as long as it saved
SPARE_SHARE = 0.5  # of the cores: work that waits its turn, so that none is idle while the driver reads or writes


@dataclass(frozen=True)
class OverRay:
    cluster: Cluster

    def __call__(self, function: Callable[[Item], Result], items: Iterable[Item], frames: int) -> Iterator[Result]:
        if frames <= MAX_FRAMES_IN_DRIVER:
            return map(function, items)
        self.cluster.start()
        import ray

        try:
            stored = ray.put(function)
        except TypeError as error:  # a user's own family may hold a lock or an open file
            say(f"One core does all the work, since it cannot be sent to Ray: {brief(error)}")
            return map(function, items)
        return _in_order(stored, items)


def _in_order(stored_function: Any, items: Iterable[Any]) -> Iterator[Any]:
    import ray

    remote, cores = ray.remote(num_cpus=1)(_call), ray.cluster_resources().get("CPU", 1)
    calls: deque[Any] = deque()
    try:
        for item in items:
            calls.append(remote.remote([stored_function], item))  # in a list, or Ray would unpickle it each time
            if len(calls) > cores + max(1, SPARE_SHARE * cores):
                yield _result_of(calls.popleft())
        while calls:
            yield _result_of(calls.popleft())
    finally:
        for call in calls:
            ray.cancel(call)


def _result_of(call: Any) -> Any:
    import ray
    from ray.exceptions import RayError

    try:
        return ray.get(call)
    except RayError as error:  # Ray has already tried again where a worker or a node died
        if isinstance(cause := getattr(error, "cause", error), GroundmillError):
            raise cause from None
        raise GroundmillError(f"A Ray worker failed: {brief(cause)}") from error


@functools.lru_cache(maxsize=1)
def _fetched(stored_function: Any) -> Any:
    import cv2
    import ray

    cv2.setNumThreads(1)  # each core has a worker of its own
    return ray.get(stored_function)


def _call(stored_function: list[Any], item: Any) -> Any:
    return _fetched(stored_function[0])(item)

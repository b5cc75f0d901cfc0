"""What runs work, and what work asks of it. Annotation, release generation and evaluation all go through an executor.

The one that uses Ray is in tasks/executors/.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from groundmill.models.refs import ModelRef, best_device, precision_on
from groundmill.settings.training import Precision

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Resources:
    """What each copy of a worker needs."""

    weights: tuple[ModelRef, ...] = ()  # that it loads itself, and so not those of a server
    gpu_share: float = 0.0  # where there are GPUs
    gpu_seconds: float = 1.0  # for an item, in rough proportion: by it, workers that run together share out the GPUs
    memory_bytes: int = 0  # where there are none
    replicas: int | None = None  # None: as many as fit
    threads: int = 1  # items that one copy takes at a time
    on_driver_node: bool = False
    # Only a node on which this returns what it does in the driver may run the worker.
    node_check: Callable[[], object] | None = None


@dataclass(frozen=True)
class Onward(Generic[Item, Result]):
    """A result, with items that now go to another of the map's workers."""

    result: Result
    items: Sequence[Item]
    worker: int


class Worker(ABC, Generic[Item, Result]):
    """It is pickled before it is loaded. A `GroundmillError` from `run`, or from every copy's `load`, ends the map."""

    name: str
    task: str  # what it is about to do, for the log
    resources: Resources
    count: int  # how many items it will get
    max_onward_items = 1  # from one that it gets
    at_once = 1  # how many items all its copies take at a time. The executor sets it.

    def takes(self, item: Item) -> bool:
        """An item enters a map at the first worker that takes it."""
        return True

    @abstractmethod
    def load(self) -> None: ...

    @abstractmethod
    def run(self, item: Item) -> Result | Onward[Item, Result]: ...

    def close(self) -> None:
        return None


class Executor(ABC):
    @abstractmethod
    def map(
        self, workers: Sequence[Worker[Item, Result]], items: Iterable[Item], *, isolate: bool = False
    ) -> Generator[Result | None, None, None]:
        """Results as they finish, with a None now and then while waiting, so that the caller can commit.

        Several workers run at the same time, and must `fit_together`. The items in a copy that crashes give no result.
        With `isolate`, a copy holds only one at a time.
        """

    @abstractmethod
    def map_in_order(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """For work that loads nothing and reads no file. Every item gives its result, or its error."""

    def fit_together(self, workers: Sequence[Worker[Item, Result]]) -> bool:
        return False

    def default_precision(self) -> Precision:
        """Of the devices that it runs models on."""
        return precision_on(best_device())


class InlineExecutor(Executor):
    """One item at a time, in this process. It starts at once and suits a debugger, but a crash ends the run."""

    def map(
        self, workers: Sequence[Worker[Item, Result]], items: Iterable[Item], *, isolate: bool = False
    ) -> Generator[Result | None, None, None]:
        try:
            for worker in workers:
                worker.load()
            for item in items:
                yield from _results(workers, next(worker for worker in workers if worker.takes(item)), item)
        finally:
            for worker in workers:
                worker.close()

    def map_in_order(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        return map(function, items)


def _results(workers: Sequence[Worker[Item, Result]], worker: Worker[Item, Result], item: Item) -> Iterator[Result]:
    step = worker.run(item)
    if not isinstance(step, Onward):
        yield step
        return
    yield step.result
    for each in step.items:
        yield from _results(workers, workers[step.worker], each)


INLINE = InlineExecutor()

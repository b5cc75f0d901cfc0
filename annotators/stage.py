"""What a stage of annotation declares and does. docs/guides/own-stage.md shows how to write one."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from groundmill.errors import GroundmillError, ServerDown
from groundmill.executor import Resources
from groundmill.models.refs import ModelRef
from groundmill.records.labels import EpisodeLabels
from groundmill.settings.workspace import Workspace
from groundmill.util.hashing import digest

# To a stage's key, from the key before it or, for an episode's first stage, its dataset, name and fingerprint.
KeyFunction = Callable[..., str]


@dataclass(frozen=True)
class StageContext:
    """What a stage is made from. It keeps only what it needs, since it is sent to other machines."""

    workspace: Workspace
    sources: Mapping[str, Any]  # the opened datasets, by name
    download: bool = True  # otherwise neither the hub nor a model server is asked anything
    storage: Any = None  # the lake's files, which remember the weights that servers have run


class Stage(ABC):
    name: ClassVar[str]  # as the lake stores it
    version: ClassVar[int] = 1  # raise it when the output changes: this stage and the later ones then run again
    # Tables, by their fields in `EpisodeLabels`. The others are empty when it runs, and are not stored afterwards.
    reads: ClassVar[tuple[str, ...]] = ()
    writes: ClassVar[tuple[str, ...]] = ()
    rewrites: ClassVar[bool] = False  # it writes whole tables. Only the lake's corrections of imported labels may.
    after: ClassVar[str]  # for a stage of the user's own: the one that it follows

    episodes_per_batch = 1
    prepares = False  # it overrides `prepare`
    resources = Resources()
    runs_in_driver = False  # whatever the executor, because it takes less time than sending it an episode would
    needs_images = True  # otherwise frames come without their pixels
    # These end the run. Any other error fails only its episode.
    fatal_errors: ClassVar[tuple[type[GroundmillError], ...]] = (ServerDown,)
    is_served = False  # by a model server, which a run of failures is then blamed on

    @classmethod
    def create(cls, context: StageContext) -> Self:
        return cls()

    @property
    def runs_a_model_here(self) -> bool:
        """Two jobs that do so take turns on one machine."""
        return bool(self.resources.weights or self.resources.gpu_share)

    @property
    def models(self) -> Sequence[ModelRef]:
        return ()

    def credited_models(self, labels: EpisodeLabels) -> tuple[str, ...]:
        """Those that the lake records as being behind its rows."""
        return tuple(map(str, self.models))

    def identity(self) -> list[object]:
        """All that changes its output, besides `version` and the stages before it. It must be JSON."""
        return []

    def key_function(self, dataset: str) -> KeyFunction:
        identity = self.identity()
        return lambda *before: digest(self.name, self.version, *identity, *before)

    def shares_actors_with(self, earlier: "Stage") -> bool:
        return False

    def check_reachable(self) -> None:
        """Raises `BadInput` if a server that it needs is down."""
        return

    def check_installed(self) -> None:
        """Raises `BadInput` if a program that it starts is not on this machine."""
        return

    def load(self) -> None:
        """Once in each process, before the first batch."""
        return

    def prepare(self, labels: EpisodeLabels) -> object:
        """Work that needs no model. Where stages stream, a CPU actor does it ahead, and sets `labels.prepared`."""
        return {}

    def run(self, episodes: Sequence[EpisodeLabels]) -> None:
        """Override it to work across episodes. A batch that fails is run again, an episode at a time."""
        for labels in episodes:
            self.annotate(labels)

    @abstractmethod
    def annotate(self, labels: EpisodeLabels) -> None:
        """Adds one episode's rows to the tables that it writes."""

    def precision_here(self) -> str | None:
        """What its model computes in on this machine."""
        return None

    def close(self) -> None:
        return None


class FileStage(Stage):
    """One that reads the datasets' own files, and so runs only on machines that have them."""

    def __init__(self, sources: Mapping[str, Any]) -> None:
        self.sources = sources

    @classmethod
    def create(cls, context: StageContext) -> Self:
        return cls(context.sources)

    def limited_to(self, datasets: Collection[str]) -> Self:
        limited = copy.copy(self)
        limited.sources = {name: self.sources[name] for name in datasets}
        return limited

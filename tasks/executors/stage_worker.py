"""Taking a batch of episodes through consecutive stages, and turning each error into that episode's result."""

import copy
import functools
import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from groundmill.annotators.pipeline import pools_of
from groundmill.annotators.stage import FileStage, Stage
from groundmill.errors import BadInput, GroundmillError, Refused, Unreadable, WorkerBroken, is_transient, one_line
from groundmill.executor import Onward, Resources, Worker
from groundmill.lake.arrow import from_table, packed, to_table
from groundmill.lake.tables import LABEL_RECORDS, PlannedEpisode, StageResult
from groundmill.records.labels import EpisodeLabels
from groundmill.sources import Source
from groundmill.tasks.executors.route import Route
from groundmill.tasks.executors.sizing import combined


@dataclass
class EpisodeResult:
    dataset: str
    episode: str
    pool: int
    busy_s: float = 0.0
    stages: list[tuple[StageResult, dict[str, bytes]]] = field(default_factory=list)  # with their new rows, packed
    fatal: GroundmillError | None = None  # returned and not raised, so that the stages before it are still stored
    is_refused: bool = False
    frames: int = 0
    goes_onward: bool = False  # to another pool

    @property
    def can_go_on(self) -> bool:
        return not self.fatal and all(result.status == "done" for result, _ in self.stages)


class StageWorker(Worker[Sequence[EpisodeLabels], list[EpisodeResult]]):
    def __init__(self, stages: Sequence[Stage], pool: int, episodes: Sequence[PlannedEpisode], batch_size: int) -> None:
        """It is that one of the pools of `stages`. `episodes` are all that it may be given."""
        by_dataset = defaultdict(list)
        for planned in episodes:
            by_dataset[planned.dataset].append(planned.episode)
        self._pool, self._route, own = pool, Route(stages), pools_of(stages)[pool]
        # Copies, so that what they load goes when this worker does.
        self._stages = {
            stage.name: stage.limited_to(by_dataset) if isinstance(stage, FileStage) else copy.copy(stage)
            for stage in own
        }
        self._to_prepare = {stage.name: stage for stage in stages if self._route.is_prepared_in(pool, stage)}
        episodes_per_item = min(batch_size, max(stage.episodes_per_batch for stage in own))
        self.count, self.max_onward_items = math.ceil(len(episodes) / episodes_per_item), batch_size
        self.name = " + ".join(self._stages)
        self.task = f"{self.name}: {len(episodes):,} episode{'s' * (len(episodes) != 1)}"
        needs = combined([stage.resources for stage in own])
        self.resources: Resources = replace(needs, gpu_seconds=needs.gpu_seconds * episodes_per_item)
        if reader := next((stage for stage in self._stages.values() if isinstance(stage, FileStage)), None):
            self.resources = replace(self.resources, node_check=functools.partial(_seen, reader.sources, by_dataset))

    def takes(self, item: Sequence[EpisodeLabels]) -> bool:
        return self._route.next_pool(item[0]) == self._pool

    def load(self) -> None:
        for stage in self._stages.values():
            try:
                stage.load()
            except GroundmillError:
                raise
            except Exception as error:  # whatever a stage of the user's own raises
                raise BadInput(f"The stage {stage.name} cannot be loaded: {one_line(error)}") from error

    def close(self) -> None:
        for stage in self._stages.values():
            stage.close()

    def run(self, item: Sequence[EpisodeLabels]) -> list[EpisodeResult] | Onward[Any, list[EpisodeResult]]:
        """The episodes of a batch have the same stages pending."""
        results = [EpisodeResult(labels.dataset, labels.episode, self._pool) for labels in item]
        batch = list(zip(item, results, strict=True))
        while batch and batch[0][0].pending_keys:
            first, started_s = batch[0][0], time.monotonic()
            if (pool := self._route.next_pool(first)) != self._pool:
                for _, result in batch:
                    result.goes_onward = True
                return Onward(results, self._route.batches_of([labels for labels, _ in batch]), pool)
            if (name := next(iter(first.pending_keys))) in self._to_prepare:
                self._prepare(self._to_prepare[name], batch)
            else:
                self._run_stage(self._stages[name], batch)
                for labels, result in batch:
                    del labels.pending_keys[name]
                    labels.prepared, result.frames = None, len(labels.frames)
            for _, result in batch:
                result.busy_s += (time.monotonic() - started_s) / len(batch)
            batch = [(labels, result) for labels, result in batch if result.can_go_on]
        return results

    def _prepare(self, stage: Stage, batch: Sequence[tuple[EpisodeLabels, EpisodeResult]]) -> None:
        for labels, outcome in batch:
            try:
                prepared = stage.prepare(_as_declared(labels, stage))
                labels.prepared = {} if prepared is None else prepared  # or it would be prepared for ever
            except Exception as error:  # as in `_run_stage`
                outcome.stages.append((self._failure(stage, labels, error), {}))

    def _run_stage(self, stage: Stage, batch: Sequence[tuple[EpisodeLabels, EpisodeResult]]) -> None:
        drafts = [_as_declared(labels, stage) for labels, _ in batch]
        started_s = time.monotonic()
        try:
            stage.run(drafts)
            added = [_added(stage, labels, draft) for (labels, _), draft in zip(batch, drafts, strict=True)]
        except WorkerBroken:
            raise
        except Exception as error:  # one odd episode must not end a night's work
            for labels, outcome in batch:
                if isinstance(error, stage.fatal_errors):
                    outcome.fatal = error
                elif len(batch) > 1:
                    self._run_stage(stage, [(labels, outcome)])
                else:
                    outcome.stages.append((self._failure(stage, labels, error), {}))
                    outcome.is_refused = isinstance(error, Refused)
            return
        seconds = (time.monotonic() - started_s) / len(batch)
        for (rows, tables), (labels, outcome) in zip(added, batch, strict=True):
            result = replace(self._result(stage, labels), seconds=seconds, precision=stage.precision_here())
            outcome.stages.append((result if stage.reads else _with_camera_problems(result, rows), tables))
            labels.models = tuple(dict.fromkeys([*labels.models, *result.models]))
            for table in stage.writes:
                getattr(labels, table).extend(getattr(rows, table))

    def _result(self, stage: Stage, labels: EpisodeLabels) -> StageResult:
        key, models = labels.pending_keys[stage.name], stage.credited_models(labels)
        return StageResult(labels.dataset, labels.episode, stage.name, key, "done", None, models, at_once=self.at_once)

    def _failure(self, stage: Stage, labels: EpisodeLabels, error: Exception) -> StageResult:
        """Only an episode's first stage can find it unreadable, which is never tried again for the same files."""
        if isinstance(error, Unreadable) and not stage.reads and not is_transient(error):
            return replace(self._result(stage, labels), status="unreadable", reason=str(error))
        return replace(self._result(stage, labels), status="failed", reason=one_line(error))


def _as_declared(labels: EpisodeLabels, stage: Stage) -> EpisodeLabels:
    """With only the tables that it reads, in lists of its own, so that an attempt that fails leaves no rows behind."""
    draft = copy.copy(labels)
    for table in LABEL_RECORDS:
        setattr(draft, table, list(getattr(labels, table)) if table in stage.reads else [])
    return draft


def _added(stage: Stage, before: EpisodeLabels, after: EpisodeLabels) -> tuple[EpisodeLabels, dict[str, bytes]]:
    """As they would come back from the lake, so that the next stage sees the same whether it streams or not."""
    added, tables = EpisodeLabels(before.dataset, before.episode), {}
    for table in stage.writes:
        old, new = getattr(before, table) if table in stage.reads and not stage.rewrites else [], getattr(after, table)
        record = LABEL_RECORDS[table]
        if new[: len(old)] != old:
            raise GroundmillError(f"it changed or removed earlier rows of {table}, and may only append")
        if len(new) == len(old):
            continue
        try:  # here, where it fails one episode and not a whole commit
            rows = to_table(new[len(old) :], record)
            setattr(added, table, from_table(rows, record))
            tables[table] = packed(rows)
        except Exception as error:  # pydantic's or Arrow's
            raise GroundmillError(f"it added a row that is no valid {record.__name__}: {one_line(error)}") from error
    return added, tables


def _with_camera_problems(result: StageResult, labels: EpisodeLabels) -> StageResult:
    """Names each camera that could not be read in full, or that showed nothing at all."""
    seen, drops = {frame.camera for frame in labels.frames}, labels.dropped_frames
    blank = {drop.camera: f"{drop.camera} is {drop.detail}" for drop in drops if drop.camera not in seen}
    unreadable = {drop.camera: drop.detail for drop in drops if drop.reason == "unreadable"}
    problems = "; ".join((blank | unreadable).values()) or None
    if seen:
        return replace(result, reason=problems)
    return replace(result, status="unreadable", reason=f"no usable image: {problems or 'the dataset has no camera'}")


def _seen(sources: Mapping[str, Source], episodes: Mapping[str, Sequence[str]]) -> list[object]:
    """How the files look from here. A node's copy that is out of date would give other images."""
    from groundmill.tasks.executors.nodes import read_a_byte, sample_file

    for source in sources.values():
        read_a_byte(source.reader.files, sample_file(source.reader.files))
    return [source.signature(each) for name, source in sources.items() for each in episodes[name]]

"""Taking one episode through consecutive stages. Ray runs these classes as actors, but they are plain Python."""

import gc
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from groundmill.annotators.keyframes.stage import extract_frames, image_problems
from groundmill.annotators.motion.stage import witness
from groundmill.annotators.stage_specs import StageFunction, StageSpec, load_stage
from groundmill.errors import BadInput, GroundmillError, Refused, ServerDown, Unreadable, is_transient, one_line
from groundmill.lake.tables import StageResult
from groundmill.models.refs import ModelRef
from groundmill.models.vlm.vllm_server import Replica
from groundmill.records.labels import EpisodeLabels
from groundmill.settings.schema import KeyframeSettings
from groundmill.sources import Source
from groundmill.sources.labelled.source import LabelledSource
from groundmill.sources.recordings.source import RecordingSource


@dataclass(frozen=True)
class Work:
    labels: EpisodeLabels
    stage_keys: dict[str, str]  # the stages to run, in order


@dataclass(frozen=True)
class Outcome:
    labels: EpisodeLabels
    results: list[StageResult]
    # Returned and not raised, so that it reaches the user as itself and not wrapped in a remote traceback.
    fatal: GroundmillError | None = None
    is_refused: bool = False


class AnnotatorWorker:
    def __init__(self, specs: Sequence[StageSpec]) -> None:
        self._specs = {spec.stage: spec for spec in specs}
        self._functions: dict[str, StageFunction] = {}
        self._replicas: dict[ModelRef, Replica] = {}

    def load(self) -> GroundmillError | None:
        for stage, spec in self._specs.items():
            if spec.vllm and spec.model:
                try:
                    if spec.model not in self._replicas:
                        self._replicas[spec.model] = Replica(spec.vllm, spec.model, spec.settings.gpu_share)
                except GroundmillError as error:
                    return error
                spec = self._change(stage, urls=(self._replicas[spec.model].url,))
            try:
                self._functions[stage] = load_stage(spec)
            except Exception as error:  # whatever a checkpoint's library raises
                return BadInput(
                    f"stages.{stage}: {spec.model or spec.settings.backend} cannot be loaded: {one_line(error)}"
                )
        return None

    def close(self) -> None:
        for replica in self._replicas.values():
            replica.stop()

    def _change(self, stage: str, **settings: object) -> StageSpec:
        spec = self._specs[stage]
        self._specs[stage] = replace(spec, settings=spec.settings.model_copy(update=settings))
        return self._specs[stage]

    def _run_stage(self, stage: str, labels: EpisodeLabels, key: str) -> None:
        """Out of GPU memory, it goes on with half the batch. Errors go by name, since torch may not be imported."""
        while True:
            try:
                if stage not in self._functions:
                    self._functions[stage] = load_stage(self._specs[stage])
                return self._functions[stage](labels, key)
            except Exception as error:
                if type(error).__name__ == "AcceleratorError":  # every later call in this process would fail too
                    os._exit(1)
                batch_size = self._specs[stage].settings.batch_size
                if type(error).__name__ != "OutOfMemoryError" or batch_size == 1:
                    raise
            self._functions.pop(stage, None)
            gc.collect()
            self._change(stage, batch_size=batch_size // 2)

    def run(self, work: Work) -> Outcome:
        labels, results, fatal, is_refused = work.labels, [], None, False
        for stage, key in work.stage_keys.items():
            models = tuple(map(str, self._specs[stage].models))
            result, started = (
                StageResult(labels.dataset, labels.episode, stage, key, "done", None, models),
                time.monotonic(),
            )
            try:
                self._run_stage(stage, labels, key)
            except ServerDown as error:
                if any(replica.has_died for replica in self._replicas.values()):
                    os._exit(1)  # as a crash, so that a new one is started and a guilty episode is found out
                fatal = error
                break
            except Exception as error:  # one odd episode must not end a night's work
                results.append(replace(result, status="failed", reason=one_line(error)))
                is_refused = isinstance(error, Refused)
                break
            precision = self._specs[stage].precision_here()
            results.append(replace(result, seconds=time.monotonic() - started, precision=precision))
        labels.frames = []  # the lake has the images already
        return Outcome(labels, results, fatal, is_refused)


class ReadingWorker:
    """The first stage: a recording's keyframes, or a labelled image with its labels."""

    def __init__(self, sources: Mapping[str, Source], settings: KeyframeSettings) -> None:
        self._sources = sources
        self._settings = settings

    def load(self) -> None:
        """There is no model."""

    def run(self, work: Work) -> Outcome:
        labels, started = work.labels, time.monotonic()
        source = self._sources[labels.dataset]
        stage = "import" if isinstance(source, LabelledSource) else "keyframes"
        result = StageResult(labels.dataset, labels.episode, stage, work.stage_keys[stage], "done")
        try:
            if isinstance(source, LabelledSource):
                source.import_into(labels)
            else:
                extract_frames(source, labels, self._settings)
        except Unreadable as error:
            nothing = EpisodeLabels(labels.dataset, labels.episode)
            return Outcome(
                nothing, [replace(result, status="failed" if is_transient(error) else "unreadable", reason=str(error))]
            )
        except Exception as error:  # a passing fault of the disk or network: the next run tries again
            return Outcome(labels, [replace(result, status="failed", reason=one_line(error))])
        problems = "; ".join(image_problems(labels)) or None
        if not labels.frames:
            reason = f"no usable image: {problems or 'the dataset has no camera'}"
            return Outcome(labels, [replace(result, status="unreadable", reason=reason)])
        return Outcome(labels, [replace(result, reason=problems, seconds=time.monotonic() - started)])


class WitnessWorker:
    """The stage that reads a recording again, for what happens between its keyframes."""

    def __init__(self, sources: Mapping[str, Source]) -> None:
        self._sources = {name: source for name, source in sources.items() if isinstance(source, RecordingSource)}

    def load(self) -> None:
        """There is no model."""

    def run(self, work: Work) -> Outcome:
        labels, started = work.labels, time.monotonic()
        result = StageResult(labels.dataset, labels.episode, "witness", work.stage_keys["witness"], "done")
        try:
            witness(self._sources[labels.dataset], labels)
        except Exception as error:  # one odd episode must not end a night's work
            result = replace(result, status="failed", reason=one_line(error))
        labels.frames = []  # the lake has the images already
        return Outcome(labels, [replace(result, seconds=time.monotonic() - started)])

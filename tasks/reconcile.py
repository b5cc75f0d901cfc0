"""The stages of scaffold-specialise-reconcile. Each is found in the lake if it has been run before."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from prefect import task

from groundmill.evaluation.benchmark import Benchmark
from groundmill.evaluation.benchmarks.held_out import load_held_out
from groundmill.evaluation.harness.options import Protocol
from groundmill.evaluation.harness.registry import HELD_OUT
from groundmill.evaluation.harness.results import Estimate, Evaluated, compare
from groundmill.evaluation.own_questions import weakest
from groundmill.lake.files import Storage
from groundmill.models.refs import ModelRef, pin
from groundmill.scoring.conventions import OWN_CONVENTION
from groundmill.settings.training import MergeMethod, PixelRange, TrainingSettings
from groundmill.settings.workspace import Workspace
from groundmill.tasks.annotate import UNCACHED
from groundmill.tasks.cluster import Cluster
from groundmill.tasks.executors.ray_train import run_merging
from groundmill.tasks.train import FineTuner, training_job
from groundmill.training.merging.job import RECORD_FILE, Merge
from groundmill.training.studies import ScoredStage
from groundmill.util.hashing import digest

merge_task = task(name="merge", **UNCACHED)(run_merging)


def held_out_of_all(workspace: Workspace, release_folders: Sequence[Path]) -> Benchmark:
    """One benchmark with a subset for each release, so that a model is loaded once."""
    limit = workspace.settings.evaluation.max_held_out_questions
    parts = {folder.parent.name: load_held_out(folder, OWN_CONVENTION, limit) for folder in release_folders}
    return replace(
        next(iter(parts.values())),
        questions=[
            replace(question, question_id=f"{name}/{question.question_id}", subset=name)
            for name, part in parts.items()
            for question in part.questions
        ],
        truth_origin=weakest(part.truth_origin for part in parts.values()),
        notes=[note for part in parts.values() for note in part.notes],
    )


class Stages:
    def __init__(self, workspace: Workspace, cluster: Cluster, settings: TrainingSettings) -> None:
        self._workspace, self._cluster, self._settings = workspace, cluster, settings
        self._tuner = FineTuner(workspace, cluster, [])
        self._pixels: PixelRange = (None, None)  # that the stages were trained at
        self.notes: list[str] = []

    def tuned(self, start: ModelRef, releases: Sequence[Path], *, is_grpo: bool = False) -> ModelRef:
        job = training_job(self._workspace, releases[0], self._settings, *releases[1:], base=start, is_grpo=is_grpo)
        trained, self._pixels = self._tuner.run(job), job.settings.pixels
        self.notes += [f"{job.release}: {note}" for note in trained.notes]
        return pin(trained.model, None, download=False)

    def merged(self, base: ModelRef, experts: Sequence[ModelRef], method: MergeMethod) -> ModelRef:
        storage, settings = Storage.of(self._workspace), self._settings.merge
        revisions = [each.revision for each in (base, *experts)]
        in_lake = f"merges/{method}-{digest(revisions, settings.of_method(method))[:12]}"
        if storage.exists(f"{in_lake}/{RECORD_FILE}"):
            storage.download(in_lake)
        if not (folder := storage.folder / in_lake).is_dir():
            merge = Merge(base, experts, method, settings, folder)
            merge_task(merge, self._cluster, self._settings, self._workspace.settings.executor)
        storage.upload_folder(folder, last=RECORD_FILE)
        return pin(str(folder), None, download=False)

    def scored(self, models: Mapping[str, ModelRef], benchmarks: Sequence[Benchmark]) -> list[ScoredStage]:
        """Each against the first."""
        rows, firsts = [], dict[str, Evaluated]()
        for stage, model in models.items():
            rows.append(row := ScoredStage(stage=stage, model=model.name))
            for benchmark in benchmarks:
                ours = self._tuner.evaluate(model, benchmark, Protocol(), self._settings.gpus, self._pixels)
                first, result = firsts.setdefault(benchmark.name, ours), ours.result
                paired = None if first is ours else compare(ours, first)
                if result.unanswered:
                    self.notes.append(f"{stage}: {result.unanswered:,} questions of {benchmark.name} went unanswered.")
                if benchmark.name == HELD_OUT:
                    row.scores |= result.subsets
                    row.over_base |= paired.subsets if paired else {}
                elif result.score is not None:
                    estimate = Estimate(value=result.score, interval=result.interval, questions=result.questions)
                    row.scores[benchmark.name] = estimate
                    row.over_base |= {benchmark.name: paired.difference} if paired else {}
        return rows

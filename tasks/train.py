"""Training on a release, scoring the model beside its base, and recording both."""

import functools
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from prefect import task
from prefect.utilities.annotations import quote

from groundmill.errors import BadInput
from groundmill.evaluation.benchmark import Benchmark
from groundmill.evaluation.benchmarks.ace_suite import SUITE, ByLmmsEval
from groundmill.evaluation.harness.inference import Interviewer
from groundmill.evaluation.harness.models import CENTRE, EvalModel, local_model, model_of
from groundmill.evaluation.harness.options import ModelOptions, Protocol
from groundmill.evaluation.harness.registry import HELD_OUT, benchmarks_named, load_benchmark
from groundmill.evaluation.harness.report import write_evaluation_report
from groundmill.evaluation.harness.results import Evaluated, compare
from groundmill.evaluation.harness.run import avg_7_of
from groundmill.evaluation.harness.scoring import evaluate_on, needs_judge
from groundmill.lake.arrow import to_rows
from groundmill.lake.commits import Lake
from groundmill.lake.files import Storage
from groundmill.lake.tables import StoredTraining
from groundmill.models.refs import ModelRef, pin, releases_behind
from groundmill.release.benchmark_names import ROBOT_GROUNDING
from groundmill.release.exclusion.trained_on import benchmarks_trained_on, releases_at_hand
from groundmill.release.manifest import Manifest, read_intact_manifest, read_manifest
from groundmill.scoring.conventions import OWN_CONVENTION
from groundmill.settings.training import PixelRange, TrainingSettings
from groundmill.settings.workspace import Workspace
from groundmill.tasks.annotate import UNCACHED
from groundmill.tasks.cluster import Cluster, wait_for_lock
from groundmill.tasks.executors.ray_executor import executor_for
from groundmill.tasks.executors.ray_train import run_training
from groundmill.tasks.run_records import recorded_run
from groundmill.training.data.samples import frames_in_split
from groundmill.training.job import TrainingJob, recipe_of
from groundmill.training.report import write_training_report
from groundmill.training.studies import Scores, TrainedModel
from groundmill.util.hashing import digest
from groundmill.util.progress import log
from groundmill.util.text_files import parse_json, read_text

train_task = task(name="train", **UNCACHED)(run_training)
evaluate_task: Any = task(name="evaluate", **UNCACHED)(evaluate_on)
_OWN_SIZES = {"min_pixels": None, "max_pixels": None}
_ONLY_SUPERVISED = {"guided_layers": None, "share_images": False}


def base_model(workspace: Workspace, settings: TrainingSettings) -> ModelRef:
    return pin(workspace.resolve_model(settings.model), settings.revision, download=True)


def training_job(
    workspace: Workspace,
    release_folder: Path,
    settings: TrainingSettings,
    *mixed_with: Path,
    base: ModelRef | None = None,
    is_grpo: bool = False,
) -> TrainingJob:
    """Its folder goes by all that decides the weights, so a run that is repeated finds its checkpoint or its model."""
    folders = (release_folder, *mixed_with)
    name = "+".join(folder.parent.name for folder in folders)
    version = "+".join(trainable_manifest(folder).version for folder in folders)
    base = base or base_model(workspace, settings)
    config = parse_json(read_text(Path(base.folder(), "config.json")), base.name)
    check_free_of_benchmarks(workspace, [*folders, *releases_at_hand(workspace, releases_behind(config)).values()])

    def in_lake(chosen: TrainingSettings) -> str:
        run_id = digest(base.revision, recipe_of(chosen, is_grpo))[:8]
        # The names of many releases would be too long for a folder's.
        return f"trainings/{name[:200]}/{digest(version)[:12] if mixed_with else version}-{run_id}"

    if is_grpo:
        settings = settings.model_copy(update=_ONLY_SUPERVISED)
    unsized = settings.model_copy(update=_OWN_SIZES)
    if not config.get("model_type", "").startswith("qwen"):  # SmolVLM's tile has one size
        settings = unsized
    elif not _OWN_SIZES.keys() & settings.model_fields_set and _has_progress(workspace, in_lake(unsized)):
        log(f"The earlier run on {name} is kept, at the model's own image sizes. training.min_pixels starts a new one.")
        settings = unsized
    folder = workspace.lake_folder / in_lake(settings)
    return TrainingJob(release_folder, name, version, base, settings, folder, mixed_with, is_grpo)


def _has_progress(workspace: Workspace, in_lake: str) -> bool:
    folder = workspace.lake_folder / in_lake
    is_here = (folder / "model").is_dir() or any(folder.glob("checkpoints/*/progress.json"))
    return is_here or Storage.of(workspace).exists(f"{in_lake}/model/training.json")


def trainable_manifest(release_folder: Path) -> Manifest:
    manifest = read_intact_manifest(release_folder)
    if not manifest.counts.by_split.get("train"):
        raise BadInput(f"Release {manifest.name} has no training samples.")
    return manifest


def check_free_of_benchmarks(workspace: Workspace, release_folders: Sequence[Path]) -> None:
    if seen := benchmarks_trained_on(workspace, release_folders):
        raise BadInput(f"{' '.join(seen)} Build it again with `groundmill release`, which leaves those out.")


def check_not_trained_on(held_out_of: Sequence[Path], trained_on: Sequence[Path]) -> None:
    held_out = {folder: frames_in_split(folder, "validation") for folder in held_out_of}
    for trained in trained_on:
        shown = frames_in_split(trained, "train")
        for folder, frame_ids in held_out.items():
            if seen := frame_ids & shown:
                raise BadInput(
                    f"{trained.parent.name} trains on {len(seen):,} of the images that {folder.parent.name} "
                    "holds out. Give their recipes the same validation_share, validation_datasets and split_by."
                )


def benchmarks_for(workspace: Workspace, release_folder: Path | None) -> list[Benchmark]:
    """Any held-out split, and what the settings list. The base, too, is asked in our convention."""
    has_split = release_folder and read_manifest(release_folder).counts.by_split.get("validation")
    held_out: dict[str, str | None] = {HELD_OUT: str(release_folder)} if has_split else {}
    benchmarks = []
    for name, data in (held_out | benchmarks_named(workspace.settings.evaluation.benchmarks, workspace)).items():
        needs_lmms_eval = isinstance(SUITE.get(name), ByLmmsEval)
        benchmark = None if needs_lmms_eval else load_benchmark(name, data, workspace, OWN_CONVENTION)
        if benchmark and not needs_judge(benchmark):
            benchmarks.append(replace(benchmark, name=name))
        else:
            log(f"{name} needs lmms-eval or a judge, and is left to `groundmill eval`.")
    return benchmarks


@contextmanager
def turn_to_train(workspace: Workspace) -> Iterator[Cluster]:
    Lake.of(workspace).check_writer()
    (folder := workspace.lake_folder / "trainings").mkdir(parents=True, exist_ok=True)
    turn = wait_for_lock(folder / ".lock", "Another run is training from this lake.")
    with recorded_run(workspace.folder), turn, Cluster.of(workspace) as cluster:
        yield cluster


class FineTuner:
    """Runs jobs one after another, and scores them all on the same benchmarks."""

    def __init__(self, workspace: Workspace, cluster: Cluster, benchmarks: Sequence[Benchmark]) -> None:
        self._lake, self._cluster, self._benchmarks = Lake.of(workspace), cluster, benchmarks
        self._workspace, self._settings = workspace, workspace.settings.evaluation
        self._first: dict[str, Evaluated] = {}
        self.latest_evaluations: list[Evaluated] = []  # of the last job's model

    def run(self, job: TrainingJob, *, is_own_split: bool = True) -> TrainedModel:
        """Scores on another release's split are not recorded with this one."""
        storage, in_lake = self._lake.storage, job.folder.relative_to(self._lake.folder).as_posix()
        if storage.exists(f"{in_lake}/model/training.json"):
            storage.download(in_lake)
        if not job.model_folder.is_dir():
            train_task(job, self._cluster, self._workspace.settings.executor)
        storage.upload_folder(job.model_folder, last="training.json")
        progress, model = job.finished_progress(), pin(str(job.model_folder), None, download=False)
        trained = TrainedModel(
            training_id=f"{job.release}/{job.folder.name}",
            release=job.release,
            version=job.version,
            base=str(job.base),
            model=model.name,
            recipe=job.recipe,
            steps=len(progress.steps),
            samples=progress.samples,
            final_loss=progress.steps[-1].loss,
            notes=progress.notes,
            report=str(job.folder / "report.html"),
        )
        # Recorded before it is scored, too, since that can fail.
        if not Path(trained.report).exists():
            self._record(job, trained, model)
        trained.scores, self.latest_evaluations = self._score(job, model)
        if (evaluations := self.latest_evaluations) and is_own_split:
            write_evaluation_report(job.folder / "evaluation.html", evaluations, avg_7_of(evaluations))
            self._record(job, trained, model)
        return trained

    def evaluate(
        self,
        model: ModelRef,
        benchmark: Benchmark,
        protocol: Protocol,
        gpus: int | None,
        pixels: PixelRange = (None, None),
    ) -> Evaluated:
        """A model that was trained here has its recipe's `pixels` already. A base is given them, to be fair."""
        return self._asked(local_model(model, self._settings.precision, pixels=pixels), benchmark, protocol, gpus)

    def _asked(self, model: EvalModel, benchmark: Benchmark, protocol: Protocol, gpus: int | None) -> Evaluated:
        executor = executor_for(self._workspace.settings, self._cluster, gpus)
        interviewer = Interviewer(self._lake, executor, self._settings.batch_size)
        return evaluate_task(interviewer, model, quote(benchmark), protocol)

    def _score(self, job: TrainingJob, model: ModelRef) -> tuple[dict[str, Scores], list[Evaluated]]:
        evaluated = functools.partial(self.evaluate, gpus=job.settings.gpus)
        scores, evaluations = {}, []
        for benchmark in self._benchmarks:
            ours = evaluated(model, benchmark, Protocol())
            base = evaluated(job.base, benchmark, Protocol(), pixels=job.settings.pixels)
            first = self._first.setdefault(benchmark.name, ours)
            ours.result.comparison = compare(ours, base)
            found = Scores(trained=ours.result, base=base.result, over_base=ours.result.comparison)
            scores[benchmark.name] = found
            found.over_first = None if first is ours else compare(ours, first)
            if benchmark.name in (HELD_OUT, ROBOT_GROUNDING) and len({each.group for each in benchmark.questions}) > 1:
                blind = evaluated(model, benchmark, Protocol(wrong_images=True))
                found.wrong_images, found.over_wrong_images = blind.result, compare(ours, blind)
            if benchmark.convention == OWN_CONVENTION and not benchmark.is_error:
                baseline = model_of(ModelOptions(name=CENTRE), self._workspace)
                centre = self._asked(baseline, benchmark, Protocol(), job.settings.gpus)
                found.centre, found.over_centre = centre.result, compare(ours, centre)
            evaluations.append(ours)
        return scores, evaluations

    def _record(self, job: TrainingJob, trained: TrainedModel, model: ModelRef) -> None:
        copied = {"training_id", "release", "version", "base", "steps", "samples", "final_loss"}
        row = StoredTraining(
            **trained.model_dump(include=copied),
            model=job.model_folder.relative_to(self._lake.folder).as_posix(),
            revision=model.revision,
            recipe=json.dumps(trained.recipe),
            evaluation_ids=tuple(each.trained.evaluation_id for each in trained.scores.values()),
            base_evaluation_ids=tuple(each.base.evaluation_id for each in trained.scores.values()),
            finished_at=datetime.now(UTC).isoformat(timespec="seconds"),
        )
        self._lake.commit({"trainings": to_rows([row], StoredTraining)})
        write_training_report(Path(trained.report), trained, job.finished_progress().steps)
        self._lake.storage.upload(*job.folder.glob("*.html"), *job.folder.glob("tensorboard/*"), job.log_path)


def check_destination(job: TrainingJob, out: Path) -> None:
    """It may hold this very model already, so that the command can be repeated."""
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    ours, theirs = job.model_folder / "training.json", out / "training.json"
    if not (ours.is_file() and theirs.is_file() and ours.read_bytes() == theirs.read_bytes()):
        raise BadInput(f"{out} is not an empty folder: remove it, or choose another with --out.")


def copy_model(job: TrainingJob, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    # The record first, by which a copy that was cut short is known.
    for path in sorted(job.model_folder.iterdir(), key=lambda path: path.name != "training.json"):
        if not (copy := out / path.name).exists() or not copy.samefile(path):
            shutil.copy(path, copy)

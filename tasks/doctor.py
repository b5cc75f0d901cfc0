"""Checking, before a long run, everything that it will need on every node."""

import shutil
import uuid
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from groundmill.annotators.model_stage import ModelStage
from groundmill.annotators.pipeline import MODEL_STAGES, pipeline_of
from groundmill.annotators.stage import StageContext
from groundmill.errors import BadInput, GroundmillError, one_line
from groundmill.lake.commits import Lake
from groundmill.lake.repair import check_commits, find_damage
from groundmill.settings.profiles import SMALL_VLM, training_settings
from groundmill.settings.schema import DatasetSettings
from groundmill.settings.workspace import Workspace
from groundmill.sources import open_source, why_no_images
from groundmill.sources.files.locations import open_files
from groundmill.sources.labelled.source import LabelledSource
from groundmill.tasks.cluster import Cluster
from groundmill.tasks.environment import cluster_address
from groundmill.tasks.executors.node_checks import CheckResult, Expectations, attempt, check_node, versions
from groundmill.tasks.executors.nodes import cluster_nodes, on_each, sample_file

LOW_DISK_BYTES = 10 * 10**9


def examine(workspace: Workspace) -> Iterator[CheckResult]:
    training = training_settings(workspace.settings)
    packs = training.packing and training.gpus != 0 and training.model != SMALL_VLM
    expected = Expectations(versions(), [], {}, {}, workspace.folder, packs_with_kernels=packs)
    kinds: set[type] = set()

    def open_dataset(dataset: DatasetSettings) -> str:
        kinds.add(type(source := open_source(dataset)))
        if problem := why_no_images(source):
            raise BadInput(problem)
        expected.datasets[dataset.name] = source.reader.files, sample_file(source.reader.files)
        return f"{source.format}, {len(source.episodes()):,} episodes"

    def pin_models(stage_class: type[ModelStage]) -> str:
        expected.stages.append(stage := stage_class.create(StageContext(workspace, {})))
        expected.model_bytes.update({model: model.size_bytes() for model in stage.resources.weights})
        return ", ".join([stage.settings.backend, *map(str, stage.models)])

    for dataset in workspace.datasets:
        yield attempt(f"dataset {dataset.name}", partial(open_dataset, dataset))
    for dataset in workspace.benchmarks:
        yield attempt(f"benchmark {dataset.name}", partial(lambda path: open_files(path).location, dataset.path))
    for folder in map(workspace.resolve, workspace.settings.backfill.watch):
        yield CheckResult("watched folder", "ok" if Path(folder).is_dir() else "failed", folder)
    yield from _lake_findings(workspace)
    for stage in () if kinds == {LabelledSource} else MODEL_STAGES:
        yield attempt(stage.name, partial(pin_models, stage))
    if workspace.settings.own_stages:
        yield attempt("own stages", lambda: ", ".join(stage.name for stage in pipeline_of(workspace.settings)))
    has_gpu = False
    try:
        for findings, gpus in _each_node(workspace, expected):
            has_gpu |= bool(gpus)
            yield from findings
    except GroundmillError as error:
        yield CheckResult("cluster", "failed", str(error))
    if workspace.settings.profile == "gpu" and expected.model_bytes and not has_gpu:
        yield CheckResult("GPUs", "failed", "the profile is gpu, but no node has one that torch can use")


def _lake_findings(workspace: Workspace) -> Iterator[CheckResult]:
    try:
        lake = Lake.of(workspace)
        lake.check_writer()
        check_commits(lake)
        lake.storage.write(probe := f"tables/.{uuid.uuid4().hex}", b"")
        lake.storage.delete(probe)
        damage, _ = find_damage(lake)
    except (GroundmillError, OSError) as error:
        yield CheckResult("lake", "failed", one_line(error))
        return
    yield CheckResult("lake", "ok", f"{lake.storage} can be written; {len(lake.commits):,} commits")
    yield from (CheckResult("lake", "failed", f"{each}. `annotate` rebuilds it.") for each in damage)
    free_bytes = shutil.disk_usage(lake.folder if lake.folder.exists() else workspace.folder).free
    yield CheckResult("disk", "ok" if free_bytes > LOW_DISK_BYTES else "warning", f"{free_bytes / 1e9:,.0f} GB free")


def _each_node(workspace: Workspace, expected: Expectations) -> Iterator[tuple[list[CheckResult], list[int]]]:
    if not cluster_address():
        findings, gpus = check_node(replace(expected, datasets={}))
        yield [*findings, _gpus(gpus, len(gpus))], gpus
        return
    with Cluster.of(workspace) as cluster:
        cluster.start()
        nodes = cluster_nodes()
        for node, outcome in zip(nodes, on_each(nodes, check_node, expected, max_calls=1), strict=True):
            if isinstance(outcome, Exception):
                yield [CheckResult("node", "failed", one_line(outcome), node.name)], []
            else:
                findings, gpus = outcome
                yield [replace(each, node=node.name) for each in (*findings, _gpus(gpus, node.gpus))], gpus


def _gpus(sizes_bytes: list[int], declared: float) -> CheckResult:
    if declared > len(sizes_bytes):
        return CheckResult("GPUs", "failed", f"Ray was told of {declared:g}, but torch finds {len(sizes_bytes)}")
    return CheckResult("GPUs", "ok", ", ".join(f"{each / 1e9:.0f} GB" for each in sizes_bytes) or "none")

"""What `doctor` checks on one machine. It runs there."""

import pkgutil
import platform
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Literal

from groundmill.annotators.model_stage import ModelStage
from groundmill.errors import BadInput, one_line
from groundmill.models.refs import ModelRef
from groundmill.sources.files.base import DatasetFiles
from groundmill.tasks.environment import show_hidden_gpus
from groundmill.tasks.executors.nodes import read_a_byte

Status = Literal["ok", "warning", "failed"]
# Another version of these could give other labels for the same key.
_PACKAGES = ("ray", "torch", "transformers", "numpy", "pillow", "av", "pydantic")
WORKING_MEMORY_FACTOR = 1.2  # the least that a model takes beside its files


@dataclass(frozen=True)
class CheckResult:
    check: str
    status: Status
    detail: str
    node: str = "driver"


@dataclass(frozen=True)
class Expectations:
    versions: dict[str, str]
    stages: list[ModelStage]
    model_bytes: dict[ModelRef, int]
    datasets: dict[str, tuple[DatasetFiles, str]]  # each with one of its files
    workspace: Path
    packs_with_kernels: bool = False  # training may pack Qwen3.5


def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: metadata.version(name) for name in _PACKAGES}}


def attempt(check: str, action: Callable[[], str | None], ok: str = "", advice: str = "") -> CheckResult:
    try:
        return CheckResult(check, "ok", action() or ok)
    except Exception as error:  # a doctor reports, whatever it meets
        return CheckResult(check, "failed", f"{one_line(error)} {advice}".strip())


def gpu_sizes_bytes() -> list[int]:
    """As torch sees them, since a GPU that only the driver's tools see is of no use."""
    show_hidden_gpus()
    import torch

    return [torch.cuda.get_device_properties(number).total_memory for number in range(torch.cuda.device_count())]


def check_node(expected: Expectations) -> tuple[list[CheckResult], list[int]]:
    """Also the sizes of its GPUs."""
    gpus = gpu_sizes_bytes()
    return list(findings_here(expected, gpus)), gpus


def findings_here(expected: Expectations, gpus: list[int]) -> Iterator[CheckResult]:
    own = versions()
    # `2.14.1+cpu` on a head and `2.14.1` on a worker are one version.
    differing = [name for name in own if own[name].partition("+")[0] != expected.versions[name].partition("+")[0]]
    faults = [f"{name} {own[name]}, but the driver has {expected.versions[name]}" for name in differing]
    detail = ", ".join(faults or (f"{name} {version}" for name, version in own.items()))
    yield CheckResult("versions", "failed" if faults else "ok", detail)
    for model, size_bytes in expected.model_bytes.items():
        yield attempt("weights", partial(_has_or_has_room, model, size_bytes))
    for stage in expected.stages:
        yield from _stage_findings(stage, sum(expected.model_bytes.get(each, 0) for each in stage.models), gpus)
    for name, (files, sample) in expected.datasets.items():
        found = attempt(f"dataset {name}", partial(read_a_byte, files, sample), "can be read")
        missing = CheckResult(found.check, "warning", "is not here; other nodes decode it")
        yield found if found.status == "ok" else missing
    if gpus and not expected.workspace.is_dir():
        yield CheckResult("training", "warning", f"{expected.workspace} is not here, so this node cannot train")
    if gpus and expected.packs_with_kernels:
        yield _packing_kernels()


def _packing_kernels() -> CheckResult:
    from groundmill.training.kernels import missing_kernels, try_kernels

    if missing := missing_kernels():
        return CheckResult("packing kernels", "warning", f"Qwen3.5 would train in slower, padded batches: {missing}")
    return attempt("packing kernels", partial(try_kernels, "cuda"), "keep packed samples apart")


def _has_or_has_room(model: ModelRef, size_bytes: int) -> str:
    if model.is_here():
        return f"{model.name} is here"
    cache = next(each for each in model.received_folder().parents if each.exists())
    if (free_bytes := shutil.disk_usage(cache).free) < size_bytes:
        raise BadInput(f"{model.name} takes {size_bytes / 1e9:.1f} GB, and {cache} has {free_bytes / 1e9:.1f} GB free.")
    return f"{model.name} will be sent from the driver"


def _stage_findings(stage: ModelStage, weights_bytes: int, gpus: list[int]) -> Iterator[CheckResult]:
    name, settings = stage.name, stage.settings
    if settings.urls:
        yield attempt(f"{name} endpoint", stage.check_reachable, ", ".join(settings.urls))
    if ":" in settings.backend:
        advice = "List its module under cluster.modules."
        yield attempt(f"{name} backend", lambda: pkgutil.resolve_name(settings.backend).__name__, advice=advice)
    if program := stage.vllm.command if stage.vllm else getattr(settings, "python", None):
        missing: Status = "failed" if gpus else "warning"  # where other nodes have GPUs, it never runs on this one
        found = shutil.which(program)
        yield CheckResult(f"{name} program", "ok" if found else missing, found or f"{program} is not here")
    if gpus and stage.resources.gpu_share:
        needed, share = weights_bytes * WORKING_MEMORY_FACTOR, min(gpus) * settings.gpu_share
        detail = f"needs at least {needed / 1e9:.1f} GB, and its share of a GPU is {share / 1e9:.1f} GB"
        yield CheckResult(f"{name} GPU memory", "ok" if needed <= share else "failed", detail)

"""A cluster's nodes share no disk with the driver: finding those that can read a dataset, and sending them weights."""

import shutil
import time
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from groundmill.errors import GroundmillError, one_line
from groundmill.models.refs import ModelRef, model_files
from groundmill.sources.files.base import DatasetFiles
from groundmill.tasks.executors.sizing import Node
from groundmill.util.atomic import move_into_place
from groundmill.util.progress import log

CHUNK_BYTES = 32 * 2**20
ABANDONED_AFTER_S = 3600


def cluster_nodes() -> list[Node]:
    return [
        Node(
            cpus=each["Resources"].get("CPU", 0),
            gpus=each["Resources"].get("GPU", 0),
            memory_bytes=each["Resources"].get("memory", 0),
            node_id=each["NodeID"],
            name=f"{each['NodeManagerHostname']} ({each['NodeID'][:6]})",
        )
        for each in ray.nodes()
        if each["Alive"]
    ]


def on_each(nodes: Sequence[Node], function: Callable[..., Any], *arguments: object, **options: Any) -> list[Any]:
    """What it returns on each node, or the error that it or Ray raises there."""
    remote = ray.remote(num_cpus=0, max_retries=0, **options)(function)
    calls = [
        remote.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node.node_id, soft=False)).remote(*arguments)
        for node in nodes
    ]
    outcomes = []
    for call in calls:
        try:
            outcomes.append(ray.get(call))
        except RayError as error:
            outcomes.append(getattr(error, "cause", error))
    return outcomes


def _has(model: ModelRef) -> bool:
    return model.is_here()


def _write_chunk(model: ModelRef, draft_id: str, name: str, offset: int, chunk: bytes) -> None:
    (draft := model.received_folder().with_suffix(f".{draft_id}")).mkdir(parents=True, exist_ok=True)
    with (draft / name).open("r+b" if offset else "wb") as file:
        file.seek(offset)
        file.write(chunk)


def _finish(model: ModelRef, draft_id: str) -> None:
    if not (folder := model.received_folder()).is_dir():
        move_into_place(folder.with_suffix(f".{draft_id}"), folder)
    for draft in folder.parent.glob(f"{folder.name}.*"):  # those of killed runs too
        if draft.suffix == f".{draft_id}" or time.time() - draft.stat().st_mtime > ABANDONED_AFTER_S:
            shutil.rmtree(draft, ignore_errors=True)


def send_model(model: ModelRef, nodes: Sequence[Node]) -> list[Node]:
    """To those that lack it, which then need neither the hub nor a token. Returns all that have it now."""
    if not (lacking := [node for node, has in zip(nodes, on_each(nodes, _has, model), strict=True) if has is not True]):
        return list(nodes)
    reached = list(nodes)
    log(f"Sending {model.name} to {', '.join(node.name for node in lacking)}")
    draft_id = uuid.uuid4().hex

    def tell(function: Callable[..., None], *arguments: object) -> None:
        for node, error in zip(list(lacking), on_each(lacking, function, model, draft_id, *arguments), strict=True):
            if isinstance(error, RayError):  # the node has gone
                lacking.remove(node)
                reached.remove(node)
            elif error:
                raise GroundmillError(f"{model.name} could not be sent to {node.name}: {one_line(error)}")

    for path in model_files(Path(model.folder())):
        with path.open("rb") as file:
            for offset in range(0, path.stat().st_size or 1, CHUNK_BYTES):
                tell(_write_chunk, path.name, offset, ray.put(file.read(CHUNK_BYTES)))
    tell(_finish)
    return reached


def sample_file(files: DatasetFiles) -> str:
    return files.chosen or (files.glob("*") or files.glob("*/*") or files.find())[0]


def read_a_byte(files: DatasetFiles, relative: str) -> None:
    with files.open(relative) as file:
        file.read(1)

"""Merging whole checkpoints, one tensor at a time."""

import functools
import json
import math
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from groundmill.errors import BadInput, GroundmillError, one_line
from groundmill.models.refs import give_weights_the_usual_mode, releases_behind
from groundmill.training.merging import formulas
from groundmill.training.merging.job import DRAFT, RECORD_FILE, Merge, check_destination
from groundmill.training.merging.weights import Checkpoint, write_weights
from groundmill.util.atomic import move_into_place
from groundmill.util.progress import progress_bar

VALUES_PER_BLOCK = 2**22  # an embedding has a billion, and is averaged in blocks of rows
_IN_A_LAYER = re.compile(r"(?:^|\.)\d+\..*weight$")
_NOT_LINEAR = re.compile(r"emb|norm|bias")
_BESIDE_THE_WEIGHTS = ("*.json", "*.txt", "*.jinja", "*.model")  # the processor and the tokenizer


def run_merge(merge: Merge, device: torch.device | str) -> None:
    check_destination(merge.folder)
    base, experts = Checkpoint(merge.base), [Checkpoint(each) for each in merge.experts]
    tensors = _merged_tensors(_matching_keys(base, experts), base, experts, merge, device)
    # An empty folder is filled and not replaced: it may be a mount point, or someone may be standing in it.
    is_there = merge.folder.exists()
    draft = merge.folder / DRAFT if is_there else merge.folder.with_name(f"{DRAFT}-{merge.folder.name}")
    shutil.rmtree(draft, ignore_errors=True)  # a killed merge's
    draft.mkdir(parents=True)
    try:
        write_weights(draft, tensors)
        _copy_description(experts, draft)
        give_weights_the_usual_mode(draft)
        (draft / RECORD_FILE).write_text(json.dumps(merge.record(), indent=1), encoding="utf-8")
        if is_there:
            for path in sorted(draft.iterdir(), key=lambda path: path.name in ("config.json", RECORD_FILE)):
                move_into_place(path, merge.folder / path.name)
        else:
            move_into_place(draft, merge.folder)
    except (torch.OutOfMemoryError, torch.linalg.LinAlgError) as error:
        advice = " With CUDA_VISIBLE_DEVICES set to nothing, it runs on the CPU." * (str(device) != "cpu")
        raise GroundmillError(f"The merge failed: {one_line(error)}{advice}") from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _merged_tensors(
    keys: Sequence[str], base: Checkpoint, experts: Sequence[Checkpoint], merge: Merge, device: torch.device | str
) -> Iterator[tuple[str, torch.Tensor]]:
    with progress_bar(merge.method, len(keys), "tensor") as bar:
        for key in keys:
            is_matrix = len(base.tensors[key].shape) == 2 and _IN_A_LAYER.search(key) and not _NOT_LINEAR.search(key)
            is_solved = is_matrix and merge.method != "average"
            yield key, _merged_matrix(key, base, experts, merge, device) if is_solved else _mean(key, experts)
            bar.update()


def _matching_keys(base: Checkpoint, experts: Sequence[Checkpoint]) -> list[str]:
    everyone = [base, *experts]
    for each in everyone:
        if "quantization_config" in each.config:
            raise BadInput(f"{each.name} is quantised, and cannot be merged.")
        if (own := each.config.get("model_type")) != (wanted := base.config.get("model_type")):
            raise BadInput(f"{each.name} is a {own} model, but the base {base.name} is a {wanted} model.")
    is_tied = all(map(_has_tied_head, everyone))
    keys = []
    for key in dict.fromkeys(key for each in everyone for key in each.tensors):
        if lacking := [each for each in everyone if key not in each.tensors]:
            # transformers saves neither multi-token prediction's weights nor a tied copy.
            if key.startswith("mtp.") or (is_tied and key.endswith("lm_head.weight")):
                continue
            having = next(each for each in everyone if key in each.tensors)
            raise BadInput(f"{lacking[0].name} lacks the tensor {key}, which {having.name} has.")
        for each in experts:
            if (shape := each.tensors[key].shape) != (base_shape := base.tensors[key].shape):
                raise BadInput(f"{key} is {shape} in {each.name}, but {base_shape} in the base {base.name}.")
        keys.append(key)
    return keys


def _has_tied_head(checkpoint: Checkpoint) -> bool:
    """Older configs leave the flag out where it is true."""
    own, text = checkpoint.config, checkpoint.config.get("text_config") or {}
    return bool(own.get("tie_word_embeddings", text.get("tie_word_embeddings", True)))


def _mean(key: str, experts: Sequence[Checkpoint]) -> torch.Tensor:
    shape = experts[0].tensors[key].shape
    if math.prod(shape) <= VALUES_PER_BLOCK:
        return _mean_of([each.read(key) for each in experts])
    step, whole = max(1, VALUES_PER_BLOCK // math.prod(shape[1:])), None
    for start in range(0, shape[0], step):
        rows = slice(start, min(start + step, shape[0]))
        block = _mean_of([each.read(key, rows) for each in experts])
        whole = block.new_empty(shape) if whole is None else whole
        whole[rows] = block
    return whole


def _mean_of(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    """In their widest dtype. What no expert changed stays exactly as it is, and so do integer buffers."""
    first, dtype = tensors[0], functools.reduce(torch.promote_types, (each.dtype for each in tensors))
    if not first.is_floating_point() or all(torch.equal(first, other) for other in tensors[1:]):
        return first.to(dtype)
    return torch.stack([each.float() for each in tensors]).mean(0).to(dtype)


def _merged_matrix(
    key: str, base: Checkpoint, experts: Sequence[Checkpoint], merge: Merge, device: torch.device | str
) -> torch.Tensor:
    start, task_vectors, dtypes = base.read(key), [], []
    for tuned in (each.read(key) for each in experts):
        dtypes.append(tuned.dtype)
        # A frozen matrix says nothing, even if it was saved in a shorter dtype than the base's.
        if not torch.equal(tuned, start.to(tuned.dtype)):
            task_vectors.append(tuned.to(device, torch.float32) - start.to(device, torch.float32))
    dtype = functools.reduce(torch.promote_types, dtypes)
    if not task_vectors:
        return start.to(dtype)
    if not all(each.isfinite().all() for each in task_vectors):
        raise BadInput(f"A checkpoint holds an infinite value in {key}.")
    formula = getattr(formulas, merge.method)
    update = task_vectors[0] if len(task_vectors) == 1 else formula(task_vectors, merge.settings)
    return (start.float() + update.cpu()).to(dtype)


def _copy_description(experts: Sequence[Checkpoint], folder: Path) -> None:
    first = experts[0]
    for path in (path for pattern in _BESIDE_THE_WEIGHTS for path in first.folder.glob(pattern)):
        if not path.name.endswith(".index.json") and path.name not in ("training.json", "trainer_state.json"):
            shutil.copyfile(path, folder / path.name)
    # It answers as its first expert does, and has seen all that any of them has.
    seen = sorted({title for each in experts for title in releases_behind(each.config)})
    if (ours := first.config.get("groundmill") or {}) or seen:
        config = first.config | {"groundmill": {"convention": ours.get("convention"), "earlier_releases": seen}}
        (folder / "config.json").write_text(json.dumps(config, indent=2), encoding="utf-8")

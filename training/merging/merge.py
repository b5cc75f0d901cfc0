"""Merging whole checkpoints, one tensor at a time."""

import json
import math
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch

from groundmill.errors import BadInput
from groundmill.progress import progress_bar
from groundmill.training.merging import formulas
from groundmill.training.merging.job import RECORD_FILE, Merge, check_destination
from groundmill.training.merging.weights import Checkpoint, ShardWriter

VALUES_PER_BLOCK = 2**22  # an embedding has a billion, and is averaged in blocks of rows
_IN_A_LAYER = re.compile(r"(?:^|\.)\d+\..*weight$")
_NOT_LINEAR = re.compile(r"emb|norm|bias")
_BESIDE_THE_WEIGHTS = ("*.json", "*.txt", "*.jinja", "*.model")  # the processor and the tokenizer


def run_merge(merge: Merge, device: torch.device | str) -> None:
    check_destination(merge.folder)
    base, experts = Checkpoint(merge.base), [Checkpoint(each) for each in merge.experts]
    keys = _matching_keys(base, experts)
    merge.folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".merge-", dir=merge.folder.parent) as scratch:
        (draft := Path(scratch, "model")).mkdir()
        writer = ShardWriter(draft)
        with progress_bar(merge.method, len(keys), "tensor") as bar:
            for key in keys:
                is_matrix = (
                    len(base.tensors[key].shape) == 2 and _IN_A_LAYER.search(key) and not _NOT_LINEAR.search(key)
                )
                if is_matrix and merge.method != "average":
                    writer.add(key, _merged_matrix(key, base, experts, merge, device))
                else:
                    writer.add(key, _mean(key, experts))
                bar.update()
        _copy_description(experts, draft)
        writer.finish()
        (draft / RECORD_FILE).write_text(json.dumps(merge.record(), indent=1), encoding="utf-8")
        if merge.folder.exists():  # someone may be standing in it, so it is filled and not replaced
            for path in sorted(draft.iterdir(), key=lambda path: path.name in ("config.json", RECORD_FILE)):
                shutil.move(path, merge.folder)
        else:
            draft.rename(merge.folder)


def _matching_keys(base: Checkpoint, experts: Sequence[Checkpoint]) -> list[str]:
    everyone = [base, *experts]
    for each in everyone:
        if "quantization_config" in each.config:
            raise BadInput(f"{each.name} is quantised, and cannot be merged.")
        if (own := each.config.get("model_type")) != (wanted := base.config.get("model_type")):
            raise BadInput(f"{each.name} is a {own} model, but the base {base.name} is a {wanted} model.")
    is_tied = all(each.config.get("tie_word_embeddings") for each in everyone)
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
                raise BadInput(
                    f"{key} is {list(shape)} in {each.name}, but {list(base_shape)} in the base {base.name}."
                )
        keys.append(key)
    return keys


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
    """In the first one's dtype. What no expert changed stays exactly as it is, and so do integer buffers."""
    first = tensors[0]
    if not first.is_floating_point() or all(torch.equal(first, other) for other in tensors[1:]):
        return first
    return (sum(each.float() for each in tensors) / len(tensors)).to(first.dtype)  # type: ignore[attr-defined]


def _merged_matrix(
    key: str, base: Checkpoint, experts: Sequence[Checkpoint], merge: Merge, device: torch.device | str
) -> torch.Tensor:
    start, task_vectors, dtypes = base.read(key), [], []
    for tuned in (each.read(key) for each in experts):
        dtypes.append(tuned.dtype)
        # A frozen matrix says nothing, even if it was saved in a shorter dtype than the base's.
        if not torch.equal(tuned, start.to(tuned.dtype)):
            task_vectors.append(tuned.to(device, torch.float32) - start.to(device, torch.float32))
    if not task_vectors:
        return start.to(dtypes[0])
    if not all(each.isfinite().all() for each in task_vectors):
        raise BadInput(f"A checkpoint holds an infinite value in {key}.")
    update = (
        task_vectors[0] if len(task_vectors) == 1 else getattr(formulas, merge.method)(task_vectors, merge.settings)
    )
    return (start.float() + update.cpu()).to(dtypes[0])


def _copy_description(experts: Sequence[Checkpoint], folder: Path) -> None:
    first = experts[0]
    for path in (path for pattern in _BESIDE_THE_WEIGHTS for path in first.folder.glob(pattern)):
        if not path.name.endswith(".index.json") and path.name not in ("training.json", "trainer_state.json"):
            shutil.copyfile(path, folder / path.name)
    # It answers as its experts do, and is of no one release.
    if ours := first.config.get("groundmill"):
        config = first.config | {"groundmill": {"convention": ours.get("convention")}}
        (folder / "config.json").write_text(json.dumps(config, indent=2), encoding="utf-8")

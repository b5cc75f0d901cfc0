"""Saving a run so that it goes on exactly where it stopped, on any number of ranks."""

import shutil
import warnings
from pathlib import Path
from typing import Any

import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict, set_optimizer_state_dict

from groundmill.training.job import Progress
from groundmill.training.model import ranks, trained_weights
from groundmill.util.atomic import atomic_file

_PROGRESS = "progress.json"  # written last: a checkpoint without it does not count


def _state(network: Any, optimiser: Any) -> dict[str, Any]:
    weights = {name: parameter.detach() for name, parameter in trained_weights(network).items()}
    return {"weights": weights, "optimiser": get_optimizer_state_dict(network, optimiser)}


def save_checkpoint(folder: Path, network: Any, optimiser: Any, progress: Progress) -> None:
    newest = folder / f"step-{len(progress.steps):08d}"
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that there is only one process
        dcp.save(_state(network, optimiser), checkpoint_id=newest)
    if ranks()[0] == 0:
        with atomic_file(newest / _PROGRESS) as draft:
            draft.write_text(progress.model_dump_json(), encoding="utf-8")
        for older in set(folder.glob("step-*")) - {newest}:
            (older / _PROGRESS).unlink(missing_ok=True)
            shutil.rmtree(older)
    if dist.is_initialized():
        dist.barrier()


def resume(folder: Path, network: Any, optimiser: Any) -> Progress:
    """Loads the newest checkpoint, if there is one."""
    if not (found := sorted(folder.glob(f"step-*/{_PROGRESS}"))):
        return Progress()
    state = _state(network, optimiser)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        dcp.load(state, checkpoint_id=found[-1].parent)
    set_optimizer_state_dict(network, optimiser, state["optimiser"])
    return Progress.model_validate_json(found[-1].read_bytes())

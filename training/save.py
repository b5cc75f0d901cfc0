"""Saving a run: checkpoints to resume from, and the trained model as a folder that `from_pretrained` loads."""

import json
import shutil
import warnings
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from huggingface_hub import ModelCardData
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict, set_optimizer_state_dict
from torch.distributed.tensor import DTensor

from groundmill.models.refs import compute_dtype, give_weights_the_usual_mode, releases_behind
from groundmill.training.job import Progress, TrainingJob
from groundmill.training.model import add_lora, load_base, ranks, trained_weights
from groundmill.util.atomic import atomic_file, move_into_place

_PROGRESS = "progress.json"  # written last: a checkpoint without it does not count


def _state(network: Any, optimiser: Any) -> dict[str, Any]:
    weights = {name: parameter.detach() for name, parameter in trained_weights(network).items()}
    return {"weights": weights, "optimiser": get_optimizer_state_dict(network, optimiser)}


def save_checkpoint(folder: Path, network: Any, optimiser: Any, progress: Progress) -> None:
    """So that a run goes on exactly where it stopped, on any number of ranks."""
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


_CARD = """\
---
{metadata}
---

# {job.base.name}, fine-tuned on {job.release}

Trained by groundmill on the release **{job.release}**, version `{job.version}`, from `{job.base.name}` at revision \
`{job.base.revision}`. The
release's own card gives its sources, licences and error rates. The vision tower is unchanged.

It was trained to answer with a point `[[x, y]]`, a list of points, a box `[x1, y1, x2, y2]`, an integer, or `yes`, `no`
or `none`. Coordinates are integers from 0 to 1000 along each axis, x first. Ask it with thinking turned off.

| Steps | Samples | Answer tokens | Loss, first step | Loss, last step |
|---|---|---|---|---|
| {steps:,} | {progress.samples:,} | {answer_tokens:,} | {first.loss:.3f} | {last.loss:.3f} |

`training.json` has the recipe and every step's loss.{notes}
"""


def save_model(job: TrainingJob, network: Any, processor: Any, progress: Progress, device: torch.device) -> None:
    """Every rank calls it. The first puts the trained weights into a fresh copy of the base, in its working dtype."""
    # GRPO moves most weights by less than bf16 can hold.
    dtype = torch.float32 if job.is_grpo else compute_dtype(device.type, job.settings.precision)
    fresh = load_base(job.base, dtype, device) if ranks()[0] == 0 else None
    adapters = add_lora(fresh, job.settings) if fresh and job.settings.lora_rank else None
    for name, parameter in trained_weights(network).items():
        whole = parameter.full_tensor() if isinstance(parameter, DTensor) else parameter
        if fresh and not name.startswith("place_probe."):
            fresh.get_parameter(name).data.copy_(whole.detach())
    if fresh is None:
        return
    if adapters:
        fresh = adapters.merge_and_unload()
    # `groundmill eval` reads here how to ask it, and what it has seen.
    earlier = releases_behind(fresh.config.to_dict())
    fresh.config.groundmill = {"convention": "xy_1000", "release": job.release, "version": job.version}
    fresh.config.groundmill |= {"earlier_releases": earlier} if earlier else {}
    draft = job.folder / ".model-draft"
    shutil.rmtree(draft, ignore_errors=True)
    fresh.save_pretrained(draft, max_shard_size="5GB")
    processor.save_pretrained(draft)
    give_weights_the_usual_mode(draft)
    record = {"release": job.release, "version": job.version, "base": str(job.base), "recipe": job.recipe}
    (draft / "training.json").write_text(json.dumps(record | {"progress": progress.model_dump()}), encoding="utf-8")
    (draft / "README.md").write_text(_card(job, progress), encoding="utf-8")
    move_into_place(draft, job.model_folder)


def _card(job: TrainingJob, progress: Progress) -> str:
    metadata = ModelCardData(
        base_model=None if job.base.name.startswith("/") else job.base.name,
        library_name="transformers",
        pipeline_tag="image-text-to-text",
        tags=["groundmill", "pointing"],
    )
    return _CARD.format(
        metadata=metadata.to_yaml(),
        job=job,
        progress=progress,
        steps=len(progress.steps),
        answer_tokens=sum(each.answer_tokens for each in progress.steps),
        first=progress.steps[0],
        last=progress.steps[-1],
        notes="".join(f"\n\n{note}" for note in progress.notes),
    )

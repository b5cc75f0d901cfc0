"""The trained model as a folder that `from_pretrained` loads, with its processor and a card."""

import json
import shutil
from typing import Any

import torch
from huggingface_hub import ModelCardData
from torch.distributed.tensor import DTensor

from groundmill.models.precision import compute_dtype
from groundmill.models.refs import releases_behind
from groundmill.training.job import Progress, TrainingJob
from groundmill.training.model import add_lora, load_base, ranks, trained_weights
from groundmill.training.permissions import give_weights_the_usual_mode
from groundmill.util.atomic import move_into_place

_CARD = """\
---
{metadata}
---

# {base}, fine-tuned on {release}

Trained by groundmill on the release **{release}**, version `{version}`, from `{base}` at revision `{revision}`. The
release's own card gives its sources, licences and error rates. The vision tower is unchanged.

It was trained to answer with a point `[[x, y]]`, a list of points, a box `[x1, y1, x2, y2]`, an integer, or `yes`, `no`
or `none`. Coordinates are integers from 0 to 1000 along each axis, x first. Ask it with thinking turned off.

| Steps | Samples | Answer tokens | Loss, first step | Loss, last step |
|---|---|---|---|---|
| {steps:,} | {samples:,} | {answer_tokens:,} | {first_loss:.3f} | {last_loss:.3f} |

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
        if fresh:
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
        base=job.base.name,
        revision=job.base.revision,
        release=job.release,
        version=job.version,
        steps=len(progress.steps),
        samples=progress.samples,
        answer_tokens=sum(each.answer_tokens for each in progress.steps),
        first_loss=progress.steps[0].loss,
        last_loss=progress.steps[-1].loss,
        notes="".join(f"\n\n{note}" for note in progress.notes),
    )

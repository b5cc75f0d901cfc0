"""Which profile suits a machine, and how each trains a model. Each stage names its own backend for each profile."""

import shutil
import subprocess

from groundmill.settings.schema import Profile, Settings
from groundmill.settings.training import TrainingSettings

SMALL_VLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
_SMALL_TRAINING = {
    "model": SMALL_VLM,
    "learning_rate": 2e-4,
    "warmup_steps": 10,
    "pack_tokens": 1024,
    "packs_per_step": 1,
    "activation_checkpointing": False,
    "checkpoint_every_steps": 50,
}

# Qwen3.5-9B takes about 19 GB in bf16, and the detector and SAM 3 need room beside it.
LARGE_GPU_MIB = 39_000


def training_settings(settings: Settings, **overrides: object) -> TrainingSettings:
    """The profile's defaults, under what the user set, under a run's own values where they are not None."""
    defaults = _SMALL_TRAINING if settings.profile == "cpu" else {}
    given = {name: value for name, value in overrides.items() if value is not None}
    return TrainingSettings.model_validate(defaults | settings.training.model_dump(exclude_unset=True) | given)


def profile_for_this_machine() -> Profile:
    """Asks the driver's own tool, because importing torch takes seconds."""
    if not shutil.which("nvidia-smi"):
        return "cpu"
    query = ["nvidia-smi", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    sizes_mib = subprocess.run(query, capture_output=True, text=True, check=False).stdout.split()
    return "gpu" if any(size.isdigit() and int(size) >= LARGE_GPU_MIB for size in sizes_mib) else "cpu"

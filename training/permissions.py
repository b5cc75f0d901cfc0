"""Saved weights that a teammate, or a server under another user, can load."""

import shutil
from pathlib import Path


def give_weights_the_usual_mode(model_folder: Path) -> None:
    """safetensors writes files that only their owner can read, whatever the umask."""
    for path in model_folder.glob("*.safetensors"):
        shutil.copymode(model_folder / "config.json", path)

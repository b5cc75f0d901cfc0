"""The peak memory of `groundmill merge` on sharded checkpoints of two sizes, ten times apart, with random weights."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from groundmill.training.merging.weights import ShardWriter


def write_checkpoint(folder: Path, layers: int, width: int, seed: int) -> None:
    """Seed 0 is the base. A layer has the matrices of a transformer's."""
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps({"model_type": "llama"}), encoding="utf-8")
    shapes = dict.fromkeys(("q", "k", "v", "o"), (width, width)) | {
        "gate": (3 * width, width),
        "up": (3 * width, width),
    }
    writer = ShardWriter(folder)
    for name, shape in (shapes | {"down": (width, 3 * width)}).items():
        base, change = (torch.randn(shape, generator=torch.Generator().manual_seed(each)) for each in (0, seed))
        matrix = (0.02 * base + 0.001 * bool(seed) * change).bfloat16()
        for layer in range(layers):
            writer.add(f"model.layers.{layer}.{name}_proj.weight", matrix.clone())
    writer.finish()


def peak_gib(folder: Path, *options: str) -> float:
    command = [sys.executable, "-m", "groundmill", "merge", "--base=0", "--out=out", *options, "1", "2"]
    _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL).pid, 0)
    assert not status
    shutil.rmtree(folder / "out")
    return usage.ru_maxrss / 2**20


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, nargs="+", default=[12, 120])
    parser.add_argument("--width", type=int, default=1024)
    parser.add_argument("--methods", nargs="+", default=["average", "tsvm", "wudi"])
    arguments = parser.parse_args()
    for layers in arguments.layers:
        with tempfile.TemporaryDirectory() as scratch:
            for seed in range(3):
                write_checkpoint(Path(scratch, str(seed)), layers, arguments.width, seed)
            size_gib = sum(each.stat().st_size for each in Path(scratch, "0").iterdir()) / 2**30
            for method in arguments.methods:
                # WUDI holds no more at its last step than at its first.
                peak = peak_gib(Path(scratch), f"--method={method}", *["--wudi-steps=1"] * (method == "wudi"))
                print(f"Checkpoints of {size_gib:.2f} GiB, {method}: {peak:.2f} GiB at the peak", flush=True)

"""The peak memory of `groundmill merge` on sharded checkpoints with random weights.

Two sizes are ten times apart. The last has one layer and the embedding of a 9B model, the tensors that set its peak.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

SIZES = {
    "small": (6, 512, 16_000),
    "ten times": (15, 1024, 80_000),
    "as 9B": (1, 4096, 248_320),
}  # layers, width, tokens


def write_checkpoints(folder: Path, layers: int, width: int, tokens: int) -> None:
    """0 is the base, and 1 and 2 are experts."""
    import torch

    from groundmill.training.merging.weights import write_weights

    shapes = dict.fromkeys("qkvo", (width, width)) | dict.fromkeys(("gate", "up"), (3 * width, width))

    def tensors(seed: int) -> Iterator[tuple[str, torch.Tensor]]:
        yield "model.embed_tokens.weight", torch.full((tokens, width), seed, dtype=torch.bfloat16)
        for name, shape in (shapes | {"down": (width, 3 * width)}).items():
            matrix = (0.02 * torch.randn(shape, generator=torch.Generator().manual_seed(seed))).bfloat16()
            for layer in range(layers):
                yield f"model.layers.{layer}.{name}_proj.weight", matrix.clone()

    for seed in range(3):
        (own := folder / str(seed)).mkdir()
        (own / "config.json").write_text(json.dumps({"model_type": "llama"}), encoding="utf-8")
        write_weights(own, tensors(seed))


def peak_gib(folder: Path, *options: str) -> float:
    command = [sys.executable, "-m", "groundmill", "merge", "--base=0", "--out=out", *options, "1", "2"]
    _, status, usage = os.wait4(subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL).pid, 0)
    assert not status
    shutil.rmtree(folder / "out")
    return usage.ru_maxrss / 2**20


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--methods", nargs="+", default=["average", "tsvm", "wudi"])
    arguments = parser.parse_args()
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            with ProcessPoolExecutor(1) as apart:  # a child's peak is never reported below its parent's
                apart.submit(write_checkpoints, Path(scratch), *SIZES[size]).result()
            size_gib = sum(each.stat().st_size for each in Path(scratch, "0").iterdir()) / 2**30
            for method in arguments.methods:
                # WUDI holds no more at its last step than at its first.
                peak = peak_gib(Path(scratch), f"--method={method}", *["--wudi-steps=1"] * (method == "wudi"))
                print(f"{size}, checkpoints of {size_gib:.2f} GiB, {method}: {peak:.2f} GiB at the peak", flush=True)

"""Generates, audits and publishes the shipped 1.5m recipe from synthetic lakes of two sizes, ten times apart.

python benchmarks/release_scale.py FOLDER [--frames N]

The lakes have the paper's shape: the recipe's target is set so that a release holds 2.45 answers for each frame of its
lake. A third, very small lake gives the fixed cost of starting Prefect and Ray, which would flatter the ratio.
"""

import argparse
import shutil
from pathlib import Path

from synthetic_lake import write_workspace
from timing import Taken, run_groundmill

from groundmill.lake.files import Storage
from groundmill.lake.releases import find_release
from groundmill.qa_templates.registry import FAMILIES
from groundmill.release.manifest import read_manifest

PAPER_FRAMES, ANSWERS_PER_FRAME = 1_390_000, 2.45
ANSWERS_PER_SAMPLE = 1.6  # about, as these lakes give them
FEWEST_FRAMES = 260  # enough batches to start a Ray worker on each of two cores


def build(folder: Path, frames: int) -> Taken:
    if not (workspace := folder / str(frames)).exists():
        write_workspace(workspace, frames)
    recipe = f"{{extends: 1.5m, target_samples: {round(frames * ANSWERS_PER_FRAME / ANSWERS_PER_SAMPLE)}}}"
    (workspace / "recipes").mkdir(exist_ok=True)
    (workspace / "recipes/1.5m.yaml").write_text(recipe, encoding="utf-8")
    shutil.rmtree(workspace / "lake/releases", ignore_errors=True)  # a version that exists would be audited again
    taken = run_groundmill(workspace, "release", "1.5m", "--no-annotate", "--no-train", OMP_NUM_THREADS="1")
    manifest = read_manifest(find_release(Storage(workspace / "lake"), "1.5m"))
    counts, in_lake = manifest.counts, manifest.funnel.frames.kept
    print(
        f"{in_lake:,} frames, {counts.answers / in_lake:.2f} answers a frame, {counts.samples:,} samples, "
        f"{counts.images:,} images, version {manifest.version}: {taken}"
    )
    print(f"Families with no answer: {sorted(FAMILIES.keys() - counts.by_family.keys())}", flush=True)
    return taken


def main(folder: Path, frames: int) -> None:
    least, tenth, whole = (build(folder, each) for each in (FEWEST_FRAMES, frames // 10, frames))
    frame_s = (tenth.cpu_seconds - least.cpu_seconds) / (frames // 10 - FEWEST_FRAMES)
    fixed_s = least.cpu_seconds - FEWEST_FRAMES * frame_s
    print(
        f"{whole.cpu_seconds / tenth.cpu_seconds:.1f} times the CPU time, and "
        f"{(whole.cpu_seconds - fixed_s) / (tenth.cpu_seconds - fixed_s):.1f} without the fixed {fixed_s:.0f} CPU-s; "
        f"{whole.seconds / tenth.seconds:.1f} times the time; {whole.peak_gib / tenth.peak_gib:.2f} times the memory"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="with 80 KB of room a frame; its lakes are used again")
    parser.add_argument("--frames", type=int, default=PAPER_FRAMES, help="of the larger lake")
    arguments = parser.parse_args()
    if arguments.frames < 20 * FEWEST_FRAMES:
        parser.error(f"--frames must be at least {20 * FEWEST_FRAMES}")
    main(arguments.folder.absolute(), arguments.frames)

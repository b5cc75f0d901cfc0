"""Generates, audits and publishes the shipped 1.5m recipe from a synthetic lake, and a tenth of it from a tenth."""

import argparse
from pathlib import Path

from synthetic_lake import write_workspace
from timing import Taken, run_groundmill

from groundmill.lake.files import Storage
from groundmill.lake.releases import find_release
from groundmill.qa_templates.registry import FAMILIES
from groundmill.release.manifest import read_manifest

SAMPLES_PER_FRAME = 16.6  # a little under what the lake gives, so that the target binds


def build(folder: Path, samples: int) -> Taken:
    if not (workspace := folder / str(samples)).exists():
        write_workspace(workspace, round(samples / SAMPLES_PER_FRAME))
        (workspace / "recipes").mkdir()
        (workspace / "recipes/1.5m.yaml").write_text(f"{{extends: 1.5m, target_samples: {samples}}}", encoding="utf-8")
    taken = run_groundmill(workspace, "release", "1.5m", "--no-annotate", "--no-train")
    release = find_release(Storage(workspace / "lake"), "1.5m")
    counts, size_gb = read_manifest(release).counts, sum(each.stat().st_size for each in release.iterdir()) / 1e9
    print(
        f"{counts.samples:,} samples, {counts.answers:,} answers, {counts.images:,} images, {size_gb:.1f} GB: {taken}"
    )
    print(f"Families with no answer: {sorted(FAMILIES.keys() - counts.by_family.keys())}", flush=True)
    return taken


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new one, with 15 GB of room")
    parser.add_argument("--samples", type=int, default=1_500_000)
    arguments = parser.parse_args()
    tenth, whole = (build(arguments.folder.absolute(), arguments.samples // part) for part in (10, 1))
    print(f"{whole.seconds / tenth.seconds:.1f} times the time, {whole.peak_gib / tenth.peak_gib:.2f} times the memory")
